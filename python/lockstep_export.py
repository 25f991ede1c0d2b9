"""Saves a PyTorch model, and optionally its loss, as a file that Lockstep's trainer can train.

    lockstep_export.save(model, (torch.randn(2, 3, 224, 224),), "net.pt2")
    mpirun -np 2 trainer -f RECIPE model.arch=exported model.file=net.pt2

This file needs only PyTorch 2.10 or newer, so it can be copied to any machine. Run as a program, it exports a network
of torchvision or timm by name.
"""

import argparse
import contextlib
import importlib.util
import io
import json
import logging
import os
import random
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import CheckpointFunction

__all__ = ["ExportError", "save"]

Loss = Callable[[Any, Tensor], Tensor]

_FORMAT_VERSION = 1
# Padding that depends on a size, as in Swin, multiplies the length of the sizes' formulas at each stage. Export would
# then take hours, so such a model gets fixed spatial sizes.
_LONGEST_FORMULA = 100
_TORCH_FOLDER = str(Path(torch.__file__).parent) + os.sep


class ExportError(RuntimeError):
    """The model or the loss cannot be exported. The message names the source line that is the cause, if one is."""


def save(
    model: nn.Module,
    example_inputs: tuple[Any, ...],
    path: str | os.PathLike[str],
    loss: Loss | None = None,
    target: Tensor | None = None,
) -> None:
    """Writes the model's training and evaluation graphs, its weights and the loss to `path`. The model is not changed.

    `example_inputs` are the arguments of one call of the model, the first of which is a batch. The file takes any batch
    size, and any spatial size if the model allows that. Layers that are in evaluation mode while the model is in
    training mode stay so in training.

    `loss(output, target)` receives all that the model returns in training. It returns one value for each sample, or
    their mean. `target` is an example of its second argument; the default is int64 class numbers, [N] for a classifier
    and [N, spatial sizes of the input] otherwise.
    """
    if not isinstance(example_inputs, tuple) or not example_inputs or not isinstance(example_inputs[0], Tensor):
        raise ExportError("example_inputs must be a tuple that begins with a batch, as in (torch.randn(2, 3, 64, 64),)")
    if not isinstance(model, nn.Module) or isinstance(model, torch.jit.ScriptModule):
        raise ExportError(f"the model is a {type(model).__name__}, but must be a plain torch.nn.Module")
    if loss is None and target is not None:
        raise ExportError("target is an example for the loss, but no loss is given")
    batch, *constants = example_inputs
    if any(isinstance(each, Tensor) for each in constants):
        raise ExportError("example_inputs has several tensors, but the trainer passes only one, the batch, to a model")
    if target is not None and target.shape[:1] != batch.shape[:1]:
        raise ExportError(f"target has the shape {list(target.shape)}, but the batch has {len(batch)} samples")
    model = _without_wrappers(model)
    batch = _with_several_samples(batch)

    with _leaving_unchanged(model, loss):
        model.eval()
        evaluation = _export(_Pass(model, constants, None, _Findings()), (batch,))
    with _leaving_unchanged(model, loss):
        if not model.training:
            model.train()
        training_pass = _Pass(model, constants, loss, found := _Findings())
        inputs: tuple[Tensor, ...] = (batch,)
        if loss is not None:
            inputs += (_default_target(evaluation, batch) if target is None else _with_several_samples(target),)
        has_fixed_sizes = all(isinstance(size, int) for size in _example_batch(evaluation).shape[1:])
        training = _export(training_pass, inputs, has_fixed_sizes)

    manifest = {
        "version": _FORMAT_VERSION,
        "has_loss": loss is not None,
        "unused_outputs": found.unused_outputs if loss is None else [],
        "assigned_buffers": found.assigned_buffers,
        "training_conditions": _conditions_on_sizes(training),
        "evaluation_conditions": _conditions_on_sizes(evaluation),
    }
    _write(Path(path), training, evaluation, manifest)

    if found.changed_attributes:
        warnings.warn(
            f"the forward pass changes {', '.join(found.changed_attributes)}, but in the file each step starts from "
            "the present value; use register_buffer() for what must change from step to step",
            stacklevel=2,
        )
    if differing := set(model.state_dict()) ^ {
        key[len("model.") :] for key in training.state_dict if key.startswith("model.")
    }:
        warnings.warn(
            f"the model's state dict differs from its parameters and buffers in keys such as {min(differing)}, so the "
            "trained weights may not load with strict=True",
            stacklevel=2,
        )


