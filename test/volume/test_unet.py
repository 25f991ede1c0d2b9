"""Training against PyTorch, whole-volume scores against SciPy, and predictions against nibabel."""

import itertools
import json
import math

import nibabel
import numpy as np
import pytest
import torch
from models import make_model
from PIL import Image
from scipy import ndimage
from shard_files import read_split
from support import ROOT, Run, assert_has_scores, assert_same_tensors, refused, trainer
from unet import loss_terms
from volume_steps import resize
from volumes import make_case, save, write_nnunet

RECIPE = {
    "family": "volume",
    "model": {"width": 4},
    "data": {"path": "synthetic", "patch": [16, 16, 16], "generated": {"val_samples": 1}},
    "train": {
        "steps": 3,
        "global_batch": 3,
        "micro_batch": 3,
        "replacement": True,
        "clip_norm": 0.5,
        "log_every": 1,
        "threads": 1,
    },
    "optimizer": {"lr": 0.01, "momentum": 0.99, "nesterov": True, "weight_decay": 3e-5},
}
LEARNING = [
    "optimizer.name=adam",
    "optimizer.nesterov=false",
    "train.steps=60",
    "validate.every_epochs=0",
    "data.train.augment=false",
]


def in_pytorch(run):
    model = make_model(run.settings()).to(run.weights()["decoder.seg_layers.0.bias"].dtype)
    model.load_state_dict(run.weights(), strict=True)
    return model


def pack(tmp_path, cases, split="train", **description):
    source = write_nnunet(tmp_path / split, cases, **description)
    trainer("pack", "decathlon", source, "-o", tmp_path / "data", "--split", split)
    return f"data.path={tmp_path / 'data'}"


@pytest.mark.parametrize(
    ("settings", "regions"),
    [
        (["data.patch=[32,16,20]"], []),
        (["loss.dice=batch", "data.patch=[8,32,32]", "model.spacing=[3.6,0.6,0.6]", "model.max_width=12"], []),
        (["data.regions=both=1,2 rim=2", "data.patch=[16,32,32]"], [[1, 2], [2]]),
        (["data.regions=both=1,2 rim=2", "loss.dice=batch", "loss.deep_supervision=false"], [[1, 2], [2]]),
        (["train.precision=fp32", "model.width=16", "train.steps=1"], []),
    ],
)
def test_steps_match_pytorch(new_run, tmp_path, settings, regions):
    cases = {f"c{i}": make_case(i, (20, 30, 28), channels=2, labels=(1, 2, 3)) for i in range(2)}
    data = pack(tmp_path, cases, channels=["T1", "T2"], labels={"background": 0, "core": 1, "rim": 2, "ignore": 3})
    tolerance = 1e-5 if "train.precision=fp32" in settings else 1e-10
    settings = [data, *settings, *(["train.precision=fp64"] if tolerance < 1e-5 else [])]
    run = new_run(recipe=RECIPE).pause_at(0, *settings)
    model = in_pytorch(run)
    run.train(*settings, traced=True)
    optimizer = torch.optim.SGD(model.parameters(), **RECIPE["optimizer"])
    for batch, line in zip(run.batches(), run.metrics("train"), strict=True):
        assert (batch["labels"] == 127).any()
        logits = model(batch["images"].to(next(model.parameters())))
        terms = loss_terms(logits, batch["labels"].long(), "loss.dice=batch" in settings, regions)
        assert {name: line[name] for name in terms} == pytest.approx(
            {k: v.item() for k, v in terms.items()}, abs=tolerance
        )
        optimizer.zero_grad()
        terms["loss"].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
    assert_same_tensors(run.weights(), model.state_dict(), tolerance)


@pytest.mark.parametrize("dice", ["batch", "sample"])
def test_two_and_three_ranks_take_the_steps_of_one_on_the_joined_batch(new_run, dice):
    settings = [f"loss.dice={dice}", "train.precision=fp64", "train.global_batch=4"]
    joined = new_run("joined", RECIPE).train(*settings, "train.micro_batch=4")
    for ranks, micro_batch in ((2, 1), (3, 2)):
        run = new_run(f"run{ranks}", RECIPE).train(*settings, f"train.micro_batch={micro_batch}", ranks=ranks)
        assert_same_tensors(run.tensors(), joined.tensors(), 1e-10)


def test_a_paused_run_ends_with_the_same_bits(new_run):
    settings = ["model.width=16", "train.threads=2"]
    paused = new_run("paused", RECIPE).pause_at(1, *settings).train(*settings)
    assert_same_tensors(paused.tensors(), new_run("unbroken", RECIPE).train(*settings).tensors(), 0)


