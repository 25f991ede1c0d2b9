"""LibTorch's own batch norm and dropout keep the promises, in the family of test/families/torch_layers.cpp."""

import pytest
import torch
from support import TINY, Run, assert_same_run, assert_same_tensors, refused

RECIPE = TINY | {"family": "torch_layers", "model": {"dropout": 0.3}}
RECIPE["data"] = TINY["data"] | {"generated": TINY["data"]["generated"] | {"samples": 40}}
PROGRAM = {"program": "test_trainer"}
pytestmark = pytest.mark.xdist_group("torch_layers")


@pytest.fixture(scope="module")
def one_rank(tmp_path_factory):
    return Run(tmp_path_factory.mktemp("torch_layers") / "run", RECIPE).train("train.reproducible=true", traced=True)


def test_running_statistics_move_once_a_step_towards_the_mean_of_the_micro_batches(one_rank):
    features = iter(batch["features"] for batch in one_rank.batches())
    expected = torch.nn.BatchNorm1d(12).state_dict()
    for micro_batches in (4, 4, 2, 4, 4):
        states = []
        for _ in range(micro_batches):
            norm = torch.nn.BatchNorm1d(12)
            norm.load_state_dict(expected)
            norm(next(features))
            states.append(norm.state_dict())
        expected = {key: torch.stack([state[key].double() for state in states]).mean(0) for key in expected}
    found = one_rank.weights()
    for key in ("running_mean", "running_var", "num_batches_tracked"):
        torch.testing.assert_close(found[f"norm.{key}"].double(), expected[key], rtol=0, atol=1e-6)
    # The model counts its calls in validation too, where they must be undone.
    assert found["calls"].tolist() == [5, 5]


def test_the_bits_are_the_same_on_other_rank_counts_and_across_a_resume(new_run, one_rank):
    run = new_run(recipe=RECIPE).pause_at(2, "train.reproducible=true", ranks=2, **PROGRAM)
    assert_same_run(run.train("train.reproducible=true", ranks=3, **PROGRAM), one_rank)


def test_synchronised_batch_norm_is_refused_by_the_name_of_the_buffer(new_run):
    arguments = new_run(recipe=RECIPE).arguments("train.sync_batch_norm=true")
    refused(*arguments, naming=["'norm.running_mean'", "train.sync_batch_norm=false"], **PROGRAM)


def test_a_graph_replays_the_buffers_but_not_a_model_that_draws_random_numbers(new_run):
    gpu, steps = {"program": "simulated_trainer"}, "train.steps=9"
    drawing = new_run("drawing", RECIPE).train(steps, ranks=2, **gpu)
    assert drawing.summary()["replayed_steps"] == 0
    assert "LibTorch's random generator" in drawing.output

    replayed = new_run("replayed", RECIPE).train(steps, "model.dropout=0", **gpu)
    eager = new_run("eager", RECIPE).train(steps, "model.dropout=0", "train.graph=false", **gpu)
    assert replayed.summary()["replayed_steps"] > 0
    assert_same_tensors(replayed.tensors(), eager.tensors(), 0)
    assert not torch.equal(drawing.weights()["out.weight"], eager.weights()["out.weight"])
