"""The models and losses against PyTorch, and the promises of every family."""

import exported
import numpy as np
import pytest
import torch
from field_files import drifting, write_hdf5, write_weather
from models import make_model
from support import ROOT, assert_same_run, assert_same_tensors, flip_bit, json_of, manifest, refused, trainer

RECIPE = {
    "family": "fields",
    "model": {"widths": [4, 8, 8], "width": 4, "layers": 2},
    "data": {"path": "synthetic", "history": 2, "generated": {"samples": 12, "val_samples": 3, "size": [9, 14]}},
    "train": {"steps": 3, "global_batch": 6, "micro_batch": 2, "log_every": 1, "threads": 1},
    "optimizer": {"lr": 2**-5, "momentum": 0.9},
}
WHOLE_BATCH = ["train.global_batch=5", "train.precision=fp64"]


def z_score(values):
    axes = (0, *range(2, values.dim())) if values.dim() > 2 else 0
    mean = values.nanmean(axes, keepdim=True)
    deviation = (values - mean).square().nanmean(axes, keepdim=True).sqrt()
    return (values - mean) / deviation, deviation


def assert_same_steps(run, settings, inputs, loss_of, model=None, tolerance=1e-9):
    """Every step takes all samples, so their order does not matter."""
    run.pause_at(0, *settings)
    model = model or make_model(run.settings()).double()
    model.load_state_dict(run.weights(), strict=True)
    optimizer = torch.optim.SGD(model.parameters(), **RECIPE["optimizer"])
    for line in run.train(*settings).metrics("train"):
        loss = loss_of(model(inputs.nan_to_num()))
        assert line["loss"] == pytest.approx(loss.item(), abs=tolerance)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert_same_tensors({key: value.double() for key, value in run.weights().items()}, model.state_dict(), tolerance)


def pack_pairs(tmp_path, inputs, targets):
    grid = "xyz"[: inputs.dim() - 2]
    source = write_hdf5(tmp_path / "pairs.h5", {"a": inputs.numpy(), "b": targets.numpy()})
    trainer(
        "pack", "fields", source, "-o", tmp_path / "data", "--inputs", "a", "--targets", "b", "--axes", f"nc{grid},nc"
    )
    return f"data.path={tmp_path / 'data'}"


def with_holes(*shape):
    values = (5 + 3 * torch.randn(shape)).double()
    return values.masked_fill(torch.rand(shape) < 0.2, torch.nan)


@pytest.mark.parametrize(
    ("grid", "settings"),
    [
        ([9, 14], ["model.padding=[zeros,circular]"]),
        ([13], ["model.padding=circular", "loss.name=mae"]),
        ([5, 6, 7], ["model.padding=[circular,zeros,circular]", "model.norm_groups=2", "loss.name=relative_l2"]),
        ([19, 22], ["train.precision=fp32", "model.widths=[16,32]", "model.padding=[circular,zeros]"]),
        ([19], ["train.precision=fp32", "model.widths=[16,32]", "model.norm_groups=4"]),
        ([9, 14], ["model.arch=fno", "model.modes=[3,4]", "model.padding=[zeros,circular]"]),
        ([5, 6, 7], ["model.arch=fno"]),
        ([13], ["model.arch=fno", "train.precision=fp32"]),
        ([9, 14], ["data.generated.task=numbers"]),
        ([9, 14], ["data.generated.task=numbers", "model.arch=fno"]),
    ],
)
def test_steps_match_pytorch_with_missing_cells(new_run, tmp_path, grid, settings):
    inputs = with_holes(5, 3, *grid)
    targets = with_holes(5, 2, *([] if "data.generated.task=numbers" in settings else grid))
    wanted, unit = z_score(targets)
    is_valid = ~targets.isnan()

    def loss_of(output):
        errors = torch.where(is_valid, output - wanted.nan_to_num(), 0)
        if "loss.name=relative_l2" in settings:
            return ((errors * unit).flatten(2).norm(dim=2) / targets.nan_to_num().flatten(2).norm(dim=2)).mean()
        return (errors.abs() if "loss.name=mae" in settings else errors.square()).sum() / is_valid.sum()

    tolerance = 2e-5 if "train.precision=fp32" in settings else 1e-9
    settings = [pack_pairs(tmp_path, inputs, targets), *WHOLE_BATCH, *settings]
    assert_same_steps(new_run(recipe=RECIPE), settings, z_score(inputs)[0], loss_of, tolerance=tolerance)


@pytest.mark.parametrize("as_changes", [False, True])
def test_a_series_learns_the_change_from_its_history(new_run, tmp_path, as_changes):
    series, height = drifting(7, 6, 8), drifting(1, 6, 8, seed=1)[0]
    write_weather(tmp_path / "a.nc", range(7), series, height=(("lat", "lon"), height))
    trainer("pack", "fields", tmp_path / "a.nc", "-o", tmp_path / "data", "--inputs", "t2m,height", "--next-step")
    values = torch.tensor(series).double()[:, None]
    frames, changes = z_score(values)[0], z_score(values.diff(dim=0))[0]
    constants = [z_score(torch.tensor(height).double()[None, None])[0][0, 0]]
    constants += torch.meshgrid(*((torch.arange(n).double() * 2 / n - 1).float() for n in (6, 8)), indexing="ij")
    inputs = torch.cat(
        [(changes if as_changes else frames)[:5], frames[1:6], torch.stack(constants).expand(5, -1, -1, -1)], 1
    )
    settings = [
        f"data.path={tmp_path / 'data'}",
        *WHOLE_BATCH,
        "data.coordinates=true",
        f"data.input_changes={as_changes}",
    ]
    assert_same_steps(new_run(recipe=RECIPE), settings, inputs, lambda output: (output - changes[1:]).square().mean())


