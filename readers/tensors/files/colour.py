"""From an ICC profile of curves and a matrix, as cameras and screens have, to sRGB in a graph."""

from typing import Any

import numpy as np
import tensorflow as tf

from .fields import File, int64

# The red, green and blue of sRGB in a profile's XYZ, as columns.
_SRGB = np.array(
    [[0.43607, 0.38515, 0.14307], [0.22249, 0.71687, 0.06061], [0.01392, 0.09708, 0.7141]]
)
_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)
_STEPS = np.linspace(0, 255, 12).astype(np.int32)
_PROBE = np.stack(np.meshgrid(_STEPS, _STEPS, _STEPS), axis=-1).reshape(1, -1, 3)


def to_srgb(pixels: Any, profile: File, is_grey: Any) -> tuple[Any, Any]:
    """Takes float32 levels [h, w, 3]. Also returns whether the profile changes colours."""
    space = tf.where(is_grey, b"GRAY", b"RGB ")
    # A build takes a broken profile, or one for other channels, as none.
    applies = profile.has(36, b"acsp") & (profile.at(16, 4) == space)
    applies &= profile.number(0, 4) <= profile.size
    return tf.cond(
        applies, lambda: _convert(pixels, profile, is_grey), lambda: (pixels, tf.constant(False))
    )


def _convert(pixels: Any, profile: File, is_grey: Any) -> tuple[Any, Any]:
    rows = profile.at(132, 12 * tf.minimum(profile.number(128, 4), (profile.size - 132) // 12))
    table = int64(tf.reshape(tf.io.decode_raw(rows, tf.int32, little_endian=False), [-1, 3]))

    def find(*names: bytes) -> Any:
        """Where each tag starts, or 0."""
        is_named = table[:, 0] == int64([[int.from_bytes(name)] for name in names])
        return tf.reduce_sum(int64(is_named) * table[:, 1], axis=1)

    curves = tf.where(is_grey, find(b"kTRC"), find(b"rTRC", b"gTRC", b"bTRC"))
    primaries = find(b"rXYZ", b"gXYZ", b"bXYZ")
    is_simple = tf.reduce_all((curves > 0) & (is_grey | (primaries > 0)))
    is_simple &= (find(b"A2B0")[0] == 0) & profile.has(20, b"XYZ ")
    with profile.require(is_simple, "has a colour profile of look-up tables. Convert it to sRGB"):
        linear = tf.map_fn(lambda at: _curve(profile, at), curves, fn_output_signature=tf.float32)
    to_xyz = tf.stack([_fixed(profile, primaries[index] + 8, 3) for index in range(3)])
    matrix = tf.where(is_grey, tf.eye(3), to_xyz @ np.linalg.inv(_SRGB).T.astype(np.float32))

    def convert(levels: Any) -> Any:
        light = tf.gather(tf.reshape(linear, [-1]), tf.cast(levels, tf.int32) + 256 * tf.range(3))
        light = tf.clip_by_value(tf.tensordot(light, matrix, 1), 0, 1)
        coded = tf.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
        return tf.round(255 * coded)

    # sRGB goes by many names, and so is known by its effect.
    changes = tf.reduce_mean(tf.abs(convert(_PROBE) - _PROBE)) > 0.5
    return tf.cond(changes, lambda: convert(pixels), lambda: pixels), changes


def _fixed(profile: File, at: Any, count: int) -> Any:
    data = [profile.at(at, 4 * count)]
    digits = tf.reshape(tf.io.decode_raw(data, tf.uint8, fixed_length=4 * count), [count, 4])
    return tf.cast(tf.bitcast(digits[:, ::-1], tf.int32), tf.float32) / 65536


def _curve(profile: File, at: Any) -> Any:
    """Linear light for each of the 256 levels, from a table, a gamma or a formula like sRGB's."""
    count = profile.number(at + 8, 4)

    def from_table() -> Any:
        points = tf.io.decode_raw(profile.at(at + 12, 2 * count), tf.uint16, little_endian=False)
        points = tf.cast(points, tf.float32) / 65535
        places = _LEVELS * tf.cast(count - 1, tf.float32)
        low, high = (tf.gather(points, int64(end(places))) for end in (tf.floor, tf.math.ceil))
        return low + (high - low) * (places - tf.floor(places))

    def from_gamma() -> Any:
        gamma = tf.cast(profile.number(at + 12, 2), tf.float32) / 256
        return tf.pow(_LEVELS, tf.where(count == 0, 1.0, gamma))

    def from_formula() -> Any:
        kind = profile.number(at + 8, 2)
        gamma, gain, offset, slope, knee, upper, lower = tf.unstack(_fixed(profile, at + 12, 7))
        power = tf.maximum(tf.where(kind == 0, _LEVELS, gain * _LEVELS + offset), 0) ** gamma
        power += tf.where(kind == 2, slope, tf.where(kind == 4, upper, 0.0))
        line = slope * _LEVELS + tf.where(kind == 4, lower, 0.0)
        return tf.where((kind >= 3) & (knee > _LEVELS), line, power)

    is_curve = profile.has(at, b"curv")
    is_known = tf.where(is_curve, at + 12 + 2 * count <= profile.size, profile.has(at, b"para"))
    with profile.require(is_known, "has a damaged colour profile. Convert it to sRGB"):
        branch = tf.where(is_curve, tf.cast(count < 2, tf.int32), 2)
    return tf.switch_case(branch, [from_table, from_gamma, from_formula])
