"""Each parser of our own as a function of bytes, which may raise nothing but an error of ours."""

import contextlib
import io
import json
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from beam_jobs.cli import summary
from beam_jobs.errors import BuildError, Rejected
from beam_jobs.media.convert import convert_file
from beam_jobs.model import Input
from beam_jobs.recipe import Recipe
from beam_jobs.sources.tables import open_table
from beam_jobs.sources.tables.table import Hints
from beam_jobs.workdir.packs import decode_features, is_whole_pack, write_pack
from readers import Dataset, DatasetError
from readers.format import example, framing, index, manifest

_SCRATCH = tempfile.TemporaryDirectory(prefix="shardwright-fuzz-")
_RECIPE = Recipe()


def _as_file(data: bytes, name: str) -> str:
    path = Path(_SCRATCH.name, name)
    path.write_bytes(data)
    return str(path)


def _framing(data: bytes) -> None:
    for compression in get_args(manifest.Compression):
        with (
            contextlib.suppress(DatasetError),
            framing.decompressing(io.BytesIO(data), compression, "shard") as stream,
        ):
            list(framing.read_records(stream, "shard"))
    framing.unframe(data, "shard", 0)


def _manifest(data: bytes) -> None:
    parsed = manifest.parse_manifest(data, "manifest.json")
    dataset = Dataset("dataset", parsed)
    repr(dataset)
    summary.in_full(parsed, "dataset")
    dataset.class_weights()


def _pack(data: bytes) -> None:
    is_whole_pack(_as_file(data, "a.pack"))
    decode_features(data)


def _table(data: bytes) -> None:
    list(open_table(_as_file(data, "table.csv"), Hints()).rows)


def _audio_header(data: bytes) -> None:
    list(convert_file([Input("a.wav", data=b"RIFF" + data, named=True)], _RECIPE))


TARGETS: dict[str, Callable[[bytes], object]] = {
    "framing": _framing,
    "example": example.decode_example,
    "index": lambda data: index.decode_index(data, "index"),
    "manifest": _manifest,
    "pack": _pack,
    "table": _table,
    "recipe": lambda data: Recipe.from_toml(_as_file(data, "recipe.toml")),
    "wav": _audio_header,
}


def try_bytes(target: str, data: bytes) -> None:
    with contextlib.suppress(BuildError, DatasetError, Rejected):
        TARGETS[target](data)


def seeds(target: str) -> list[bytes]:
    """Valid inputs for the fuzzer to start from."""
    media = example.bytes_entry("image", b"\0\1") + example.ints_entry("image_shape", [-1, 300])
    entries = media + example.floats_entry("age", [1.5])
    record = example.example_header(len(entries)) + entries
    shards = []
    for compression in get_args(manifest.Compression):
        with framing.compressing(file := io.BytesIO(), compression) as stream:
            framing.write_record(stream.write, [record])
        shards.append(file.getvalue())
    with write_pack(_SCRATCH.name) as pack:
        pack.append(media)
    old = Path(__file__).parents[2] / "tests" / "format_1"
    wav = struct.pack("<I8sIHHIIHH4sI", 44, b"WAVEfmt ", 16, 1, 1, 8000, 16000, 2, 16, b"data", 8)
    return {
        "framing": shards,
        "example": [record],
        "index": [index.encode_index([0, 20], [4, 9], [0, -1])],
        "manifest": [
            json.dumps(json.loads(path.read_bytes())).encode()
            for path in sorted(old.glob("*/manifest.json"))
        ],
        "pack": [media, Path(_SCRATCH.name, pack.name).read_bytes()],
        "table": [
            b'path,label\na.wav,"cat, big"\nb.wav,dog\n',
            "sep=;\r\n# title\r\nfile;age\r\nx.jpg;1,5\r\n".encode("utf-16"),
            b'{"file_name": "a.jpg", "tags": ["x"]}\n{"file_name": "b.jpg"}\n',
            b'[{"path": "a.wav"}]',
            b"a.wav|some text\nb.wav|more\n",
        ],
        "recipe": [b'seed = 1\n[audio]\nlog_mel = {bins = 4}\n[columns]\nkeep = {a = "int"}\n'],
        "wav": [wav + bytes(range(8))],
    }[target]
