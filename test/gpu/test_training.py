"""Each test runs on the simulated GPU, and on real ones if there are any."""

import json

import pytest
from clouds import on_sphere, write_cloud
from support import ROOT, TINY, assert_has_scores, assert_same_tensors, picture, refused, trainer

# Three full steps and a short one an epoch, with all that could go stale in a replay. CUDA's optimisers take the
# rate as a float32, which holds these rates exactly.
RECIPE = TINY | {
    "model": TINY["model"] | {"dropout": 0.3},
    "data": TINY["data"] | {"generated": TINY["data"]["generated"] | {"samples": 54}},
    "train": TINY["train"] | {"steps": 10, "precision": "fp64", "bucket_mib": 0.004, "clip_norm": 2},
    "optimizer": {"lr": 2**-5, "weight_decay": 0.01},
    "schedule": {"name": "polynomial", "power": 1, "warmup_steps": 2},
}
RAGGED = {
    "family": "ragged",
    "data": {"path": "synthetic", "generated": {"samples": 50}},
    "train": {"steps": 8, "global_batch": 9, "micro_batch": 3, "precision": "fp64", "log_every": 1, "bucket_mib": 5e-4},
    "optimizer": {"lr": 2**-6},
}
FORECASTERS = [{"angular": True}, {"arch": "vectornet", "completion": True}, {"arch": "vectornet", "form": "devkit"}]


def forecasting_recipe(model):
    return {
        "family": "forecasting",
        "model": {"actor_width": 16, "map_width": 16, "width": 32, **model},
        "data": {"path": "synthetic", "generated": {"val_samples": 3, "roads": 2}},
        "train": {"steps": 3, "global_batch": 4, "micro_batch": 2, "clip_norm": 35, "log_every": 1, "tf32": False},
        "optimizer": {"lr": 2**-12},
    }


def losses(run):
    return [line["loss"] for line in run.metrics("train")]


def assert_same_run(found, expected, tolerance=1e-7):
    assert_same_tensors(found.tensors(), expected.tensors(), tolerance)
    assert losses(found) == pytest.approx(losses(expected), abs=tolerance)
    assert found.summary()["val"] == pytest.approx(expected.summary()["val"], abs=tolerance)


@pytest.mark.parametrize(("ranks", "transport"), [(1, "auto"), (1, "nccl"), (2, "nccl"), (3, "nccl"), (2, "mpi")])
def test_the_self_test_passes(gpu, tmp_path, ranks, transport):
    arguments = ["selftest", "-f", ROOT / "config/selftest.yaml", "-o", tmp_path, "--json", tmp_path / "results.json"]
    trainer(*arguments, f"train.transport={transport}", **gpu.options(ranks, shared=transport == "mpi"))
    results = {line["check"]: line["result"] for line in json.loads((tmp_path / "results.json").read_text())}
    assert results.pop("graph") == ("skipped" if transport == "mpi" else "ok")
    assert [results[name] for name in ("collectives", "gradients", "resume", "fp32", "fp16")] == ["ok"] * 5
    assert [path.name for path in tmp_path.iterdir()] == ["results.json"]


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_eager_steps_match_the_cpu_and_replayed_steps_match_those(gpu, new_run, optimizer):
    settings = [f"optimizer.name={optimizer}", "optimizer.eps=1e-3"]
    eager = new_run("eager", RECIPE).train(*settings, "train.graph=false", **gpu.options())
    graph = new_run("graph", RECIPE).train(*settings, "train.transport=nccl", **gpu.options())
    assert_same_run(eager, new_run("cpu", RECIPE).train(*settings))
    assert_same_run(graph, eager)
    assert (eager.summary()["replayed_steps"], graph.summary()["replayed_steps"]) == (0, 5)
    assert "train.graph is false" in eager.output
    assert "from step 5 on" in graph.output
    assert "GPU peak" in graph.output
    assert graph.summary()["peak_gpu_memory_bytes"] > 0


@pytest.mark.parametrize(("precision", "tolerance"), [("fp64", 1e-6), ("fp32", 2e-3)])
@pytest.mark.parametrize("optimizer", ["name=sgd", "nesterov=true", "name=adam", "name=adamw"])
def test_a_replayed_step_follows_a_cycled_momentum(gpu, new_run, reference_run, optimizer, precision, tolerance):
    recipe = RECIPE | {"schedule": {"name": "one_cycle"}}
    settings = [f"optimizer.{optimizer}", "optimizer.eps=1e-3", "optimizer.lr=0.004"]
    run = new_run("gpu", recipe).train(*settings, f"train.precision={precision}", "train.tf32=false", **gpu.options())
    assert run.summary()["replayed_steps"] == 5
    cpu = reference_run(*settings, f"train.precision={precision}", recipe=recipe)
    assert_same_tensors(run.tensors(), cpu.tensors(), tolerance)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-3), ("bf16", 5e-2), ("fp16", 1e-2)])
