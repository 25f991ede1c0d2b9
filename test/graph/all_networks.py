"""Compares three steps of well-known networks with PyTorch's, in float64 and without dropout, on 1 rank and on 3.

    jobs/setup.sh all && PYTHONPATH=python:test:bench python test/graph/all_networks.py [NETWORK ...]

The three ranks synchronise their batch norms, so that PyTorch's plain loop over the whole batch is the oracle for both.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import timm
import torch
import torchvision
from exported import CLASSES, IGNORED, VOLUME_CHANNELS, VOLUME_CLASSES, compare_in_float64, without_dropout
from small_networks import UNet
from torch.nn.functional import cross_entropy

TOLERANCE = 1e-7


def with_auxiliary_heads(output, target):
    main, *others = output.values() if isinstance(output, dict) else output
    return cross_entropy(main, target, ignore_index=IGNORED) + sum(
        0.3 * cross_entropy(each, target, ignore_index=IGNORED) for each in others
    )


def of_torchvision(name, size=64, family="classification", loss=None, **options):
    return family, lambda: torchvision.models.get_model(name, num_classes=CLASSES, **options), size, loss


def of_timm(name, size=64, **options):
    return "classification", lambda: timm.create_model(name, num_classes=CLASSES, **options), size, None


NETWORKS = {
    "resnet50": of_torchvision("resnet50", zero_init_residual=True),
    "mobilenet_v3_large": of_torchvision("mobilenet_v3_large"),
    "convnext_tiny": of_torchvision("convnext_tiny"),
    "vit_b_32": of_torchvision("vit_b_32", image_size=64),
    "swin_t": of_torchvision("swin_t"),
    "vgg16": of_torchvision("vgg16", 32),
    "googlenet": of_torchvision("googlenet", loss=with_auxiliary_heads, init_weights=True),
    "efficientnet_b0": of_torchvision("efficientnet_b0"),
    "regnet_y_400mf": of_torchvision("regnet_y_400mf"),
    "shufflenet_v2_x0_5": of_torchvision("shufflenet_v2_x0_5"),
    "densenet121": of_torchvision("densenet121"),
    "squeezenet1_1": of_torchvision("squeezenet1_1"),
    "deeplabv3_resnet50": of_torchvision(
        "deeplabv3_resnet50", 32, "segmentation", with_auxiliary_heads, weights_backbone=None, aux_loss=True
    ),
    "lraspp_mobilenet_v3_large": of_torchvision("lraspp_mobilenet_v3_large", 64, "segmentation", weights_backbone=None),
    "timm-deit_tiny_patch16_224": of_timm("deit_tiny_patch16_224", img_size=64),
    "timm-resnest14d": of_timm("resnest14d"),
    "unet2d": ("segmentation", lambda: UNet(2, 3, CLASSES, torch.nn.BatchNorm2d, (16, 32, 64)), 32, None),
    "unet3d": (
        "volume",
        lambda: UNet(3, VOLUME_CHANNELS, VOLUME_CLASSES, torch.nn.InstanceNorm3d, (8, 16, 32)),
        16,
        None,
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("networks", nargs="*", metavar="NETWORK", choices=NETWORKS, help=", ".join(NETWORKS))
    passed = True
    for name in parser.parse_args().networks or NETWORKS:
        family, make, size, loss = NETWORKS[name]
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            differences = compare_in_float64(Path(folder), family, without_dropout(make()), size, loss)
        print(f"{name:28} largest difference {differences[0]:.1e} on 1 rank, {differences[1]:.1e} on 3", flush=True)
        passed &= max(differences) <= TOLERANCE
    sys.exit(not passed)
