"""bf16 and fp16 against PyTorch's autocast and GradScaler, train.precision=auto, and keyed dropout."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from models import make_model
from support import assert_same_run, assert_same_tensors, refused, trainer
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
    """On LibTorch's kernels, both sides round alike. The next test covers the tuned bf16 kernels."""
    run = new_run()
    lowering = [f"train.precision={precision}", f"train.tuned_kernels={'true' if precision == 'fp16' else 'false'}"]
    model = twin(run, *lowering, f"train.loss_scale={2**21}", "train.steps=9", "train.clip_norm=1")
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


def test_tuned_bf16_steps_stray_from_float64_at_most_twice_as_far_as_autocast(new_run):
    run = new_run()
    start = twin(run, "train.precision=bf16", "train.steps=9", "model.widths=[16,32]")

    def trained(dtype, lowers):
        model = copy.deepcopy(start).to(dtype)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=0.01)
        for batch in run.batches():
            with torch.autocast("cpu", torch.bfloat16, enabled=lowers):
                logits = model(normalised(batch, run.settings(), dtype))
            optimizer.zero_grad()
            cross_entropy(logits.to(dtype), batch["labels"]).backward()
            optimizer.step()
        return dict(model.named_parameters())

    exact = trained(torch.float64, lowers=False)

    def error(weights):
        return torch.cat([(weights[name] - exact[name]).flatten() for name in exact]).norm()

    assert 0 < error(run.weights()) <= 2 * error(trained(torch.float32, lowers=True))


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


EMULATED = {"LOCKSTEP_BF16_UNIT": "emulated"}
PROCESSOR = Path("/proc/cpuinfo").read_text().split()
HAS_FAST_BF16 = "amx_bf16" in PROCESSOR or ("avx512_bf16" in PROCESSOR and "AuthenticAMD" in PROCESSOR)
needs_fast_bf16 = pytest.mark.skipif(not HAS_FAST_BF16, reason="the processor has no fast bf16 instructions")


def test_a_resumed_bf16_run_on_two_threads_keeps_every_bit(new_run):
    settings = ["train.precision=bf16", "train.threads=2", "model.widths=[16,32]", "train.micro_batch=8"]
    assert_same_run(new_run("resumed").pause_at(2, *settings).train(*settings), new_run().train(*settings))


def test_auto_takes_fp32_without_bf16_instructions_and_keeps_it(new_run):
    run = new_run().pause_at(2, "train.precision=auto", env=EMULATED)
    assert "train.precision=auto takes fp32, because the processor of rank 0 on " in run.output
    assert "auto takes fp32, because the run began in it" in run.train("train.precision=auto").output
    assert run.settings()["train.precision"] == "fp32"
    assert_same_run(run, new_run("plain").train())


@needs_fast_bf16
def test_auto_takes_bf16_with_bf16_instructions_and_keeps_it(new_run):
    run = new_run().pause_at(2, "train.precision=auto", ranks=2)
    assert "auto takes bf16, because the processor of every rank has fast bf16 instructions" in run.output
    assert_same_tensors(run.tensors(), new_run("named").pause_at(2, "train.precision=bf16", ranks=2).tensors(), 0)
    run.train("train.precision=auto", env=EMULATED)
    assert "auto takes bf16, because the run began in it" in run.output
    assert "bf16 is slower than fp32 on this processor" in (run.folder / "train.log").read_text()


@needs_fast_bf16
def test_one_rank_without_bf16_instructions_decides_for_all(new_run):
    def with_slow_second_rank(*settings):
        arguments = new_run(settings[0][-4:]).arguments(*settings)
        return [*arguments, ":", "-np", 1, "env", "LOCKSTEP_BF16_UNIT=emulated", "trainer", *arguments]

    output = trainer(*with_slow_second_rank("train.precision=auto"), ranks=1).stdout
    assert "auto takes fp32, because the processor of rank 1 on " in output
    mixed = with_slow_second_rank("train.precision=bf16", "train.reproducible=true")
    refused(*mixed, ranks=1, naming=["kind of hardware", "emulated"])


def test_an_unknown_bf16_unit_is_refused(new_run):
    arguments = new_run().arguments("train.precision=bf16")
    refused(*arguments, env={"LOCKSTEP_BF16_UNIT": "neon"}, naming=["LOCKSTEP_BF16_UNIT", "neon", "emulated"])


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
