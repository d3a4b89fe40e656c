"""Whether a file is the shard that the manifest lists, told without reading all of it.

Each record carries its own checksum, so a shard of another build is whole in itself. Only the
manifest's checksum of the file tells it apart.

Cloud Storage keeps each object's CRC32C. On S3 a small shard is fetched whole, and a larger one is
judged by its head, which passes a shard that differs only further on. So may the lengths and labels
that stand in for a missing `head_crc32c`, most easily where records are large. `verify` finds both,
and so does an interleaved read at the shard's end.
"""

import contextlib
import io
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import google_crc32c
import numpy as np

from ..errors import DatasetError
from .crc import join_checksums, unmasked
from .example import decode_example
from .framing import FRAME_BYTES, HEADER_BYTES, decompressing, read_records
from .manifest import HEAD_BYTES
from .shards import Shard, foreign, load_index, naming, stat_shard

_PREFIX_BYTES = 64
_SMALL_BYTES = 1 << 20
_TELLING_RECORDS = 256
# A slow disk must not hold up the first step for minutes. The shards that remain after this
# long are judged by their heads.
_EXACT_FOR_S = 1.0


def check_shards(shards: Sequence[Shard], checked: dict[str, Shard]) -> list[Shard]:
    """The shards with their `stat` and `prefix`. `checked` remembers them between calls."""
    deadline = time.monotonic() + _EXACT_FOR_S

    def check(shard: Shard) -> Shard:
        shard = replace(shard, stat=stat_shard(shard))
        known = checked.get(shard.file)
        if known is None or known.stat != shard.stat:
            known = checked[shard.file] = _identify(shard, deadline)
        return known

    return shards[0].folder.map(check, shards) if shards else []


def _identify(shard: Shard, deadline: float) -> Shard:
    assert shard.stat
    crc32c = shard.stat.crc32c
    if crc32c is None and not shard.folder.is_remote:
        with naming(shard.path):
            crc32c = _file_checksum(shard, deadline)
    needs_more = crc32c is None and (shard.head_crc32c is None or shard.size_bytes <= _SMALL_BYTES)
    head = shard.read_range(0, _SMALL_BYTES if needs_more else HEAD_BYTES)
    if crc32c is None and len(head) == shard.size_bytes:
        crc32c = google_crc32c.value(head)
    if crc32c is not None:
        is_ours = crc32c == shard.crc32c
    elif shard.head_crc32c is not None:
        is_ours = google_crc32c.value(head) == shard.head_crc32c
    else:
        is_ours = _agrees_with_index(shard, head)
    if not is_ours:
        raise foreign(shard)
    with decompressing(io.BytesIO(head), shard.compression, shard.path) as stream:
        header = stream.read(HEADER_BYTES)
        prefix = stream.read(min(_PREFIX_BYTES, int.from_bytes(header[:8], "little")))
    return replace(shard, prefix=prefix)


def _agrees_with_index(shard: Shard, head: bytes) -> bool:
    """Compares the lengths and labels of the first records, where the manifest has no more.

    Lengths tell even for clips of one duration: an id takes nine bytes or ten, as a coin falls.
    """
    found = []
    with (
        contextlib.suppress(DatasetError),  # The head ends in the middle of a record.
        decompressing(io.BytesIO(head), shard.compression, shard.path) as stream,
    ):
        for record in islice(read_records(stream, shard.path), _TELLING_RECORDS):
            found.append((len(record), _stored_label(record)))
    index = load_index(shard)
    if shard.compression == "none" and int.from_bytes(head[:8], "little") != index["length"][0]:
        return False
    return found == index[["length", "label"]][: len(found)].tolist()


def _stored_label(record: bytes) -> int:
    """What the index lists for a record."""
    values = decode_example(record, frozenset({"label"})).get("label", ())
    return next((value for value in values if isinstance(value, int)), -1)


def _file_checksum(shard: Shard, deadline: float) -> int | None:
    """Of a local shard whose records are whole, or None once the time is up.

    A file's CRC follows from those of its parts. So of an uncompressed shard only the 16 bytes
    between records are read, and each record is held to its own checksum when it is read.
    """
    if time.monotonic() > deadline:
        return None
    with shard.folder.open(shard.file) as file:
        if shard.compression != "none":
            crc32c = 0
            while (data := file.read(_SMALL_BYTES)) and time.monotonic() < deadline:
                crc32c = google_crc32c.extend(crc32c, data)
            return None if data else crc32c
        index = load_index(shard)
        ends = (index["offset"] + index["length"]).astype(np.int64) + HEADER_BYTES
        unbuffered = getattr(file, "raw", file)
        gaps = [unbuffered.read(HEADER_BYTES)]
        for end in ends.tolist():
            unbuffered.seek(end)
            gaps.append(unbuffered.read(FRAME_BYTES))
            if time.monotonic() > deadline:
                return None
    footers = np.array([int.from_bytes(gap[:4], "little") for gap in gaps[1:]], np.uint32)
    checksums = np.append(unmasked(footers), np.fromiter(map(google_crc32c.value, gaps), np.uint32))
    part_ends = np.append(ends, np.append(0, ends) + np.fromiter(map(len, gaps), np.int64))
    return join_checksums(checksums, shard.size_bytes - part_ends)
