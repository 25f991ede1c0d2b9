"""Small networks that have, between them, the layers and the habits of users' models."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torchvision.ops import SqueezeExcitation, StochasticDepth


class UNet(nn.Module):
    def __init__(self, axes, channels, classes, norm, widths):
        super().__init__()
        convolution, up = (nn.Conv2d, nn.ConvTranspose2d) if axes == 2 else (nn.Conv3d, nn.ConvTranspose3d)

        def block(inputs, outputs):
            return nn.Sequential(
                convolution(inputs, outputs, 3, padding=1), norm(outputs, affine=True), nn.LeakyReLU(inplace=True)
            )

        self.down = nn.ModuleList(map(block, (channels, *widths), widths))
        self.up = nn.ModuleList(up(wide, narrow, 2, 2) for narrow, wide in pairwise(widths))
        self.merge = nn.ModuleList(block(2 * width, width) for width in widths[:-1])
        self.pool = nn.MaxPool2d(2) if axes == 2 else nn.MaxPool3d(2)
        self.head = convolution(widths[0], classes, 1)

    def forward(self, x):
        skips = []
        for i, block in enumerate(self.down):
            skips.append(x := block(self.pool(x) if i else x))
        for i in reversed(range(len(self.up))):
            x = self.merge[i](torch.cat([self.up[i](x), skips[i]], 1))
        return self.head(x)


class Convolutional(nn.Module):
    """The blocks of MobileNet, ResNeXt, ShuffleNet and ConvNeXt."""

    def __init__(self, classes, dropout=0.0):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 24, 3, 2, 1, bias=False), nn.BatchNorm2d(24, 1e-3, 0.03), nn.Hardswish(True)
        )
        self.mobile = nn.Sequential(
            *(nn.Conv2d(24, 24, 5, padding=2, groups=24, bias=False), nn.BatchNorm2d(24), nn.SiLU(True)),
            SqueezeExcitation(24, 8, scale_activation=nn.Hardsigmoid),
            *(nn.Conv2d(24, 24, 1), nn.BatchNorm2d(24, affine=False), StochasticDepth(dropout, "row")),
        )
        self.grouped = nn.Sequential(nn.Conv2d(24, 24, 3, padding="same", groups=6), nn.GroupNorm(3, 24))
        self.frozen = nn.Sequential(
            nn.MaxPool2d(3, 2, ceil_mode=True), nn.BatchNorm2d(24), nn.ReLU6(True), nn.Dropout2d(dropout)
        )
        self.frozen[1].eval().running_var.uniform_(0.5, 2)
        self.mixer = nn.Sequential(nn.LayerNorm(24, 1e-6), nn.Linear(24, 40), nn.GELU(), nn.Linear(40, 24))
        self.scale = nn.Parameter(torch.rand(24, 1, 1))
        self.head = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(dropout, True), nn.Linear(24, classes)
        )

    def forward(self, x):
        x = self.stem(x)
        y = self.mobile(x)
        y += x
        x = functional.gelu(self.grouped(y) + y, approximate="tanh")
        n, c, h, w = x.shape
        x = self.frozen(x.view(n, 2, c // 2, h, w).transpose(1, 2).contiguous().view(n, c, h, w))
        x = x + self.scale * self.mixer(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return self.head(functional.avg_pool2d(x, 3, 1, 1))


class Transformer(nn.Module):
    """Attention in its three usual spellings."""

    def __init__(self, classes, dropout=0.0):
        super().__init__()
        self.patches = nn.Conv2d(3, 16, 4, 4)
        self.token, self.places = nn.Parameter(torch.randn(1, 1, 16)), nn.Parameter(torch.randn(1, 17, 16))
        self.encoder = nn.TransformerEncoderLayer(16, 2, 32, dropout, "gelu", batch_first=True, norm_first=True)
        self.qkv, self.bias = nn.Linear(16, 48), nn.Parameter(torch.randn(2, 17, 17))
        self.register_buffer("mask", torch.full((17, 17), -torch.inf).triu(5))
        self.register_buffer("order", torch.randperm(17), persistent=False)
        self.head = nn.Linear(16, classes)

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = self.encoder(torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1) + self.places)
        q, k, v = self.qkv(x).reshape(-1, 17, 3, 2, 8).permute(2, 0, 3, 1, 4).unbind(0)
        fused = functional.scaled_dot_product_attention(q, k, v, self.bias[:, self.order] + self.mask)
        causal = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        spelt_out = (q @ k.transpose(-2, -1) / 8).softmax(-1) @ v
        return self.head((x + (fused + causal + spelt_out).transpose(1, 2).reshape(x.shape)).mean(1))


class Unusual(nn.Module):
    """What a rewrite of the graph could get wrong."""

    def __init__(self, classes):
        super().__init__()
        self.first, self.norm = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8)
        self.second, self.tied, self.frozen = (nn.Conv2d(8, 8, 1) for _ in range(3))
        self.tied.weight = self.second.weight
        self.frozen.requires_grad_(False)
        self.teacher = nn.Sequential(nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8))
        self.unused, self.head = nn.Linear(2, 2), nn.Linear(8 * 4, classes)
        self.register_buffer("written", torch.zeros(8))
        self.register_buffer("assigned", torch.ones(8))
        self.register_buffer("calls", torch.zeros(()), persistent=False)

    def forward(self, x):
        x = self.first(x)
        view = x.flatten(2)
        x[:, :3] *= 2  # `view` must see this.
        x = x + view.mean(2)[:, :, None, None]
        x = checkpoint(self.second, x, use_reentrant=True) + checkpoint(self.tied, x.sin(), use_reentrant=False)
        with torch.no_grad():
            taught = self.teacher(x)
        x = self.frozen(self.norm(x).relu()) + taught
        x = x * self.assigned[:, None, None] + self.calls / 10
        if self.training:
            self.calls += 1
            self.written.data.mul_(0.5).add_(x.detach().mean((0, 2, 3)))
            self.assigned = 0.9 * self.assigned + 0.1 * x.detach().square().mean((0, 2, 3))
        x = functional.adaptive_avg_pool2d(x, 2).clone()
        return self.head(x.as_strided((x.shape[0], 32), (32, 1)))
