"""A WAV's uncompressed samples as a recording."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from beam_jobs.errors import Rejected
from beam_jobs.media.audio.recording import BLOCK_SAMPLES, Recording
from beam_jobs.model import Remark
from readers.media.wav import Layout, decode_samples


def open_samples(file: BinaryIO, layout: Layout) -> Recording:
    """For a layout that is `uncompressed`."""
    frames = layout.size_bytes // layout.frame_bytes
    block_frames = BLOCK_SAMPLES // layout.channels

    def blocks(first: int) -> Iterator[np.ndarray]:
        for start in range(first, frames, block_frames):
            wanted = min(block_frames, frames - start) * layout.frame_bytes
            file.seek(layout.start + start * layout.frame_bytes)
            data = file.read(wanted)
            if len(data) < wanted:
                raise Rejected("cut short: the file shrank while it was read")
            yield decode_samples(data, layout).reshape(-1, layout.channels)

    recording = Recording("wav", layout.rate_hz, layout.channels, frames, blocks, seekable=True)
    if layout.is_overstated:
        recording.remarks.add(Remark.short_end)
    return recording
