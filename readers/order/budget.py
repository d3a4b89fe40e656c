"""Sizes every buffer from `memory_mb` and the manifest's record sizes."""

import math
from dataclasses import dataclass

from ..cores import usable_cores
from ..request import Request
from .schedule import BATCHES_IN_POOL

_SHUFFLE_SHARE, _READ_SHARE, _BATCH_SHARE = 0.4, 0.1, 0.3
_FETCH_SHARE = 0.08
_ENGINE_SHARE = 0.85
_RECORD_OVERHEAD_BYTES = 400  # A tensor and its bookkeeping, for each record in a buffer.
_MAX_OPEN_SHARDS = 16
# Enough to cover the pause in which each epoch fills its shuffle buffer.
_MAX_PREFETCH = 16
_MAX_WAITING = 3


@dataclass(frozen=True)
class Budget:
    # These shape the order, so they must not depend on the machine.
    shuffle_records: int
    open_shards: int
    block_records: int
    """Read from one shard before the next one's turn."""
    pool_batches: int

    parallel_batches: int
    prefetch_batches: int
    open_files: int
    shard_buffer_bytes: int
    """Fetched ahead from each shard in a store."""


@dataclass(frozen=True)
class EngineBudget:
    """None of these shapes the order. The defaults are for one example at a time."""

    parallel_batches: int = 1
    threads_for_batch: int = 1
    batches_ahead: int = 1
    """Being made or waiting."""
    fetch_bytes: int = 0
    """For ranges that are fetched ahead from a store."""


def _record_bytes(request: Request) -> int:
    stored = sum(shard.record_bytes for shard in request.shards)
    records = sum(shard.examples for shard in request.shards)
    return stored // max(1, records) + _RECORD_OVERHEAD_BYTES


def _delivered_bytes(request: Request, record_bytes: int) -> int:
    """Of one example, about."""
    features, options = request.features, request.options
    longest = max((shard.max_record_bytes for shard in request.shards), default=0)
    pixels = request.image_size[0] * request.image_size[1]
    total = 64
    for name, feature in features.items():
        if feature.belongs_to:
            # Even a batch that is padded only to its longest may hold the fullest example.
            count = features[feature.belongs_to].max_count or 1
            total += count * (pixels if feature.geometry == "masks" else feature.frame_bytes)
        elif feature.form == "set":
            total += 4 * len(request.manifest["classes"])
        elif feature.form == "picture" and feature.holds_classes:
            total += pixels * (8 if request.selection.weighted_by else 4)
        elif feature.form == "picture":
            pixel_bytes = 4 * feature.channels if options.normalize else feature.frame_bytes
            total += math.prod(request.picture_size(name)) * pixel_bytes
    if any(feature.form == "sequence" and feature.is_packed for feature in features.values()):
        # Two-byte values become float32, padded to the longest in the batch.
        total += 2 * (record_bytes if options.buckets else longest)
        if frames := request.duration_frames:
            tracks = [f for name, f in request.sources.items() if name in ("audio", "pair")]
            total = max(total, 4 * frames * sum(track.channels for track in tracks))
    return total


def _changed_bytes(request: Request, record_bytes: int) -> int:
    """Of one example after `ops`, until its batch is filled."""
    if image := request.sources.get("image"):
        pictures = [f for f in request.sources.values() if f.form == "picture"]
        pixels = image.max_pixels or math.prod(request.image_size)
        return sum(f.scaled(f.scaled(pixels)) * f.frame_bytes for f in pictures)
    return record_bytes if request.sources else 0


def plan_budget(request: Request, batch_size: int) -> Budget:
    options, memory = request.options, request.options.memory_mb * 2**20
    record_bytes = _record_bytes(request)

    # An open shard holds about four blocks, and as many shards again are opened ahead.
    reading_records = int(_READ_SHARE * memory / record_bytes / 8)
    open_shards = max(1, min(len(request.shards), _MAX_OPEN_SHARDS, reading_records))
    block_records = max(1, min(16, reading_records // open_shards))
    open_shards = open_shards if options.shuffle else 1
    # tf.data opens twice as many shards ahead as it reads from.
    open_files = max(1, min(len(request.shards), 3 * open_shards))
    shuffle_records = int(_SHUFFLE_SHARE * memory / record_bytes)
    pool_batches = max(2, min(BATCHES_IN_POOL, shuffle_records // batch_size // 4))
    if options.buckets:
        shuffle_records -= 2 * pool_batches * batch_size

    delivered = _delivered_bytes(request, record_bytes)
    if options.cache and request.pictures.keys() - {"mask"}:
        record_bytes = max(record_bytes, delivered)
    # A batch in the making holds its records, their parsed copy, and its output twice over.
    making, made = batch_size * 2 * (record_bytes + delivered), batch_size * delivered
    making += batch_size * _changed_bytes(request, record_bytes)
    parallel = max(1, min(usable_cores() + 1, int(_BATCH_SHARE * memory / (making + made))))
    prefetch = int((_BATCH_SHARE * memory - parallel * making) / made)
    return Budget(
        shuffle_records=max(2, shuffle_records),
        open_shards=open_shards,
        block_records=block_records,
        pool_batches=pool_batches,
        parallel_batches=parallel,
        prefetch_batches=max(1, min(_MAX_PREFETCH, prefetch)),
        open_files=open_files,
        shard_buffer_bytes=int(_FETCH_SHARE * memory / open_files),
    )


def plan_engine(request: Request, batch_size: int) -> EngineBudget:
    """Indexed order has no shuffle buffer. What its batches leave is for a store's ranges."""
    options, cores = request.options, usable_cores()
    memory = _ENGINE_SHARE * options.memory_mb * 2**20
    record_bytes = _record_bytes(request)
    made = batch_size * _delivered_bytes(request, record_bytes)
    read = max(batch_size * record_bytes, made if options.cache and request.pictures else 0)
    read += batch_size * _changed_bytes(request, record_bytes)
    fetches = request.folder.is_remote and not options.cache
    # The trainer still holds its last batch when it takes the next.
    room = memory * (0.5 if fetches else 1) - 2 * made
    parallel = max(1, min(cores, int(room / (read + made))))
    waiting = max(1, min(_MAX_WAITING, int((room - parallel * (read + made)) / made)))
    used = parallel * (read + made) + (waiting + 2) * made
    return EngineBudget(
        parallel_batches=parallel,
        threads_for_batch=-(-cores // parallel),
        batches_ahead=parallel + waiting,
        fetch_bytes=int(max(memory - used, memory / 4)),
    )
