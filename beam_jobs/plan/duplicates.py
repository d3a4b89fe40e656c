"""Inputs with the same decoded content: duplicates, conflicts and leaks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from beam_jobs.model import Status
from beam_jobs.plan.draws import fold, mix
from beam_jobs.plan.labelling import Labelling
from beam_jobs.plan.ledger import TRAIN, Ledger
from beam_jobs.plan.reduced import ContentHash, replace_hashes
from beam_jobs.plan.runs import find_runs, repeated
from beam_jobs.recipe import Recipe
from beam_jobs.wording import counted, listed


@dataclass(frozen=True)
class Copies:
    """The inputs that stay although an earlier one has their content, and that one."""

    copies: np.ndarray
    originals: np.ndarray


def judge_copies(
    content: np.ndarray, label: np.ndarray, held_out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each input's status, and the position of the input that explains it.

    Inputs of one `content` lie together, the one to keep first. A `label` of 0 is no label, and
    contradicts none.
    """
    starts, sizes = find_runs(content)
    count = len(content)

    def first(where: np.ndarray) -> np.ndarray:
        """For each input, the first of its content for which `where` holds, or `count`."""
        places = np.where(where, np.arange(count), count)
        return np.repeat(np.minimum.reduceat(places, starts), sizes)

    leader = np.repeat(starts, sizes)
    differs = (label != label[leader]) & (label != 0)
    dissenter, holder = first(differs), first(held_out)
    cases = [held_out, holder < count, dissenter < count, leader != np.arange(count)]
    status = np.select(cases, [Status.kept, Status.leak, Status.conflict, Status.duplicate], 0)
    other = np.select(cases[:3], [leader, holder, np.where(differs, leader, dissenter)], leader)
    return status, other


def drop_duplicates(
    ledger: Ledger,
    labelling: Labelling,
    recipe: Recipe,
    full_hashes: Mapping[ContentHash, ContentHash],
) -> Copies:
    high, low = ledger.contents()
    replace_hashes(high, low, full_hashes)
    hashed = np.flatnonzero(ledger.kept & ((high != 0) | (low != 0))).astype(np.int32)
    inputs = hashed[repeated(fold(high, low)[hashed])]
    if not len(inputs):
        return Copies(inputs, inputs)
    inputs = ledger.by_source(inputs)
    label = ledger.joint_hash("mask_hash")[inputs]
    if labelling.task != "mask":
        label += class_signatures(ledger, labelling, inputs)
    # A labelled copy is worth more than an unlabelled one, whatever their names.
    order = np.lexsort((label == 0, low[inputs], high[inputs]))
    inputs, label = inputs[order], label[order]
    starts, sizes = find_runs(high[inputs], low[inputs])
    leader = np.repeat(starts, sizes)
    held_out = ledger.held_out[inputs]
    status, other = judge_copies(leader, label, held_out)

    sources = ledger.pick("source", inputs)
    dropping = recipe.source.duplicates == "drop"
    _tell_of_copies(ledger, sources, status, other, dropping)
    _tell_of_held_out(ledger, inputs[held_out], leader[held_out], label[held_out])
    disputed = (
        (status == Status.leak) & (label != label[other]) & (label != 0) & (label[other] != 0)
    )
    names = _label_names(labelling, inputs, recipe)
    _tell_of_disputed_leaks(ledger, sources, names, np.flatnonzero(disputed), other)
    if dropping:
        _record(ledger, inputs, sources, names, status, other, disputed)
        _warn_of_lost_columns(ledger, recipe, inputs, sources, status, other)
    stays = ledger.kept[inputs]
    inputs, leader = inputs[stays], leader[stays]
    starts, sizes = find_runs(leader)
    originals = np.repeat(inputs[starts], sizes)
    return Copies(inputs[inputs != originals], originals[inputs != originals])


def class_signatures(ledger: Ledger, labelling: Labelling, inputs: np.ndarray) -> np.ndarray:
    """Equal for equal labels or sets of labels. 0 for none."""
    wanted = np.zeros(len(ledger), bool)
    wanted[inputs] = True
    pairs = wanted[labelling.owners]
    signatures = np.zeros(len(ledger), np.uint64)
    np.add.at(signatures, labelling.owners[pairs], mix(labelling.ids[pairs] + 1))
    return signatures[inputs]


def _label_names(labelling: Labelling, inputs: np.ndarray, recipe: Recipe) -> Callable[[int], str]:
    """What the input at a place is labelled, in words."""

    def words(place: int) -> str:
        if labelling.annotations:
            return f"has other {labelling.annotations.plural}"
        if labelling.task == "mask":
            return "has another mask"
        if recipe.columns.pair:
            return "has another pair" + " or label" * (labelling.task != "none")
        start, stop = np.searchsorted(owners, [inputs[place], inputs[place] + 1])
        return f"is labelled {listed([labelling.classes[id_] for id_ in ids[start:stop]])}"

    order = np.argsort(labelling.owners, kind="stable")
    owners, ids = labelling.owners[order].astype(inputs.dtype), labelling.ids[order]
    return words


