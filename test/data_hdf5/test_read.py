import json
import shutil
import subprocess

import pytest
from support import command, flip_bit, manifest, refused, trainer


@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize("spoil", [lambda path: path.write_bytes(path.read_bytes()[:-1]), lambda path: path.unlink()])
def test_a_truncated_or_missing_shard_stops_the_job_before_it_writes(new_run, packed, split, spoil):
    shard = packed / split / "shard-000001.h5"
    spoil(shard)
    run = new_run()
    refused(*run.arguments(f"data.path={packed}"), ranks=3, naming=[shard])
    assert not run.folder.exists()
    refused("inspect", packed, naming=[shard])


def test_a_flipped_payload_bit_on_one_rank_ends_all_with_one_message(new_run, packed):
    shard = packed / "val/shard-000001.h5"
    flip_bit(shard, manifest(packed / "val")["shards"][1]["data_offsets"][0] + 4 * 768 + 5)
    run = new_run()
    error = refused(*run.arguments(f"data.path={packed}"), ranks=3, naming=[shard, "sample 4", "checksum", "rank 2"])
    assert run.summary()["status"] == "bad_input"
    assert error in (run.folder / "train.log").read_text()
    trainer("inspect", packed)
    refused("inspect", packed, "--verify", naming=[shard, "sample 4"])


def test_a_shard_in_another_ones_place_is_found(new_run, packed):
    shutil.copy(packed / "train/shard-000000.h5", packed / "train/shard-000001.h5")
    refused(*new_run().arguments(f"data.path={packed}"), naming=["shard-000001.h5"])


def test_a_manifest_may_be_reformatted_but_not_edited_or_newer(packed):
    path, whole = packed / "train/manifest.json", manifest(packed / "train")
    path.write_text(json.dumps(whole, sort_keys=True))
    trainer("inspect", packed)
    for text, word in (
        (json.dumps(whole | {"version": 3}), "version 3"),
        (json.dumps(whole | {"shards": whole["shards"][:2]}), "checksum"),
        (json.dumps(whole)[:-9], "JSON"),
        ("[]", "not a Lockstep manifest"),
    ):
        path.write_text(text)
        refused("inspect", packed, naming=[path, word])


def test_labels_beyond_the_model_are_refused(new_run, packed):
    refused(
        *new_run().arguments(f"data.path={packed}", "model.classes=5"), naming=[packed / "train", "model.classes=5"]
    )


def read_all(data, output, *settings, open_files=None):
    limit = ["prlimit", f"--nofile={open_files}"] if open_files else []
    subprocess.run([*limit, *command("bench", "data", f"data.path={data}", *settings, "--output", output)], check=True)
    return json.loads(output.read_text())["data"]["details1"]


def generate(data, samples, *flags):
    trainer(
        "pack",
        "generated",
        "classification",
        "-o",
        data,
        f"data.generated.samples={samples}",
        "data.generated.size=4",
        *flags,
    )
    return data


def test_more_shards_than_open_files_allowed(tmp_path):
    data = generate(tmp_path / "data", 1200, "--shard-samples", 4)
    result = read_all(data, tmp_path / "result.json", "train.micro_batch=100", "bench.steps=12", open_files=128)
    assert result["samples"] == 1200
    assert result["opens_per_sample"] > 0.25


def test_memory_and_reads_do_not_grow_with_the_data(tmp_path):
    small, large = (
        read_all(
            generate(tmp_path / str(n), n), tmp_path / f"{n}.json", "train.micro_batch=100", f"bench.steps={n // 100}"
        )
        for n in (60_000, 600_000)
    )
    # Less than 4 bytes for each further sample.
    assert large["peak_memory_bytes"] - small["peak_memory_bytes"] < 2 << 20
    assert large["reads_per_sample"] < 1.05

    many = read_all(tmp_path / "600000", tmp_path / "many.json", "bench.simulated_ranks=1024", "bench.steps=2")
    assert many["samples"] == 2 * 32 * 1024
    assert many["reads_per_sample"] <= 2
    assert many["opens_per_sample"] < 1
