"""Augment: makes the copies of one task, and says where each goes."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from beam_jobs.media.medium import medium_of
from beam_jobs.model import Example, Kind
from beam_jobs.workdir.arrow_files import read_table
from beam_jobs.workdir.job import Job, digest
from beam_jobs.workdir.packs import (
    Features,
    PackReader,
    decode_features,
    encode_media,
    is_whole_pack,
    write_pack,
)
from beam_jobs.workers import heartbeat
from readers import io as storage
from readers.format.example import decode_entries

# On an object store, about the most that goes through the runner's shuffle as one element.
_ELEMENT_BYTES = 8 << 20


class Piece(NamedTuple):
    """One record's media, on its way to Assemble."""

    position: int
    height: int
    width: int
    media: Any
    """The bytes themselves on an object store, and else (pack, offset, length)."""
    annotation_ids: list[int] | None = None
    """The class of each box or event that a copy still has."""


def augment(task_file: str, kind: Kind, job: Job) -> Iterator[tuple[int, list[Piece]]]:
    """Yields pieces by the number of their shard."""
    task = read_table(job.path(task_file)).to_pylist()
    pieces = _make(task, kind, job) if job.shuffles_records else _pack(task, kind, job)
    by_shard: dict[int, list[Piece]] = defaultdict(list)
    held_bytes = 0
    for record, piece in zip(task, pieces, strict=True):
        by_shard[record["shard"]].append(piece)
        held_bytes += len(piece.media)
        if held_bytes > _ELEMENT_BYTES:
            yield from by_shard.items()
            by_shard, held_bytes = defaultdict(list), 0
    yield from by_shard.items()


def _pack(task: list[dict[str, Any]], kind: Kind, job: Job) -> list[Piece]:
    """Writes the copies into a pack, unless a stopped build has left that pack whole."""
    wanted = [[r["input_hash"], r["source"], r["draw"], r["mirrored"], r["position"]] for r in task]
    wanted += [r["annotation_ids"] for r in task if "annotation_ids" in r]
    receipt = job.path(
        f"copies/{digest([wanted, job.recipe.to_dict(), job.code_fingerprint])}.json"
    )
    try:
        pieces = [Piece(*piece) for piece in json.loads(storage.read_bytes(receipt))]
        if is_whole_pack(job.path(pieces[0].media[0])):
            heartbeat.advance(len(pieces))
            return pieces
    except (FileNotFoundError, ValueError):
        pass
    with write_pack(job.work) as pack:
        pieces = [
            piece._replace(media=(pack.name, pack.append(piece.media), len(piece.media)))
            for piece in _make(task, kind, job)
        ]
    storage.write_bytes(receipt, json.dumps(pieces).encode())
    return pieces


def _make(task: list[dict[str, Any]], kind: Kind, job: Job) -> Iterator[Piece]:
    def example(record: dict[str, Any]) -> tuple[Any, ...]:
        return record["pack"], record["offset"], record["length"], record["source"]

    medium = medium_of(kind)
    with PackReader(job.work) as packs:
        for (pack, offset, length, _), group in itertools.groupby(task, example):
            records = list(group)
            original = packs.read(pack, offset, length)
            wanted = [(record["draw"], record["mirrored"]) for record in records if record["made"]]
            copies = _copies(original, records[0], wanted, kind, job)
            for record in records:
                if record["made"]:
                    copy = next(copies)
                    shape, ids = (
                        medium.shape(copy, job.recipe),
                        copy.pop(medium.annotation_labels, None),
                    )
                    yield Piece(record["position"], *shape, encode_media(copy, job.recipe), ids)
                else:
                    yield Piece(record["position"], record["height"], record["width"], original)
                heartbeat.advance(1)


def _copies(
    original: bytes, record: dict[str, Any], wanted: list[tuple[int, bool]], kind: Kind, job: Job
) -> Iterator[Features]:
    from beam_jobs.augment.copies import make_copies

    kept = decode_entries(record["kept"] or b"")
    features = medium_of(kind).labelled(decode_features(original), record.get("annotation_ids"))
    for copy in make_copies(Example(record["source"], kind, features, kept), wanted, job.recipe):
        yield dict(copy.features)
