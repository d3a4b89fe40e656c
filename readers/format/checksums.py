"""The checksums that a manifest holds, each defined once for the builder and the reader."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import google_crc32c
import xxhash

from .manifest import HEAD_BYTES, FileEntry, Manifest, shard_entries

_CHUNK_BYTES = 1 << 20
# Frozen: with another key, equal shards would get another fingerprint than they have had.
_FINGERPRINTED = (
    *("file", "examples", "bytes", "crc32c", "index_crc32c"),
    *("record_bytes", "max_record_bytes"),
)


class FileChecksum:
    """Of a file's bytes, as they pass in order."""

    def __init__(self) -> None:
        self.size_bytes = self.crc32c = self.head_crc32c = 0

    @classmethod
    def of(cls, file: BinaryIO) -> "FileChecksum":
        checksum = cls()
        while data := file.read(_CHUNK_BYTES):
            checksum.update(data)
        return checksum

    def update(self, data: bytes) -> None:
        if (room := HEAD_BYTES - self.size_bytes) > 0:
            self.head_crc32c = google_crc32c.extend(self.head_crc32c, data[:room])
        self.crc32c = google_crc32c.extend(self.crc32c, data)
        self.size_bytes += len(data)

    def entry(self) -> FileEntry:
        """As `file_checksums` lists it."""
        return {"bytes": self.size_bytes, "crc32c": self.crc32c}


def fingerprint(
    classes: list[str], features: dict[str, Any], shards: Iterable[Mapping[str, Any]]
) -> str:
    """`shards` are the manifest's entries, of all splits in the builder's order."""
    entries = [{key: shard[key] for key in _FINGERPRINTED} for shard in shards]
    return _digest([classes, features, entries])


def manifest_checksum(manifest: Manifest) -> str:
    """Of every value but `checksum` itself, whatever the spacing, key order and escapes."""
    content = json.dumps({key: value for key, value in manifest.items() if key != "checksum"})
    return _digest(json.loads(content, parse_float=_plain_number))


def has_checksums(manifest: Manifest) -> bool:
    """Whether its builder wrote them. Any one left tells, so removing a key disables nothing."""
    return (
        "checksum" in manifest
        or "file_checksums" in manifest
        or any("head_crc32c" in shard for shard in shard_entries(manifest))
    )


def _plain_number(text: str) -> float:
    """JSON has one kind of number, and formatters such as JavaScript's write 1.0 as 1."""
    number = float(text)
    return int(number) if number.is_integer() else number


def _digest(value: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())
