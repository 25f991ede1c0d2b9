"""What lockstep_export writes and refuses, and what the trainer says about a file."""

import copy
import json
import random
import zipfile

import lockstep_export
import pytest
import torch
from exported import save
from support import inspect_each, refused, trainer
from torch import nn
from torch.nn import functional

CLASSES, SHAPE = 7, (3, 16, 16)


class Small(nn.Module):
    """`step(model, features)` is the part that a test varies."""

    def __init__(self, step=lambda model, x: x, classes=CLASSES):
        super().__init__()
        self.step, self.count = step, 0
        self.body, self.head = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU()), nn.Linear(4, classes)

    def forward(self, x):
        return self.head(self.step(self, self.body(x)).mean((2, 3)))


def branches_on_values(model, x):
    return x if x.sum() > 0 else -x


def loops_over_the_batch(model, x):
    return torch.stack([x[i] for i in range(len(x))])


def draws_in_python(model, x):
    return x * random.random()


class Doubled(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, gradient: 2 * gradient)


def has_its_own_gradient(model, x):
    return Doubled.apply(x)


@pytest.mark.parametrize(
    ("step", "advice"),
    [
        (branches_on_values, "torch.where"),
        (loops_over_the_batch, "x.shape[0]"),
        (draws_in_python, "torch.rand"),
        (has_its_own_gradient, "Doubled"),
    ],
)
def test_an_export_that_fails_names_the_line(step, advice, tmp_path):
    with pytest.raises(lockstep_export.ExportError) as error:
        save(Small(step), SHAPE, tmp_path / "net.pt2")
    assert f"line {step.__code__.co_firstlineno + 1} of {__file__}" in str(error.value)
    assert advice in str(error.value)
    assert not list(tmp_path.iterdir())


def test_the_model_is_left_unchanged_and_a_counter_in_python_gets_a_warning(tmp_path):
    def counts(model, x):
        model.count += 1
        return x

    model = Small(counts)
    model.body[1].eval()
    before, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with pytest.warns(UserWarning, match="changes model.count"):
        lockstep_export.save(model, (torch.ones(1, *SHAPE),), tmp_path / "net.pt2")
    assert (model.count, model.training, model.body[1].training) == (0, True, False)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.get_rng_state().equal(generator)


def test_inspect_lists_what_has_no_tuned_kernel(tmp_path):
    save(Small(lambda model, x: x.cumsum(2).cumsum(3)), SHAPE, tmp_path / "net.pt2")
    assert "aten::cumsum, 2 calls, the first at test_files.py" in trainer("inspect", tmp_path / "net.pt2").stdout
    (found,) = inspect_each([tmp_path / "net.pt2"], tmp_path)
    features = 4 * 14 * 14
    total = 27 * features + 5 * features + 4 * CLASSES  # The norm, the ReLU, two sums and the mean count once each.
    assert (found["batch"], found["parameters"], found["multiply_adds"]) == ([None, 3, None, None], 155, total)
    assert found["untuned"] == [{"operator": "aten::cumsum", "calls": 2, "share": pytest.approx(2 * features / total)}]


@pytest.fixture
def changed_file(shared_folder, tmp_path):
    """Returns a copy of a sound file in which change() has replaced the text of the records whose names end so."""
    sound = shared_folder("small model", lambda to: save(Small(), SHAPE, to / "net.pt2")) / "net.pt2"

    def write(ending, change):
        with zipfile.ZipFile(sound) as source, zipfile.ZipFile(tmp_path / "changed.pt2", "w") as out:
            for name in source.namelist():
                out.writestr(name, change(source.read(name)) if name.endswith(ending) else source.read(name))
        return tmp_path / "changed.pt2"

    return write


@pytest.mark.parametrize(
    ("record", "old", "new", "naming"),
    [
        ("model.json", b"aten.relu.default", b"aten.from_file.default", ["aten::from_file", "files"]),
        ("model.json", b"aten.relu.default", b"torchvision.nms.default", ["torchvision.nms", "unknown"]),
        ("model.json", b"aten.relu.default", b"aten.relu.future", ["aten.relu.future", "unknown"]),
        ("model.json", b'"major": 8', b'"major": 9', ["version 9", "update Lockstep"]),
        ("model.json", b'"nodes"', b'"modes"', ["damaged"]),
        ("manifest.json", b'"version": 1', b'"version": 2', ["version 2", "update Lockstep"]),
        ("weights_config.json", b'"use_pickle": false', b'"use_pickle": true', ["pickled"]),
        ("weights_config.json", b'{"as_int": 4}', b'{"as_int": 40}', ["damaged"]),
        ("weights_config.json", b'{"as_int": 4}', b'{"as_int": 40000000000}', ["limit"]),
    ],
)
def test_a_file_is_refused_by_name(changed_file, record, old, new, naming):
    refused("inspect", changed_file(record, lambda text: text.replace(old, new)), naming=["changed.pt2", *naming])


def test_a_newer_minor_schema_loads(changed_file):
    def newer(text):
        program = json.loads(text)
        program["schema_version"]["minor"] += 10
        return json.dumps(program | {"a new field": []})

    assert "100.0%" in trainer("inspect", changed_file("model.json", newer)).stdout


def test_what_does_not_fit_is_named(new_run, tmp_path):
    arguments, file = new_run().arguments, tmp_path / "net.pt2"
    refused(*arguments("model.arch=exported"), naming=["model.file"])
    refused(*arguments("model.arch=regnet_y_8gf"), naming=["python -m lockstep_export regnet_y_8gf"])
    settings = save(Small(classes=5), SHAPE, file)
    refused(*arguments(*settings), naming=["[2, 5]", "model.classes is 7"])
    refused(*arguments("model.arch=script", settings[1]), naming=["model.arch=exported"])
    refused(*arguments(f"model.pretrained={file}"), naming=["model.arch=exported"])

    save(Small(lambda model, x: functional.max_pool2d(x, 2) if x.shape[2] > 10 else x), SHAPE, file)
    refused(*arguments(*settings, "data.val.resize=8"), naming=["validation", "[1, 3, 8, 8]", "test_files.py"])
    save(Small(lambda model, x: x * model.head.weight.data.clamp_(-1, 1).sum()), SHAPE, file)
    refused(*arguments(*settings), naming=["changes the parameter 'head.weight'"])
    torch.export.save(torch.export.export(Small(), (torch.zeros(3, *SHAPE),)), file)
    refused(*arguments(*settings), naming=["train.micro_batch=3"])
    file.write_bytes(file.read_bytes()[:-100])
    refused(*arguments(*settings), naming=["truncated"])
    torch.save(Small().state_dict(), file)
    refused(*arguments(*settings), naming=["torch.save", "lockstep_export.save"])


def test_the_command_in_the_advice_exports_a_network_that_trains(new_run, tmp_path, monkeypatch):
    file = tmp_path / "net.pt2"
    monkeypatch.setattr("sys.argv", ["", "test_efficientnet", "--classes=7", "--size=32", f"--output={file}"])
    lockstep_export.main()
    run = new_run().train("model.arch=exported", f"model.file={file}", "train.steps=2")
    assert "of the arithmetic runs on tuned kernels" in run.output
