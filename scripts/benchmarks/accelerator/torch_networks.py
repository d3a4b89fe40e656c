"""ResNet-18 and a small audio network in PyTorch. Each takes media as the reader delivers it."""

import itertools
from typing import Any

import torch
from torch import nn

from .job import PIXEL_MEAN, PIXEL_STD, RESNET_WIDTHS


class Normalize(nn.Module):
    """From uint8 [batch, height, width, 3], which is a quarter of float32's bytes to copy."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(PIXEL_MEAN))
        self.register_buffer("std", torch.tensor(PIXEL_STD))

    def forward(self, images: Any) -> Any:
        # Only the strides change, and the result is channels_last.
        return ((images - self.mean) / self.std).permute(0, 3, 1, 2)


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> Any:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            _convolution(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            _convolution(outputs, outputs, 3, 1),
        )
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, stride)

    def forward(self, x: Any) -> Any:
        return (self.body(x) + self.shortcut(x)).relu_()


def resnet18(classes: int) -> Any:
    return nn.Sequential(
        Normalize(),
        _convolution(3, 64, 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *itertools.starmap(ResidualBlock, itertools.pairwise(RESNET_WIDTHS)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(RESNET_WIDTHS[-1], classes),
    ).to(memory_format=torch.channels_last)


def audio_network(classes: int) -> Any:
    """Five convolutions over the waveform, float32 [batch, frames]."""
    layers = [nn.Unflatten(1, (1, -1))]
    for inputs, outputs in itertools.pairwise((1, 64, 128, 128, 256, 256)):
        size, stride = (80, 16) if inputs == 1 else (9, 2)
        layers += [
            nn.Conv1d(inputs, outputs, size, stride, size // 2, bias=False),
            nn.BatchNorm1d(outputs),
            nn.ReLU(inplace=True),
        ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(256, classes))
