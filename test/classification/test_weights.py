"""Weights from Python, and back."""

import json
import os
import urllib.request

import pytest
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file, save_file
from support import ROOT, Run, assert_has_scores, assert_same_tensors, refused, trainer
from torchvision import transforms

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def prepared(paths, resize=256, crop=224):
    steps = [transforms.Resize(resize), transforms.CenterCrop(crop), transforms.ToTensor()]
    prepare = transforms.Compose([*steps, transforms.Normalize(MEAN, DEVIATION)])
    return torch.stack([prepare(Image.open(path).convert("RGB")) for path in paths])


@pytest.mark.parametrize("extension", ["safetensors", "pth"])
def test_an_export_loads_strictly_and_gives_the_same_logits(new_run, tmp_path, extension):
    run, path = new_run().train("model.arch=resnet18", "optimizer.lr=0.001", traced=True), tmp_path / f"out.{extension}"
    trainer("export", "--ckpt", run.latest, "-o", path)
    model = torchvision.models.resnet18(num_classes=7).eval()
    model.load_state_dict(load_file(path) if extension == "safetensors" else torch.load(path), strict=True)
    batch = run.batches("val")[-1]
    images = (batch["images"] / 255 - torch.tensor(MEAN)) / torch.tensor(DEVIATION)
    torch.testing.assert_close(model(images.permute(0, 3, 1, 2)), batch["logits"], rtol=1e-4, atol=1e-4)

    recipe = [*run.arguments()[:2], "model.arch=resnet18"] * (extension == "pth")
    trainer("eval", "--ckpt", path, *recipe, "--json", tmp_path / "val.json")
    assert_has_scores(json.loads((tmp_path / "val.json").read_text()), run.summary()["val"], rel=1e-5)
    refused("export", "--ckpt", run.latest, "-o", path, naming=[path, "--force"])
    refused("export", "--ckpt", run.latest, "-o", run.latest, "--force", naming=["itself"])
    refused("export", "--ckpt", run.latest, "-o", tmp_path / "out.onnx", naming=[".pth"])


def test_pretrained_weights_get_a_new_head_and_another_model_is_refused(new_run, tmp_path):
    weights = torchvision.models.resnet18().state_dict()
    torch.save({"state_dict": {f"module.{key}": value for key, value in weights.items()}}, tmp_path / "first.pth")
    given = f"model.pretrained={tmp_path}/first.pth"
    run = new_run().pause_at(0, "model.arch=resnet18", given)
    assert "replaced the 1000-class head with a randomly initialised one for 7 classes" in run.output
    body = {key: value for key, value in run.weights().items() if not key.startswith("fc.")}
    assert_same_tensors(body, {key: weights[key] for key in body}, 0)
    refused(*new_run("deeper").arguments("model.arch=resnet34", given), naming=["holds a resnet18"])
    refused(*new_run("small").arguments(given), naming=["first.pth"])


def test_bare_weights_predict_with_the_names_given(photos, tmp_path):
    model = torchvision.models.resnet18(num_classes=6).eval()
    save_file(model.state_dict(), tmp_path / "bare.safetensors")
    (tmp_path / "names.txt").write_text("\n".join("abcdef"))
    photo = photos / "val/cat/photo 0.jpg"
    predict = ["predict", "--ckpt", tmp_path / "bare.safetensors", photo, "-o", tmp_path / "out"]
    assert "model.arch=resnet18" in trainer(*predict, f"predict.classes={tmp_path}/names.txt").stdout
    chances, classes = model(prepared([photo]))[0].softmax(0).topk(5)
    found = json.loads((tmp_path / "out/photo 0.json").read_text())
    assert [best["name"] for best in found] == ["abcdef"[label] for label in classes]
    assert [best["probability"] for best in found] == pytest.approx(chances.tolist(), abs=2e-3)


@pytest.fixture(scope="session")
def published(shared_folder):
    def fetch(name):
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")

        def download(folder):
            with urllib.request.urlopen(
                f"{hub}/timm/{name}.a1_in1k/resolve/main/model.safetensors", timeout=60
            ) as reply:
                (folder / f"{name}.safetensors").write_bytes(reply.read())

        try:
            return shared_folder(name, download) / f"{name}.safetensors"
        except OSError as error:
            pytest.skip(f"needs timm/{name}.a1_in1k from Hugging Face: {error}")

    return fetch


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
@pytest.mark.long
def test_published_weights_give_pythons_top_class_on_real_photographs(real_data, published, tmp_path, name):
    folder = real_data("imagenet-samples")
    photos, weights = sorted(folder.glob("*/*.JPEG")), published(name)
    trainer("predict", "--ckpt", weights, folder, "-o", tmp_path / "out", ranks=2)
    ours = [
        json.loads((tmp_path / "out" / path.relative_to(folder)).with_suffix(".json").read_text()) for path in photos
    ]
    model = torchvision.models.get_model(name).eval().requires_grad_(False)
    model.load_state_dict(load_file(weights), strict=True)
    theirs = torch.cat([model(part).argmax(1) for part in prepared(photos).split(10)])
    agreeing = sum(best[0]["class"] == label for best, label in zip(ours, theirs.tolist(), strict=True))
    print(f"{agreeing} of {len(photos)} agree")
    assert agreeing >= 0.99 * len(photos) > 100

    trainer("pack", "imagelist", folder / "labels.tsv", "-o", tmp_path / "data", "--split", "val")
    trainer("eval", "--ckpt", weights, f"data.path={tmp_path}/data", "--json", tmp_path / "val.json", ranks=2)
    assert json.loads((tmp_path / "val.json").read_text())["top1"] > 0.75


@pytest.mark.long
def test_fine_tuning_reaches_its_score(real_data, published, tmp_path):
    """In one of the recipe's two epochs; docs/performance.md has the whole."""
    weights = published("resnet18")
    trainer("pack", "imagefolder", real_data("tiny-imagenet-10"), "-o", "data/tiny-imagenet-10", ranks=2, cwd=tmp_path)
    recipe = ROOT / "config/classification/finetune.yaml"
    trainer("-f", recipe, f"model.pretrained={weights}", "train.epochs=1", ranks=2, cwd=tmp_path)
    assert Run(tmp_path / "runs/finetune", {}).summary()["val"]["top1"] >= 0.9
