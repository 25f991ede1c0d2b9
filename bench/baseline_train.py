"""Times PyTorch DDP under torchrun or mpirun: baseline_train.py VARIANT SETTINGS.json RESULT.json

stock     As the reference script runs: channels first, default DDP and optimiser, a DataLoader with torchvision's
          transforms, and statistics all-reduced and read back at every step.
eager     Channels last, a fused optimiser, bucket views, no buffer broadcasts, each rank pinned, all data in memory.
          bench/compare adds the allocator settings. A single rank runs without DDP.
planar    As eager, but with channels first, which on some CPUs is faster for some models.
rewritten As eager and with the trainer's algorithms: inputs shared by several points, pairs or vectors are multiplied
          once; on CPUs SciPy's k-d trees find the upsampler's neighbours; LaneGCN's 14 edge sets are one sparse matrix.
onednn    As eager or rewritten, with large linear layers and pointwise convolutions in a form that PyTorch gives to
          oneDNN, which on AMD's processors is far faster than the MKL behind its matrix products.
compiled  As eager or rewritten, under torch.compile.
graphs    As compiled, with CUDA graphs (mode="reduce-overhead").

All variants use the trainer's device, precision, TF32 and cuDNN autotuning. Synthetic data is created on the device in
advance, and scenes are collated into batches and moved to the device in advance.
"""

import importlib
import itertools
import json
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from isdnet import total_loss
from lanegcn import add_adjacency
from models import make_model
from PIL import Image
from scenes import Inputs, Scene, collate
from shards import read_images, read_samples
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss, normalize
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset, DistributedSampler
from torchvision import transforms
from unet import loss_terms
from vectornet import add_masks

Settings = dict[str, Any]
Batches = Iterator[tuple[Any, ...]]


class SmallImages(Dataset[tuple[Tensor, int]]):
    """Does for each sample what torchvision's FashionMNIST and CIFAR10 do."""

    def __init__(self, settings: Settings) -> None:
        self.images, self.labels = read_images(Path(settings["data.path"]) / "train")
        normalise = transforms.Normalize(settings["data.mean"], settings["data.std"])
        self.transform = transforms.Compose([transforms.ToTensor(), normalise])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.images[index].squeeze())), self.labels[index]


def from_data_loader(settings: Settings) -> Batches:
    data = SmallImages(settings)
    sampler: DistributedSampler[tuple[Tensor, int]] = DistributedSampler(data)
    # One worker, as the trainer has; the script's four would only crowd a small machine.
    loader = DataLoader(data, settings["train.micro_batch"], sampler=sampler, num_workers=1, drop_last=True)
    for epoch in itertools.count():
        sampler.set_epoch(epoch)
        yield from loader


def from_memory(settings: Settings) -> Batches:
    arrays, numbers = read_images(Path(settings["data.path"]) / "train")
    images, labels = torch.stack([torch.from_numpy(array) for array in arrays]), torch.tensor(numbers)
    scale, shift = 1 / (255 * settings["data.std"][0]), settings["data.mean"][0] / settings["data.std"][0]
    while True:
        for chosen in torch.split(torch.randperm(len(labels)), settings["train.micro_batch"])[:-1]:
            yield images[chosen].permute(0, 3, 1, 2).float().mul_(scale).sub_(shift), labels[chosen]


def from_scenes(settings: Settings, variant: str, device: torch.device) -> Batches:
    samples = read_samples(Path(settings["data.path"]) / "train")[dist.get_rank() :: dist.get_world_size()]
    make: Any = make_model(settings).make_inputs
    batches: list[Inputs] = []
    for chosen in itertools.batched(map(Scene, samples), settings["train.micro_batch"]):
        batches.append(collate(chosen, make, torch.float32))
        add_masks(batches[-1])
        if settings["model.arch"] == "lanegcn" and variant not in ("stock", "eager"):
            add_adjacency(batches[-1])
    return itertools.cycle([({name: each.to(device) for name, each in batch.items()},) for batch in batches])


def synthetic(settings: Settings, layout: torch.memory_format, device: torch.device) -> Batches:
    batch = settings["train.micro_batch"]
    if settings["family"] == "points":
        sizes = settings["data.input_points"], settings["data.target_points"]
        on_sphere = normalize(torch.randn(batch, sum(sizes), 3, device=device), dim=2)
        return itertools.repeat((on_sphere[:, : sizes[0]].contiguous(), on_sphere[:, sizes[0] :].contiguous()))
    if settings["family"] == "fields":
        shapes = (
            (batch, settings[f"model.{key}"], *settings["data.generated.size"]) for key in ("channels", "outputs")
        )
        return itertools.repeat(
            tuple(torch.randn(each, device=device).contiguous(memory_format=layout) for each in shapes)
        )
    if settings["family"] == "segmentation":
        channels, size = len(settings["data.bands"]), [settings["data.train.crop"]] * 2
    elif settings["family"] == "volume":
        channels, size = settings["model.channels"], settings["data.patch"]
    else:
        channels, size = settings["model.channels"], [settings["data.train.random_resized_crop"]] * 2
    images = torch.randn(batch, channels, *size, device=device).contiguous(memory_format=layout)
    labels = (batch,) if settings["family"] == "classification" else (batch, *size)
    return itertools.repeat((images, torch.randint(settings["model.classes"], labels, device=device)))


