"""The augmentation of volumes in NumPy and SciPy, for the baseline and as the tests' oracle."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation

Array = NDArray[Any]


def by_masks(labels: Array, interpolate: Callable[[Array, int], Array]) -> Array:
    """Resamples labels one binary mask at a time. `interpolate` takes a label's mask and the label."""
    result: Array = np.int8(0)  # type: ignore[assignment]
    for label in np.unique(labels):
        result = np.where(interpolate((labels == label).astype(np.float32), label) >= 0.5, label, result)
    return result


def warp(
    image: Array, labels: Array, patch: Sequence[int], degrees: Sequence[float], factors: Any
) -> tuple[Array, Array]:
    """Rotates and scales about the centre. Outside the volume the image is 0, and the labels are -1."""
    matrix = (np.diag(np.ones(3) * factors) @ Rotation.from_euler("XYZ", degrees, degrees=True).as_matrix()).T
    offset = (np.array(labels.shape) - 1) / 2 - matrix @ ((np.array(patch) - 1) / 2)

    def moved(values: Array, order: int, beyond: float) -> Array:
        result: Array = ndimage.affine_transform(
            values, matrix, offset, tuple(patch), order=order, mode="grid-constant", cval=beyond
        )
        return result

    padded = np.pad(labels, 1, constant_values=-1)
    warped = np.stack([moved(channel, 3, 0) for channel in image])
    offset += 1
    return warped, by_masks(padded, lambda mask, label: moved(mask, 1, float(label < 0)))


def resize(values: Array, size: Sequence[int], order: int) -> Array:
    if order == 0:
        return values[
            np.ix_(*((2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(values.shape, size, strict=True)))
        ]
    resized: Array = ndimage.zoom(values, np.divide(size, values.shape), order=order, mode="nearest", grid_mode=True)
    return resized


def gamma(values: Array, power: float) -> Array:
    changed = ((values - values.min()) / (np.ptp(values) + 1e-7)) ** power
    restored: Array = (changed - changed.mean()) * (values.std() / (changed.std() + 1e-8)) + values.mean()
    return restored


# Intensity augmentations in the order they are applied. Each takes one channel and a randomly drawn value.
CHANGES: dict[str, Callable[[Array, float], Array]] = {
    "blur": ndimage.gaussian_filter,
    "brightness": np.multiply,
    "contrast": lambda x, factor: ((x - x.mean()) * factor + x.mean()).clip(x.min(), x.max()),
    "low_resolution": lambda x, share: resize(resize(x, [round(side * share) for side in x.shape], 0), x.shape, 3),
    "inverted_gamma": lambda x, power: -gamma(-x, power),
    "gamma": gamma,
}


def augment(
    image: Array, labels: Array, settings: Mapping[str, Any], random: np.random.Generator
) -> tuple[Array, Array]:
    """Returns an augmented patch from the centre of a volume, which must be at least as large as the patch."""

    def happens(step: str) -> bool:
        return bool(random.random() < settings[f"data.train.{step}"][0])

    def draw(step: str) -> float:
        _, low, high = settings[f"data.train.{step}"]
        if step in ("scale", "contrast", "gamma", "inverted_gamma") and low < 1 < high:
            low, high = (low, 1) if random.random() < 0.5 else (1, high)
        return float(random.uniform(low, high))

    patch = settings["data.patch"]
    degrees = [draw("rotate") for _ in range(3)] if happens("rotate") else [0.0] * 3
    factor = draw("scale") if happens("scale") else 1
    if any(degrees) or factor != 1:
        image, labels = warp(image, labels, patch, degrees, factor)
    else:
        box = tuple(
            slice((size - side) // 2, (size + side) // 2) for size, side in zip(labels.shape, patch, strict=True)
        )
        image, labels = image[:, *box].copy(), labels[box]
    if happens("noise"):
        image += draw("noise") * random.standard_normal(image.shape, np.float32)
    for step, change in CHANGES.items():
        for channel in image if happens(step) else ():
            if step not in ("blur", "low_resolution") or random.random() < 0.5:
                channel[:] = change(channel, draw(step))
    axes = tuple(axis for axis in (-3, -2, -1) if random.random() < 0.5)
    return np.flip(image, axes).copy(), np.flip(labels, axes).clip(0)