def test_each_precision_follows_the_cpu(gpu, new_run, reference_run, precision, tolerance):
    settings = [f"train.precision={precision}", "train.tf32=false", "train.loss_scale=256", "optimizer.lr=0.004"]
    run = new_run("gpu", RECIPE).train(*settings, **gpu.options())
    exact = reference_run("optimizer.lr=0.004", recipe=RECIPE)
    assert losses(run) == pytest.approx(losses(exact), abs=tolerance)
    assert run.summary()["replayed_steps"] == 5
    if precision != "fp32":
        assert losses(run)[0] != pytest.approx(losses(exact)[0], abs=1e-6)


def test_overflows_are_skipped_under_replay(gpu, new_run):
    settings = ["train.precision=fp16", "train.loss_scale=1e12", "train.steps=32", "optimizer.name=adam"]
    run = new_run(recipe=RECIPE).train(*settings, **gpu.options())
    last = run.metrics("train")[-1]
    assert 10 < last["skipped_steps"] < 32
    assert last["loss_scale"] == pytest.approx(1e12 / 2 ** last["skipped_steps"])
    assert run.tensors()["optimizer.step"] == run.tensors()["bn1.num_batches_tracked"] == 32 - last["skipped_steps"]


@pytest.mark.parametrize(("ranks", "transport"), [(2, "mpi"), (2, "nccl"), (5, "nccl")])
def test_several_ranks_match_one(gpu, new_run, reference_run, ranks, transport):
    options = gpu.options(ranks, shared=transport == "mpi")
    many = new_run("many", RECIPE).train(f"train.transport={transport}", **options)
    assert_same_run(many, reference_run(recipe=RECIPE, **gpu.options()))
    assert many.summary()["replayed_steps"] == (5 if transport == "nccl" else 0)


def test_a_run_moves_between_gpu_and_cpu(gpu, new_run, tmp_path):
    run = new_run("moved", RECIPE).pause_at(2, **gpu.options()).pause_at(4).train(**gpu.options())
    assert_same_run(run, new_run("cpu", RECIPE).train())
    trainer("eval", "--ckpt", run.latest, "--json", tmp_path / "val.json", **gpu.options())
    assert_has_scores(json.loads((tmp_path / "val.json").read_text()), run.summary()["val"], abs=1e-9)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize(
    ("settings", "logged"),
    [
        ([], "depend on the data, not only on its shapes"),
        (["model.skips=false"], "other shapes than the first"),
        (["model.skips=false", "data.generated.alike=true"], "replayed as a CUDA graph"),
    ],
)
def test_counts_and_global_sums_with_and_without_a_graph(gpu, new_run, reference_run, ranks, settings, logged):
    run = new_run("gpu", RAGGED).train(*settings, **gpu.options(ranks, family="ragged"))
    assert logged in run.output
    assert (run.summary()["replayed_steps"] > 0) == logged.startswith("replayed")
    assert_same_run(run, reference_run(*settings, recipe=RAGGED, program="test_trainer"))


@pytest.mark.parametrize(("ranks", "transport"), [(2, "mpi"), (3, "nccl")])
@pytest.mark.parametrize("recipe", [RECIPE, RAGGED], ids=["classification", "ragged"])
def test_synchronised_batch_norm_equals_the_joined_batch(gpu, new_run, reference_run, recipe, ranks, transport):
    settings = ["train.global_batch=7", "data.generated.samples=37"]
    options = gpu.options(ranks, shared=transport == "mpi", family=recipe.get("family"))
    run = new_run("gpu", recipe).train(
        *settings, "train.sync_batch_norm=true", f"train.transport={transport}", **options
    )
    joined = reference_run(
        *settings,
        "train.micro_batch=7",
        "validate.batch=3" if recipe is RAGGED else "validate.batch=4",
        recipe=recipe,
        program="test_trainer",
    )
    assert_same_run(run, joined)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp64", 1e-7), ("fp32", 2e-2), ("bf16", 0.3)])
def test_isdnet_follows_the_cpu_and_predicts(gpu, new_run, reference_run, tmp_path, precision, tolerance):
    recipe = {
        "family": "segmentation",
        "data": {"path": "synthetic", "generated": {"val_samples": 2, "size": 104}, "train": {"crop": 96}},
        "train": {"steps": 5, "global_batch": 4, "sync_batch_norm": True, "log_every": 1, "tf32": False},
        "optimizer": {"lr": 2**-16, "momentum": 0},
    }
    options = gpu.options(2)
    run = new_run("gpu", recipe)
    assert "is not used" not in trainer(*run.arguments(f"train.precision={precision}"), **options).stderr
    cpu = reference_run("train.precision=fp64", recipe=recipe)
    assert losses(run) == pytest.approx(losses(cpu), abs=tolerance)
    assert run.summary()["val"]["loss"] == pytest.approx(cpu.summary()["val"]["loss"], abs=tolerance)
    assert run.summary()["replayed_steps"] == 2
    picture(1, 50, 40).save(tmp_path / "photo.png")
    assert (
        "50x40"
        in trainer("predict", "--ckpt", run.latest, tmp_path / "photo.png", "-o", tmp_path / "out", **options).stdout
    )


