"""test/families/ragged.cpp: ragged batches, two denominators, a global forward sum and unused parameters."""

import pytest
import torch
from support import assert_same_tensors, trainer
from torch.nn import functional

RECIPE = {
    "family": "ragged",
    "data": {"path": "synthetic"},
    "train": {
        "steps": 5,
        "global_batch": 9,
        "micro_batch": 3,
        "precision": "fp64",
        "log_every": 1,
        "bucket_mib": 0.0005,
    },
    "optimizer": {"lr": 0.02, "weight_decay": 0.01},
}


def loss_of_joined_batch(weights, batches):
    """Only batch norm knows of micro-batches here; each term is the plain formula on the whole batch."""

    def linear(name, values):
        return functional.linear(values, weights[f"{name}.weight"], weights[f"{name}.bias"])

    logits, errors = [], []
    for batch in batches:
        norm = (weights["norm.weight"], weights["norm.bias"])
        hidden = functional.batch_norm(linear("embed", batch["nodes"]), None, None, *norm, training=True).relu()
        hidden = hidden + linear("rare", hidden) * batch["in_large_graph"][:, None]
        pooled = torch.stack([part.sum(0) for part in hidden.split(batch["graph_of_node"].bincount().tolist())])
        logits.append(linear("classify", hidden))
        errors.append(linear("forecast", pooled).flatten()[batch["future_places"]] - batch["future"])
    labels = torch.cat([batch["labels"] for batch in batches]).long()
    logits, labels = torch.cat(logits)[labels >= 0], labels[labels >= 0]
    chances, truth = logits.softmax(1), functional.one_hot(labels, 3)
    return {
        "node": functional.cross_entropy(logits, labels),
        "future": torch.cat(errors).square().mean(),
        "dice": 1 - (2 * (chances * truth).sum(0) / ((chances + truth).sum(0) + 1e-5)).mean(),
    }


def test_the_loop_gives_the_gradient_of_the_joined_batch(new_run):
    run = new_run(recipe=RECIPE).pause_at(0, traced=True)
    first = run.weights()
    run.train(traced=True)

    trained = {k: v.clone().requires_grad_() for k, v in first.items() if k.endswith(("weight", "bias"))}
    optimizer = torch.optim.SGD(trained.values(), lr=0.02, momentum=0.9, weight_decay=0.01)
    assert {batch["in_large_graph"].any().item() for batch in run.batches()} == {True, False}
    batches = iter(run.batches())
    for micro_batches, line in zip([3, 3, 2, 3, 3], run.metrics("train"), strict=True):
        terms = loss_of_joined_batch(trained, [next(batches) for _ in range(micro_batches)])
        terms["loss"] = terms["node"] + 0.5 * terms["future"] + 2 * terms["dice"]
        assert {name: line[name] for name in terms} == pytest.approx({k: v.item() for k, v in terms.items()}, abs=1e-10)
        for parameter in trained.values():
            parameter.grad = torch.zeros_like(parameter)
        terms["loss"].backward()
        optimizer.step()

    last = run.weights()
    assert_same_tensors({name: last[name] for name in trained}, trained, 1e-10)
    for untouched in ("frozen", "unused_norm.running_var", "unused_norm.num_batches_tracked"):
        assert torch.equal(last[untouched], first[untouched])
    assert last["norm.num_batches_tracked"] == 5


@pytest.mark.parametrize("global_batch", [9, 6, 18])
def test_any_rank_count_agrees(new_run, tmp_path, global_batch):
    options = {"program": "test_trainer"}
    batch = f"train.global_batch={global_batch}"
    one = new_run("one", RECIPE).train(batch, **options)
    trainer("pack", "generated", "ragged", "-o", tmp_path / "graphs", **options)
    packed = new_run("packed", RECIPE).train(batch, f"data.path={tmp_path / 'graphs'}", **options)
    for ranks in (2, 3):
        for name, expected, path in (("made", one, "synthetic"), ("read", packed, tmp_path / "graphs")):
            many = new_run(f"{name}{ranks}", RECIPE).train(batch, f"data.path={path}", ranks=ranks, **options)
            assert_same_tensors(many.tensors(), expected.tensors(), 1e-7)
            for key in ("loss", "node", "future", "dice"):
                values = [[line[key] for line in run.metrics("train")] for run in (expected, many)]
                assert values[1] == pytest.approx(values[0], abs=1e-7)
            assert many.summary()["val"] == pytest.approx(expected.summary()["val"], abs=1e-7)
