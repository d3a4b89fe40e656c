"""Reads a file's header in a graph, and refuses a file with its reason."""

from dataclasses import dataclass
from typing import Any

import tensorflow as tf


@dataclass(frozen=True)
class File:
    data: Any
    position: Any
    """In the call's list of files."""

    @property
    def size(self) -> Any:
        return tf.cast(tf.strings.length(self.data), tf.int64)

    def at(self, start: Any, count: Any) -> Any:
        """Fewer bytes, or none, past the end."""
        start = tf.clip_by_value(tf.cast(start, tf.int64), 0, self.size)
        return tf.strings.substr(self.data, start, tf.maximum(tf.cast(count, tf.int64), 0))

    def has(self, start: Any, *choices: bytes) -> Any:
        return tf.reduce_any(tf.equal(self.at(start, len(choices[0])), list(choices)))

    def number(self, start: Any, count: int, is_big_endian: Any = True) -> Any:
        """An unsigned int64. Bytes past the end count as 0."""
        digits = tf.io.decode_raw([self.at(start, count)], tf.uint8, fixed_length=count)[0]
        values = tf.constant([256**place for place in range(count)], tf.int64)
        values = tf.where(is_big_endian, values[::-1], values)
        return tf.reduce_sum(tf.cast(digits, tf.int64) * values)

    def require(self, condition: Any, reason: str) -> Any:
        """A context whose operations run only after the check, so that it is the one to fail."""
        parts = ["serve_file: files[", tf.as_string(self.position), f"] {reason}."]
        return tf.control_dependencies([tf.debugging.Assert(condition, [tf.strings.join(parts)])])


def int64(value: Any) -> Any:
    return tf.cast(value, tf.int64)