def open_device(settings: Settings) -> torch.device:
    if settings["train.device"] == "cpu":
        dist.init_process_group("gloo")
        return torch.device("cpu")
    if not torch.cuda.is_available():
        sys.exit(f"the PyTorch of {sys.executable} can use no GPU; set LOCKSTEP_PYTHON to a Python whose PyTorch can")
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    torch.backends.cudnn.benchmark = settings["train.autotune"]
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = settings["train.tf32"]
    dist.init_process_group("nccl", device_id=device)
    return device


def pin_to_own_cores() -> None:
    cpus = sorted(os.sched_getaffinity(0))
    rank, share = int(os.environ["LOCAL_RANK"]), len(cpus) // int(os.environ["LOCAL_WORLD_SIZE"])
    if share:
        os.sched_setaffinity(0, cpus[rank * share : (rank + 1) * share])


def report_statistics(loss: Tensor, logits: Tensor, labels: Tensor) -> None:
    hits = logits.topk(5).indices.eq(labels[:, None]).float()
    statistics = torch.stack([loss.detach(), hits[:, 0].mean(), hits.sum(1).mean()])
    dist.all_reduce(statistics)
    statistics.tolist()


def peak_memory_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def multiply_by_onednn() -> None:
    functional = torch.nn.functional
    plain_linear, plain_1d, plain_2d = functional.linear, functional.conv1d, functional.conv2d

    def conv2d(image: Tensor, weight: Tensor, bias: Tensor | None = None, *geometry: Any, **named: Any) -> Tensor:
        if weight.shape[2:] != (1, 1) or named:
            return plain_2d(image, weight, bias, *geometry, **named)
        # On one thread PyTorch sends a 1x1 convolution to MKL unless it is dilated. Dilation does not change its
        # result.
        stride, padding, _, groups = geometry or (1, 0, 1, 1)
        return plain_2d(image, weight, bias, stride, padding, 2, groups)

    def linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if values.numel() * len(weight) < 1 << 24:
            return plain_linear(values, weight, bias)
        image = values.reshape(1, -1, 1, values.shape[-1]).permute(0, 3, 1, 2)
        product = conv2d(image, weight[:, :, None, None], bias)
        return product.permute(0, 2, 3, 1).reshape(*values.shape[:-1], -1)

    def conv1d(values: Tensor, weight: Tensor, bias: Tensor | None = None, *geometry: Any) -> Tensor:
        if weight.shape[2] > 1:
            return plain_1d(values, weight, bias, *geometry)
        strided = values[:, :, :: geometry[0][0]] if geometry else values
        return linear(strided.transpose(1, 2), weight[:, :, 0], bias).transpose(1, 2)

    def add_product(total: Tensor, left: Tensor, right: Tensor) -> Tensor:
        return total.add_(linear(left, right.T))

    vars(functional).update(linear=linear, conv1d=conv1d, conv2d=conv2d)
    for module in ("lanegcn", "vectornet"):
        vars(sys.modules[module]).update(linear=linear)
    torch.Tensor.addmm_ = add_product  # type: ignore[method-assign, assignment]


def make_network(variant: str, settings: Settings, layout: torch.memory_format, device: torch.device) -> Any:
    tuned = variant != "stock"
    if variant == "onednn":
        multiply_by_onednn()
    network = make_model(settings, variant).to(device, memory_format=layout)  # type: ignore[call-overload]
    # PyTorch has SyncBatchNorm only on GPUs. On CPUs the baselines use plain batch norm, which is less work.
    if settings["train.sync_batch_norm"] and device.type == "cuda":
        network = torch.nn.SyncBatchNorm.convert_sync_batchnorm(network)  # type: ignore[no-untyped-call]
    if variant in ("compiled", "graphs"):
        # Imported only here, because it takes seconds that the other baselines would count as start-up.
        if device.type == "cpu" and not importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa():
            sys.exit("torch.compile cannot build vectorised code here, so it would be no fair baseline; skip it")
        # One whole graph is faster on CPUs than one for each bucket.
        torch._dynamo.config.optimize_ddp = device.type != "cpu"
        ragged = settings["family"] == "forecasting"
        # A rehearsal only traces the larger models, because generating their code for a CPU takes minutes.
        backend = (
            "aot_eager" if settings.get("rehearses_gpu") and settings["family"] != "classification" else "inductor"
        )
        mode = "reduce-overhead" if variant == "graphs" and backend == "inductor" else None
        network = torch.compile(network, dynamic=ragged or None, mode=mode, backend=backend)
    if tuned and dist.get_world_size() == 1:
        return network
    return DistributedDataParallel(network, gradient_as_bucket_view=tuned, broadcast_buffers=not tuned)