@dataclass
class _Findings:
    """What a forward pass does besides computing the logits."""

    unused_outputs: list[str] = field(default_factory=list)
    assigned_buffers: list[str] = field(default_factory=list)
    changed_attributes: list[str] = field(default_factory=list)


class _LossFunction(nn.Module):
    """As a module, a loss function has a name in the graph, by which the trainer's messages call it."""

    def __init__(self, function: Loss) -> None:
        super().__init__()
        self.function = function

    def forward(self, output: Any, target: Tensor) -> Tensor:
        return self.function(output, target)


class _Pass(nn.Module):
    """Returns the logits, the loss if there is one, and the new value of each buffer that the pass assigns."""

    def __init__(self, model: nn.Module, constants: Sequence[Any], loss: Loss | None, findings: _Findings) -> None:
        super().__init__()
        self.model = model
        self.constants = constants
        self.loss = loss if loss is None or isinstance(loss, nn.Module) else _LossFunction(loss)
        # Export undoes changes to attributes, so forward() reaches this object through a function.
        self.findings: Callable[[], _Findings] = lambda: findings

    def forward(self, batch: Tensor, target: Tensor | None = None) -> tuple[Tensor, ...]:
        buffers, attributes = dict(self.named_buffers()), self._numeric_attributes()
        with _Tracing():
            results = self._compute(batch, target)
        # Export keeps changes in place, but would silently lose an assignment.
        assigned = {name: new for name, new in self.named_buffers() if new is not buffers.get(name, new)}
        self.findings().assigned_buffers = list(assigned)
        self.findings().changed_attributes = [
            name for name, new in self._numeric_attributes().items() if _differ(attributes.get(name, new), new)
        ]
        return *results, *assigned.values()

    def _numeric_attributes(self) -> dict[str, Any]:
        return {
            f"{prefix}.{name}": value
            for prefix, module in self.named_modules()
            for name, value in vars(module).items()
            # A weight that is recomputed in each pass, as by weight_norm, has a gradient.
            if isinstance(value, int | float) or (isinstance(value, Tensor) and not value.requires_grad)
        }

    def _compute(self, batch: Tensor, target: Tensor | None) -> tuple[Tensor, ...]:
        output = self.model(batch, *self.constants)
        logits, self.findings().unused_outputs = _split_output(output)
        if self.loss is None or target is None:
            return (logits,)

        # Under mixed precision the output has 16 bits, which are too few for a loss.
        def widened(values: Tensor) -> Tensor:
            return values.to(batch.dtype) if values.is_floating_point() else values

        value = self.loss(pytree.tree_map_only(Tensor, widened, output), target)
        if not isinstance(value, Tensor):
            raise ExportError(f"the loss returns a {type(value).__name__}, but must return a tensor")
        if value.dim() > 1 or (value.dim() == 1 and str(value.shape[0]) != str(batch.shape[0])):
            raise ExportError(
                f"the loss returns a tensor with {value.dim()} axes that does not have one value for each sample; "
                "return a tensor of the shape [N], or a scalar"
            )
        return logits, value


def _differ(old: Any, new: Any) -> bool:
    return old is not new and (isinstance(old, Tensor) or isinstance(new, Tensor) or bool(old != new))


def _split_output(output: Any) -> tuple[Tensor, list[str]]:
    """Returns the logits, and the names of the model's other outputs."""
    if isinstance(output, Tensor):
        return output, []
    if isinstance(output, Mapping):
        entries = {str(key): value for key, value in output.items()}
    elif isinstance(output, Sequence):
        entries = dict(zip(getattr(output, "_fields", map(str, range(len(output)))), output, strict=True))
    else:
        entries = dict(getattr(output, "__dict__", {}))
    entries = {name: value for name, value in entries.items() if value is not None}
    main = next((name for name in ("out", "logits") if name in entries), None)
    if main is None and entries and (isinstance(output, Sequence) or len(entries) == 1):
        main = next(iter(entries))
    if main is None:
        raise ExportError(
            f"the model returns a {type(output).__name__} with the entries {list(entries)}; it must return the logits, "
            "a tuple that begins with them, or a dictionary that has them under 'out' or 'logits'"
        )
    logits, others = _split_output(entries.pop(main))
    return logits, [*entries, *(f"{main}.{name}" for name in others)]