def test_an_exported_model_trains_with_its_own_loss_on_the_valid_cells(new_run, tmp_path):
    inputs, targets = with_holes(5, 3, 6, 7), with_holes(5, 2, 6, 7)
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3, padding=1), torch.nn.Tanh(), torch.nn.Conv2d(4, 2, 1)).double()
    loss, wanted = torch.nn.HuberLoss(), z_score(targets)[0]
    file = exported.save(model, (3, 6, 7), tmp_path / "net.pt2", loss, torch.zeros(2, 2, 6, 7).double())
    settings = [pack_pairs(tmp_path, inputs, targets), *WHOLE_BATCH, *file]

    def loss_of(output):
        return loss(torch.where(wanted.isnan(), 0, output), wanted.nan_to_num())

    assert_same_steps(new_run(recipe=RECIPE), settings, z_score(inputs)[0], loss_of, model)


@pytest.mark.parametrize(
    "settings",
    [
        ["data.generated.task=next_step", "data.train.crop=[6,9]", "validate.rollout=2"],
        ["model.arch=fno"],
        ["train.precision=bf16"],
    ],
)
def test_one_hash_on_any_rank_count_across_pauses(new_run, settings):
    settings = [*settings, "train.reproducible=true"]
    moved = (
        new_run("moved", RECIPE)
        .pause_at(1, *settings, ranks=3)
        .pause_at(2, *settings, ranks=2)
        .train(*settings, ranks=3)
    )
    assert_same_run(moved, new_run("one", RECIPE).train(*settings))


@pytest.mark.parametrize(
    "settings", [["data.generated.task=next_step", "model.padding=circular", "validate.rollout=2"], ["model.arch=fno"]]
)
def test_the_simulated_gpu_replays_the_step(new_run, settings):
    settings = [*settings, "train.steps=6", "train.precision=fp64"]
    run, on_cpu = (
        new_run("gpu", RECIPE).train(*settings, program="simulated_trainer"),
        new_run("cpu", RECIPE).train(*settings),
    )
    assert run.summary()["replayed_steps"] == 3
    assert_same_tensors(run.tensors(), on_cpu.tensors(), 1e-7)
    assert run.summary()["val"]["rmse"] == pytest.approx(on_cpu.summary()["val"]["rmse"])


def test_a_crop_reads_only_the_chunks_that_it_meets(new_run, tmp_path):
    """A damaged chunk fails its checksum when it is read."""
    data = pack_pairs(tmp_path, torch.randn(1, 1, 640, 640), torch.randn(1, 1, 640, 640))
    (shard,) = manifest(tmp_path / "data/train")["shards"]
    flip_bit(tmp_path / "data/train" / shard["file"], shard["data_offsets"][4])
    settings = [data, "train.global_batch=1", "train.micro_batch=1"]
    new_run("cropped", RECIPE).train(*settings, "data.train.crop=[16,16]")
    refused(*new_run("whole", RECIPE).arguments(*settings), naming=["checksum"])


def test_held_out_windows_share_no_trajectory_with_training(new_run, tmp_path):
    source = write_hdf5(tmp_path / "a.h5", {"u": np.stack([drifting(5, 8, seed=i) for i in range(4)])})
    trainer("pack", "fields", source, "-o", tmp_path / "data", "--inputs", "u", "--next-step", "--axes", "ntx")
    run = new_run(recipe=RECIPE).train(f"data.path={tmp_path / 'data'}", "data.val_share=0.25")
    names = [sample["name"] for sample in run.summary()["val_details"]["worst"]]
    assert (len(names), len({name.split(", ")[1] for name in names})) == (3, 1)


@pytest.mark.parametrize(
    ("settings", "naming"),
    [
        (["data.train.crop=10"], ["data.train.crop is [10, 10]", "[9, 14]"]),
        (["data.train.crop=[4,4,4]"], ["data.train.crop", "2 axes"]),
        (["data.train.crop=[4,4]", "model.padding=circular"], ["circular", "data.train.crop"]),
        (["model.arch=fno", "model.modes=6"], ["too coarse", "model.modes"]),
        (["validate.rollout=2"], ["--next-step"]),
        (["model.norm_groups=3"], ["model.norm_groups"]),
    ],
)
def test_settings_that_do_not_fit_are_named(new_run, settings, naming):
    refused(*new_run(recipe=RECIPE).arguments(*settings), naming=naming)


def test_the_wells_recipe_takes_a_step(tmp_path):
    generated = [f"data.generated.{each}" for each in ("task=next_step", "size=[16,16]", "samples=2", "val_samples=1")]
    small = ["data.path=synthetic", "train.steps=1", "train.global_batch=2", "validate.rollout=2"]
    assert (
        "persistence_vrmse"
        in trainer("-f", ROOT / "config/fields/the_well.yaml", "-o", tmp_path, *generated, *small).stdout
    )


@pytest.mark.long
def test_the_small_recipes_learn_darcy_flow_and_the_operator_takes_a_finer_grid(real_data, tmp_path):
    trainer(
        "pack",
        "fields",
        real_data("fields") / "darcy",
        "-o",
        "data/darcy",
        "--inputs",
        "x",
        "--targets",
        "y",
        cwd=tmp_path,
    )
    for name, split in (("small", "val"), ("operator", "val32")):
        trainer("-f", ROOT / f"config/fields/{name}.yaml", "train.epochs=4", "train.threads=1", cwd=tmp_path)
        assert json_of(tmp_path, "eval", "--ckpt", f"runs/{name}", "--split", split, cwd=tmp_path)["relative_l2"] < 0.2
    output = trainer("eval", "--ckpt", "runs/small", "--split", "val32", cwd=tmp_path).stdout
    assert "[32, 32] cells, but had [16, 16]" in output