@pytest.mark.parametrize(("precision", "tolerance"), [("fp64", 1e-7), ("fp32", 1e-3), ("bf16", 0.1), ("fp16", 0.02)])
def test_the_upsampler_follows_the_cpu_and_predicts(gpu, new_run, reference_run, tmp_path, precision, tolerance):
    recipe = {
        "family": "points",
        "data": {"path": "synthetic", "generated": {"val_samples": 2}, "input_points": 130},
        "train": {"steps": 5, "global_batch": 2, "micro_batch": 1, "log_every": 1, "tf32": False, "loss_scale": 8},
        "optimizer": {"lr": 2**-20, "momentum": 0},
    }
    options = gpu.options(2)
    run = new_run("gpu", recipe)
    assert "is not used" not in trainer(*run.arguments(f"train.precision={precision}"), **options).stderr
    cpu = reference_run("train.precision=fp64", recipe=recipe)
    assert losses(run) == pytest.approx(losses(cpu), rel=tolerance)
    assert run.summary()["val"]["chamfer"] == pytest.approx(cpu.summary()["val"]["chamfer"], rel=tolerance)
    assert run.summary()["replayed_steps"] == 2
    cloud = write_cloud(tmp_path / "scan.ply", on_sphere(0, 150))
    assert "600 points" in trainer("predict", "--ckpt", run.latest, cloud, "-o", tmp_path / "out", **options).stdout


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        (["train.precision=fp64", "loss.dice=batch"], 1e-7),
        (["train.precision=fp32", "data.regions=both=1,2 second=2"], 1e-3),
        (["train.precision=bf16"], 5e-2),
    ],
)
def test_the_unet_follows_the_cpu(gpu, new_run, settings, tolerance):
    recipe = {
        "family": "volume",
        "model": {"width": 8},
        "data": {"path": "synthetic", "patch": [16, 16, 16], "generated": {"val_samples": 2, "size": [20, 14, 18]}},
        "train": {"steps": 5, "global_batch": 4, "micro_batch": 2, "clip_norm": 12, "log_every": 1, "tf32": False},
        "optimizer": {"lr": 2**-7},
        "validate": {"patches": 1, "mirror": True},
    }
    run = new_run("gpu", recipe).train(*settings, **gpu.options(2))
    cpu = new_run("cpu", recipe).train("train.precision=fp64", *settings[1:])
    assert losses(run) == pytest.approx(losses(cpu), abs=tolerance)
    for score in ("loss", "patch_dice", "dice"):
        assert run.summary()["val"][score] == pytest.approx(cpu.summary()["val"][score], abs=tolerance)
    assert run.summary()["replayed_steps"] == 2


def test_inceptions_pooled_branches_get_the_cpus_gradients(gpu, new_run):
    # In float32, since cuDNN takes float64 with its channels first.
    recipe = {
        "family": "classification",
        "model": {"arch": "inception_v3", "inception": {"auxiliary": False}, "dropout": 0},
        "data": {"path": "synthetic", "generated": {"val_samples": 1, "size": 139, "classes": 3}},
        "train": {"steps": 1, "global_batch": 4, "micro_batch": 4, "tf32": False},
        "optimizer": {"lr": 2**-7, "weight_decay": 0},
    }
    run = new_run("gpu", recipe).pause_at(0, **gpu.options())
    before = {key: value.clone() for key, value in run.weights().items() if key.endswith("branch_pool.conv.weight")}
    found, expected = run.train(**gpu.options()).weights(), new_run("cpu", recipe).train().weights()
    assert len(before) == 9
    for key, first in before.items():
        assert (found[key] - expected[key]).norm() < 0.1 * (expected[key] - first).norm(), key


def test_ranks_that_would_share_a_card_are_refused(gpu, new_run):
    run = new_run()
    refused(*run.arguments(), naming=["ranks 0 and 1", "GPU-", "train.transport=mpi"], **gpu.options(2, shared=True))
    assert not run.folder.exists()


