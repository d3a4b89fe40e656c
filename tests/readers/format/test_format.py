"""The format against TensorFlow's and NumPy's own code, and its parsers against any bytes."""

import contextlib
import gzip
import io
import json
import struct
import tracemalloc
from pathlib import Path

import google_crc32c
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers import DatasetError
from readers.format import example, framing
from readers.format.index import decode_index, encode_index
from readers.format.manifest import parse_manifest
from tests.readers.samples import clips

COMPRESSIONS = ["none", "gzip", "zlib"]
RECORDS = [b"", b"one", bytes(range(256)) * 3]


def written(records, compression="none"):
    file = io.BytesIO()
    with framing.compressing(file, compression) as stream:
        for record in records:
            framing.write_record(stream.write, [record[:2], memoryview(record)[2:]])
    return file.getvalue()


def read(data, compression="none"):
    with framing.decompressing(io.BytesIO(data), compression, "shard") as stream:
        return list(framing.read_records(stream, "shard"))


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_tensorflow_and_we_read_each_others_records(compression, tmp_path):
    import tensorflow as tf

    path, kind = tmp_path / "shard", compression.upper().replace("NONE", "")
    path.write_bytes(written(RECORDS, compression))
    assert list(tf.data.TFRecordDataset(str(path), kind).as_numpy_iterator()) == RECORDS
    with tf.io.TFRecordWriter(str(path), kind) as writer:
        for record in RECORDS:
            writer.write(record)
    assert read(path.read_bytes(), compression) == RECORDS


def test_a_gzip_header_holds_no_time_or_name():
    data = written(RECORDS, "gzip")
    assert data[3:8] == bytes(5)
    assert gzip.decompress(data) == written(RECORDS)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_every_cut_inside_a_record_is_an_error(compression):
    data = written([b"one record"], compression)
    for end in range(1, len(data)):
        with pytest.raises(DatasetError, match="shard"):
            read(data[:end], compression)


def test_a_huge_claimed_length_allocates_little(tmp_path):
    length = struct.pack("<Q", 2**31 - 1)
    crc = google_crc32c.value(length)
    masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
    (tmp_path / "shard").write_bytes(length + struct.pack("<I", masked) + b"abc")
    tracemalloc.start()
    with open(tmp_path / "shard", "rb") as file, pytest.raises(DatasetError, match="cut short"):
        list(framing.read_records(file, "shard"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@given(
    st.binary(max_size=300),
    st.lists(st.integers(-(2**63), 2**63 - 1)),
    st.lists(st.floats(width=32, allow_nan=False)),
)
def test_protobuf_and_we_read_each_others_examples(data, ints, floats):
    import tensorflow as tf

    entries = [
        example.bytes_entry("żółw", data),
        example.ints_entry("i", ints),
        example.floats_entry("f", floats),
    ]
    record = example.example_header(sum(map(len, entries))) + b"".join(entries)
    parsed = tf.train.Example.FromString(record)
    features = parsed.features.feature
    assert list(features["żółw"].bytes_list.value) == [data]
    assert list(features["i"].int64_list.value) == ints
    assert list(features["f"].float_list.value) == floats
    decoded = example.decode_example(parsed.SerializeToString())
    assert (decoded["żółw"], decoded["i"], decoded["f"].tolist()) == ([data], ints, floats)
    assert list(example.split_entries(record).values()) == entries


def test_numpy_reads_an_index():
    data = encode_index([0, 19], [3, 5], [2, -1])
    assert np.load(io.BytesIO(data)).tolist() == [(0, 3, 2), (19, 5, -1)]
    assert decode_index(data, "index").tolist() == [(0, 3, 2), (19, 5, -1)]
    with pytest.raises(DatasetError, match="index: its offsets"):
        decode_index(encode_index([0, 20], [3, 5], [2, -1]), "index")


ENTRIES = example.ints_entry("i", [1, -1]) + example.floats_entry("f", [2.0])
PARSERS = [
    (example.decode_example, example.example_header(len(ENTRIES)) + ENTRIES),
    (example.decode_entries, ENTRIES),
    (lambda data: decode_index(data, "index"), encode_index([0, 19], [3, 5], [2, -1])),
    *[(lambda data, c=c: read(data, c), written(RECORDS[:2], c)) for c in COMPRESSIONS],
]


@pytest.mark.parametrize(("parse", "valid"), PARSERS)
def test_parsers_raise_only_our_error(parse, valid):
    refused = 0
    for at in range(len(valid)):
        for byte in (b"", b"\x00", b"\x0a", b"\x0d", b"\x7f", b"\x80", b"\xff" * 11):
            try:
                parse(valid[:at] + byte + valid[at + 1 :])
            except DatasetError:
                refused += 1
    assert refused > len(valid)


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def test_a_manifest_with_any_value_replaced_parses_or_raises_our_error():
    manifest = json.loads(Path(clips().root, "manifest.json").read_text())
    del manifest["recipe"], manifest["statistics"], manifest["splits"]["train"]
    for parent, key in list(places(manifest)):
        original = parent[key]
        for parent[key] in (None, -1, 10**400, "x", [[]], {"a": []}):
            with contextlib.suppress(DatasetError):
                assert parse_manifest(json.dumps(manifest).encode(), "m")["format_version"] == 1
        parent[key] = original


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"format_version": 1', '"format_version": 3'), "Upgrade"),
        (lambda text: text.replace('"train-00000', '"../train-00000'), r"shards\[0\].file"),
        (lambda text: text[:-20], "not valid JSON"),
        (lambda text: "[" * 100_000, "not valid JSON"),
        (lambda text: "[]", "should be a valid dictionary"),
    ],
)
def test_a_bad_manifest_is_named_with_its_fault(change, message):
    text = json.dumps(clips().manifest)
    with pytest.raises(DatasetError, match=f"^there/manifest.json: .*{message}"):
        parse_manifest(change(text).encode(), "there/manifest.json")