def make_optimizer(model: torch.nn.Module, settings: Settings, fused: bool | None) -> torch.optim.Optimizer:
    if settings["optimizer.name"] == "sgd":
        options = {key: settings[f"optimizer.{key}"] for key in ("momentum", "nesterov", "weight_decay")}
        return torch.optim.SGD(model.parameters(), lr=0.01, fused=fused, **options)
    kind = torch.optim.Adam if settings["optimizer.name"] == "adam" else torch.optim.AdamW
    # A small learning rate, because the trainer's timed steps are also within the warm-up.
    return kind(model.parameters(), lr=1e-5, weight_decay=settings["optimizer.weight_decay"], fused=fused)


def add_terms(model: Any, batch: list[Any], settings: Settings) -> Tensor:
    if settings["family"] == "fields":
        return mse_loss(model(batch[0]), batch[1])
    if settings["family"] == "volume" and settings["loss.dice_weight"] == 0:
        return cross_entropy(model(batch[0])[0], batch[1])
    if settings["family"] == "volume":
        return loss_terms(model(batch[0]), batch[1], by_batch=False)["loss"]
    if settings["model.arch"] == "exported":
        return cross_entropy(model(batch[0])["out"], batch[1])
    terms: dict[str, Tensor] = model(*batch)
    return total_loss(terms) if settings["family"] == "segmentation" else terms["loss"]


def measure(variant: str, settings: Settings, device: torch.device) -> dict[str, float]:
    tuned = variant != "stock"
    innermost = {
        "points": torch.contiguous_format,
        "forecasting": torch.contiguous_format,
        "volume": torch.channels_last_3d,
    }.get(settings["family"], torch.channels_last)
    layout = torch.contiguous_format if variant in ("stock", "planar") else innermost
    model = make_network(variant, settings, layout, device)
    lowered = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(settings["train.precision"])
    scaler = torch.GradScaler(device.type, enabled=lowered is torch.float16)
    optimizer = make_optimizer(model, settings, tuned or None)
    if settings["family"] == "forecasting":
        batches = from_scenes(settings, variant, device)
    elif settings["data.path"] == "synthetic":
        batches = synthetic(settings, layout, device)
    else:
        batches = from_memory(settings) if tuned else from_data_loader(settings)

    def compute_loss(batch: list[Any]) -> Tensor:
        if settings["family"] != "classification":
            loss = add_terms(model, batch, settings)
            if not tuned:
                loss.item()
            return loss
        images, labels = batch
        logits, *side = output if isinstance(output := model(images), tuple) else (output,)
        loss = cross_entropy(logits, labels, label_smoothing=settings["loss.label_smoothing"])
        for each in side:
            side_loss = cross_entropy(each, labels, label_smoothing=settings["loss.label_smoothing"])
            loss = loss + settings["loss.auxiliary_weight"] * side_loss
        if not tuned:
            report_statistics(loss, logits, labels)
        return loss

    def take_steps(count: int) -> None:
        for inputs, *labels in itertools.islice(batches, count):
            batch = [inputs.to(device, non_blocking=True, memory_format=layout) if labels else inputs]
            batch += [each.to(device, non_blocking=True) for each in labels]
            optimizer.zero_grad()
            with torch.autocast(device.type, lowered, enabled=lowered is not None):
                loss = compute_loss(batch)
            scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
            if settings["train.clip_norm"]:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(model.parameters(), settings["train.clip_norm"], foreach=tuned)
            scaler.step(optimizer)
            scaler.update()
        if device.type == "cuda":
            torch.cuda.synchronize()
        dist.barrier()

    first_step_start = time.time()
    take_steps(max(2, settings["bench.warmup_steps"]))  # DDP rebuilds its buckets in the second step.
    start = time.perf_counter()
    take_steps(settings["bench.steps"])
    seconds = time.perf_counter() - start
    gpu_memory = torch.cuda.max_memory_allocated() if device.type == "cuda" else 0
    largest = torch.tensor(
        [seconds, peak_memory_bytes(), gpu_memory, first_step_start], dtype=torch.float64, device=device
    )
    dist.all_reduce(largest, dist.ReduceOp.MAX)
    seconds, memory, gpu_memory, first_step_start = largest.tolist()
    samples = settings["bench.steps"] * settings["train.micro_batch"] * dist.get_world_size()
    return {
        "samples_per_second": samples / seconds,
        "peak_memory_bytes": memory,
        "peak_gpu_memory_bytes": gpu_memory,
        "first_step_start_unix": first_step_start,
    }


def main(variant: str, settings_file: str, result_file: str) -> None:
    if "RANK" not in os.environ:
        names = {"RANK": "RANK", "WORLD_SIZE": "SIZE", "LOCAL_RANK": "LOCAL_RANK", "LOCAL_WORLD_SIZE": "LOCAL_SIZE"}
        os.environ.update({name: os.environ[f"OMPI_COMM_WORLD_{of_mpi}"] for name, of_mpi in names.items()})
    if variant != "stock":
        pin_to_own_cores()
    settings = json.loads(Path(settings_file).read_text())
    result = measure(variant, settings, open_device(settings))
    if dist.get_rank() == 0:
        Path(result_file).write_text(json.dumps(result))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
