"""The user's `augment` in a graph, after which `log_mel` still describes `audio`."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from ..format.transform import Batch
from ..request import Request
from .log_mel import TensorLogMel
from .transform import scale, unpad

_WATCHED = "audio", "audio_length", "log_mel"


def augment_of(request: Request) -> Callable[[Batch, Any], Batch] | None:
    if not (function := request.options.augment):
        return None

    # It may branch on tensors, which takes AutoGraph, and may write to the dict, as in NumPy.
    @tf.function
    def augment(batch: Batch, seed: Any) -> Batch:
        return function(dict(batch), seed)

    if not request.follows_audio:
        return augment

    def with_log_mel(batch: Batch, seed: Any) -> Batch:
        after = augment(batch, seed)
        if not (isinstance(after, Mapping) and after.keys() >= {"audio", "log_mel"}):
            return after
        after = dict(after)
        if not after["log_mel"].shape.is_compatible_with(batch["log_mel"].shape):
            return after
        same = {n: _same(batch[n], after[n]) for n in batch if n in after and n in _WATCHED}
        is_stale = same["log_mel"] & ~(same["audio"] & same.get("audio_length", True))
        if request.lost_masks:
            with tf.control_dependencies([tf.debugging.Assert(~is_stale, [request.lost_masks])]):
                return after | {"log_mel": tf.identity(after["log_mel"])}
        old = {name: after[name] for name in ("log_mel", "log_mel_length") if name in after}
        new = tf.cond(is_stale, lambda: _log_mel(request, batch, after, old), lambda: old)
        return after | new

    return with_log_mel


def _same(before: Any, after: Any) -> Any:
    if before.dtype != after.dtype or not before.shape.is_compatible_with(after.shape):
        return tf.constant(False)
    fits = tf.reduce_all(tf.shape(before) == tf.shape(after))
    return tf.cond(fits, lambda: tf.reduce_all(before == after), lambda: tf.constant(False))


def _log_mel(request: Request, before: Batch, batch: Batch, old: Batch) -> Batch:
    """What replaces `old`."""
    front_end = TensorLogMel.of(request.manifest["features"]["log_mel"])
    audio = tf.cast(batch["audio"], tf.float32)
    audio = tf.transpose(audio, [0, 2, 1]) if "audio" in request.planar else audio
    if scaling := request.normalized("audio"):
        audio = audio / scaling[1] + scaling[0]
    whole = tf.fill(tf.shape(audio)[:1], tf.shape(audio)[1])
    lengths = tf.minimum(tf.cast(batch.get("audio_length", whole), tf.int32), whole)
    values = tf.cast(tf.cast(front_end(audio, lengths), tf.float16), tf.float32)
    frames, static = front_end.lengths(lengths), values.shape
    if scaling := request.normalized("log_mel"):
        values = unpad(scale(values, *scaling), frames)
    if static[1] is None:  # `buckets` pads only one of the two.
        is_resized = tf.size(batch["audio"]) != tf.size(before["audio"])
        width = tf.maximum(tf.shape(old["log_mel"])[1], tf.reduce_max(frames))
        more = tf.where(is_resized, 0, width - tf.shape(values)[1])
        values = values[:, : tf.shape(values)[1] + more]
        values = tf.ensure_shape(tf.pad(values, [[0, 0], [0, tf.nn.relu(more)], [0, 0]]), static)
    made = {"log_mel": values, "log_mel_length": frames}
    return {name: tf.cast(made[name], value.dtype) for name, value in old.items()}
