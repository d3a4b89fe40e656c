"""Which classes each input has, and each of its examples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from beam_jobs.plan.ledger import Ledger
from beam_jobs.plan.runs import count_distinct, spans

Task = Literal["label", "labels", "boxes", "mask", "none"]


@dataclass(frozen=True)
class Annotations:
    """The stored boxes or events of usable inputs: the i-th is in row `rows[i]`, of `ids[i]`."""

    noun: Literal["box", "event"]
    rows: np.ndarray
    ids: np.ndarray

    @property
    def plural(self) -> str:
        return "boxes" if self.noun == "box" else "events"

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        return distinct_pairs(self.rows, self.ids)


@dataclass(frozen=True)
class Labelling:
    """Input `owners[i]` has class `ids[i]`. Pairs are distinct and sorted, and of usable inputs."""

    task: Task
    classes: list[str]
    owners: np.ndarray
    ids: np.ndarray
    annotations: Annotations | None = None
    """With these, an input has the classes of all its windows, which differ."""
    windows: tuple[np.ndarray, np.ndarray] | None = None
    """Pairs of a row and its class, for windows that a fix labels apart from their recording."""

    def single_of_rows(self, ledger: Ledger) -> np.ndarray:
        labels = ledger.to_rows(self.single(len(ledger)))
        if self.windows and self.task == "label":
            labels[self.windows[0]] = self.windows[1]
        return labels

    def single(self, inputs: int) -> np.ndarray:
        """Each input's label, or -1. All -1 unless the task is "label"."""
        labels = np.full(inputs, -1, np.int32)
        if self.task == "label":
            labels[self.owners] = self.ids
        return labels

    def of_rows(self, ledger: Ledger) -> tuple[np.ndarray, np.ndarray]:
        """Distinct and sorted pairs of a row and its class. Boxes come before a mask."""
        if self.annotations:
            return self.annotations.distinct
        sizes = np.bincount(self.owners, minlength=len(ledger))
        starts, sizes = ledger.to_rows(np.cumsum(sizes) - sizes), ledger.to_rows(sizes)
        rows = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        ids = self.ids[spans(starts, sizes)]
        if not self.windows:
            return rows, ids
        own_rows, own_ids = self.windows
        usual = ~np.isin(rows, own_rows)
        return distinct_pairs(np.append(rows[usual], own_rows), np.append(ids[usual], own_ids))

    def rarest(self, ledger: Ledger) -> np.ndarray:
        """Each row's least frequent class, or -1."""
        if self.task in ("label", "none"):
            return self.single_of_rows(ledger)
        if self.annotations or self.windows:
            return self._rarest(*self.of_rows(ledger), ledger.rows.num_rows)
        return ledger.to_rows(self._rarest(self.owners, self.ids, len(ledger)))

    def _rarest(self, owners: np.ndarray, ids: np.ndarray, count: int) -> np.ndarray:
        by_rarity = np.argsort(np.bincount(ids, minlength=len(self.classes)), kind="stable")
        rank = np.full(count, len(by_rarity))
        np.minimum.at(rank, owners, np.argsort(by_rarity)[ids])
        return np.append(by_rarity, -1).astype(np.int32)[rank]

    def count_examples(self, ledger: Ledger) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Inputs, classes, and how many examples of the input have the class.

        The examples that have none count under one more class, after the last.
        """
        owners, ids = self.owners, self.ids
        bare = ledger.examples * ledger.kept
        if self.annotations and self.task != "mask":
            rows, row_ids = self.annotations.distinct
            owner = ledger.owners()
            counts = count_distinct(owner[rows].astype(np.int64) << 32 | row_ids)[1].astype(
                np.int32
            )
            bare -= np.bincount(owner[count_distinct(rows)[0]], minlength=len(ledger))
        else:
            counts = ledger.examples[owners]
            bare[owners] = 0
        if len(others := np.flatnonzero(bare > 0).astype(np.int32)):
            owners, counts = np.append(owners, others), np.append(counts, bare[others])
            ids = np.append(ids, np.full(len(others), len(self.classes), np.int32))
        return owners, ids, counts


def distinct_pairs(owners: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pairs = count_distinct(owners.astype(np.int64) << 32 | ids)[0]
    return (pairs >> 32).astype(np.int32), pairs.astype(np.int32)
