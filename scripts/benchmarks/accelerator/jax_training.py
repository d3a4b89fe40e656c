"""Trains ResNet-18 in JAX from a constant batch and from `batches`."""

import functools
from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from readers import Dataset

from .jax_networks import Weights, initial_weights, resnet18
from .job import LEARNING_RATE, MOMENTUM, Job, read_batches
from .timing import CONSTANT, Feed, Result, constant_feed, time_feeds

State = tuple[Weights, Weights]
"""The weights and their momentum."""


def _update(state: State, images: Any, labels: Any, dtype: Any) -> tuple[State, Any]:
    def loss_of(weights: Weights) -> Any:
        log_shares = jax.nn.log_softmax(resnet18(weights, images, dtype))
        return -jnp.take_along_axis(log_shares, labels[:, None], axis=1).mean()

    weights, momentum = state
    loss, gradients = jax.value_and_grad(loss_of)(weights)
    momentum = jax.tree.map(lambda m, g: MOMENTUM * m + g, momentum, gradients)
    return (jax.tree.map(lambda w, m: w - LEARNING_RATE * m, weights, momentum), momentum), loss


class JaxTrainer:
    def __init__(self, classes: int, mixed_precision: bool) -> None:
        weights = initial_weights(classes)
        self._state = jax.device_put((weights, jax.tree.map(np.zeros_like, weights)))
        dtype = jnp.bfloat16 if mixed_precision else jnp.float32
        self._update = jax.jit(functools.partial(_update, dtype=dtype), donate_argnums=0)
        self._loss: Any = None

    def step(self, media: Any, labels: Any) -> None:
        previous = self._loss
        self._state, self._loss = self._update(self._state, media, labels)
        # One step in the queue keeps the device busy. Many would be a hidden store of batches.
        jax.block_until_ready(previous)

    def synchronize(self) -> float:
        jax.block_until_ready(self._state)
        return float(self._loss)


def make_feeds(data: Dataset, job: Job) -> dict[str, Feed]:
    def upload(seed: int) -> Generator[Any, None, None]:
        # JAX holds a reference to each array while it reads it, so the reader leaves it alone.
        batches = map(jax.device_put, read_batches(data, job, seed))
        # Two ahead, and off the thread that launches the steps.
        with ThreadPoolExecutor(1) as pool:
            ahead = deque(pool.submit(next, batches) for _ in range(2))
            while True:
                ahead.append(pool.submit(next, batches))
                yield ahead.popleft().result()

    return {CONSTANT: constant_feed(upload), "`batches`": upload}


def measure(data: Dataset, job: Job) -> Result:
    device = jax.devices()[0]
    on_cpu = device.platform == "cpu"
    trainer = JaxTrainer(len(data.classes), mixed_precision=not on_cpu)
    return Result(
        framework=f"JAX {jax.__version__}",
        network="ResNet-18",
        device=device.device_kind,
        on_cpu=on_cpu,
        turns=time_feeds(trainer, make_feeds(data, job), job),
    )
