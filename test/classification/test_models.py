import pytest
import torch
import torchvision
from support import assert_same_tensors, refused
from torch.nn.functional import cross_entropy


@pytest.mark.parametrize(
    ("arch", "parameters"),
    [
        ("resnet18", 11_689_512),
        ("resnet34", 21_797_672),
        ("resnet50", 25_557_032),
        ("resnet101", 44_549_160),
        ("resnet152", 60_192_808),
        pytest.param("inception_v3", 27_161_264, marks=pytest.mark.filterwarnings("ignore::FutureWarning")),
    ],
)
def test_keys_shapes_and_first_weights_are_torchvisions(new_run, arch, parameters):
    run = new_run().pause_at(0, f"model.arch={arch}", "model.classes=1000", "optimizer.momentum=0")
    assert f"{parameters:,} parameters" in run.output
    ours, theirs = run.weights(), torchvision.models.get_model(arch).state_dict()
    assert {k: (v.shape, v.dtype) for k, v in ours.items()} == {k: (v.shape, v.dtype) for k, v in theirs.items()}
    for key, expected in theirs.items():
        assert ours[key].double().square().mean().item() == pytest.approx(
            expected.double().square().mean().item(), rel=0.2
        ), key


def test_the_seed_decides_the_first_weights(new_run):
    hashes = [
        new_run(f"run{i}").pause_at(0, f"seed={seed}").summary()["weights_hash"] for i, seed in enumerate((0, 0, 1))
    ]
    assert hashes[0] == hashes[1] != hashes[2]


def test_zero_init_residual(new_run):
    weights = new_run().pause_at(0, "model.zero_init_residual=true").weights()
    assert not weights["layer2.0.bn2.weight"].any()
    assert weights["layer2.0.bn1.weight"].all()


def test_inception_without_its_side_branch_takes_small_images(new_run):
    settings = ["model.arch=inception_v3", "model.classes=1000", "train.steps=1", "data.train.random_resized_crop=75"]
    refused(*new_run("side").arguments(*settings), naming=["299", "model.inception.auxiliary=false"])
    run = new_run().pause_at(0, *settings, "model.inception.auxiliary=false")
    assert "23,834,568 parameters" in run.output


def step_inception(new_run, precision):
    """The run, and a function that takes the same step in torchvision and gives its loss and parameters."""
    settings = ["model.arch=inception_v3", "model.inception.dropout=0", "model.inception.transform_input=true"]
    settings += ["data.train.random_resized_crop=299", "data.val.resize=80", "data.generated.val_samples=1"]
    settings += ["train.steps=1", "train.global_batch=3", f"train.precision={precision}", "optimizer.lr=0.001"]
    run = new_run().pause_at(0, *settings)
    first = {key: value.clone() for key, value in run.weights().items()}
    (batch,) = run.train(*settings, traced=True).batches()

    def by_torchvision(dtype):
        model = torchvision.models.inception_v3(num_classes=7, dropout=0, transform_input=True, init_weights=False)
        model.to(dtype).load_state_dict(first, strict=True)
        mean, deviation = (torch.tensor(run.settings()[key], dtype=dtype) for key in ("data.mean", "data.std"))
        logits, side = model(((batch["images"].to(dtype) / 255 - mean) / deviation).permute(0, 3, 1, 2))
        loss = cross_entropy(logits, batch["labels"]) + 0.4 * cross_entropy(side, batch["labels"])
        loss.backward()
        torch.optim.SGD(model.parameters(), lr=0.001, weight_decay=0.01).step()
        return loss.item(), {key: value for key, value in model.state_dict().items() if "running" not in key}

    return run, by_torchvision


def test_an_inception_step_is_torchvisions(new_run):
    run, by_torchvision = step_inception(new_run, "fp64")
    loss, expected = by_torchvision(torch.float64)
    assert run.metrics("train")[0]["loss"] == pytest.approx(loss, abs=1e-8)
    assert_same_tensors({key: value for key, value in run.weights().items() if "running" not in key}, expected, 1e-8)


def test_an_inception_step_in_float32_is_about_as_exact_as_torchvisions(new_run):
    """Rounding grows through its layers: PyTorch's own float32 step is 2.5 % off, and 2.4e-3 in the first filters."""
    run, by_torchvision = step_inception(new_run, "fp32")
    loss, exact = by_torchvision(torch.float64)
    assert run.metrics("train")[0]["loss"] == pytest.approx(loss, abs=2e-3)
    ours, theirs = (
        {key: (weights[key] - exact[key]).double().flatten() for key in exact}
        for weights in (run.weights(), by_torchvision(torch.float32)[1])
    )
    assert torch.cat([*ours.values()]).norm() <= 2 * torch.cat([*theirs.values()]).norm()
    for key in exact:
        assert ours[key].abs().max() <= max(2e-3, 2 * theirs[key].abs().max()), key
