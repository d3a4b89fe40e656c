"""What `prepare.audio` does, in a graph."""

from typing import Any

import tensorflow as tf

from ...media import resampling
from ...media.samples import CANCELLED_SHARE, FULL_SCALE
from ...prepare.settings import AudioSettings
from .fields import File, int64
from .wav import decode_wav


def prepare_audio(file: File, settings: AudioSettings) -> Any:
    """float32 [clips, frames], with a last axis for several channels."""
    source, rate_hz = decode_wav(file)
    mixed = _mix(_in_phase(source) if settings.channels == 1 else source, settings.channels)
    samples = tf.cond(
        rate_hz == settings.rate_hz,
        lambda: mixed,
        lambda: _resample(mixed, rate_hz, int64(settings.rate_hz)),
    )
    samples = tf.clip_by_value(samples, -1, 1)
    if settings.encoding == "pcm16":
        samples = tf.minimum(tf.round(samples * FULL_SCALE), FULL_SCALE - 1) / FULL_SCALE

    # Each clip is a span of the samples, with zeros after it.
    total = tf.shape(samples)[0]
    starts, sizes = tf.zeros([1], tf.int32), total[None]
    if (window := settings.window) and (hop := settings.hop):
        beyond = tf.maximum(total - window, 0)
        full = beyond // hop + 1
        has_tail = (beyond % hop > 0) & (2 * (total - full * hop) >= window)
        starts = tf.range(full + tf.cast(has_tail, tf.int32)) * hop
        sizes = tf.minimum(total - starts, window)
    ends, length = starts + sizes, None
    for length in settings.lengths:
        starts += tf.maximum(sizes - length, 0) // 2
        ends, sizes = tf.minimum(ends, starts + length), length
    if length:
        places = starts[:, None] + tf.range(length)
        places = tf.where(places < ends[:, None], places, total)
        clips = tf.gather(tf.pad(samples, [[0, 1], [0, 0]]), places)
    else:
        clips = samples[None]
    clips = tf.ensure_shape(clips, [None, length, settings.channels])
    return clips[..., 0] if settings.channels == 1 else clips


def _in_phase(samples: Any) -> Any:
    some = tf.cast(samples[:: tf.maximum(1, tf.shape(samples)[0] // 2000)], tf.float64)
    products = tf.matmul(some, some, transpose_a=True)
    powers = tf.reduce_sum(some * some, axis=0)
    power = tf.reduce_sum(powers)
    is_heard = power >= 1e-8 * tf.cast(tf.size(some), tf.float64)
    cancels = is_heard & (tf.reduce_sum(products) < CANCELLED_SHARE * power)
    return samples * tf.where(cancels & (tf.gather(products, tf.argmax(powers)) < 0), -1.0, 1.0)


def _mix(samples: Any, channels: int) -> Any:
    found = tf.shape(samples)[1]

    def share_out() -> Any:
        rest = tf.reduce_sum(samples[:, channels:], axis=1, keepdims=True)
        return (samples[:, :channels] * channels + rest) / tf.cast(found, tf.float32)

    return tf.cond(
        found > channels, share_out, lambda: tf.gather(samples, tf.range(channels) % found, axis=1)
    )


def _resample(samples: Any, from_hz: Any, to_hz: Any) -> Any:
    """One FFT each way, over a whole number of the periods that both rates share."""
    common, _ = tf.while_loop(lambda _, b: b > 0, lambda a, b: (b, a % b), (from_hz, to_hz))
    up, down, found = to_hz // common, from_hz // common, tf.shape(samples, tf.int64)[0]
    periods = (found + resampling.CONTEXT_FRAMES * -(-down // up)) // down + 1
    # A length with no large prime factor is quick.
    step = int64(2 ** tf.maximum(tf.math.ceil(tf.math.log(_real(periods)) / 0.693147) - 4, 1))
    periods = -(-periods // step) * step
    half = periods * tf.minimum(up, down) // 2

    tables = [tf.constant(resampling.gains(is_whole)) for is_whole in (True, False)]
    table = tf.pad(tf.where(tf.minimum(up, down) == 1, *tables), [[0, 1]])
    places = _real(tf.range(half + 1)) * resampling.STEPS / _real(half)
    below = tf.cast(places, tf.int32)
    low, high = tf.gather(table, below), tf.gather(table, below + 1)
    gains = (low + (high - low) * (places - _real(below))) * _real(up) / _real(down)

    padded = tf.pad(tf.transpose(samples), [[0, 0], [0, periods * down - found]])
    spectrum = tf.raw_ops.RFFT(input=padded, fft_length=tf.cast([periods * down], tf.int32))
    spectrum = spectrum[:, : half + 1] * tf.cast(tf.cast(gains, tf.float32), tf.complex64)
    spectrum = tf.pad(spectrum, [[0, 0], [0, periods * up // 2 - half]])
    resampled = tf.raw_ops.IRFFT(input=spectrum, fft_length=tf.cast([periods * up], tf.int32))
    return tf.transpose(resampled[:, : tf.maximum((2 * found * up + down) // (2 * down), 1)])


def _real(value: Any) -> Any:
    return tf.cast(value, tf.float64)