def _without_wrappers(model: nn.Module) -> nn.Module:
    """Removes torch.compile and DDP, whose prefixes do not belong in the state dict."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _without_wrappers(model.module)
    return _without_wrappers(model.get_submodule("_orig_mod")) if hasattr(model, "_orig_mod") else model


def _with_several_samples(values: Tensor) -> Tensor:
    """Export would take a batch size of 1 for a constant."""
    return (torch.cat([values, values]) if len(values) == 1 else values).detach().contiguous()


def _default_target(evaluation: torch.export.ExportedProgram, batch: Tensor) -> Tensor:
    logits = evaluation.graph.output_node().all_input_nodes[0]
    sizes = batch.shape[2:] if logits.meta["val"].dim() > 2 else ()
    return torch.zeros(len(batch), *sizes, dtype=torch.int64, device=batch.device)


@contextlib.contextmanager
def _leaving_unchanged(*roots: object) -> Iterator[None]:
    """Restores the modules' modes and attributes. Export itself computes with stand-ins for their tensors."""
    modules = [module for root in roots if isinstance(root, nn.Module) for module in root.modules()]
    saved = [dict(vars(module)) for module in modules]
    flags = [(parameter, parameter.requires_grad) for module in modules for parameter in module.parameters(False)]
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            yield
    finally:
        for module, attributes in zip(modules, saved, strict=True):
            vars(module).clear()
            vars(module).update(attributes)
        for parameter, requires_grad in flags:
            parameter.requires_grad_(requires_grad)


def _is_users(filename: str) -> bool:
    is_library = (
        filename.startswith((_TORCH_FOLDER, "<frozen", "<eval_with_key")) or f"{os.sep}sympy{os.sep}" in filename
    )
    return not is_library and filename not in (__file__, contextlib.__file__, random.__file__)


@contextlib.contextmanager
def _refusing_what_export_loses() -> Iterator[None]:
    """Export would silently drop a custom backward pass, and freeze Python's random numbers at their first values."""
    apply = vars(torch.autograd.Function)["apply"]

    def checked_apply(function: type, *arguments: Any, **named: Any) -> Any:
        if function is CheckpointFunction:  # It would be traced without gradients, and only saves memory.
            run, _, *inputs = arguments
            return run(*inputs)
        if not function.__module__.startswith("torch."):
            raise ExportError(
                f"torch.export cannot keep the backward pass of the autograd function {function.__name__}; write it "
                "with PyTorch's operations, using detach() where the gradient must differ"
            )
        return apply.__func__(function, *arguments, **named)

    def checked_draw(draw: Callable[..., Any]) -> Callable[..., Any]:
        def checked(*arguments: Any, **named: Any) -> Any:
            if _is_users(traceback.extract_stack(limit=2)[0].filename):
                raise ExportError("a random number from Python or NumPy would become a constant; use torch.rand")
            return draw(*arguments, **named)

        return checked

    names = ("random", "rand", "randint", "uniform", "choice")
    generators = [random, *filter(None, [sys.modules.get("numpy.random")])]
    draws = [(module, name, getattr(module, name)) for module in generators for name in names if hasattr(module, name)]
    try:
        torch.autograd.Function.apply = classmethod(checked_apply)  # type: ignore[method-assign, assignment]
        for module, name, draw in draws:
            setattr(module, name, checked_draw(draw))
        yield
    finally:
        torch.autograd.Function.apply = apply  # type: ignore[method-assign]
        for module, name, draw in draws:
            setattr(module, name, draw)


class _Tracing(torch.overrides.TorchFunctionMode):
    """Sees each call of PyTorch's functions during an export."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: tuple[Any, ...] = (), named: Any = None
    ) -> Any:
        # Export cannot follow `tensor.data`, which many models use to update their buffers.
        if getattr(function, "__self__", None) is Tensor.data:
            detached = arguments[0].detach()
            return detached if function.__name__ == "__get__" else detached.copy_(arguments[1].detach())
        result = function(*arguments, **(named or {}))
        if isinstance(result, Tensor) and any(
            isinstance(size, torch.SymInt) and _count_terms(size.node.expr) > _LONGEST_FORMULA for size in result.shape
        ):
            raise OverflowError("the formula of a size is too long")
        return result


def _count_terms(formula: Any) -> int:
    return 1 + sum(map(_count_terms, formula.args))


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """A failed export prints its partial graph, which would bury the error."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


