"""The files beside the shards and indexes, such as the catalog, and whether each is whole."""

import json
from collections.abc import Mapping
from typing import Any, BinaryIO

from .checksums import FileChecksum
from .manifest import Manifest

_PARQUET_MAGIC = b"PAR1"
# Ends a checkpoint's index, which is a LevelDB table.
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")


def listed_files(manifest: Manifest) -> list[str]:
    """A manifest may have been edited, so no name that leaves its folder is believed."""
    lists = (manifest.get("files"), manifest.get("file_checksums"))
    names = {
        name
        for names in lists
        if isinstance(names, list | dict)
        for name in names
        if isinstance(name, str) and name.isprintable() and not {"", ".."} & set(name.split("/"))
    }
    return sorted(names)


def side_files(manifest: Manifest) -> list[str]:
    return [
        name
        for name in listed_files(manifest)
        if not name.startswith("index/") and ("/" in name or not name.endswith(".tfrecord"))
    ]


def find_damage(name: str, file: BinaryIO, manifest: Manifest) -> str | None:
    """What is wrong with a side file, as a clause to follow its name."""
    listed = _part(manifest, "file_checksums").get(name)
    if not (isinstance(listed, dict) and type(listed.get("bytes")) is int):
        cause = _fault_of_form(name, file.read(), manifest)
        return cause and f"{cause}, so it was cut short or changed"
    found = FileChecksum.of(file)
    if found.size_bytes != listed["bytes"]:
        return (
            f"has {found.size_bytes:,} bytes, but the manifest lists {listed['bytes']:,}, "
            "so it was cut short or changed"
        )
    if found.crc32c != listed.get("crc32c"):
        return "fails the manifest's checksum, so it was changed"
    return None


def _part(parent: Mapping[str, Any], key: str) -> dict[str, Any]:
    return parent[key] if isinstance(parent.get(key), dict) else {}


def _fault_of_form(name: str, data: bytes, manifest: Manifest) -> str | None:
    """Without a checksum, a file can only be held to its format and to the manifest's counts."""
    for entry in _part(_part(manifest, "transform"), "vocabulary").values():
        if isinstance(entry, dict) and entry.get("file") == name:
            is_whole = data.count(b"\n") == entry.get("size")
            return None if is_whole else "does not list as many values as the manifest says"
    # An analyzer of the user's may leave an asset of any form, or an empty one.
    if name.startswith("transform_fn/assets/"):
        return None
    if not data:
        return "is empty"
    if name.endswith(".parquet") and not _is_parquet(data):
        return "does not end in a Parquet footer"
    if name.endswith((".json", "/asset_map")) and not _is_json(data):
        return "is not valid JSON"
    if name == "skipped.csv" and not _has_every_skipped_input(data, _part(manifest, "inputs")):
        return "does not list as many inputs as the manifest says were skipped"
    # The note that stands in for a report that could not be drawn has no <html> element.
    if name == "report.html" and not data.rstrip().endswith((b"</html>", b"describes it.")):
        return "ends before its page does"
    if name.endswith("/saved_model.pb") and not _is_saved_model(data):
        return "is not a whole SavedModel"
    if name.endswith("/variables.index") and not data.endswith(_TABLE_MAGIC):
        return "does not end as a checkpoint's index does"
    return None


def _is_parquet(data: bytes) -> bool:
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    # The footer is a Thrift struct, which begins with its int32 field 1 and ends with a stop.
    is_framed = data[:4] == data[-4:] == _PARQUET_MAGIC
    return is_framed and start >= 4 and (data[start], data[-9]) == (0x15, 0)


def _is_json(data: bytes) -> bool:
    try:
        json.loads(data)
    except (ValueError, RecursionError):
        return False
    return True


def _has_every_skipped_input(data: bytes, inputs: dict[str, Any]) -> bool:
    found, kept = inputs.get("found"), inputs.get("kept")
    if not (isinstance(found, int) and isinstance(kept, int)):
        return True  # That is the manifest's fault.
    lines = sum(unquoted.count(b"\r\n") for unquoted in data.split(b'"')[::2])
    return lines == 1 + found - kept


def _is_saved_model(data: bytes) -> bool:
    """It is a version, then one graph behind its length as a varint."""
    length = 0
    for place, byte in enumerate(data[3:13]):
        length |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return data[:3] == b"\x08\x01\x12" and len(data) == 4 + place + length
    return False
