"""Counts the boxes or events that were written, which operations may have made fewer."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from beam_jobs.dataset.statistics import recount
from beam_jobs.model import Notice
from beam_jobs.wording import counted


@dataclass
class AnnotationCounts:
    """Of one shard."""

    by_class: Counter[int]
    records_by_class: Counter[int]
    most: int
    """In one record."""
    lost: int

    @classmethod
    def of(cls, ids: Sequence[list[int]], planned_ids: Sequence[list[int]]) -> "AnnotationCounts":
        return cls(
            Counter(itertools.chain.from_iterable(ids)),
            Counter(itertools.chain.from_iterable(map(set, ids))),
            max(map(len, ids)),
            sum(max(len(had) - len(has), 0) for has, had in zip(ids, planned_ids, strict=True)),
        )


def add_counts(manifest: Any, by_split: Mapping[str, Sequence[AnnotationCounts]]) -> None:
    ids, features = range(len(manifest["classes"])), manifest["features"]
    for name, shards in by_split.items():
        records, annotations = Counter[int](), Counter[int]()
        for shard in shards:
            records.update(shard.records_by_class)
            annotations.update(shard.by_class)
        of_records = None if "mask" in features else [records[id_] for id_ in ids]
        recount(manifest["splits"][name], of_records, [annotations[id_] for id_ in ids])
    every = list(itertools.chain(*by_split.values()))
    name, noun, key = {
        "image": ("boxes", "box", "boxes.min_visible"),
        "audio": ("events", "event", "events.min_overlap"),
    }[manifest["kind"]]
    features[name]["max_count"] = max(shard.most for shard in every)
    if lost := sum(shard.lost for shard in every):
        message = f"The copies lost {counted(lost, noun, name)}, of which less than {key} was left."
        manifest["notices"].append(dataclasses.asdict(Notice("note", "cropped_out", message)))