def _explain(error: BaseException) -> ExportError:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(frame.filename)]
    if isinstance(error, torch.fx.experimental.symbolic_shapes.GuardOnDataDependentSymNode):
        cause = "Python code depends on the values in a tensor; use tensor operations such as torch.where instead"
    else:
        cause = str(error).strip().split("\n")[0] or type(error).__name__
    if not frames:
        return ExportError(f"cannot export the model: {cause}")
    return ExportError(f"cannot export line {frames[-1].lineno} of {frames[-1].filename}, `{frames[-1].line}`: {cause}")


def _export(
    module: nn.Module, inputs: tuple[Tensor, ...], has_fixed_sizes: bool = False
) -> torch.export.ExportedProgram:
    """Exports with as many dynamic sizes as the model allows."""

    def attempt(first_fixed_axis: int) -> torch.export.ExportedProgram:
        spatial_axes = inputs[0].dim() - 2
        shapes = tuple(
            {
                axis: torch.export.Dim.AUTO
                for axis in range(each.dim())
                if (axis == 0 or axis >= each.dim() - spatial_axes) and axis < first_fixed_axis
            }
            for each in inputs
        )
        with _quietly(), _refusing_what_export_loses():
            return torch.export.export(module, inputs, dynamic_shapes=shapes, strict=False)

    try:
        try:
            program = attempt(first_fixed_axis=1 if has_fixed_sizes else sys.maxsize)
        except ExportError:
            raise
        except Exception:
            program = attempt(first_fixed_axis=1)
    except Exception as error:
        raise _explain(error) from error
    if not isinstance(size := _example_batch(program).shape[0], torch.SymInt) or size.node.expr.is_number:
        raise ExportError(
            f"cannot export {_place_that_fixed_the_batch(program)}: it works only for a batch of {len(inputs[0])} "
            "samples; take the batch size from x.shape[0], and neither call len() on the batch nor loop over it"
        )
    if any(isinstance(each, Tensor) and each.requires_grad for each in program.constants.values()):
        raise ExportError(
            "the model or the loss uses a trainable tensor that it does not reach through a module's attribute, so "
            "that tensor would not be trained; register it in an nn.Module, and keep layers in an nn.ModuleList"
        )
    return program


def _example_batch(program: torch.export.ExportedProgram) -> Any:
    name = program.graph_signature.user_inputs[0]
    return next(node for node in program.graph.nodes if node.name == name).meta["val"]


def _guards(program: torch.export.ExportedProgram) -> list[Any]:
    """What tracing has assumed about the sizes, each with the code that made the assumption."""
    return list(_example_batch(program).fake_mode.shape_env.guards)


def _axes_of_symbols(program: torch.export.ExportedProgram) -> dict[Any, int]:
    """Maps each symbol that stands for a size of the batch to its axis."""
    sources = _example_batch(program).fake_mode.shape_env.var_to_sources
    return {
        symbol: source.idx
        for symbol, places in sources.items()
        for source in places
        if getattr(getattr(source, "base", None), "local_name", None) == "batch" and source.prop.name == "SIZE"
    }


def _place_that_fixed_the_batch(program: torch.export.ExportedProgram) -> str:
    axes = _axes_of_symbols(program)
    for guard in _guards(program):
        if guard.expr.is_Equality and [axes.get(symbol) for symbol in guard.expr.free_symbols] == [0]:
            frame = guard.sloc.framework_loc
            if isinstance(frame, traceback.FrameSummary) and _is_users(frame.filename):
                return f"line {frame.lineno} of {frame.filename}, `{frame.line}`"
    return "the model"


def _conditions_on_sizes(program: torch.export.ExportedProgram) -> list[dict[str, str]]:
    """Where the model's own code branches on a size, the graph holds only the example's branch. The trainer checks each
    batch against these conditions, and against the equations that operators need, as between the parts of a cat().
    PyTorch's other assumptions, such as whether a size is 1, do not change the graph."""
    printer = importlib.import_module("torch.utils._sympy.printers").PythonPrinter()
    axes = _axes_of_symbols(program)
    names = {symbol: type(symbol)(f"batch.size()[{axis}]", **symbol.assumptions0) for symbol, axis in axes.items()}
    conditions = {}
    for guard in _guards(program):
        frame = guard.sloc.framework_loc
        is_users = isinstance(frame, traceback.FrameSummary) and _is_users(frame.filename)
        is_needed = is_users or (guard.expr.is_Equality and 1 not in guard.expr.args)
        if is_needed and guard.expr.free_symbols <= names.keys():
            source = f"{Path(frame.filename).name}:{frame.lineno}" if is_users else ""
            conditions[printer.doprint(guard.expr.xreplace(names))] = source
    return [{"code": code, "source": source} for code, source in conditions.items()]


