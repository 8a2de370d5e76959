"""A plain, eager I3D in PyTorch, under the parameter names of pytorch-i3d's checkpoints."""

import torch
from torch import Tensor, nn

from pathtracker_jax.models.i3d import BLOCKS, POOLS


def pad_same(x: Tensor, size: tuple[int, ...], stride: tuple[int, ...]) -> Tensor:
    """TensorFlow's padding, which puts an odd pixel at the end."""
    totals = [max(k - (n % s or s), 0) for n, k, s in zip(x.shape[2:], size, stride, strict=True)]
    return nn.functional.pad(x, [n for t in reversed(totals) for n in (t // 2, t - t // 2)])


def pool(x: Tensor, size: tuple[int, ...], stride: tuple[int, ...]) -> Tensor:
    """Max pooling of [B, C, T, H, W]."""
    return nn.functional.max_pool3d(pad_same(x, size, stride), size, stride)


class Unit(nn.Module):
    """Convolution, batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, size: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.conv3d = nn.Conv3d(inputs, outputs, size, stride, bias=False)
        self.bn = nn.BatchNorm3d(outputs, eps=1e-3)

    def forward(self, x: Tensor) -> Tensor:
        """[B, inputs, T, H, W] -> [B, outputs, t, h, w]."""
        x = pad_same(x, self.conv3d.kernel_size, self.conv3d.stride)
        return self.bn(self.conv3d(x)).relu()


class Block(nn.Module):
    """An Inception block."""

    def __init__(self, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        out0, out1, out2, out3, neck1, neck2 = widths
        self.b0, self.b3b = Unit(inputs, out0), Unit(inputs, out3)
        self.b1a, self.b1b = Unit(inputs, neck1), Unit(neck1, out1, 3)
        self.b2a, self.b2b = Unit(inputs, neck2), Unit(neck2, out2, 3)

    def forward(self, x: Tensor) -> Tensor:
        """The four branches, side by side."""
        pooled = self.b3b(pool(x, (3, 3, 3), (1, 1, 1)))
        return torch.cat([self.b0(x), self.b1b(self.b1a(x)), self.b2b(self.b2a(x)), pooled], 1)


class I3D(nn.Module):
    """The whole network at width 1, with one logit."""

    def __init__(self) -> None:
        super().__init__()
        self.Conv3d_1a_7x7 = Unit(3, 64, 7, 2)
        self.Conv3d_2b_1x1, self.Conv3d_2c_3x3 = Unit(64, 64), Unit(64, 192, 3)
        channels = 192
        for name, widths in BLOCKS.items():
            self.add_module(name, Block(channels, widths))
            channels = sum(widths[:4])
        self.logits = nn.Conv3d(channels, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        """[B, 3, T, H, W] -> [B]."""
        for name, layer in list(self.named_children())[:-1]:
            x = layer(pool(x, *POOLS[name]) if name in POOLS else x)
        x = nn.functional.avg_pool3d(x, tuple(map(min, (2, 7, 7), x.shape[2:])), 1)
        return self.logits(nn.functional.dropout(x, 0.3, self.training)).mean((1, 2, 3, 4))
