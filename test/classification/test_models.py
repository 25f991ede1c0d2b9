import pytest
import torchvision


@pytest.mark.parametrize(
    ("arch", "parameters"),
    [
        ("resnet18", 11_689_512),
        ("resnet34", 21_797_672),
        ("resnet50", 25_557_032),
        ("resnet101", 44_549_160),
        ("resnet152", 60_192_808),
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
