import json

import pytest
from support import refused, trainer


def test_predictions_are_the_models_top_classes(new_run, photos, tmp_path):
    trainer("pack", "imagefolder", photos, "-o", tmp_path / "data")
    run = new_run().train(
        f"data.path={tmp_path / 'data'}", "data.val.resize=16", "data.val.center_crop=16", traced=True
    )
    output = trainer("predict", "--ckpt", run.latest, photos / "val", "-o", tmp_path / "out").stdout
    assert "émeu" in output
    found = [json.loads(path.read_text()) for path in (tmp_path / "out").glob("*/*.json")]
    expected = [row.softmax(0).max().item() for batch in run.batches("val")[-2:] for row in batch["logits"]]
    assert sorted(best[0]["probability"] for best in found) == pytest.approx(sorted(expected), abs=1e-5)

    two = [photos / "val/cat/photo 0.jpg", photos / "val/dog/photo 0.jpg"]
    refused("predict", "--ckpt", run.latest, *two, "-o", tmp_path / "other", naming=[*two, "would both give"])
