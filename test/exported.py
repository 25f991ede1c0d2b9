"""Trains a PyTorch model in the trainer and in PyTorch, on the same batches."""

import copy

import lockstep_export
import torch
from safetensors.torch import load_file
from support import Run, trainer
from torch import nn
from torch.nn.functional import cross_entropy, interpolate
from unet import loss_terms

CLASSES = 5
IGNORED = 255
VOLUME_CHANNELS, VOLUME_CLASSES = 1, 3
LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.01


def recipe_for(family, size):
    """Three steps of six samples."""
    generated = {"samples": 18, "val_samples": 2, "classes": CLASSES, "size": size}
    data = {
        "classification": {"train": {"random_resized_crop": size}},
        "segmentation": {"train": {"crop": size}},
        "volume": {"patch": [size] * 3, "generated": {"samples": 18, "val_samples": 1, "size": [size] * 3}},
    }[family]
    return {
        "family": family,
        "data": {"path": "synthetic", "generated": generated} | data,
        "train": {"steps": 3, "global_batch": 6, "micro_batch": 6, "log_every": 1, "threads": 1},
        "optimizer": {"name": "sgd", "lr": LEARNING_RATE, "momentum": 0.9, "weight_decay": WEIGHT_DECAY},
    }


def save(model, shape, path, loss=None, target=None):
    """`shape` is that of one sample. Returns the settings that train the file."""
    number_type = next(model.parameters()).dtype
    lockstep_export.save(model, (torch.zeros(2, *shape, dtype=number_type),), path, loss, target)
    return "model.arch=exported", f"model.file={path}"


def inputs_of(batch, settings, number_type):
    """The normalised images and the labels of a traced batch."""
    if settings["family"] == "volume":
        return batch["images"].to(number_type), batch["labels"].long()
    mean, deviation = (torch.tensor(settings[key], dtype=torch.float64) for key in ("data.mean", "data.std"))
    scale = 255 if settings["family"] == "classification" else 1
    images = ((batch["images"].double() / scale - mean) / deviation).permute(0, 3, 1, 2)
    labels = batch["labels" if settings["family"] == "classification" else "masks"].long()
    return images.to(number_type).contiguous(), labels


def family_loss(family, output, labels):
    logits = output["out"] if isinstance(output, dict) else output[0] if isinstance(output, tuple) else output
    if family == "volume":
        return loss_terms([logits], labels, by_batch=False)["loss"]
    if family == "segmentation":
        logits = interpolate(logits, labels.shape[1:], mode="bilinear")
    return cross_entropy(logits, labels, ignore_index=IGNORED)


def steps_in_pytorch(model, run, loss=None, as_target=lambda labels: labels):
    """Takes the steps of a traced run with one micro-batch in each. Returns the state dict and each step's loss."""
    model, loss = copy.deepcopy((model, loss))
    settings, losses = run.settings(), []
    parameters = nn.ModuleList([model, *([loss] if isinstance(loss, nn.Module) else [])]).parameters()
    optimizer = torch.optim.SGD(parameters, LEARNING_RATE, momentum=0.9, weight_decay=WEIGHT_DECAY)
    for batch in run.batches():
        images, labels = inputs_of(batch, settings, next(model.parameters()).dtype)
        optimizer.zero_grad()
        output = model(images)
        value = loss(output, as_target(labels)).mean() if loss else family_loss(settings["family"], output, labels)
        value.backward()
        optimizer.step()
        losses.append(value.item())
    return model.state_dict(), losses


def exported_weights(run):
    path = run.folder.with_suffix(".safetensors")
    trainer("export", "--ckpt", run.latest, "-o", path, "--force")
    return load_file(path)


def largest_difference(found, expected):
    assert found.keys() == expected.keys()
    return max(
        torch.where(found[key] == each, 0, found[key].double() - each.double()).abs().max().item()
        for key, each in expected.items()
        if each.numel()
    )


def without_dropout(model):
    for module in model.modules():
        for name in ("p", "drop_prob", "dropout", "attention_dropout", "drop_rate"):
            if isinstance(getattr(module, name, None), float):
                setattr(module, name, 0.0)
    return model


def compare_in_float64(folder, family, model, size, loss=None, target=None, as_target=lambda labels: labels):
    """Returns the largest difference from PyTorch's weights and buffers after three steps, on 1 rank and on 3."""
    recipe = recipe_for(family, size)
    shape = (VOLUME_CHANNELS, size, size, size) if family == "volume" else (3, size, size)
    settings = (*save(model.double(), shape, folder / "net.pt2", loss, target), "train.precision=fp64")
    alone = Run(folder / "alone", recipe).train(*settings, traced=True)
    expected, losses = steps_in_pytorch(model, alone, loss, as_target)
    torch.testing.assert_close([line["loss"] for line in alone.metrics("train")], losses, rtol=1e-6, atol=1e-7)
    shared = Run(folder / "shared", recipe).train(
        *settings, "train.sync_batch_norm=true", "train.micro_batch=", ranks=3
    )
    return [largest_difference(exported_weights(run), expected) for run in (alone, shared)]
