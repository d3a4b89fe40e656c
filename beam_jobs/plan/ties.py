"""Inputs that a "group" fix keeps in one split, whatever the source or an earlier version says."""

from collections import Counter

import numpy as np

from beam_jobs.plan.fix_names import find_named
from beam_jobs.plan.fixes import with_cells
from beam_jobs.plan.groups import Links, link_to_first
from beam_jobs.plan.ledger import Ledger
from beam_jobs.plan.runs import components, order_by
from beam_jobs.wording import counted, listed


def link_ties(ledger: Ledger, ties: list[tuple[int, int]]) -> Links:
    """Between kept inputs. One that is left out passes its ties on, and a copy to its original."""
    if not ties:
        return np.empty(0, np.int32), np.empty(0, np.int32)
    members = {input_ for tie in ties for input_ in tie}
    copies = sorted(members.intersection(ledger.others))
    if copies:
        named = find_named(ledger, {ledger.others[copy] for copy in copies})
        content, ties = ledger.joint_hash("content_low"), list(ties)
        for copy in copies:
            # Other files may have the original's name.
            called = named[ledger.others[copy]].inputs
            same = [input_ for input_ in called if content[input_] == content[copy]]
            ties += [(copy, original) for original in same or called]
    left, right = np.array(ties, np.int32).T
    root = components(len(ledger), left, right)
    inputs = np.unique(np.append(left, right))
    inputs = inputs[ledger.kept[inputs]]
    inputs = inputs[order_by(root[inputs])]
    return link_to_first(inputs, root[inputs])


def tied_sets(root: np.ndarray, ties: Links) -> np.ndarray:
    """For each input that a tie reaches, also through its group, a number for its set. Else -1."""
    left, right = root[ties[0]], root[ties[1]]
    if not len(left):
        return np.full(len(root), -1, np.int32)
    joint = components(len(root), left, right)[root]
    return np.where(np.isin(joint, joint[left]), joint, -1)


def gather_tied(ledger: Ledger, tied: np.ndarray, ids: np.ndarray, names: list[str]) -> None:
    """Moves each set to the first of its splits in `ids`, so nothing trained on is held out."""
    inputs = np.flatnonzero((tied >= 0) & (ids >= 0))
    if not len(inputs):
        return
    first = np.full(len(ledger), len(names), ids.dtype)
    np.minimum.at(first, tied[inputs], ids[inputs])
    moved = inputs[ids[inputs] != first[tied[inputs]]]
    if len(moved):
        moves = Counter(zip(ids[moved].tolist(), first[tied[moved]].tolist(), strict=True))
        told = [f"{n:,} from {names[a]} to {names[b]}" for (a, b), n in sorted(moves.items())]
        ledger.warn(
            "moved_by_fix",
            f'To keep what a "group" fix joins in one split, {counted(len(moved), "input")} '
            f"moved ({listed(told)}), such as {ledger.source_of(moved[0])}. Scores on a split "
            "that lost inputs are not comparable with earlier ones: evaluate again on this one.",
        )
        ids[moved] = first[tied[moved]]
    _name_groups(ledger, inputs, tied[inputs])


def _name_groups(ledger: Ledger, inputs: np.ndarray, sets: np.ndarray) -> None:
    """Each set is published as one group, so that a reader's folds keep it whole too."""
    names: dict[int, tuple[bool, str]] = {}
    picked = (ledger.pick(column, inputs) for column in ("group", "source"))
    for set_, group, source in zip(sets.tolist(), *picked, strict=True):
        name = (group is None, group or source)
        names[set_] = min(names.get(set_, name), name)
    rows, row_sets = ledger.rows_of(inputs), np.repeat(sets, ledger.examples[inputs])
    cells = {row: names[set_][1] for row, set_ in zip(rows.tolist(), row_sets, strict=True)}
    ledger.rows = with_cells(ledger.rows, "group", cells)
