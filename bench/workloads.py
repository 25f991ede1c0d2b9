"""What bench/compare can measure. The baselines take their settings from the trainer's result, so the work is equal."""

from dataclasses import dataclass
from pathlib import Path

RECIPES = Path(__file__).resolve().parent.parent / "config"


@dataclass(frozen=True)
class Workload:
    summary: str
    recipe: str
    settings: tuple[str, ...]
    needs_data: str = ""  # What --data must be; empty for synthetic data.
    kind: str = "train"
    device: str = "cpu"
    variants: tuple[str, ...] = ("stock", "eager", "compiled", "planar", "onednn")
    packs: tuple[str, ...] = ()  # Arguments of `trainer pack generated`, if both sides read generated data.
    small: tuple[str, ...] = ()  # Settings that make a GPU workload small enough to rehearse on a CPU.
    network: str = ""  # A network of torchvision or timm, which the trainer gets as an exported file.
    exports: tuple[str, ...] = ()  # Further arguments of `python -m lockstep_export` for that network.

    def arguments(self, data: Path | None) -> list[str]:
        path = data if self.needs_data or self.packs else "synthetic"
        # An empty global batch means one micro-batch per rank, which is how DDP divides the work.
        common = (f"data.path={path}", f"train.device={self.device}", "train.global_batch=")
        return [self.kind, "-f", str(RECIPES / self.recipe), *common, *self.settings]


# The baselines get synthetic tensors ready-made, so the trainer does not augment them either.
UNAUGMENTED = ("data.train.flip=false", "data.train.color_jitter=[]")
UNAUGMENTED_TILES = ("model.classes=15", "data.train.rotate=0", "data.train.flip=false", "data.train.photometric=false")
ON_GPUS = ("train.precision=bf16", "bench.warmup_steps=10")
GPU_VARIANTS = ("stock", "eager", "compiled", "graphs")
ONE_CORE_LOADER = ("data.workers=0", "train.micro_batch=25", "bench.steps=60")