def _write(
    path: Path, training: torch.export.ExportedProgram, evaluation: torch.export.ExportedProgram, manifest: object
) -> None:
    """The file is what torch.export.save writes for training. Its folder lockstep/ adds the manifest, and the same
    records for evaluation, without a second copy of the weights."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        file, other = Path(scratch) / "model.pt2", Path(scratch) / "evaluation.pt2"
        for program, place in ((training, file), (evaluation, other)):
            program.example_inputs = None  # They would be pickled, and may be large or private.
            try:
                torch.export.save(program, place)
            except Exception as error:
                raise _explain(error) from error
        with zipfile.ZipFile(file, "a") as archive, zipfile.ZipFile(other) as source:
            folder = archive.namelist()[0].split("/")[0] + "/lockstep"
            archive.writestr(f"{folder}/manifest.json", json.dumps(manifest))
            for name in source.namelist():
                if (record := name.split("/", 1)[1]).startswith(("models/", "data/constants/")):
                    archive.writestr(f"{folder}/evaluation/{record}", source.read(name))
        file.replace(path)


def make_by_name(name: str, classes: int, pretrained: bool = False) -> nn.Module:
    """Builds a network of torchvision, or else of timm."""

    def library(package: str) -> Any:
        return importlib.import_module(package) if importlib.util.find_spec(package) else None

    if (torchvision := library("torchvision")) and name in torchvision.models.list_models():
        model: nn.Module = torchvision.models.get_model(name, num_classes=classes, **_torchvision_options(name))
        if pretrained:
            weights = torchvision.models.get_model_weights(name).DEFAULT.get_state_dict()
            fitting = {key: each for key, each in model.state_dict().items() if key in weights}
            model.load_state_dict(
                {key: weights[key] for key in fitting if weights[key].shape == fitting[key].shape}, False
            )
        return model
    if (timm := library("timm")) and timm.is_model(name):
        model = timm.create_model(name, pretrained=pretrained, num_classes=classes)
        return model
    missing = "".join(f"; {each} is not installed" for each in ("torchvision", "timm") if not library(each))
    raise ExportError(f"neither torchvision nor timm has a network called {name}{missing}")


def _torchvision_options(name: str) -> dict[str, Any]:
    if name.startswith(("deeplabv3", "fcn", "lraspp")):
        return {"weights_backbone": None}  # The default would download them.
    return {"init_weights": True} if name in ("googlenet", "inception_v3") else {}


def _with_auxiliary_heads(weight: float) -> Loss:
    def loss(output: Any, target: Tensor) -> Tensor:
        main, *others = (nn.functional.cross_entropy(logits, target, reduction="none") for logits in output)
        return sum((weight * each for each in others), main)

    return loss


def main() -> None:
    parser = argparse.ArgumentParser("python -m lockstep_export", description="Exports a torchvision or timm network.")
    parser.add_argument("name", help="the network's name, such as mobilenet_v3_large; torchvision is asked first")
    parser.add_argument("-o", "--output", type=Path, help="the file to write (default: NAME.pt2)")
    parser.add_argument("--classes", type=int, default=1000, help="number of classes (default: 1000)")
    parser.add_argument(
        "--size", type=int, help="height and width of the example images (default: the network's usual)"
    )
    parser.add_argument("--pretrained", action="store_true", help="download the weights; a head of another size is new")
    options = parser.parse_args()
    output = options.output or Path(f"{options.name}.pt2")
    if output.exists():
        parser.error(f"{output} exists; remove it, or choose another --output")
    try:
        model = make_by_name(options.name, options.classes, options.pretrained)
        usual = getattr(model, "pretrained_cfg", {}).get("input_size", [299 if options.name == "inception_v3" else 224])
        size = options.size or usual[-1]
        weight = {"googlenet": 0.3, "inception_v3": 0.4}.get(options.name)  # Their papers' weights.
        loss = _with_auxiliary_heads(weight) if weight and getattr(model, "aux_logits", False) else None
        save(model, (torch.zeros(2, 3, size, size),), output, loss)
    except (ExportError, OSError) as error:
        parser.exit(2, f"error: {error}\n")
    print(f"wrote {output}; train it with model.arch=exported model.file={output}")


if __name__ == "__main__":
    main()
