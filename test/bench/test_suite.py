"""The acceptance suite and the time to a target. Verdicts are tested against edited baselines, not the clock."""

import json

import pytest
from support import ROOT, TINY, refused, trainer

QUICK = ("bench", "suite", "--repeats", 1, "bench.steps=2")
FAMILIES = ("classification", "segmentation", "points", "volume", "forecasting", "fields")


@pytest.mark.long
def test_the_suite_measures_everything_and_names_what_falls_short_of_a_baseline(tmp_path):
    trainer(*QUICK, "--output", "first.json", ranks=2, cwd=tmp_path)
    first = json.loads((tmp_path / "first.json").read_text())
    assert (first["passed"], first["wrong"], first["system"]["all_reduce"]) == (True, [], "mpi")
    of_nodes = {"compute", "memory_bandwidth", "link_within_node", "storage_read", "storage_write"}
    of_nodes |= {f"train_{family}" for family in FAMILIES}
    assert {name for name, figure in first["figures"].items() if figure["nodes"]} == of_nodes
    assert first["figures"].keys() - of_nodes == {"all_reduce", "all_gather", "broadcast", "small_all_reduce"}
    assert all(figure["job"]["median"] > 0 for figure in first["figures"].values())
    assert all(entry["joules_per_sample"] or entry["reason"] for entry in first["energy"].values())
    assert [path.name for path in tmp_path.iterdir()] == ["first.json"]

    (node,) = first["figures"]["compute"]["nodes"]
    for name, figure in first["figures"].items():
        for measured in (figure["job"], *figure["nodes"].values()):
            measured["median"] = 1e18 if name == "memory_bandwidth" and measured is not figure["job"] else 0
    (tmp_path / "contract.json").write_text(json.dumps(first))
    compared = ["--baseline", "contract.json", "--tolerance", 0.25, "--output", "second.json"]
    output = trainer(*QUICK, *compared, ranks=2, cwd=tmp_path, status=1).stdout
    assert f"memory_bandwidth on {node} is" in output
    second = json.loads((tmp_path / "second.json").read_text())
    assert [(each["figure"], each["node"]) for each in second["baseline"]["shortfalls"]] == [("memory_bandwidth", node)]
    assert [len(second["figures"][name]["job"]["values"]) for name in ("memory_bandwidth", "compute")] == [2, 1]

    trainer("report", "second.json", cwd=tmp_path)
    assert all(text in (tmp_path / "report.html").read_text() for text in ("FAILED", node, "train_fields", "Signature"))
    refused(*QUICK, "--baseline", "first.json", "--output", "first.json", cwd=tmp_path, naming=["is the baseline"])


@pytest.mark.parametrize(
    ("arguments", "naming"),
    [
        ("suite --repeats 0", "--repeats"),
        ("suite --tolerance 0.1", "--baseline"),
        ("suite --baseline other.json --tolerance 15", "0.1 for 10 %"),
        ("suite --baseline other.json", "not from trainer bench suite"),
        ("suite --output other.json", "--force"),
        ("suite --dir absent", "--dir"),
        ("suite model.arch=resnet18", "model.arch"),
        ("train --baseline other.json", "bench suite"),
        (f"target -f {ROOT}/config/classification/small.yaml", "validate.target"),
    ],
)
def test_mistakes_are_refused_before_anything_is_measured(tmp_path, arguments, naming):
    (tmp_path / "other.json").write_text('{"resnet50": {}}')
    refused("bench", *arguments.split(maxsplit=2 if "target" in arguments else -1), cwd=tmp_path, naming=[naming])


@pytest.mark.parametrize(("target", "status"), [(0, 0), (1.5, 1)])
def test_the_time_to_a_target_is_the_median_of_the_seeds(new_run, tmp_path, target, status):
    recipe = new_run(recipe=TINY | {"seed": 4}).arguments()[:2]
    flags = ["--dir", tmp_path / "seeds", "--output", tmp_path / "result.json"]
    trainer("bench", "target", *recipe, f"validate.target={target}", *flags, ranks=2, status=status)
    result = json.loads((tmp_path / "result.json").read_text())
    runs = {seed: new_run(f"seeds/seed{seed}").summary() for seed in "456"}
    assert result["by_seed"] == {seed: run["seconds_to_target"] for seed, run in runs.items()}
    assert len({run["weights_hash"] for run in runs.values()}) == 3
    assert result["seconds_to_target"] == (None if status else sorted(result["by_seed"].values())[1])