WORKLOADS = {
    "resnet50": Workload(
        "ResNet-50, 224 x 224, batch 8 per rank, synthetic",
        "classification/resnet50.yaml",
        (*UNAUGMENTED, "train.micro_batch=8", "bench.steps=8", "bench.warmup_steps=2"),
    ),
    "inception": Workload(
        "Inception-v3, 299 x 299, batch 8 per rank, synthetic",
        "classification/inception_v3.yaml",
        (*UNAUGMENTED, "train.micro_batch=8", "bench.steps=4", "bench.warmup_steps=2"),
    ),
    "resnet18": Workload(
        "ResNet-18, 32 x 32, batch 32 per rank, loading included",
        "classification/fashion.yaml",
        ("model.arch=resnet18", "data.mean=[0.5]", "data.std=[0.25]", "train.micro_batch=32", "bench.steps=40"),
        packs=("classification", "data.generated.size=32", "data.generated.samples=4096"),
    ),
    **{
        f"exported-{name}": Workload(
            f"{title} from torch.export, 224 x 224, batch 8 per rank, synthetic",
            "classification/resnet50.yaml",
            (*UNAUGMENTED, "train.micro_batch=8", f"bench.steps={steps}", "bench.warmup_steps=2"),
            network=network,
            exports=("--size=224",),
        )
        for name, title, network, steps in (
            ("resnet50", "ResNet-50", "resnet50", 4),
            ("mobilenet", "MobileNet-v3", "mobilenet_v3_large", 16),
            ("convnext", "ConvNeXt-T", "convnext_tiny", 3),
            ("vit", "ViT-B/32", "vit_b_32", 3),
        )
    },
    "exported-resnet18": Workload(
        "ResNet-18 from torch.export, 32 x 32, batch 32 per rank, loading included",
        "classification/fashion.yaml",
        ("data.mean=[0.5]", "data.std=[0.25]", "train.micro_batch=32", "bench.steps=40"),
        packs=("classification", "data.generated.size=32", "data.generated.samples=4096"),
        network="resnet18",
        exports=("--size=32", "--classes=10"),
    ),
    "exported-deeplab": Workload(
        "DeepLabv3 on ResNet-50 from torch.export, 224 x 224, batch 2 per rank, synthetic",
        "segmentation/flair.yaml",
        (
            *UNAUGMENTED_TILES,
            *(
                "data.generated.bands=3",
                "data.bands=[1,2,3]",
                "data.mean=[128]",
                "data.std=[64]",
                "data.train.crop=224",
            ),
            *("train.sync_batch_norm=false", "train.micro_batch=2", "bench.steps=3", "bench.warmup_steps=2"),
        ),
        network="deeplabv3_resnet50",
        exports=("--size=224", "--classes=15"),
    ),
    "quickstart": Workload(
        "The quickstart, loading included",
        "classification/fashion.yaml",
        ("bench.steps=300", "bench.warmup_steps=20"),
        needs_data="packed Fashion-MNIST",
    ),
    **{
        f"gpu{batch}": Workload(
            f"ResNet-50 on GPUs, 224 x 224, bf16, batch {batch} per rank, synthetic",
            "classification/resnet50.yaml",
            (
                *UNAUGMENTED,
                *ON_GPUS,
                "data.generated.samples=1000000",
                f"train.micro_batch={batch}",
                f"bench.steps={steps}",
            ),
            device="cuda",
            variants=GPU_VARIANTS,
            small=("model.arch=resnet_small", "model.widths=[8]", "data.train.random_resized_crop=8"),
        )
        for batch, steps in ((256, 60), (32, 200))
    },
    "gpu-isdnet": Workload(
        "ISDNet on GPUs, 512 x 512, bf16, batch 8 per rank, synthetic",
        "segmentation/flair.yaml",
        (*UNAUGMENTED_TILES, *ON_GPUS, "train.sync_batch_norm=false", "train.micro_batch=8", "bench.steps=100"),
        device="cuda",
        variants=GPU_VARIANTS,
        small=("data.train.crop=64",),
    ),
    "gpu-unet": Workload(
        "The 3D U-Net on GPUs, 128 x 128 x 128, bf16, batch 2 per rank, synthetic",
        "volume/hippocampus.yaml",
        (
            *ON_GPUS,
            "data.train.augment=false",
            "data.patch=[128,128,128]",
            "data.generated.size=[128,128,128]",
            "train.micro_batch=2",
            "bench.steps=30",
        ),
        device="cuda",
        variants=GPU_VARIANTS,
        small=("data.patch=[8,8,8]", "data.generated.size=[12,12,12]", "model.width=8"),
    ),
    "gpu-points": Workload(
        "The point upsampler on GPUs, 2,048 to 8,192 points, bf16, batch 32 per rank, synthetic",
        "points/pu1k.yaml",
        (*ON_GPUS, "train.micro_batch=32", "bench.steps=30"),
        device="cuda",
        variants=("stock", "eager", "rewritten", "compiled"),
        small=("data.input_points=130", "data.target_points=520"),
    ),
    # The warm-up passes over all batches twice, so that neither side meets a new shape while it is timed.
    **{
        f"gpu-{name}": Workload(
            f"{title} on GPUs, bf16, batch {batch} per rank, generated scenes of 18 actors and 1,000 lane nodes",
            f"forecasting/{name}.yaml",
            (*ON_GPUS, f"train.micro_batch={batch}", f"bench.warmup_steps={4 + 1024 // batch}", "bench.steps=100"),
            device="cuda",
            variants=("stock", "eager", "rewritten", "compiled"),
            packs=("forecasting", "data.generated.samples=512", "data.generated.val_samples=1"),
            small=small,
        )
        for name, title, batch, small in (
            ("lanegcn", "LaneGCN", 32, ("model.actor_width=8", "model.map_width=8", "model.modes=2")),
            ("vectornet", "VectorNet", 64, ("model.width=8",)),
        )
    },
    "isdnet": Workload(
        "ISDNet, 512 x 512, batch 2 per rank, synthetic",
        "segmentation/flair.yaml",
        (*UNAUGMENTED_TILES, "bench.steps=4", "bench.warmup_steps=2"),
    ),
    "points": Workload(
        "The point upsampler, 2,048 to 8,192 points, batch 4 per rank, synthetic",
        "points/pu1k.yaml",
        ("train.micro_batch=4", "bench.steps=3", "bench.warmup_steps=2"),
        variants=("stock", "eager", "compiled", "rewritten", "onednn"),
    ),
    "unet": Workload(
        "The 3D U-Net, 40 x 56 x 40, batch 2 per rank, synthetic",
        "volume/hippocampus.yaml",
        ("data.train.augment=false", "train.micro_batch=2", "bench.steps=3", "bench.warmup_steps=2"),
    ),
    "segmamba": Workload(
        "SegMamba of width 48, 64 x 64 x 64, batch 1 per rank, synthetic",
        "volume/segmamba_brats.yaml",
        (
            *("data.train.augment=false", "data.patch=[64,64,64]", "validate.regions="),
            *("data.generated.channels=4", "data.generated.classes=4", "bench.steps=2", "bench.warmup_steps=2"),
        ),
    ),
    "fields": Workload(
        "The U-Net for fields, widths 32 to 256, 16 channels to 4 on 128 x 128, batch 4 per rank, synthetic",
        "fields/the_well.yaml",
        (
            *("model.widths=[32,64,128,256]", "model.norm_groups=0", "train.micro_batch=4", "bench.steps=12"),
            *("data.generated.task=next_step", "data.generated.channels=4", "data.generated.size=[128,128]"),
        ),
    ),
    **{
        name: Workload(
            f"{title}, batch {batch} per rank, generated scenes of 18 actors and 1,000 lane nodes",
            f"forecasting/{recipe}.yaml",
            (*settings, f"train.micro_batch={batch}", f"bench.steps={steps}", "bench.warmup_steps=4"),
            variants=("stock", "eager", "compiled", "onednn", "rewritten")[: 4 if "devkit" in name else 5],
            packs=("forecasting", "data.generated.val_samples=1"),
        )
        for name, title, recipe, batch, steps, settings in (
            ("lanegcn", "LaneGCN", "lanegcn", 8, 4, ()),
            ("vectornet", "VectorNet", "vectornet", 32, 20, ()),
            ("devkit", "The devkit's VectorNet", "vectornet", 32, 8, ("model.form=devkit", "model.completion=false")),
        )
    },
    "augment": Workload(
        "Loading and augmenting volumes on one core, 40 x 56 x 40",
        "volume/hippocampus.yaml",
        ("data.workers=0", "data.fold=", "train.micro_batch=4", "bench.steps=100"),
        needs_data="packed volumes",
        kind="data",
        variants=("scipy",),
    ),
    "jpeg": Workload(
        "JPEG loader on one core: crop to 224, flip",
        "classification/resnet50.yaml",
        (*ONE_CORE_LOADER, "data.train.color_jitter=[]"),
        needs_data="packed photographs",
        kind="data",
        variants=("pillow", "tensor"),
    ),
    "jpeg-trivial": Workload(
        "JPEG loader on one core: crop to 224, flip, TrivialAugment",
        "classification/resnet50.yaml",
        (*ONE_CORE_LOADER, "data.train.color_jitter=[]", "data.train.trivial_augment=true"),
        needs_data="packed photographs",
        kind="data",
        variants=("pillow", "tensor"),
    ),
    "jpeg-jitter": Workload(
        "JPEG loader on one core: crop to 224, flip, colour jitter",
        "classification/resnet50.yaml",
        ONE_CORE_LOADER,
        needs_data="packed photographs",
        kind="data",
        variants=("pillow", "tensor"),
    ),
}
