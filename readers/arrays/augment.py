"""The user's `augment`, after which `log_mel` still describes `audio`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..errors import OptionError
from ..format.transform import Batch
from ..log_mel import LogMel
from ..request import Request

_WATCHED = "audio", "audio_length", "log_mel"


def augment_of(request: Request) -> Callable[[Batch, Any], Batch] | None:
    augment = request.options.augment
    if not (augment and request.follows_audio):
        return augment

    def with_log_mel(batch: Batch, seed: Any) -> Batch:
        # Copies, since the function may write to its arrays.
        before = {name: batch[name].copy() for name in _WATCHED if name in batch}
        after = augment(batch, seed)
        if not (isinstance(after, Mapping) and after.keys() >= {"audio", "log_mel"}):
            return after
        changed = {n for n in before if n in after and not np.array_equal(before[n], after[n])}
        if not changed or "log_mel" in changed:
            return after
        if request.lost_masks:
            raise OptionError(request.lost_masks)
        return {**after, **_log_mel(request, after, before["audio"].shape)}

    return with_log_mel


def _log_mel(request: Request, batch: Batch, old_shape: tuple[int, ...]) -> Batch:
    front_end = LogMel.of(request.manifest["features"]["log_mel"])
    audio = np.asarray(batch["audio"], np.float32)
    audio = np.moveaxis(audio, 1, -1) if "audio" in request.planar else audio
    if scaling := request.normalized("audio"):
        audio = audio / scaling[1] + scaling[0]
    lengths = np.broadcast_to(np.asarray(batch.get("audio_length", audio.shape[1])), len(audio))
    spectrograms = [front_end.numpy(clip[:n]) for clip, n in zip(audio, lengths, strict=True)]
    frames = np.array([*map(len, spectrograms)], np.int32)
    is_resized = batch["audio"].shape != old_shape
    width = front_end.frame_count(audio.shape[1]) if is_resized else batch["log_mel"].shape[1]
    out = np.zeros((len(audio), max(width, frames.max()), front_end.bins), np.float32)
    mean, factor = request.normalized("log_mel") or (np.float32(0), np.float32(1))
    for row, values in zip(out, spectrograms, strict=True):
        row[: len(values)] = (values.astype(np.float16).astype(np.float32) - mean) * factor
    return {"log_mel": out} | ({"log_mel_length": frames} if "log_mel_length" in batch else {})
