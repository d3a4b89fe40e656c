"""Interleave order: shards in a random order, read side by side, through a shuffle buffer."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from ..cores import usable_cores
from ..format.framing import REMEDY
from ..format.shards import stream_records
from ..options import count_steps
from ..order.budget import Budget
from ..order.permutation import derive_key
from ..request import Request
from .callbacks import generated, keep_no_free_memory
from .gcs import tensorflow_reads, warn_of_buffers
from .seeding import shuffle

if TYPE_CHECKING:
    from ..arrays.records import Source

# Below this, what the allocator keeps for a store's threads is much of the budget. Requests are
# then so small that they cost more than the page faults of doing without it.
_SMALL_MEMORY_MB = 256
_COMPRESSION_TYPES = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}
_MAX_READ_BUFFER_BYTES = 256 << 10
_MAX_REQUEST_BYTES = 16 << 20
_UNBUFFERED_FROM_BYTES = 16 << 10


def _random_order(count: Any, key: int, number: Any) -> Any:
    seed = tf.stack([tf.constant(key, tf.int64), number])
    # The algorithm is named, since the default may differ between devices and releases.
    draws = tf.random.stateless_uniform([count], seed, dtype=tf.float64, alg="philox")
    return tf.argsort(draws, stable=True)


def _file_records(path: Any, compression: str, buffer_bytes: int) -> Any:
    variant = tf.raw_ops.TFRecordDataset(
        filenames=path,
        compression_type=_COMPRESSION_TYPES[compression],
        buffer_size=tf.constant(buffer_bytes, tf.int64),
    )
    return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))


class Interleave:
    """With a cache, record numbers take the records' place, and fall into the same order."""

    def __init__(
        self, request: Request, batch_size: int, budget: Budget, cached: "Source | None"
    ) -> None:
        self._request, self._options = request, request.options
        self._batch_size, self._budget, self._cached = batch_size, budget, cached
        self._sizes = np.array([shard.examples for shard in request.shards], np.int64)
        self._steps = count_steps(request.examples, batch_size, request.options)
        self.threads = budget.open_shards
        if not request.folder.is_remote:
            self.threads = min(self.threads, 2 * usable_cores())
        self._is_native = not cached and tensorflow_reads(request.folder)
        if self._is_native and request.folder.is_remote:
            warn_of_buffers(budget.open_files, request.options.memory_mb)
        host, hosts = request.options.host
        # The host's stretch of the shards laid end to end. It may begin and end inside a shard.
        self._first = request.examples * host // hosts
        self._count = request.examples * (host + 1) // hosts - self._first

    def _stored_records(self, shard: Any, path: Any, start: Any, count: Any) -> Any:
        """None, unless the file still begins as the one that was checked.

        TensorFlow cannot pin a generation, but an object that is replaced later fails a checksum.
        """
        shards, compression = self._request.shards, self._request.manifest["compression"]
        record_bytes = shards[0].record_bytes // shards[0].examples
        buffer_bytes = min(_MAX_READ_BUFFER_BYTES, 16 * self._budget.block_records * record_bytes)
        if compression == "none" and record_bytes >= _UNBUFFERED_FROM_BYTES:
            buffer_bytes = 0  # Large records are read straight into place, which saves a copy.
        if self._request.folder.is_remote:
            buffer_bytes = max(1, min(_MAX_REQUEST_BYTES, self._budget.shard_buffer_bytes))
        prefix = tf.gather([shard.prefix for shard in shards], shard)

        def is_ours(record: Any) -> Any:
            return tf.equal(tf.strings.substr(record, 0, tf.strings.length(prefix)), prefix)

        if self._request.folder.is_remote:
            # In one pass, since each opening of an object fills a buffer of up to 64 MB.
            stored = _file_records(path, compression, buffer_bytes)
            numbered = stored.batch(self._budget.block_records).enumerate()
            checked = numbered.take_while(lambda n, block: tf.logical_or(n > 0, is_ours(block[0])))
            return checked.map(lambda _, block: block).unbatch().skip(start).take(count)
        first = _file_records(path, compression, buffer_bytes * (compression != "none")).take(1)
        return first.filter(is_ours).flat_map(
            lambda _: _file_records(path, compression, buffer_bytes).skip(start).take(count)
        )

    def _stored_blocks(self, shard: Any, start: Any, count: Any) -> Any:
        path = tf.gather([shard.path for shard in self._request.shards], shard)
        records = self._stored_records(shard, path, start, count)
        blocks = records.batch(self._budget.block_records)

        # TensorFlow's errors name no file, and a shard cut between two records raises none. So
        # errors only end the shard, and whatever ends it early is reported here.
        def whole(number: Any, block: Any) -> Any:
            size = self._budget.block_records
            full = tf.equal(tf.size(block, tf.int64), tf.minimum(count - number * size, size))
            with tf.control_dependencies([tf.debugging.Assert(full, ["A block is short."])]):
                return tf.identity(block)

        def fail(path: Any) -> Any:
            cause = "is missing, cut short or damaged, or was replaced"
            message = tf.strings.join([path, f": {cause}. {REMEDY}"])
            with tf.control_dependencies([tf.debugging.Assert(tf.equal(path, ""), [message])]):
                return tf.identity(path)[None]

        block_count = -(-count // self._budget.block_records)
        # The range also bounds the retries of a file that does not open.
        blocks = (
            tf.data.Dataset.zip(tf.data.Dataset.range(block_count), blocks)
            .map(whole)
            .ignore_errors()
        )
        return blocks.concatenate(tf.data.Dataset.from_tensors(path).map(fail)).take(block_count)

    def _streamed_blocks(self, shard: Any, start: Any, count: Any) -> Any:
        shards, size = self._request.shards, self._budget.block_records
        buffer_bytes = self._budget.shard_buffer_bytes
        if self._options.memory_mb < _SMALL_MEMORY_MB:
            keep_no_free_memory()

        def stream(shard: int, start: int, count: int) -> Iterator[np.ndarray]:
            records = stream_records(shards[shard], int(start), int(count), buffer_bytes)
            while block := list(islice(records, size)):
                yield np.array(block, object)

        blocks = generated(stream, (shard, start, count), tf.string, -(-count // size))
        return blocks.map(lambda block: tf.ensure_shape(block, [None]))

    def _blocks(self, shard: Any, start: Any, count: Any) -> Any:
        """`count` records of a shard from `start` on, a few at a time: threads meet less often."""
        if self._cached:
            first = tf.gather(self._cached.starts, shard) + start
            return tf.data.Dataset.range(first, first + count).batch(self._budget.block_records)
        if not self._is_native:
            return self._streamed_blocks(shard, start, count)
        return self._stored_blocks(shard, start, count)

    def _records(self, epoch: Any) -> Any:
        options, budget = self._options, self._budget
        order = tf.range(len(self._sizes))
        if options.shuffle:
            order = _random_order(len(self._sizes), derive_key("shards", options.seed), epoch)
        sizes = tf.gather(self._sizes, order)
        begins = tf.cumsum(sizes, exclusive=True)
        starts = tf.maximum(self._first - begins, 0)
        counts = tf.minimum(self._first + self._count - begins, sizes) - starts
        mine = tf.where(counts > 0)[:, 0]
        pieces = tuple(tf.gather(column, mine) for column in (order, starts, counts))
        records = (
            tf.data.Dataset.from_tensor_slices(pieces)
            .interleave(self._blocks, budget.open_shards, 1, self.threads, deterministic=True)
            .unbatch()
        )
        if not options.shuffle:
            return records
        key = derive_key("records", options.seed, options.host[0])
        return shuffle(records, max(1, min(budget.shuffle_records, self._count)), key, epoch)

    def _by_length(self, records: Any, epoch: Any) -> Any:
        size, cached = self._batch_size, self._cached

        def arrange(number: Any, pool: Any) -> Any:
            if cached:
                stored = cached.index["length"].astype(np.int32)
                lengths = tf.numpy_function(stored.take, [pool], tf.int32, stateful=False)
            else:
                lengths = tf.strings.length(pool)
            order = tf.argsort(tf.reshape(lengths, [-1]), stable=True)
            if self._options.shuffle:
                full = tf.size(order) // size
                key = derive_key("pool", self._options.seed)
                turns = _random_order(full, key, epoch * self._steps + number)
                batches = tf.gather(tf.reshape(order[: full * size], [full, size]), turns)
                order = tf.concat([tf.reshape(batches, [-1]), order[full * size :]], 0)
            return tf.gather(pool, order)

        return records.batch(size * self._budget.pool_batches).enumerate().map(arrange).unbatch()

    def _epoch(self, epoch: Any) -> Any:
        options, size = self._options, self._batch_size
        records, places = self._records(epoch), self._steps * size
        if options.remainder == "drop":
            records = records.take(places)
        if options.buckets:
            records = self._by_length(records, epoch)
        if options.remainder == "pad" and places > self._count:
            # A real record, since a blank one may be too short for the model.
            first = self._blocks(*[tf.constant(value, tf.int64) for value in (0, 0, 1)])
            filler = first.flat_map(lambda block: tf.data.Dataset.from_tensors(block[0]).repeat())
            records = records.concatenate(filler).take(places)
        done = tf.maximum(options.start_step - epoch * self._steps, 0)
        # Ranges, not a map: each function adds its compilation to every iterator's start.
        steps = tf.data.Dataset.range(epoch * self._steps + done, (epoch + 1) * self._steps)
        left = tf.data.Dataset.range(self._count - done * size, self._count - places, -size)
        return tf.data.Dataset.zip(steps, records.skip(done * size).batch(size), left)

    def batches(self, epochs: Any) -> Any:
        """For a dataset of epoch numbers: (global step, records, how many are not padding)."""
        return epochs.flat_map(self._epoch)
