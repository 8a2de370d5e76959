"""The PyTorch code that we are timed against: plain, eager and in float32 unless told otherwise."""

import torch
from torch import Tensor, nn


class Block(nn.Module):
    """ResNet's basic block."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if inputs != outputs:
            shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        """[B, inputs, H, W] -> [B, outputs, h, w]."""
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (y + self.downsample(x)).relu()


class ResNet(nn.Module):
    """ResNet-18 to stage 3 at stride 8, under timm's names."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64, 1), Block(64, 64, 1))
        self.layer2 = nn.Sequential(Block(64, 128, 2), Block(128, 128, 1))
        self.layer3 = nn.Sequential(Block(128, 256, 1), Block(256, 256, 1))

    def forward(self, x: Tensor) -> Tensor:
        """[B, 3, H, W] -> [B, 256, H / 8, W / 8]."""
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        return self.layer3(self.layer2(self.layer1(x)))


def outside_window(height: int, width: int, radius: int) -> Tensor:
    """[cells, cells]: the pairs that may not match."""
    y, x = torch.arange(height * width) // width, torch.arange(height * width) % width
    return ((y[:, None] - y).abs() > radius) | ((x[:, None] - x).abs() > radius)


def dense_readout(query: Tensor, keys: Tensor, labels: Tensor, outside: Tensor) -> Tensor:
    """The published recipe: every query meets every key, the window is masked, the top 5 vote."""
    cells = len(query)
    scores = (query @ keys.T).view(cells, -1, cells).masked_fill_(outside[:, None], -torch.inf)
    best, where = scores.view(cells, -1).topk(5)
    return (best.softmax(1)[..., None] * labels[where]).sum(1)


class Reconstructor(nn.Module):
    """Our reconstruction task with one reference: the same trunk, head, window and loss."""

    def __init__(self, width: int, crop: int, radius: int, temperature: float) -> None:
        super().__init__()
        head = nn.Conv2d(256, width, 1, bias=False), nn.BatchNorm2d(width)
        self.encoder = nn.Sequential(ResNet(), *head)
        self.outside = nn.Buffer(outside_window(crop // 8, crop // 8, radius))
        self.temperature = temperature

    def forward(self, lab: Tensor, gains: Tensor) -> Tensor:
        """The loss on channel a of [B, 2, 3, H, W] Lab pairs, both ways in time."""
        features = self.encoder((lab * gains[..., None, None]).flatten(0, 1))
        keys = nn.functional.normalize(features).flatten(2).unflatten(0, (-1, 2))
        scores = keys[:, 1].mT @ keys[:, 0] / self.temperature
        scores = scores.masked_fill(self.outside, -torch.inf)
        cells = nn.functional.avg_pool2d(lab[:, :, 1], 8)
        weights = torch.stack([scores.softmax(-1), scores.mT.softmax(-1)], 1)
        copied = (weights @ cells.flatten(2)[..., None]).view(cells.shape)
        copied = nn.functional.interpolate(copied, scale_factor=8, mode="bilinear")
        return nn.functional.huber_loss(8 * copied.float(), 8 * lab[:, :, 1].flip(1))
