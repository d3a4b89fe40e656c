"""ResNet-18 in plain JAX, for training only: it keeps no running statistics."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .job import PIXEL_MEAN, PIXEL_STD, RESNET_WIDTHS

Weights = dict[str, Any]


def initial_weights(classes: int) -> Weights:
    rng = np.random.default_rng(0)

    def draw(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32) / np.float32(np.prod(shape[:-1]) ** 0.5)

    def convolution(inputs: int, outputs: int, size: int) -> Weights:
        scale, bias = np.ones(outputs, np.float32), np.zeros(outputs, np.float32)
        return {"kernel": draw(size, size, inputs, outputs), "scale": scale, "bias": bias}

    blocks = [
        {"first": convolution(inputs, outputs, 3), "second": convolution(outputs, outputs, 3)}
        | ({} if inputs == outputs else {"shortcut": convolution(inputs, outputs, 1)})
        for inputs, outputs in itertools.pairwise(RESNET_WIDTHS)
    ]
    head = {"kernel": draw(RESNET_WIDTHS[-1], classes), "bias": np.zeros(classes, np.float32)}
    return {"stem": convolution(3, 64, 7), "blocks": blocks, "head": head}


def _convolve(weights: Weights, x: Any, stride: int) -> Any:
    """With batch normalisation, whose statistics need float32."""
    kernel = weights["kernel"].astype(x.dtype)
    y = jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    ).astype(jnp.float32)
    y = (y - y.mean((0, 1, 2))) * jax.lax.rsqrt(y.var((0, 1, 2)) + 1e-5)
    return (y * weights["scale"] + weights["bias"]).astype(x.dtype)


def resnet18(weights: Weights, images: Any, dtype: Any) -> Any:
    """Logits of uint8 [batch, height, width, 3], with convolutions in `dtype`."""
    x = ((images - jnp.array(PIXEL_MEAN)) / jnp.array(PIXEL_STD)).astype(dtype)
    x = jax.nn.relu(_convolve(weights["stem"], x, 2))
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    for block in weights["blocks"]:
        stride = 2 if "shortcut" in block else 1
        y = _convolve(block["second"], jax.nn.relu(_convolve(block["first"], x, stride)), 1)
        x = jax.nn.relu(y + (x if stride == 1 else _convolve(block["shortcut"], x, stride)))
    return x.mean((1, 2), jnp.float32) @ weights["head"]["kernel"] + weights["head"]["bias"]
