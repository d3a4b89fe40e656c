"""Keeps the best of each set of near-duplicates, and leaves out its copies."""

import numpy as np
import pyarrow.compute as pc

from beam_jobs.media.image.flaws import find_flaws
from beam_jobs.model import Status
from beam_jobs.plan import columns
from beam_jobs.plan.history import Previous
from beam_jobs.plan.ledger import TRAIN, Ledger
from beam_jobs.plan.matches import Matches
from beam_jobs.plan.runs import count_distinct
from beam_jobs.wording import counted

_LOSSLESS = ("wav", "flac", "aiff")


def drop_near_duplicates(
    ledger: Ledger,
    matches: Matches,
    labels: np.ndarray,
    spared: np.ndarray,
    previous: Previous | None,
) -> None:
    """An input goes only as a copy of one that stays, so a slowly changing scene is only thinned.

    Nothing tells which of two `labels` is right, so both stay, unless one is held out.
    """
    matches = matches.where(matches.is_sure)
    inputs = count_distinct(np.append(matches.left, matches.right))[0]
    if not len(inputs):
        return
    inputs = ledger.by_source(inputs)
    sources = dict(zip(inputs.tolist(), ledger.pick("source", inputs), strict=True))
    earlier = _earlier_splits(list(sources.values()), previous)
    held_in: dict[int, str] = {}
    for input_, named in zip(sources, ledger.named_split[inputs].tolist(), strict=True):
        name = ledger.named_splits[named] if named >= 0 else TRAIN
        if (name := earlier.get(sources[input_], name) if name == TRAIN else name) != TRAIN:
            held_in[input_] = name
    merits = [
        np.isin(inputs, list(held_in)),
        # A model may have seen it, and a better copy could be drawn for test.
        np.array([source in earlier for source in sources.values()]),
        labels[inputs] != 0,
        ~np.isin(inputs, matches.framed),
        *_qualities(ledger, inputs),
    ]
    rank = np.zeros(len(ledger), np.int32)
    rank[inputs[np.lexsort([-m.astype(float) for m in merits[::-1]])]] = np.arange(len(inputs))

    is_left_better = rank[matches.left] < rank[matches.right]
    better = np.where(is_left_better, matches.left, matches.right)
    worse = np.where(is_left_better, matches.right, matches.left)
    agree = (labels[better] == labels[worse]) | (labels[worse] == 0)
    order = np.argsort(rank[better], kind="stable")
    order = order[~np.isin(worse[order], [*held_in, *spared])]
    dropped: dict[int, int] = {}
    for kept, copy, agrees in zip(
        *(a[order].tolist() for a in (better, worse, agree)), strict=True
    ):
        if kept in dropped or copy in dropped or not (agrees or kept in held_in):
            continue
        dropped[copy] = kept
        reason = f"near-duplicate of {sources[kept]}"
        reason += f", which is in {held_in[kept]}" if kept in held_in else ""
        ledger.reasons[copy] = reason + ": the labels differ" * bool(labels[kept] and not agrees)
        ledger.others[copy] = sources[kept]
        ledger.status[copy] = Status.leak if kept in held_in else Status.duplicate
    if dropped:
        copy = min(dropped, key=sources.__getitem__)
        message = (
            f"Left out {counted(len(dropped), 'near-duplicate')}, such as {sources[copy]}, a copy "
            f"of {sources[dropped[copy]]}. The best copy of each is kept, and all that are held "
            "out. skipped.csv lists them."
        )
        ours, theirs = labels[list(dropped)], labels[list(dropped.values())]
        if disputed := np.count_nonzero((ours != theirs) & (ours != 0) & (theirs != 0)):
            message += f" For {disputed:,}, the held-out copy has a different label: check it."
        (ledger.warn if disputed else ledger.note)("near_duplicates", message)


def _qualities(ledger: Ledger, inputs: np.ndarray) -> list[np.ndarray]:
    """Each decides where those before it tie. Those of another kind of media are all 0."""
    height, width = (ledger.numbers(f"source_{side}_px")[inputs] for side in ("height", "width"))
    rows, sizes = ledger.rows_of(inputs), ledger.examples[inputs]
    seconds, clipped = (
        np.add.reduceat(columns.numbers(ledger.rows[name])[rows], np.cumsum(sizes) - sizes)
        for name in ("source_duration_s", "clipped_share")
    )
    is_lossless = np.isin(ledger.pick("source_format", inputs), _LOSSLESS)
    flaws = find_flaws(ledger.numbers).values()
    return [
        # A blurred enlargement has more pixels than its original.
        ~np.any([scores[inputs] for scores in flaws], axis=0),
        height.astype(np.int64) * width,
        # Before the length, since an encoder's padding makes a lossy copy a little longer.
        is_lossless,
        clipped == 0,
        seconds.round(2),
        ledger.numbers("source_rate_hz")[inputs],
        ledger.numbers("source_bytes")[inputs],
    ]


def _earlier_splits(sources: list[str], previous: Previous | None) -> dict[str, str]:
    if previous is None:
        return {}
    placed = previous.placed.filter(
        pc.field("source").isin(columns.texts(sources))
        & (pc.field("status") != "removed")
        & pc.field("split").is_valid()
    )
    return dict(zip(placed["source"].to_pylist(), placed["split"].to_pylist(), strict=True))
