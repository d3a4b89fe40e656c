"""Our reader: as users get it, and taken apart into its stages."""

from typing import Any

import tensorflow as tf

from ..dataset import Dataset
from ..ops.crops import DRAWS
from ..order.budget import plan_budget
from ..settling import make_request
from ..tensors.decode import decode_parsed, parse_batch
from ..tensors.interleave import Interleave
from ..tensors.seeding import shuffle
from .marks import Marks, timestamp
from .naive import Stages, as_written


class _Blocks(Interleave):
    marks: Marks | None = None

    def _blocks(self, shard: Any, start: Any, count: Any) -> Any:
        blocks = super()._blocks(shard, start, count)
        return self.marks.pull("read", blocks) if self.marks else blocks

    def of_shard(self, shard: Any, count: Any) -> Any:
        return self._blocks(shard, tf.constant(0, tf.int64), count)


class Tuned:
    def __init__(self, data: Dataset, split: str, batch_size: int, options: dict[str, Any]) -> None:
        self._data, self._split, self._batch_size = data, split, batch_size
        self._options = options
        self.request = make_request(data, split, options)
        self.budget = plan_budget(self.request, batch_size)

    def dataset(self) -> Any:
        return self._data.tf_dataset(
            self._split, self._batch_size, augment=timestamp, **self._options
        )

    def stages(self) -> Stages:
        threads = self.budget.parallel_batches
        return {
            "read": lambda _: self._read(),
            "batch": self._batch,
            "parse": lambda batches: batches.map(self._parse, threads),
            "decode": lambda parsed: parsed.map(self._decode, threads),
        }

    def marked(self, marks: Marks) -> Any:
        """The parts of `dataset` in its order and with its buffers, less the weights."""

        def make(_: Any, records: Any, __: Any) -> Any:
            return marks.call("decode", self._decode, marks.call("parse", self._parse, records))

        source = self._source()
        source.marks = marks
        batches = marks.pull("batch", source.batches(tf.data.Dataset.counter()))
        made = batches.map(make, self.budget.parallel_batches)
        return as_written(made.prefetch(self.budget.prefetch_batches))

    def _source(self) -> _Blocks:
        return _Blocks(self.request, self._batch_size, self.budget, None)

    def _read(self) -> Any:
        counts = tf.constant([shard.examples for shard in self.request.shards], tf.int64)
        shards = tf.data.Dataset.from_tensor_slices(counts).enumerate().repeat()
        source = self._source()
        return shards.interleave(source.of_shard, self.budget.open_shards, 1, source.threads)

    def _batch(self, blocks: Any) -> Any:
        size = min(self.budget.shuffle_records, self.request.examples)
        return shuffle(blocks.unbatch(), size, 1, tf.constant(0, tf.int64)).batch(self._batch_size)

    def _parse(self, records: Any) -> Any:
        return parse_batch(self.request, records)

    def _decode(self, parsed: Any) -> Any:
        draws = None
        if self.request.pictures:
            # The centre crop, which draws nothing.
            draws = tf.zeros([tf.shape(parsed["image_shape"])[0], DRAWS])
        return decode_parsed(self.request, parsed, draws)
