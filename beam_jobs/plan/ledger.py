"""The account of all inputs, on which each planning step records what it decides."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.model import Notice, Status
from beam_jobs.plan import columns
from beam_jobs.plan.draws import derive
from beam_jobs.plan.runs import count_up, find_runs, spans

TRAIN = "train"

# What tells apart inputs of one name, such as a table's repeated row.
_TIE_BREAKERS = (
    *("source", "status", "reason", "split", "label", "labels", "group", "kept"),
    *("content_high", "content_low", "mask_hash", "start_s", "end_s"),
)


@dataclass
class Ledger:
    """One entry for each input, in an order that its name decides and the listing does not."""

    rows: pa.Table
    first_row: np.ndarray
    examples: np.ndarray
    """How many rows it has: more than one only if it is cut into windows."""
    keys: np.ndarray
    """A hash of its name, from which its ids and random draws derive."""
    status: np.ndarray
    named_split: np.ndarray
    """The split that its source gives it, as a position in `named_splits`. -1 if none."""
    named_splits: list[str]
    reasons: dict[int, str] = field(default_factory=dict)
    """Why planning left an input out. Ingest's reasons are in `rows`."""
    others: dict[int, str] = field(default_factory=dict)
    """The source that a duplicate, conflict or leak repeats."""
    notices: list[Notice] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.first_row)

    @property
    def kept(self) -> np.ndarray:
        return self.status == Status.kept

    @property
    def held_out(self) -> np.ndarray:
        """Whether the source puts each input in a split other than train."""
        return np.array([*(name != TRAIN for name in self.named_splits), False])[self.named_split]

    def held_out_without(self, inputs: np.ndarray) -> np.ndarray:
        """Whether each input is in a held-out split that has none of `inputs`.

        One with no labels at all, like a competition's test set, is usual.
        """
        found = np.bincount(self.named_split[inputs] + 1, minlength=len(self.named_splits) + 1)
        return self.held_out & (found[self.named_split + 1] == 0)

    def has(self, column: str) -> np.ndarray:
        return columns.numbers(pc.is_valid(self.rows[column]))[self.first_row]

    def numbers(self, column: str, missing: float = 0) -> np.ndarray:
        return columns.numbers(self.rows[column], missing)[self.first_row]

    def encode(self, column: str) -> tuple[np.ndarray, pa.Array]:
        codes, names = columns.encode(self.rows[column])
        return codes[self.first_row], names

    def pick(self, column: str, inputs: np.ndarray | Sequence[int]) -> list:
        return columns.pick(self.rows[column], self.first_row[np.asarray(inputs, np.int64)])

    def source_of(self, input_: int | np.integer) -> str:
        return self.pick("source", [int(input_)])[0]

    def by_source(self, inputs: np.ndarray) -> np.ndarray:
        """The given inputs, sorted by name."""
        names = self.pick("source", inputs)
        return inputs[sorted(range(len(names)), key=names.__getitem__)]

    def rows_of(self, inputs: np.ndarray) -> np.ndarray:
        return spans(self.first_row[inputs], self.examples[inputs])

    def owners(self) -> np.ndarray:
        """Each row's input."""
        return self.to_rows(np.arange(len(self), dtype=np.int32))

    def to_rows(self, values: np.ndarray) -> np.ndarray:
        """Gives each row its input's value."""
        spread = np.empty(self.rows.num_rows, values.dtype)
        if len(spread) == len(self):
            spread[self.first_row] = values
        else:
            spread[spans(self.first_row, self.examples)] = np.repeat(values, self.examples)
        return spread

    def contents(self) -> tuple[np.ndarray, np.ndarray]:
        """Each input's content hash, over all its windows. Both halves 0: it equals no other."""
        return self.joint_hash("content_high"), self.joint_hash("content_low")

    def joint_hash(self, column: str) -> np.ndarray:
        """For each input, one hash of its windows' hashes. 0 if they all are."""
        of_rows = columns.numbers(self.rows[column])
        joint = of_rows[self.first_row]
        windowed = np.flatnonzero(self.examples > 1)
        if len(windowed):
            sizes = self.examples[windowed]
            parts = of_rows[self.rows_of(windowed)]
            placed = derive(parts, count_up(sizes)) * (parts != 0)
            joint[windowed] = np.add.reduceat(placed, np.cumsum(sizes) - sizes)
        return joint

    def reject(self, input_: int, reason: str) -> None:
        self.status[input_] = Status.rejected
        self.reasons[input_] = reason

    def warn(self, topic: str, message: str) -> None:
        self.notices.append(Notice("warning", topic, message))

    def note(self, topic: str, message: str) -> None:
        self.notices.append(Notice("note", topic, message))


def open_ledger(rows: pa.Table) -> Ledger:
    first_row = np.flatnonzero(columns.numbers(rows["window"]) == 0).astype(np.int32)
    examples = np.diff(first_row, append=np.int32(rows.num_rows))
    keys = columns.hash_texts(rows["source"])[first_row]
    order = np.argsort(keys)
    keys = keys[order]
    _part_namesakes(rows, first_row, examples, order, keys)
    first_row, examples = first_row[order], examples[order]
    del order

    codes, names = columns.encode(rows["status"])
    status = np.array([Status[name] for name in names.to_pylist()], np.int8)[codes[first_row]]
    codes, names = columns.encode(rows["split"])
    return Ledger(rows, first_row, examples, keys, status, codes[first_row], names.to_pylist())


def _part_namesakes(
    rows: pa.Table, first_row: np.ndarray, examples: np.ndarray, order: np.ndarray, keys: np.ndarray
) -> None:
    """Gives inputs of one name a fixed order and distinct keys, changing `order` and `keys`."""
    again = keys[1:] == keys[:-1]
    if not again.any():
        return
    tied = np.flatnonzero(np.append(again, False) | np.append(False, again))
    fields = [columns.pick(rows[name], first_row[order[tied]]) for name in _TIE_BREAKERS]
    # Their events may differ in a later window only.
    sizes = examples[order[tied]]
    targets = columns.numbers(rows["mask_hash"])[spans(first_row[order[tied]], sizes)]
    targets = np.add.reduceat(derive(targets, count_up(sizes)), np.cumsum(sizes) - sizes)
    texts = map(repr, zip(*fields, strict=True))
    ranks = list(zip(keys[tied].tolist(), texts, targets.tolist(), strict=True))
    order[tied] = order[tied[sorted(range(len(tied)), key=ranks.__getitem__)]]
    occurrence = count_up(find_runs(keys[tied])[1])
    keys[tied] = np.where(occurrence == 0, keys[tied], derive(~keys[tied], occurrence))
