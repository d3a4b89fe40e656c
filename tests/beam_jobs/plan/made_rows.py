"""Rows as Ingest would hand them over, made without any media."""

import hashlib
import zlib
from collections import Counter

import pyarrow as pa

from beam_jobs.model import row_schema
from beam_jobs.plan import plan_dataset
from beam_jobs.recipe import Recipe

TRAIN_ONLY = {"validation": 0, "test": 0}
BOXES = {"columns": {"boxes": "objects"}}
EVENTS = {"columns": {"events": "{stem}.txt"}, "audio": {"window_s": 1}}


def clip(source, label=None, *, content=None, **fields):
    """A usable clip. Its content is its own unless `content` names a shared one; 0 is silence."""
    digest = hashlib.md5(repr(source if content is None else [content]).encode()).digest()
    digest = bytes(16) if content == 0 else digest
    return {
        "source": source,
        "fragment": "",
        "window": 0,
        "status": "kept",
        "reason": "",
        "kind": "audio",
        "label": label,
        "path": source.partition("#")[0].encode(),
        "length": 1000,
        "content_high": int.from_bytes(digest[:8]),
        "content_low": int.from_bytes(digest[8:]),
        "source_format": "wav",
        "source_channels": 1,
        "source_rate_hz": 16000,
        "source_duration_s": 1.0,
        "count": 16000,
        "sums": [0.0],
        "squares": [160.0],
    } | fields


def photo(source, label=None, **fields):
    sizes = dict.fromkeys(["source_height_px", "source_width_px", "height_px", "width_px"], 100)
    usual = {"kind": "image", "source_format": "jpeg", "source_channels": 3, **sizes}
    return clip(source, label, **(usual | fields))


def windows(source, contents, label=None, **fields):
    return [
        clip(source, label, content=content, window=i, fragment=f"#t={i},{i + 1}", **fields)
        for i, content in enumerate(contents)
    ]


def annotated(names, **fields):
    mask_hash = zlib.crc32(repr(list(names)).encode())
    labels = {"labels": sorted(set(names)), "annotation_labels": list(names)}
    return labels | {"mask_hash": mask_hash} | fields


def boxed(source, names, **fields):
    sizes = {"box_widths_px": [40.0] * len(names), "box_heights_px": [10.0] * len(names)}
    return photo(source, **annotated(names, **(sizes | fields)))


def recording(source, events, sound=None, **fields):
    """`events` has the classes of each window, a letter to an event."""
    rows = windows(source, [f"{sound or source} {i}" for i in range(len(events))], **fields)
    return [
        row | annotated(names, event_durations_s=[0.25] * len(names))
        for row, names in zip(rows, events, strict=True)
    ]


def skipped(source, status="rejected", reason="the file is empty", **fields):
    return {"source": source, "window": 0, "status": status, "reason": reason, "kind": ""} | fields


def classes_of(**sizes):
    return [clip(f"{name}/{i}.wav", name) for name, size in sizes.items() for i in range(size)]


def table(rows):
    """In several sliced chunks, as a table read from many files is."""
    batches = pa.Table.from_pylist(rows, row_schema()).to_batches(max(len(rows) // 3, 1))
    return pa.Table.from_batches(batches, row_schema())


def plan(rows, previous=None, full_hashes=None, **recipe):
    return plan_dataset(table(rows), Recipe(**recipe), previous=previous, full_hashes=full_hashes)


def by_source(result, column):
    inputs = result.inputs.to_pydict()
    return dict(zip(inputs["source"], inputs[column], strict=True))


def record_counts(result, split):
    """The split's records by label."""
    rows = result.records.row[
        result.split_ids[result.records.row] == result.split_names.index(split)
    ]
    return Counter(result.classes[id_] if id_ >= 0 else None for id_ in result.label_ids[rows])


def told(notices, topic):
    return " ".join(notice.message for notice in notices if notice.topic == topic)