def slide(models, image, patch, mirror):
    before = [max(0, side - size) // 2 for side, size in zip(patch, image.shape[1:], strict=True)]
    padding = [(low, max(0, side - size) - low) for low, side, size in zip(before, patch, image.shape[1:], strict=True)]
    padded = torch.tensor(np.pad(image, [(0, 0), *padding]))[None]
    bells = [np.exp(-((np.arange(side) - side // 2) ** 2) / (2 * (side / 8) ** 2)) for side in patch]
    weight, sums, weights = np.einsum("i,j,k", *bells), np.zeros((3, *padded.shape[2:])), np.zeros(padded.shape[2:])
    rooms = [size - side for size, side in zip(padded.shape[2:], patch, strict=True)]
    starts = [
        np.linspace(0, room, math.ceil(2 * room / side) + 1).round().astype(int)
        for room, side in zip(rooms, patch, strict=True)
    ]
    flips = [[2 + axis for axis in range(3) if bits >> axis & 1] for bits in range(8 if mirror else 1)]
    for corner, axes, model in itertools.product(itertools.product(*starts), flips, models):
        box = tuple(slice(start, start + side) for start, side in zip(corner, patch, strict=True))
        sums[:, *box] += weight * model(padded[:, :, *box].flip(axes))[0].flip(axes)[0].detach().numpy()
        weights[box] += weight
    return (sums / weights)[:, *(slice(low, low + size) for low, size in zip(before, image.shape[1:], strict=True))]


def scores_by_scipy(found, truth, spacing):
    if not found.any() or not truth.any():
        return [0.0 if (found | truth).any() else np.nan, np.nan]
    surfaces = [mask ^ ndimage.binary_erosion(mask) for mask in (found, truth)]
    gaps = [ndimage.distance_transform_edt(~to, spacing)[of] for of, to in (surfaces, surfaces[::-1])]
    return [2 * (found & truth).sum() / (found.sum() + truth.sum()), np.percentile(np.hstack(gaps), 95)]


@pytest.mark.parametrize("regions", [False, True])
def test_scores_on_any_rank_count_are_scipys_on_the_predicted_files(new_run, tmp_path, regions):
    description = {"labels": {"background": 0, "core": 1, "rim": 2, "ignore": 3}}
    data = pack(tmp_path, {f"t{i}": (*make_case(i, (16, 20, 18)), (1, 1.5, 1)) for i in range(4)}, **description)
    cases = {
        "large": (*make_case(5, (30, 21, 37)), (1, 1.5, 1)),
        "small": (*make_case(6, (9, 14, 17), labels=(1,)), (1, 1.5, 1)),
        "uneven": (*make_case(7, (25, 12, 20), labels=(1, 2, 3)), (0.625, 2.5, 1.25)),
    }
    cases["large"][0][:, :3] = cases["large"][0][:, :, :, -2:] = 0
    pack(tmp_path, cases, "val", **description)
    run = new_run(recipe=RECIPE).train(
        data, *LEARNING, "validate.batch=1", *(["data.regions=both=1,2 rim=2"] * regions)
    )
    scores = run.summary()["val"]
    assert scores["dice"] > 0.3
    assert run.summary()["best"]["score"] == "dice"
    for ranks in (2, 3):
        trainer("eval", "--ckpt", run.latest, "--json", tmp_path / "val.json", "train.threads=1", ranks=ranks)
        assert_has_scores(json.loads((tmp_path / "val.json").read_text()), scores | run.summary()["val_details"])

    trainer(
        "predict", "--ckpt", run.latest, tmp_path / "val/imagesTr", "-o", tmp_path / "out", "train.threads=1", ranks=2
    )
    expected = []
    for name, (_, truth, spacing) in cases.items():
        found = np.asarray(nibabel.load(tmp_path / f"out/{name}.nii.gz").dataobj).T * (truth != 3)
        sets = [[1, 2] if regions else [1], [2]]
        expected.append(
            np.transpose([scores_by_scipy(np.isin(found, some), np.isin(truth, some), spacing) for some in sets])
        )
        np.testing.assert_allclose(np.array(list(scores["cases"][name].values()), float), expected[-1], rtol=1e-6)
    by_class = np.nanmean(expected, 0)
    np.testing.assert_allclose([scores["class_dice"], scores["class_hd95"]], by_class, rtol=1e-6)
    np.testing.assert_allclose([scores["dice"], scores["hd95"]], by_class.mean(1), rtol=1e-6)


def test_quick_validation_until_the_end_and_a_class_that_is_nowhere(new_run, tmp_path):
    labels = {"background": 0, "core": 1, "rim": 2, "never": 3}
    data = pack(tmp_path, {f"c{i}": make_case(i, (20, 20, 20)) for i in range(5)}, labels=labels)
    settings = [data, "data.fold=0", "validate.patches=2", "train.steps_per_epoch=1"]
    still = new_run("still", RECIPE).train(*settings, "optimizer.lr=0").metrics("val")
    assert ["dice" in line for line in still] == [False, False, True]
    assert len({(line["patch_dice"], line["loss"]) for line in still}) == 1
    run = new_run(recipe=RECIPE).train(*settings, *LEARNING)
    scores = run.summary()["val"]
    assert (scores["class_dice"][2], run.summary()["best"]["score"]) == (None, "patch_dice")
    assert scores["dice"] == pytest.approx(np.mean(scores["class_dice"][:2]))
    assert scores["patch_dice"] == pytest.approx(scores["dice"], abs=0.15)


def test_two_checkpoints_predict_a_flipped_scan_that_needs_resampling(new_run, tmp_path):
    data = pack(tmp_path, {f"t{i}": (*make_case(i, (16, 20, 18)), (1, 1, 1.5)) for i in range(4)})
    runs = [new_run(f"run{seed}", RECIPE).train(data, *LEARNING, f"seed={seed}") for seed in (1, 2)]
    image, truth = make_case(9, (13, 40, 11))
    image[:, :, :4] = truth[:, :4] = 0
    pack(tmp_path, {"new": (image, truth, (2, 0.75, 1.25))}, "test")
    case = read_split(tmp_path / "data/test")["new"]
    logits = slide([in_pytorch(run) for run in runs], case["image"], (16, 16, 16), mirror=True)
    expected = np.pad(
        np.argmax([resize(each, case["crop"][1], 1) for each in logits], 0).transpose(1, 2, 0), [(0, 0), (4, 0), (0, 0)]
    )
    assert set(expected.flat) == {0, 1, 2}

    oblique = np.array([[1.25, 0, 0, 90], [0, 0.6, -1.2, -7], [0, 0.45, 1.6, 31], [0, 0, 0, 1]])
    turned = nibabel.Nifti1Image(image[0].T, oblique).as_reoriented([[2, -1], [0, 1], [1, -1]])
    affine = turned.affine
    for name, kind, order in (("a.nii.gz", nibabel.Nifti1Image, "<"), ("b.nii", nibabel.Nifti2Image, ">")):
        scan = kind(turned.get_fdata(dtype=np.float32), affine, kind.header_class(endianness=order))
        scan.set_qform(affine, 1)
        nibabel.save(scan, tmp_path / name)
    predict = [
        "predict",
        "--ckpt",
        runs[0].latest,
        "--ckpt",
        runs[1].latest,
        "-o",
        tmp_path / "out",
        "validate.mirror=true",
    ]
    trainer(*predict, tmp_path / "a.nii.gz", tmp_path / "b.nii")
    for name in ("a.nii.gz", "b.nii"):
        given, found = nibabel.load(tmp_path / name), nibabel.load(tmp_path / "out" / name)
        np.testing.assert_equal([found.affine, found.get_qform()], [given.affine, given.get_qform()])
        assert (found.shape, found.get_data_dtype(), type(found)) == (given.shape, np.uint8, type(given))
        assert (expected != nibabel.as_closest_canonical(found).get_fdata().T).sum() <= 1
    for panel in np.hsplit(np.asarray(Image.open(tmp_path / "out/a.png")), 3):
        assert np.ptp(panel, axis=2).any()

    refused(*predict, save(tmp_path / "two.nii", np.concatenate([image, image])), naming=["two.nii", "2 channels"])
    other = new_run("other", RECIPE).pause_at(0)
    refused(*predict, tmp_path / "a.nii.gz", "--ckpt", other.latest, naming=[other.latest, "averaged"])


def test_a_case_with_a_file_for_each_channel_is_predicted_once(new_run, tmp_path):
    run = new_run(recipe=RECIPE).pause_at(0, "data.generated.channels=2")
    files = [
        save(tmp_path / f"in/head_{i:04}.nii.gz", channel) for i, channel in enumerate(make_case(0, channels=2)[0])
    ]
    trainer("predict", "--ckpt", run.latest, *files, "-o", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["head.nii.gz", "head.png"]
    files[0].unlink()
    refused(
        "predict", "--ckpt", run.latest, tmp_path / "in", "-o", tmp_path / "other", naming=["case head", "head_0000"]
    )


def test_files_of_brats_are_taken_in_the_order_of_the_models_channels(new_run, tmp_path):
    image, truth = make_case(0, (16, 16, 16), channels=4)
    run = new_run(recipe=RECIPE).pause_at(
        0, pack(tmp_path, {"a": (image, truth)}, channels=["T1", "T1ce", "T2", "Flair"])
    )
    for channel, suffix in zip(image, ["t1n", "t1c", "t2w", "t2f"], strict=True):
        save(tmp_path / f"raw/b-{suffix}.nii.gz", channel)
    trainer("predict", "--ckpt", run.latest, tmp_path / "raw", tmp_path / "train/imagesTr", "-o", tmp_path / "out")
    assert (tmp_path / "out/a.nii.gz").read_bytes() == (tmp_path / "out/b.nii.gz").read_bytes()


@pytest.mark.long
def test_the_small_recipe_learns_the_hippocampus(real_data, tmp_path):
    """In 60 steps."""
    packed = trainer("pack", "decathlon", real_data("Task04_Hippocampus"), "-o", tmp_path / "data/hippocampus")
    assert "data.patch=[40, 56, 40]" in packed.stdout
    trainer("-f", ROOT / "config/volume/small.yaml", "train.steps=60", cwd=tmp_path, ranks=2)
    scores = Run(tmp_path / "runs/small", {}).summary()["val"]
    assert (scores["samples"], scores["class_names"]) == (45, ["Anterior", "Posterior"])
    assert scores["dice"] > 0.6
