"""The real loop against Python PyTorch, from the same weights and batches."""

import math

import pytest
import torch
from models import make_model
from support import assert_same_tensors
from torch.nn.functional import cross_entropy

ONE_MICRO_BATCH = ("train.global_batch=16", "train.micro_batch=16", "loss.label_smoothing=0.1")
OPTIMIZERS = {
    "sgd": ([], lambda p, **o: torch.optim.SGD(p, momentum=0.9, **o)),
    "plain sgd": (["optimizer.momentum=0"], torch.optim.SGD),
    "nesterov": (["optimizer.nesterov=true"], lambda p, **o: torch.optim.SGD(p, momentum=0.9, nesterov=True, **o)),
    "adam": (
        ["optimizer.name=adam", "optimizer.betas=[0.8,0.99]"],
        lambda p, **o: torch.optim.Adam(p, betas=(0.8, 0.99), **o),
    ),
    "adamw": (["optimizer.name=adamw"], torch.optim.AdamW),
    "clipped": (["train.clip_norm=0.3"], lambda p, **o: torch.optim.SGD(p, momentum=0.9, **o)),
}


def python_twin(run, *settings):
    """Pauses the run before its first step, and gives a Python model with those weights."""
    run.pause_at(0, *settings, traced=True)
    model = make_model(run.settings()).to(run.weights()["fc.weight"].dtype)
    model.load_state_dict(run.weights(), strict=True)
    return model


def forward(model, batch, settings):
    dtype = model.fc.weight.dtype
    mean, std = (torch.tensor(settings[key], dtype=dtype) for key in ("data.mean", "data.std"))
    return model(((batch["images"].to(dtype) / 255 - mean) / std).permute(0, 3, 1, 2).contiguous())


@pytest.mark.parametrize(("precision", "tolerance"), [("fp64", 1e-10), ("fp32", 1e-4)])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_five_steps(new_run, name, precision, tolerance):
    settings, make_optimizer = OPTIMIZERS[name]
    rate = 0.002 if name.startswith("adam") else 0.05
    settings = [
        *settings,
        *ONE_MICRO_BATCH,
        f"train.precision={precision}",
        f"optimizer.lr={rate}",
        "validate.every_epochs=0",
    ]
    run = new_run()
    model = python_twin(run, *settings)
    run.train(*settings, traced=True)

    optimizer = make_optimizer(model.parameters(), lr=rate, weight_decay=0.01)
    assert [len(batch["labels"]) for batch in run.batches()] == [16, 16, 6, 16, 16]
    for batch, line in zip(run.batches(), run.metrics("train"), strict=True):
        logits = forward(model, batch, run.settings())
        torch.testing.assert_close(batch["logits"], logits, rtol=0, atol=tolerance)
        loss = cross_entropy(logits, batch["labels"], label_smoothing=0.1)
        assert line["loss"] == pytest.approx(loss.item(), abs=tolerance)
        optimizer.zero_grad()
        loss.backward()
        if name == "clipped":
            assert torch.nn.utils.clip_grad_norm_(model.parameters(), 0.3) > 0.3
        optimizer.step()

    expected = dict(model.state_dict())
    for key, parameter in model.named_parameters():
        for kind, state in optimizer.state[parameter].items():
            expected["optimizer.step" if kind == "step" else f"optimizer.{key}.{kind}"] = state
    assert_same_tensors(run.tensors(), expected, tolerance)

    model.eval()
    logits = torch.cat([forward(model, batch, run.settings()) for batch in run.batches("val")])
    labels = torch.cat([batch["labels"] for batch in run.batches("val")])
    hits = logits.topk(5).indices.eq(labels[:, None])
    scores = {
        "samples": 21,
        "loss": cross_entropy(logits, labels).item(),
        "top1": hits[:, 0].sum() / 21,
        "top5": hits.sum() / 21,
    }
    assert run.summary()["val"] == pytest.approx(
        {key: float(value) for key, value in scores.items()}, abs=max(tolerance, 1e-7)
    )


