"""Turns a batch of arrays into tensors on a device."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from ..errors import OptionError


def parse_device(given: Any) -> Any:
    try:
        device = torch.device("cpu" if given is None else given)
    except (RuntimeError, TypeError) as error:
        raise OptionError(
            f'device should be one of PyTorch\'s, such as "cuda" or "cuda:1", not {given!r}.'
        ) from error
    # Unlike is_available, counting leaves CUDA usable in a child that is forked later.
    count = getattr(getattr(torch, device.type, None), "device_count", None)
    if device.type != "cpu" and count and (device.index or 0) >= count():
        raise OptionError(
            f'device is "{device}", but PyTorch finds {count()} of that kind. '
            "Name another, or leave device out."
        )
    return device


def _each(kind: type, change: Callable[[Any], Any], batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {name: _each(kind, change, value) for name, value in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_each(kind, change, value) for value in batch)
    return change(batch) if isinstance(batch, kind) else batch


def _as_tensor(array: np.ndarray) -> Any:
    """It shares the array's memory, which the engine uses again only once both are gone."""
    if array.dtype.kind in "OSU":
        return array.tolist()
    if array.dtype == np.int32 and array.ndim > 2:  # A mask. PyTorch's losses take int64.
        array = array.astype(np.int64)
    elif not array.flags.writeable or min(array.strides, default=0) < 0:  # From `augment`.
        array = array.copy()
    return torch.from_numpy(array)


class Upload:
    """`start` runs on the threads that make batches, and `finish` on the trainer's."""

    def __init__(self, device: Any) -> None:
        self._device = device

    def start(self, batch: Any) -> Any:
        return _each(np.ndarray, _as_tensor, batch)

    def finish(self, started: Any) -> Any:
        if self._device.type == "cpu":
            return started
        return _each(torch.Tensor, lambda tensor: tensor.to(self._device), started)


@functools.cache
def _side_stream(index: int) -> Any:
    """One for all loaders: PyTorch's allocator keeps a separate pool for each stream."""
    return torch.cuda.Stream(index)


class CudaUpload(Upload):
    """Copies through pinned memory on a side stream, while earlier steps run."""

    def __init__(self, device: Any) -> None:
        # Each thread has a current device of its own, and the trainer's is the one that is meant.
        index = torch.cuda.current_device() if device.index is None else device.index
        super().__init__(torch.device("cuda", index))
        self._stream = _side_stream(index)

    def _send(self, array: np.ndarray) -> Any:
        if not isinstance(tensor := _as_tensor(array), torch.Tensor):
            return tensor
        # PyTorch lends this block again only after the copy out of it has ended.
        pinned = torch.empty_like(tensor, pin_memory=True)
        # NumPy frees the GIL too, and Tensor.copy_ would wake a thread for each core.
        np.copyto(pinned.numpy(), tensor.numpy())
        return pinned.to(self._device, non_blocking=True)

    def start(self, batch: Any) -> Any:
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            return _each(np.ndarray, self._send, batch), self._stream.record_event()

    def finish(self, started: Any) -> Any:
        (batch, copied), stream = started, torch.cuda.current_stream(self._device)
        stream.wait_event(copied)

        def hand_over(tensor: Any) -> Any:
            tensor = tensor.to(self._device)  # One that `augment` made is not there yet.
            # Else a later copy could get this memory while the step still reads it.
            tensor.record_stream(stream)
            return tensor

        return _each(torch.Tensor, hand_over, batch)


def upload_to(device: Any) -> Upload:
    return (CudaUpload if device.type == "cuda" else Upload)(device)
