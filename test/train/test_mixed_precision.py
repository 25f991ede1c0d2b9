"""bf16 and fp16 against PyTorch's autocast and GradScaler, and keyed dropout."""

import numpy as np
import pytest
import torch
from models import make_model
from support import assert_same_tensors
from torch.nn.functional import cross_entropy


def normalised(batch, settings, dtype):
    mean, std = (torch.tensor(settings[key], dtype=torch.float64) for key in ("data.mean", "data.std"))
    return (batch["images"].to(dtype) * (1 / (255 * std)).to(dtype) - (mean / std).to(dtype)).permute(0, 3, 1, 2)


def twin(run, *settings):
    run.pause_at(0, "train.micro_batch=16", *settings, traced=True)
    model = make_model(run.settings()).to(run.weights()["fc.weight"].dtype, memory_format=torch.channels_last)
    model.load_state_dict(run.weights())
    run.train("train.micro_batch=16", *settings, traced=True)
    return model


@pytest.mark.parametrize(("precision", "lowered"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_steps_match_autocast_and_grad_scaler(new_run, precision, lowered):
    run = new_run()
    model = twin(run, f"train.precision={precision}", f"train.loss_scale={2**21}", "train.steps=9", "train.clip_norm=1")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=0.01)
    scaler = torch.GradScaler("cpu", init_scale=2**21, enabled=precision == "fp16")
    settings = run.settings()
    for batch, line in zip(run.batches(), run.metrics("train"), strict=True):
        with torch.autocast("cpu", lowered):
            logits = model(normalised(batch, settings, torch.float32))
        assert torch.equal(batch["logits"], batch["logits"].to(lowered).float())
        loss = cross_entropy(logits.float(), batch["labels"])
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        scaler.step(optimizer)
        scaler.update()
        assert line["loss"] == pytest.approx(loss.item(), abs=5e-3)
        assert line.get("loss_scale", 1) == scaler.get_scale()
    assert precision == "bf16" or 0 < line["skipped_steps"] < 7
    parameters, weights = dict(model.named_parameters()), run.weights()
    assert_same_tensors({name: weights[name] for name in parameters}, parameters, 2e-3)


def test_all_ranks_skip_together_and_a_resumed_run_keeps_its_scale(new_run):
    settings = ["train.precision=fp16", f"train.loss_scale={2**22}", "train.steps=10", "optimizer.name=adam"]
    # The last rank is idle, so only the sum can tell it of an overflow.
    settings += ["train.micro_batch=8", "optimizer.lr=0.001"]
    unbroken = new_run("unbroken").train(*settings, ranks=3)
    resumed = new_run("resumed").pause_at(2, *settings, ranks=3).train(*settings, ranks=3)
    assert_same_tensors(resumed.tensors(), unbroken.tensors(), 0)
    scales = [[line["loss_scale"] for line in run.metrics("train")] for run in (unbroken, new_run().train(*settings))]
    assert scales[0] == scales[1]
    assert 0 < unbroken.tensors()["optimizer.skipped_steps"] == 10 - unbroken.tensors()["optimizer.step"] < 10


def dropped(keys, features, share):
    """SplitMix64's stream of each key, from its 2^40th number on."""
    bits = (
        keys.numpy().view(np.uint64)[:, None] + (np.arange(features, dtype=np.uint64) + 2**40 + 1) * 0x9E3779B97F4A7C15
    )
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return torch.from_numpy((bits ^ bits >> 31) / 2.0**64 < share)


def test_dropout_follows_each_samples_key(new_run):
    run = new_run()
    model = twin(run, "model.dropout=0.25", "train.precision=fp64", "optimizer.lr=0")
    masks = [dropped(batch["draws"][:, 2].contiguous(), 16, 0.25) for batch in run.batches()]
    assert torch.cat(masks).double().mean().item() == pytest.approx(0.25, abs=0.05)
    assert len(torch.cat(masks).unique(dim=0)) > 60
    waiting = iter(masks)
    model.fc.register_forward_pre_hook(lambda _, inputs: inputs[0].masked_fill(next(waiting), 0) / 0.75)
    for batch in run.batches():
        torch.testing.assert_close(batch["logits"], model(normalised(batch, run.settings(), torch.float64)))

    plain = make_model(run.settings()).double().eval()
    plain.load_state_dict(run.weights())
    batch = run.batches("val")[-1]
    torch.testing.assert_close(batch["logits"], plain(normalised(batch, run.settings(), torch.float64)))