def test_out_of_memory_names_the_setting_and_changing_it_works(gpu, new_run):
    run, options = new_run(), gpu.options()
    # The first convolution's output would be 1 TiB; the simulated card is made small instead.
    large = ["model.widths=[4096]", "data.train.random_resized_crop=1024", "train.global_batch=64"]
    if gpu.simulated:
        large, options["env"] = ["train.global_batch=64"], {"LOCKSTEP_SIMULATED_BYTES": "1e6"}
    done = trainer(*run.arguments(*large, "data.generated.samples=64", "train.micro_batch=64"), status=1, **options)
    assert "error: out of GPU memory; lower train.micro_batch" in done.stderr
    assert run.train("train.micro_batch=4", "train.graph=false", **options).summary()["status"] == "finished"


@pytest.mark.parametrize(("precision", "tolerance"), [("fp64", 1e-7), ("fp32", 1e-3), ("bf16", 0.1)])
@pytest.mark.parametrize("model", FORECASTERS)
def test_the_forecasters_follow_the_cpu(gpu, new_run, reference_run, model, precision, tolerance):
    recipe = forecasting_recipe(model)
    run = new_run("gpu", recipe).train(f"train.precision={precision}", **gpu.options(2))
    cpu = reference_run("train.precision=fp64", recipe=recipe)
    assert losses(run) == pytest.approx(losses(cpu), rel=tolerance)
    assert run.summary()["val"]["min_fde"] == pytest.approx(cpu.summary()["val"]["min_fde"], rel=tolerance)


@pytest.mark.parametrize(("ranks", "transport"), [(2, "mpi"), (3, "nccl")])
def test_a_reproducible_run_has_the_same_bits_on_any_number_of_cards(gpu, new_run, reference_run, ranks, transport):
    settings = ["train.reproducible=true", "train.precision=fp32", "train.global_batch=28"]
    options = gpu.options(ranks, shared=transport == "mpi")
    many = new_run("many", RECIPE).train(*settings, f"train.transport={transport}", **options)
    assert_same_run(many, reference_run(*settings, recipe=RECIPE, **gpu.options()), 0)


@pytest.mark.parametrize("ranks", [1, 3])  # The third rank has no micro-batch.
@pytest.mark.parametrize("model", FORECASTERS)
def test_padded_and_replayed_forecasters_match_eager_ones(gpu, new_run, reference_run, model, ranks):
    recipe, settings = forecasting_recipe(model), ["train.precision=fp64", "train.steps=10", "schedule.name=one_cycle"]
    replayed = new_run("graph", recipe).train(*settings, **gpu.options(ranks))
    assert replayed.summary()["replayed_steps"] >= 3
    assert_same_run(replayed, reference_run(*settings, "train.graph=false", recipe=recipe, **gpu.options()))


@pytest.mark.parametrize("model", FORECASTERS)
def test_the_forecasters_follow_the_cpu_with_tf32(gpu, new_run, reference_run, model):
    recipe = forecasting_recipe(model)
    run = new_run("gpu", recipe).train("train.tf32=true", **gpu.options())
    assert losses(run) == pytest.approx(losses(reference_run("train.precision=fp64", recipe=recipe)), rel=1e-3)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("segmentation", ["data.train.crop=64", "data.generated.size=70"]),
        ("segmentation", ["data.train.crop=64", "data.generated.size=70", "train.tuned_kernels=false"]),
        ("points", ["data.input_points=130"]),
        ("volume", ["model.width=8", "data.patch=[16,16,16]", "data.generated.size=[20,14,18]"]),
        ("forecasting", ["model.actor_width=8", "model.map_width=8", "data.generated.roads=2"]),
        ("forecasting", ["model.arch=vectornet", "model.completion=true", "data.generated.roads=2"]),
        ("forecasting", ["model.arch=vectornet", "model.form=devkit", "data.generated.roads=2"]),
        ("classification", ["model.arch=inception_v3", "model.inception.auxiliary=false", "data.generated.size=139"]),
    ],
)
def test_every_family_has_deterministic_kernels(gpu, new_run, family, settings):
    recipe = {
        "family": family,
        "data": {"path": "synthetic", "generated": {"val_samples": 1}},
        "train": {"steps": 2, "global_batch": 2, "micro_batch": 2, "log_every": 1, "tf32": False, "reproducible": True},
        "optimizer": {"lr": 2**-20},
    }
    run = new_run("gpu", recipe).train(*settings, **gpu.options())
    assert losses(run)[0] == pytest.approx(
        losses(new_run("cpu", recipe).train(*settings, "train.steps=1"))[0], rel=2e-2
    )


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_the_16_bit_weights_follow_a_resume(gpu, new_run, optimizer):
    settings = ["train.precision=bf16", "train.reproducible=true", f"optimizer.name={optimizer}"]
    resumed = new_run("resumed", RECIPE).pause_at(3, *settings, **gpu.options()).train(*settings, **gpu.options())
    assert_same_run(resumed, new_run("unbroken", RECIPE).train(*settings, **gpu.options()), 0)