def relative_error(found, expected):
    return ((found.double() - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize(
    ("arch", "precision"), [("resnet18", "fp64"), ("resnet50", "fp64"), ("resnet18", "fp32"), ("resnet_small", "fp32")]
)
def test_logits_and_gradients_of_accumulated_micro_batches(new_run, arch, precision):
    settings = [f"model.arch={arch}", f"train.precision={precision}", "train.steps=1", "optimizer.weight_decay=0"]
    settings += ["train.global_batch=7", "data.train.random_resized_crop=64", "data.generated.val_samples=2"]
    settings += ["model.widths=[32,64,128]", "model.blocks=[2,1,1]"]
    run = new_run()
    model = python_twin(run, *settings).double()
    run.train(*settings, traced=True)

    # In float32 a few ReLUs fall on the other side of zero, and each moves the gradient far more than rounding does.
    of_logits, of_gradients = (1e-10, 1e-9) if precision == "fp64" else (1e-4, 1e-2)
    assert [len(batch["labels"]) for batch in run.batches()] == [4, 3]
    for batch in run.batches():
        logits = forward(model, batch, run.settings())
        assert relative_error(batch["logits"], logits) < of_logits
        (cross_entropy(logits, batch["labels"], reduction="sum") / 7).backward()
    # After one step without decay, the momentum is the gradient.
    tensors = run.tensors()
    for key, parameter in model.named_parameters():
        assert relative_error(tensors[f"optimizer.{key}.momentum_buffer"], parameter.grad) < of_gradients, key


def test_running_statistics_follow_the_weighted_mean_of_the_micro_batches(new_run):
    settings = ["train.precision=fp64", "train.steps=1", "train.global_batch=11"]
    run = new_run()
    model = python_twin(run, *settings)
    run.train(*settings, traced=True)
    seen = []
    model.bn1.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].detach()))
    for batch in run.batches():
        forward(model, batch, run.settings())
    assert [len(x) for x in seen] == [4, 4, 3]
    weights = run.weights()
    torch.testing.assert_close(weights["bn1.running_mean"], 0.1 * torch.cat(seen).mean((0, 2, 3)))
    torch.testing.assert_close(
        weights["bn1.running_var"], 0.9 + 0.1 * sum(len(x) / 11 * x.var((0, 2, 3)) for x in seen)
    )
    assert weights["bn1.num_batches_tracked"] == 1


def pytorch_rates(make_scheduler, count, repeat=1):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.05)
    scheduler = make_scheduler(optimizer)
    rates = []
    for _ in range(count):
        rates += scheduler.get_last_lr() * repeat
        optimizer.step()
        scheduler.step()
    return rates


schedulers = torch.optim.lr_scheduler
# 18 steps, three to an epoch.
SCHEDULES = {
    "name=constant": [0.05] * 18,
    "name=constant warmup_steps=4": [0.05 * min(1, (t + 1) / 4) for t in range(18)],
    "name=step milestones=[2,5]": pytorch_rates(lambda o: schedulers.MultiStepLR(o, [2, 5]), 6, repeat=3),
    "name=step every_epochs=2 gamma=0.5": pytorch_rates(lambda o: schedulers.StepLR(o, 2, 0.5), 6, repeat=3),
    "name=cosine min_lr=0.001": pytorch_rates(lambda o: schedulers.CosineAnnealingLR(o, 18, 0.001), 18),
    "name=polynomial": pytorch_rates(lambda o: schedulers.PolynomialLR(o, 18, 0.9), 18),
    "name=cosine_with_warmup warmup_fraction=0.25": [0.05 * t / 4.5 for t in range(5)]
    + [0.025 * (1 + math.cos(math.pi * (t - 4.5) / 13.5)) for t in range(5, 18)],
    "name=cosine warmup_epochs=2": [0.05 * (t + 1) / 6 for t in range(6)]
    + [0.025 * (1 + math.cos(math.pi * t / 12)) for t in range(12)],
    "name=polynomial power=2 warmup_steps=2 min_lr=0.01": [0.025, 0.05]
    + [0.01 + 0.04 * (1 - t / 16) ** 2 for t in range(16)],
}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_schedule(new_run, schedule):
    run = new_run().train("train.epochs=6", "validate.every_epochs=0", *(f"schedule.{s}" for s in schedule.split()))
    assert [line["lr"] for line in run.metrics("train")] == pytest.approx(SCHEDULES[schedule], rel=1e-9)


def test_the_scheduled_and_scaled_rate_is_the_one_applied(new_run):
    settings = [
        "train.precision=fp64",
        "optimizer.weight_decay=0",
        "optimizer.lr_reference_batch=8",
        "schedule.warmup_steps=4",
    ]
    before = new_run().pause_at(0, *settings).tensors()
    after = new_run().pause_at(1, *settings).tensors()
    change = before["fc.weight"] - after["fc.weight"]
    torch.testing.assert_close(change, 0.05 * 2 / 4 * after["optimizer.fc.weight.momentum_buffer"])


def test_libtorchs_own_kernels_take_the_same_steps(new_run):
    settings = ["model.widths=[16,32]", "train.micro_batch=8", "train.steps=2"]
    plain = new_run("plain").train(*settings, "train.tuned_kernels=false")
    tuned = new_run("tuned").train(*settings)
    assert plain.summary()["weights_hash"] != tuned.summary()["weights_hash"]
    assert_same_tensors(tuned.weights(), plain.weights(), 1e-4)
