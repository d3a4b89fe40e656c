"""What an earlier version of the dataset decided, which an update must keep.

Splits are positions in a list of names that begins with train, and `_NONE` for none. Where equally
good evidence gives several, the lowest wins, so nothing that a model has seen is held out later.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.plan import columns
from beam_jobs.plan.draws import fold, mix
from beam_jobs.plan.ledger import TRAIN, Ledger
from beam_jobs.plan.runs import find_runs
from beam_jobs.wording import counted

_NONE = np.iinfo(np.int16).max
_SEGMENT = re.compile(r"(.*)#t=(\d+(?:\.\d+)?)(?:,(\d+(?:\.\d+)?))?", re.DOTALL)


@dataclass(frozen=True)
class Previous:
    classes: list[str]
    placed: pa.Table
    """Each earlier example's source, content_high, content_low, file_hash, group, split,
    named_split (what the source said) and status ("removed" if only an older version had it).
    It may have pair_hash.

    A null split binds nothing.
    """

    def split_names(self) -> list[str]:
        return columns.encode(self.placed["split"])[1].to_pylist()


def pin_inputs(
    ledger: Ledger,
    previous: Previous,
    names: list[str],
    carved: Collection[str],
    pool: np.ndarray,
    root: np.ndarray,
    is_tied: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The split that the past gives each input of the `pool`, or -1; and the inputs that were in
    train, and that the source now holds out.

    An earlier input stays where it was. A new one joins those that it must share a split with.
    `names` holds train, first, and every earlier split. The recipe takes `carved` from train.
    """
    placed = previous.placed
    split = _positions(placed["split"], names)
    own, bound = _recall(ledger, placed, split)
    trained_on = np.flatnonzero(ledger.kept & ledger.held_out & (own == 0))
    own, bound = own[pool], bound[pool]

    # Calling an input train is no news if it was called so when it was carved, or if the recipe
    # would carve it now. Otherwise the source has moved it.
    named = _positions(placed["named_split"], names)
    is_carved = np.isin(split, [names.index(name) for name in carved])
    overruled = (split != 0) & (split != _NONE) & (named != 0) & ((named != _NONE) | ~is_carved)
    called_train = ledger.named_split[pool] >= 0
    if overruled.any() and called_train.any():
        was_held_out = (own != 0) & (own != _NONE)
        obeyed = _recall(ledger, placed, np.where(overruled, 0, split))
        own, bound = np.where(called_train, [part[pool] for part in obeyed], [own, bound])
        _warn_if_released(ledger, pool[was_held_out & (own == 0)])

    joint = np.full(len(ledger), _NONE, np.int16)
    np.minimum.at(joint, root[pool], np.minimum(own, bound))
    joint = joint[root[pool]]
    strays = pool[(own != _NONE) & (own != joint) & ~is_tied[pool]]
    if len(strays):
        ledger.warn(
            "shared_group",
            f"For {counted(len(strays), 'earlier input')}, such as "
            f"{ledger.source_of(strays[0])}, a group, pair or copy now lies in another split. "
            "An update moves no earlier input: build with --overwrite to split afresh.",
        )
    pinned = _first_known(own, joint)
    return np.where(pinned != _NONE, pinned, -1), trained_on


