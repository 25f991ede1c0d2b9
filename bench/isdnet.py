"""ISDNet and its loss in plain PyTorch, for the baselines and as the tests' oracle."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

TERM_WEIGHTS = {"ce_out": 1, "ce_deep": 0.4, "ce_aux16": 0.4, "ce_aux8": 0.4, "ce_aux": 0.4, "recon": 1, "affinity": 1}


def named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, groups, bias=False)


def cb(inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return named(conv=conv(inputs, outputs, kernel, stride, dilation), bn=nn.BatchNorm2d(outputs))


def cbr(inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return named(**dict(cb(inputs, outputs, kernel, stride, dilation).named_children()), relu=nn.ReLU(inplace=True))


def head(outputs: int) -> nn.Sequential:
    return named(conv_bn_relu=cbr(128, 64, 3), conv_out=nn.Conv2d(64, outputs, 1))


def resize(values: Tensor, pattern: Tensor) -> Tensor:
    return functional.interpolate(values, pattern.shape[-2:], mode="bilinear")


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(inputs, outputs, 3, stride, dilation), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = conv(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*(cb(inputs, outputs, 1, stride) if inputs != outputs else ()))

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.downsample(x))


def make_backbone(bands: int, stem: str) -> nn.Sequential:
    if stem == "v1c":
        first: dict[str, nn.Module] = {"stem": nn.Sequential(*cbr(bands, 32, 3, 2), *cbr(32, 32, 3), *cbr(32, 64, 3))}
    else:
        first = dict(zip(("conv1", "bn1", "relu"), cbr(bands, 64, 7, 2), strict=True))
    return named(
        **first,
        pool=nn.MaxPool2d(3, 2, 1),
        layer1=nn.Sequential(Block(64, 64), Block(64, 64)),
        layer2=nn.Sequential(Block(64, 128, stride=2), Block(128, 128)),
        layer3=nn.Sequential(Block(128, 256), Block(256, 256, dilation=2)),
        layer4=nn.Sequential(Block(256, 512, dilation=2), Block(512, 512, dilation=4)),
    )


class Aspp(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.image_pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), cbr(512, 128, 1))
        self.aspp_modules = nn.ModuleList([cbr(512, 128, 1), *(cbr(512, 128, 3, 1, d) for d in (12, 24, 36))])
        self.bottleneck = cbr(640, 128, 3)
        self.conv_seg = nn.Conv2d(128, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        branches = [branch(x) for branch in self.aspp_modules]
        deep: Tensor = self.bottleneck(torch.cat([self.image_pool(x).expand_as(branches[0]), *branches], 1))
        return deep


class Cat(nn.Module):
    def __init__(self, inputs: int, c: int, stride: int) -> None:
        super().__init__()
        widths = (c // 2, c // 4, c // 8, c // 8)
        self.conv_list = nn.ModuleList([cbr(inputs, c // 2, 1), *(cbr(widths[i], widths[i + 1], 3) for i in range(3))])
        halving = (conv(c // 2, c // 2, 3, 2, groups=c // 2), nn.BatchNorm2d(c // 2)) if stride == 2 else ()
        self.avd_layer = nn.Sequential(*halving)
        self.skip = nn.AvgPool2d(3, 2, 1) if stride == 2 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        first, *rest = self.conv_list
        x = first(x)
        parts, x = [self.skip(x)], self.avd_layer(x)
        for layer in rest:
            parts.append(x := layer(x))
        return torch.cat(parts, 1)


class Attention(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.conv_bn_relu, self.conv_1x1 = cbr(inputs, 128, 3), cb(128, 128, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.conv_bn_relu(x)
        return x, self.conv_1x1(x.mean((2, 3), keepdim=True)).flatten(1)


class Fusion(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.spatial_att, self.context_att = Attention(inputs), Attention(128)
        self.spatial_mlp, self.context_mlp = (
            nn.Sequential(nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()) for _ in range(2)
        )
        self.g1, self.g2 = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))
        self.context_head, self.smooth = cbr(128, 128, 3), cb(128, 128, 3)

    def forward(self, shallow: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        (s, of_s), (c, of_c) = self.spatial_att(shallow), self.context_att(context)
        affinity = (of_s.reshape(-1, 16, 8) @ of_c.reshape(-1, 16, 8).mT).flatten(1)
        s = s * torch.sigmoid(of_s + self.g1 * self.spatial_mlp(affinity))[:, :, None, None]
        c = c * torch.sigmoid(of_c + self.g2 * self.context_mlp(affinity))[:, :, None, None]
        c = self.context_head(resize(c, s))
        return c, self.smooth(s + c)


class Refinement(nn.Module):
    def __init__(self, bands: int, classes: int) -> None:
        super().__init__()
        stages = (Cat(64, 256, 2), Cat(256, 256, 1), Cat(256, 512, 2), Cat(512, 512, 1))
        self.stdc_net = named(features=nn.Sequential(cbr(2 * bands, 32, 3, 2), cbr(32, 64, 3, 2), *stages))
        self.fuse16, self.fuse8 = Fusion(512), Fusion(256)
        self.conv_seg, self.conv_seg_aux_16, self.conv_seg_aux_8 = head(classes), head(classes), head(classes)
        self.sr_decoder = named(
            up1=nn.Upsample(scale_factor=4),
            conv1=cbr(128, 64, 3),
            up2=nn.Upsample(scale_factor=2),
            conv2=cbr(64, 64, 3),
            up3=nn.Upsample(scale_factor=2),
            conv3=cbr(64, 128, 3),
            conv_sr=head(bands),
        )


def blur(x: Tensor, gain: float = 1) -> Tensor:
    taps = torch.arange(5, device=x.device, dtype=x.dtype).sub(2).abs()
    taps = (6 - 1.5 * taps - 0.5 * taps**2) / 16  # 1, 4, 6, 4, 1
    kernel = (gain * taps[:, None] * taps).expand(x.shape[1], 1, 5, 5)
    return functional.conv2d(functional.pad(x, (2, 2, 2, 2), mode="reflect"), kernel, groups=x.shape[1])


def split_level(x: Tensor) -> tuple[Tensor, Tensor]:
    small = blur(x)[:, :, ::2, ::2]
    spread = x.new_zeros(*small.shape[:2], 2 * small.shape[2], 2 * small.shape[3])
    spread[:, :, ::2, ::2] = small
    restored = blur(spread, 4)
    return x - (restored if restored.shape == x.shape else functional.interpolate(restored, x.shape[2:])), small


def affinities(features: Tensor) -> Tensor:
    rows = features.flatten(2)
    rows = rows / (torch.linalg.vector_norm(rows, dim=2, keepdim=True) + 1e-6)
    result: Tensor = rows.mT @ rows
    return result


def run_to(chain: nn.Module, x: Tensor, kept: str) -> tuple[Tensor, Tensor]:
    """The output of the layer `kept`, and that of the whole chain."""
    outputs = {}
    for name, layer in chain.named_children():
        outputs[name] = x = layer(x)
    return outputs[kept], x


class IsdNet(nn.Module):
    def __init__(self, bands: int, classes: int, stem: str, dropout: float, downscale: int = 4) -> None:
        super().__init__()
        self.downscale = downscale
        self.backbone = make_backbone(bands, stem)
        self.decode_head = Aspp(classes)
        self.auxiliary_head = named(
            convs=nn.Sequential(cbr(256, 64, 3)), dropout=nn.Dropout2d(dropout), conv_seg=nn.Conv2d(64, classes, 1)
        )
        self.refine_head = Refinement(bands, classes)
        self.dropout = nn.Dropout2d(dropout)

    def forward(self, images: Tensor, masks: Tensor | None = None) -> Tensor | dict[str, Tensor]:
        """The logits at the images' size, or with int64 masks the seven terms of the loss."""
        refine = self.refine_head
        quarter = functional.interpolate(images, [side // self.downscale for side in images.shape[2:]])
        third, fourth = run_to(self.backbone, quarter, "layer3")
        deep = self.decode_head(fourth)
        fine, half = split_level(images)
        coarse = resize(split_level(half)[0], images)
        eighth, sixteenth = run_to(refine.stdc_net[0], torch.cat([fine, coarse], 1), "3")
        context16, fused16 = refine.fuse16(sixteenth, deep)
        context8, fused8 = refine.fuse8(eighth, fused16)
        out = refine.conv_seg(self.dropout(fused8))
        if masks is None:
            return resize(out, images)

        logits = {
            "ce_out": out,
            "ce_deep": self.decode_head.conv_seg(self.dropout(deep)),
            "ce_aux16": refine.conv_seg_aux_16(context8),
            "ce_aux8": refine.conv_seg_aux_8(context16),
            "ce_aux": self.auxiliary_head(third),
        }
        terms = {k: functional.cross_entropy(resize(v, masks), masks, ignore_index=255) for k, v in logits.items()}
        features, restored = run_to(refine.sr_decoder, deep, "conv3")
        terms["recon"] = 0.1 * functional.mse_loss(resize(restored, images), fine + coarse)
        terms["affinity"] = functional.l1_loss(affinities(deep), affinities(resize(features.detach(), deep)))
        return terms


def total_loss(terms: dict[str, Tensor]) -> Tensor:
    return torch.stack([weight * terms[name] for name, weight in TERM_WEIGHTS.items()]).sum()
