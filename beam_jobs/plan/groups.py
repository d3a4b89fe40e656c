"""Which inputs must share a split."""

import numpy as np

from beam_jobs.plan import columns
from beam_jobs.plan.draws import fold
from beam_jobs.plan.ledger import Ledger
from beam_jobs.plan.runs import components, find_runs, order_by, repeated
from beam_jobs.wording import counted, listed

Links = tuple[np.ndarray, np.ndarray]
"""Each input of the first array belongs with the one at its place in the second."""


def link_inputs(ledger: Ledger, alike: list[Links]) -> np.ndarray:
    """For each input, the lowest input that it must share a split with.

    That follows from named groups, shared pairs, overlapping segments, shared windows and the
    `alike` links. Where the source's own splits part such inputs, nothing is moved, and the user
    is told.
    """
    side = np.where(ledger.held_out, ledger.named_split + 1, 0).astype(np.int32)
    links = list(alike)
    for bond, find_sets in [
        ("group", _named_groups),
        ("pair", _shared_pairs),
        ("stretch of overlapping segments", _overlapping_segments),
        ("window", _shared_windows),
    ]:
        inputs, sets = find_sets(ledger)
        _warn_if_parted(ledger, inputs, sets, bond)
        order = order_by(side[inputs]) if ledger.named_splits else slice(None)
        links.append(link_to_first(inputs[order], side[inputs][order], sets[order]))
    left, right = (np.concatenate(ends) for ends in zip(*links, strict=True))
    kept = ledger.kept
    ours = kept[left] & kept[right] & (side[left] == side[right])
    return components(len(ledger), left[ours], right[ours])


def link_to_first(inputs: np.ndarray, *sets: np.ndarray) -> Links:
    starts, sizes = find_runs(*sets)
    first = np.repeat(inputs[starts], sizes)
    return inputs[inputs != first], first[inputs != first]


def _no_sets() -> tuple[np.ndarray, np.ndarray]:
    return np.empty(0, np.int32), np.empty(0, np.int32)


def _named_groups(ledger: Ledger) -> tuple[np.ndarray, np.ndarray]:
    """Like those below: inputs, and a number for each, with equal numbers lying together."""
    if columns.is_empty(ledger.rows["group"]):
        return _no_sets()
    codes, _ = ledger.encode("group")
    kept = ledger.kept
    inputs = np.flatnonzero(kept & (codes >= 0)).astype(np.int32)
    ungrouped = np.flatnonzero(kept & (codes < 0) & ~ledger.held_out)
    if len(inputs) and len(ungrouped):
        ledger.warn(
            "ungrouped",
            f"No group is given for {counted(len(ungrouped), 'input')}, such as "
            f"{ledger.source_of(ungrouped[0])}. Each is split on its own, so it may be "
            "parted from the group that it belongs to. Give each a group in the source, or with "
            "source.rows_fn.",
        )
    inputs = inputs[order_by(codes[inputs])]
    return inputs, codes[inputs]


def _shared_pairs(ledger: Ledger) -> tuple[np.ndarray, np.ndarray]:
    pairs = ledger.numbers("pair_hash")
    inputs = np.flatnonzero(ledger.kept & (pairs != 0)).astype(np.int32)
    inputs = inputs[repeated(pairs[inputs])]
    inputs = inputs[np.argsort(pairs[inputs], kind="stable")]
    return inputs, pairs[inputs]


def _overlapping_segments(ledger: Ledger) -> tuple[np.ndarray, np.ndarray]:
    if columns.is_empty(ledger.rows["start_s"]) and columns.is_empty(ledger.rows["end_s"]):
        return _no_sets()
    files = columns.hash_texts(ledger.rows["path"])[ledger.first_row]
    in_memory = np.flatnonzero(columns.lengths(ledger.rows["path"])[ledger.first_row] == 0)
    names = [name.rpartition("#t=")[0] or name for name in ledger.pick("source", in_memory)]
    files[in_memory] = columns.hash_texts(columns.texts(names))
    inputs = np.flatnonzero(ledger.kept).astype(np.int32)
    inputs = inputs[repeated(files[inputs])]
    start, end = ledger.numbers("start_s")[inputs], ledger.numbers("end_s", np.inf)[inputs]

    # Sweep each file's starts and ends in time, ends first: segments that only touch are apart.
    step = np.repeat([1, -1], len(inputs))
    times = np.append(start, np.maximum(end, np.nextafter(start, np.inf)))
    events = np.lexsort((step, times, np.tile(files[inputs], 2)))
    opening = step[events] == 1
    stretch = np.cumsum(opening & (np.cumsum(step[events]) == 1))
    return inputs[events[opening]], stretch[opening]


def _shared_windows(ledger: Ledger) -> tuple[np.ndarray, np.ndarray]:
    """Recordings that differ as wholes, as when one is cut from another, may share windows."""
    if ledger.rows.num_rows == len(ledger):
        return _no_sets()
    high, low = (columns.numbers(ledger.rows[half]) for half in ("content_high", "content_low"))
    owner = ledger.owners()
    rows = np.flatnonzero(ledger.kept[owner] & ((high != 0) | (low != 0)))
    content = fold(high[rows], low[rows])
    again = repeated(content)
    again = again[np.argsort(content[again])]
    return owner[rows[again]], content[again]


def _warn_if_parted(ledger: Ledger, inputs: np.ndarray, sets: np.ndarray, bond: str) -> None:
    if not ledger.named_splits or not len(inputs):
        return
    split = np.where(ledger.held_out, ledger.named_split, -1)[inputs]
    starts, sizes = find_runs(sets)
    parted = np.minimum.reduceat(split, starts) != np.maximum.reduceat(split, starts)
    if not parted.any():
        return
    if bond == "group":
        names = sorted(map(repr, ledger.pick("group", inputs[starts[parted]])))
        shared = f"{counted(len(names), 'group')}: {listed(names)}"
    elif bond == "pair":
        first = parted.argmax()
        ours = slice(starts[first], starts[first] + sizes[first])
        one, two = ledger.pick("source", inputs[ours][[split[ours].argmin(), split[ours].argmax()]])
        shared = f"{counted(int(parted.sum()), 'pair')}, such as that of {one} and {two}"
    else:
        names = sorted(set(ledger.pick("source", inputs[np.repeat(parted, sizes)])))
        shared = f"the same audio, each in a {bond}: {listed(names, most=3)}"
    ledger.warn(
        "shared_group",
        f"The source's own splits share {shared}. Evaluation may be flattered. They are left as "
        "given: to split afresh, use --set columns.split=false.",
    )