def _recall(ledger: Ledger, placed: pa.Table, split: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The earlier split of each input itself, and that of its group, pair or overlapped audio.

    Names are the weakest evidence, since renumbering hands each file's name to another.
    """
    old_name = mix(columns.hash_texts(placed["source"]))
    name = mix(columns.hash_texts(ledger.rows["source"])[ledger.first_row])
    old_file, file = columns.numbers(placed["file_hash"]), ledger.numbers("file_hash")
    old_content = _contents(placed)
    content = fold(*ledger.contents())

    unchanged = _look_up(old_name ^ old_file, split, name ^ file, old_file != 0)
    if (unchanged[ledger.kept] != _NONE).all():
        own = unchanged
    else:
        renamed = _look_up(old_file, split, file)
        owner = ledger.owners()
        np.minimum.at(renamed, owner, _look_up(old_content, split, _contents(ledger.rows)))
        same_content = _look_up(old_name ^ old_content, split, name ^ content, old_content != 0)
        own = _first_known(unchanged, same_content, renamed)
        codes, statuses = columns.encode(placed["status"])
        is_latest = np.array([status != "removed" for status in statuses.to_pylist()], bool)[codes]
        own = _first_known(
            own,
            # The file that is known may now be dropped as the duplicate of one that is not.
            _look_up(content, own, content),
            _look_up(old_name, split, name, is_latest),
            _look_up(old_name, split, name),
        )

    old_codes, old_groups = columns.encode(placed["group"])
    codes, groups = ledger.encode("group")
    old_group = np.append(columns.hash_texts(old_groups), np.uint64(0))[old_codes]
    bound = np.append(_look_up(old_group, split, columns.hash_texts(groups)), np.int16(_NONE))[
        codes
    ]
    if "pair_hash" in placed.column_names:
        old_pair = columns.numbers(placed["pair_hash"])
        bound = np.minimum(bound, _look_up(old_pair, split, ledger.numbers("pair_hash")))
    new = np.flatnonzero(ledger.kept & (own == _NONE))
    bound[new] = np.minimum(bound[new], _overlapped(ledger, new, placed, split))
    return own, bound


def _overlapped(ledger: Ledger, new: np.ndarray, placed: pa.Table, split: np.ndarray) -> np.ndarray:
    """The split of earlier segments that each new input overlaps, as when bounds are corrected."""
    found = np.full(len(new), _NONE, np.int16)
    if not len(new):
        return found
    if not any(
        pc.any(pc.match_substring(t["source"], "#t=")).as_py() for t in (placed, ledger.rows)
    ):
        return found
    spans = [_span(source) for source in ledger.pick("source", new)]
    files = {file for file, _, _ in spans}
    earlier = defaultdict(set)
    for chunk_start in range(0, placed.num_rows, 1 << 16):
        part = slice(chunk_start, chunk_start + (1 << 16))
        for source, was in zip(
            placed["source"][part].to_pylist(), split[part].tolist(), strict=True
        ):
            file, start, end = _span(source)
            if file in files:
                earlier[file].add((start, end, was))
    tables = {file: np.array(list(rows)).T for file, rows in earlier.items()}
    for place, (file, start, end) in enumerate(spans):
        if file in tables:
            starts, ends, splits = tables[file]
            found[place] = splits[(starts < end) & (ends > start)].min(initial=_NONE)
    return found


def _span(source: str) -> tuple[str, float, float]:
    if match := _SEGMENT.fullmatch(source):
        return match[1], float(match[2]), float(match[3] or "inf")
    return source, 0, np.inf


def _contents(table: pa.Table) -> np.ndarray:
    return fold(columns.numbers(table["content_high"]), columns.numbers(table["content_low"]))


def _positions(column: pa.ChunkedArray, names: list[str]) -> np.ndarray:
    codes, found = columns.encode(column)
    known = [names.index(name) if name in names else _NONE for name in found.to_pylist()]
    return np.array([*known, _NONE], np.int16)[codes]


def _look_up(
    keys: np.ndarray, split: np.ndarray, wanted: np.ndarray, counts: np.ndarray | bool = True
) -> np.ndarray:
    """The lowest split among the entries that count and have each wanted key. Key 0 is unknown."""
    binding = np.flatnonzero((split != _NONE) & (keys != 0) & counts)
    if not len(binding):
        return np.full(len(wanted), _NONE, np.int16)
    binding = binding[np.argsort(keys[binding])]
    starts, _ = find_runs(keys[binding])
    keys, lowest = keys[binding[starts]], np.minimum.reduceat(split[binding], starts)
    # In order, the searches stay in the cache.
    order = np.argsort(wanted)
    place = np.empty_like(order)
    place[order] = np.searchsorted(keys, wanted[order]).clip(max=len(keys) - 1)
    return np.where(keys[place] == wanted, lowest[place], np.int16(_NONE))


def _first_known(best: np.ndarray, *others: np.ndarray) -> np.ndarray:
    for other in others:
        best = np.where(best != _NONE, best, other)
    return best


def warn_if_trained_on(ledger: Ledger, moved: np.ndarray) -> None:
    """The source's own splits overrule the past, even where that holds out what was trained on."""
    if len(moved):
        ledger.warn(
            "leak",
            f"The source now holds out {counted(len(moved), 'input')} that an earlier version had "
            f"in {TRAIN}, such as {ledger.source_of(moved[0])}. Do not evaluate a model "
            "that was trained on that version with this one.",
        )


def _warn_if_released(ledger: Ledger, moved: np.ndarray) -> None:
    if len(moved):
        ledger.warn(
            "moved_to_train",
            f"The source now names {TRAIN} for {counted(len(moved), 'input')} that the earlier "
            f"version held out, such as {ledger.source_of(moved[0])}. Do not evaluate a "
            "model that is trained on this version with that one.",
        )
