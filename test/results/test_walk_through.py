"""Runs the commands of docs/walk-through.md, with a recipe that takes seconds."""

import json
import os
import re
import subprocess

import yaml
from support import ROOT, TINY, write_image_folder


def test_from_folders_of_images_to_a_scored_table(tmp_path):
    for split in ("train", "val", "test"):
        write_image_folder(tmp_path / "photos" / split, each=3)
    recipe = TINY | {"data": {"train": {"random_resized_crop": 16}, "val": {"resize": 16, "center_crop": 16}}}
    (tmp_path / "config/classification").mkdir(parents=True)
    (tmp_path / "config/classification/small.yaml").write_text(yaml.safe_dump(recipe))
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/walk-through.md").read_text(), re.DOTALL))
    env = {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=os.environ | env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "has the best top1" in done.stdout
    scored, evaluated = (json.loads((tmp_path / name).read_text()) for name in ("scores.json", "eval.json"))
    assert (scored["samples"], scored["confusion"]) == (9, evaluated["confusion"])
