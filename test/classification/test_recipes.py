import pytest
from support import ROOT, Run, trainer

RECIPES = ROOT / "config/classification"


@pytest.mark.parametrize("recipe", sorted(RECIPES.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_recipe_takes_a_step_on_synthetic_data(recipe, tmp_path):
    small = ["train.steps=1", "train.micro_batch=2", "train.global_batch=2", "data.generated.val_samples=2"]
    small.append("model.pretrained=")
    trainer("-f", recipe, "data.path=synthetic", *small, cwd=tmp_path)
    assert Run(tmp_path / "runs" / recipe.stem, {}).summary()["status"] == "finished"


@pytest.mark.long
def test_the_small_recipe_learns_real_images(real_data, tmp_path):
    """An eighth of the recipe's length; docs/performance.md has the whole. Chance is 0.1."""
    trainer("pack", "imagefolder", real_data("tiny-imagenet-10"), "-o", "data/tiny-imagenet-10", ranks=2, cwd=tmp_path)
    trainer("-f", RECIPES / "small.yaml", "train.epochs=5", "validate.every_epochs=0", ranks=2, cwd=tmp_path)
    val = Run(tmp_path / "runs/small", {}).summary()["val"]
    assert val["samples"] == 500
    assert val["top1"] > 0.68