def _record(
    ledger: Ledger,
    inputs: np.ndarray,
    sources: list[str],
    names: Callable[[int], str],
    status: np.ndarray,
    other: np.ndarray,
    disputed: np.ndarray,
) -> None:
    ledger.status[inputs] = status
    for place in np.flatnonzero(status != Status.kept).tolist():
        input_, original = int(inputs[place]), int(other[place])
        reason = f"same content as {sources[original]}"
        if status[place] == Status.leak:
            reason += f", which is in {ledger.named_splits[ledger.named_split[inputs[original]]]}"
            reason += f" and {names(original)}: the labels differ" if disputed[place] else ""
        elif status[place] == Status.conflict:
            reason += f", which {names(original)}"
        ledger.reasons[input_] = reason
        ledger.others[input_] = sources[original]


def _tell_of_disputed_leaks(
    ledger: Ledger,
    sources: list[str],
    names: Callable[[int], str],
    places: np.ndarray,
    other: np.ndarray,
) -> None:
    if len(places):
        one, held = places[0], other[places[0]]
        is_alike = names(one) == names(held)
        and_other = f" than {sources[held]}" if is_alike else f", and {sources[held]} {names(held)}"
        ledger.warn(
            "conflict",
            f"Found {counted(len(places), 'input')} in {TRAIN} with the same content as a held-out "
            f"one, under a different label: {sources[one]} {names(one)}{and_other}. Check the "
            "held-out label, which stays as it is.",
        )


def _tell_of_copies(
    ledger: Ledger, sources: list[str], status: np.ndarray, other: np.ndarray, dropping: bool
) -> None:
    cases = [
        (Status.duplicate, "the same content as another", "One copy of each is kept"),
        (
            Status.conflict,
            "the same content as another that is labelled differently",
            "No copy is kept: mend the labels to use them",
        ),
        (
            Status.leak,
            "content that is also in a held-out split",
            f"The copies in {TRAIN} are left out, so that evaluation is on unseen data. Remove "
            "them from the source to end this warning",
        ),
    ]
    for case, problem, outcome in cases:
        places = np.flatnonzero(status == case)
        if len(places):
            tell = ledger.note if case == Status.duplicate else ledger.warn
            tell(
                case.name,
                f"Found {counted(len(places), 'input')} with {problem}, such as "
                f"{sources[places[0]]} and {sources[other[places[0]]]}. "
                + (
                    f"{outcome}. skipped.csv lists them."
                    if dropping
                    else 'All stay, because source.duplicates is "keep".'
                ),
            )


def _tell_of_held_out(
    ledger: Ledger, inputs: np.ndarray, content: np.ndarray, label: np.ndarray
) -> None:
    """Held-out splits lose nothing, so the user must hear what is wrong in them."""
    starts, sizes = find_runs(content)
    leader = np.repeat(starts, sizes)
    split = ledger.named_split[inputs]
    crosses = split != split[leader]
    differs = (label != label[leader]) & (label != 0)
    repeats = (leader != np.arange(len(inputs))) & ~crosses & ~differs
    for topic, where, problem in [
        ("leak", crosses, "content that is also in another held-out split"),
        ("conflict", differs, "the same content as another that is labelled differently"),
        ("duplicate", repeats, "the same content as another in its split"),
    ]:
        if where.any():
            place = where.argmax()
            one, two = ledger.pick("source", inputs[[place, leader[place]]])
            (ledger.note if topic == "duplicate" else ledger.warn)(
                topic,
                f"Found {counted(int(where.sum()), 'held-out input')} with {problem}, such as "
                f"{one} and {two}. A split that the source holds out is never changed: remove "
                "them there if they should not count.",
            )


def _warn_of_lost_columns(
    ledger: Ledger,
    recipe: Recipe,
    inputs: np.ndarray,
    sources: list[str],
    status: np.ndarray,
    other: np.ndarray,
) -> None:
    """Five captions of one photo are five rows of one content, and the user likely wants all."""
    if not recipe.columns.keep:
        return
    values = ledger.pick("kept", inputs)
    places = [
        i for i in np.flatnonzero(status == Status.duplicate) if values[i] != values[other[i]]
    ]
    if places:
        ledger.warn(
            "duplicate",
            f"The kept columns of {counted(len(places), 'dropped duplicate')} differ from those of "
            f"the copy that stays, as with {sources[places[0]]}. To store every row, use "
            "--set source.duplicates=keep.",
        )
