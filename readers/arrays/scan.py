"""One pass over a shard of any kind, for its small features or for its media."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, islice
from typing import TypeVar

import numpy as np

from ..cores import usable_cores
from ..format.features import Feature, plain_feature
from ..format.framing import FRAME_BYTES, HEADER_BYTES, unframe
from ..format.shards import Shard, load_index, naming, not_as_described, stream_records
from .columns import Spans
from .compiled import address_of, memory_at
from .fields import BYTES_LIST, FLOAT_LIST, INT_LIST, find_spans
from .heads import cut_before_media
from .images import DECODER_ERRORS, decode_picture

T = TypeVar("T")

_LIST_KINDS = {"bytes": BYTES_LIST, "int": INT_LIST, "float": FLOAT_LIST}
_CHUNK_BYTES, _CHUNK_RECORDS = 8 << 20, 4096
# A disk gives smaller records as fast whole, and then their checksums can be checked.
_SEEK_FROM_BYTES = 16 << 10
_FIRST_HEAD_BYTES = 256


def side_by_side(work: Callable[..., T], *items: Iterable[object]) -> list[T]:
    with ThreadPoolExecutor(usable_cores(), "shardwright-scan") as pool:
        return list(pool.map(work, *items))


def _chunk_size(shard: Shard) -> int:
    return min(_CHUNK_RECORDS, 1 + _CHUNK_BYTES * shard.examples // max(1, shard.record_bytes))


def _seeks(shard: Shard) -> bool:
    is_plain = shard.compression == "none" and not shard.folder.is_remote
    return is_plain and shard.record_bytes >= shard.examples * _SEEK_FROM_BYTES


def _read_ranges(shard: Shard, offsets: np.ndarray, sizes: np.ndarray) -> list[bytes]:
    parts = []
    with naming(shard.path), open(shard.path, "rb", buffering=0) as file:
        for offset, size in zip(offsets.tolist(), sizes.tolist(), strict=True):
            file.seek(offset)
            parts.append(file.read(size))
    return parts


def _records(shard: Shard, rows: np.ndarray | None) -> Iterator[list[bytes]]:
    """Whole and checked, a chunk at a time."""
    size = _chunk_size(shard)
    if rows is not None and _seeks(shard):
        index = load_index(shard)[rows]
        for start in range(0, len(index), size):
            offsets, lengths = (index[name][start : start + size] for name in ("offset", "length"))
            frames = _read_ranges(shard, offsets, lengths + FRAME_BYTES)
            yield list(map(unframe, frames, [shard.path] * len(frames), offsets.tolist()))
        return
    records: Iterator[bytes] = stream_records(shard)
    if rows is not None:
        records = compress(records, np.bincount(rows, minlength=shard.examples).tolist())
    while chunk := list(islice(records, size)):
        yield chunk


def _spans(
    shard: Shard, addresses: np.ndarray, lengths: np.ndarray, features: Mapping[str, Feature]
) -> dict[str, Spans]:
    names = [(feature.key or name).encode() for name, feature in features.items()]
    keys = np.zeros((len(names), 2 + max(map(len, names), default=0)), np.int64)
    for key, name, feature in zip(keys, names, features.values(), strict=True):
        key[: 2 + len(name)] = _LIST_KINDS[feature.list_kind], len(name), *name
    table = np.zeros((2, len(names), len(addresses)), np.int64)
    if find_spans(addresses, lengths, keys, table) >= 0:
        raise not_as_described(shard.path, "it is not a tf.train.Example with such features")
    return {name: Spans(table[0, n], table[1, n]) for n, name in enumerate(features)}


def small_features(
    shard: Shard, features: Mapping[str, Feature], media_key: str
) -> Iterator[tuple[dict[str, Spans], np.ndarray]]:
    """For each chunk: spans that hold until the next, and the size of each record's media."""
    key = np.frombuffer(media_key.encode(), np.uint8)

    def cut(heads: list[bytes]) -> tuple[np.ndarray, dict[str, Spans], np.ndarray] | None:
        memory = np.frombuffer(bytearray().join(heads), np.uint8)
        lengths = np.fromiter(map(len, heads), np.int64, len(heads))
        addresses, sizes = memory.ctypes.data + np.cumsum(lengths) - lengths, np.empty_like(lengths)
        if not cut_before_media(addresses, lengths, key, sizes):
            return None
        return memory, _spans(shard, addresses, lengths, features), sizes

    def heads() -> Iterator[tuple[np.ndarray, dict[str, Spans], np.ndarray] | None]:
        index, size, head_bytes = load_index(shard), _chunk_size(shard), _FIRST_HEAD_BYTES
        for start in range(0, len(index), size):
            offsets, lengths = (index[name][start : start + size] for name in ("offset", "length"))
            while True:
                sizes = np.minimum(lengths.astype(np.int64), head_bytes)
                found = cut(_read_ranges(shard, offsets + HEADER_BYTES, sizes))
                if found or head_bytes >= lengths.max():
                    break
                head_bytes *= 4
            yield found

    for found in heads() if _seeks(shard) else map(cut, _records(shard, None)):
        if found is None:
            raise not_as_described(shard.path, f"it has no {media_key}")
        yield found[1:]


def stored_media(
    shard: Shard, features: Mapping[str, Feature], rows: np.ndarray | None = None
) -> Iterator[dict[str, np.ndarray]]:
    """Each record's values as stored, [frames or pixels, channels]. They hold until the next."""
    wanted = {**features, "image_shape": plain_feature("shape")}
    if all(feature.form != "picture" for feature in features.values()):
        del wanted["image_shape"]
    for chunk in _records(shard, rows):
        addresses, lengths = np.array([[*map(address_of, chunk)], [*map(len, chunk)]], np.int64)
        spans = _spans(shard, addresses, lengths, wanted)
        sizes_px = spans.pop("image_shape").ints(2)[0].tolist() if "image_shape" in spans else None
        for row in range(len(chunk)):
            try:
                media = {
                    name: _values(features[name], found, row, sizes_px and sizes_px[row])
                    for name, found in spans.items()
                }
            except DECODER_ERRORS as error:
                raise not_as_described(shard.path, repr(error)) from error
            yield media


def _values(feature: Feature, spans: Spans, row: int, size_px: list[int] | None) -> np.ndarray:
    data = memory_at(int(spans.addresses[row]), int(spans.sizes[row]))
    if size_px and not feature.is_raw:
        height, width = map(feature.scaled, size_px)
        data = decode_picture(data, feature, (height, width)).data
    return np.frombuffer(data, feature.dtype).reshape(-1, feature.channels)
