"""Copies batches to PyTorch's device while earlier steps run.

`torch.cpu` has streams and events that do nothing, so a CPU runs these same lines, apart from
pinning and `record_stream`.
"""

import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import torch

from .prefetch import prefetch


class StagingBuffer:
    """Pinned memory for one batch: a copy from pageable memory cannot overlap a kernel."""

    def __init__(self, pinned: bool) -> None:
        self._pinned = pinned
        self._tensors: list[Any] = []
        self.copied: Any = None
        """The event that ends the last copy out of this buffer."""

    def fill(self, arrays: Sequence[np.ndarray]) -> list[Any]:
        """Every batch must have the shapes of the first."""
        if self.copied is not None:
            self.copied.synchronize()
        if not self._tensors:
            self._tensors = [
                torch.empty(a.shape, dtype=getattr(torch, a.dtype.name), pin_memory=self._pinned)
                for a in arrays
            ]
        for tensor, array in zip(self._tensors, arrays, strict=True):
            # Tensor.copy_ would wake a thread for each core, to compete with the reader's.
            np.copyto(tensor.numpy(), array)
        return self._tensors


class Uploader:
    def __init__(self, device: Any) -> None:
        self._device = device
        self._backend = torch.get_device_module(device)
        # One for all feeds: the allocator keeps a separate pool of memory for each stream.
        self._side_stream = self._backend.Stream()

    def __call__(self, batches: Iterable[Sequence[Any]]) -> Generator[list[Any], None, None]:
        """Takes NumPy arrays, or a DataLoader's tensors, which it has pinned itself."""
        with closing(prefetch(self._start_copies(iter(batches)))) as copies:
            for tensors, copied in copies:
                stream = self._backend.current_stream()
                copied.wait(stream)
                for tensor in tensors:
                    if tensor.is_cuda:
                        # Else a later copy could get this memory while the step still reads it.
                        tensor.record_stream(stream)
                yield tensors

    def _start_copies(self, batches: Iterator[Sequence[Any]]) -> Iterator[tuple[list[Any], Any]]:
        # One is filled while the device reads the other.
        buffers = [StagingBuffer(pinned=self._device.type == "cuda") for _ in range(2)]
        for buffer, batch in zip(itertools.cycle(buffers), batches):
            host = buffer.fill(batch) if isinstance(batch[0], np.ndarray) else batch
            with self._backend.stream(self._side_stream):
                # Without `copy`, a CPU would hand out the staging buffer itself.
                tensors = [part.to(self._device, non_blocking=True, copy=True) for part in host]
            buffer.copied = self._backend.Event()
            buffer.copied.record(self._side_stream)
            yield tensors, buffer.copied
