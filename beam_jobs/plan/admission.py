"""Whether what Ingest found can become a dataset at all."""

import math
import re
from collections import Counter
from collections.abc import Callable
from typing import cast

import numpy as np
import pyarrow.compute as pc

from beam_jobs.errors import BuildError, UsageError
from beam_jobs.media.medium import medium_of
from beam_jobs.media.sniff import NOT_READ
from beam_jobs.model import Kind, Status
from beam_jobs.plan import columns
from beam_jobs.plan.ledger import Ledger
from beam_jobs.plan.runs import count_distinct
from beam_jobs.recipe import Recipe
from beam_jobs.wording import counted

REJECTIONS_ALWAYS_ALLOWED = 10

_REASONS_SHOWN = 3


def find_kind(ledger: Ledger) -> Kind:
    """The one kind of media among the usable inputs."""
    require_inputs(ledger)
    codes, names = ledger.encode("kind")
    kept = ledger.kept
    counts = np.bincount(codes[kept], minlength=len(names))
    found = {name: code for code, name in enumerate(names.to_pylist()) if counts[code]}
    if len(found) == 1:
        return cast(Kind, next(iter(found)))
    kinds = sorted(found)
    held = (
        f"{counted(counts[found[kind]], medium_of(kind).file_noun)} (such as "
        f"{ledger.source_of((kept & (codes == found[kind])).argmax())})"
        for kind in kinds
    )
    raise UsageError(
        f"The source holds both {' and '.join(held)}, and a dataset holds one kind. "
        f"Choose with {' or '.join(f'--set source.kind={kind}' for kind in kinds)}."
    )


def require_inputs(ledger: Ledger) -> None:
    if not len(ledger):
        raise BuildError("The source holds no inputs. Check its path, or what yields its rows.")
    if not ledger.kept.any():
        unusable = ledger.status != Status.ignored
        inputs = np.flatnonzero(unusable) if unusable.any() else np.arange(len(ledger))
        raise BuildError(
            f"No usable audio or image is left of {counted(len(ledger), 'input')}:\n"
            f"{_commonest_reasons(ledger, inputs)}\n"
            "Check the source's path, and the recipe's [source] and [columns]."
        )


def reject_odd_shapes(ledger: Ledger, recipe: Recipe) -> None:
    """Deep images keep their channels, and pairs their scale. A batch needs one of each."""
    if recipe.image.dtype != "uint8":
        channels = columns.lengths(ledger.rows["sums"])[ledger.first_row]
        _reject_minority(
            ledger,
            channels,
            lambda own, usual: (
                f"it has {counted(int(own), 'channel')}, and the others have "
                f"{usual}: choose channels that all have with image.bands"
            ),
        )
    if recipe.columns.pair:
        _reject_minority(
            ledger,
            ledger.numbers("pair_scale"),
            lambda own, usual: (
                f"its pair's sides are {own:.3g} times its own, and the others' "
                f"{usual:.3g} times: resize it, or build a dataset for each scale"
            ),
        )


def _reject_minority(
    ledger: Ledger, values: np.ndarray, reason: Callable[[float, float], str]
) -> None:
    distinct, counts = count_distinct(values[ledger.kept])
    usual = distinct[counts.argmax()]
    for input_ in np.flatnonzero(ledger.kept & (values != usual)).tolist():
        ledger.reject(input_, reason(values[input_], usual))


def check_rejections(ledger: Ledger, recipe: Recipe) -> None:
    """Fails where so many inputs are rejected that the cause is likely a mistake."""
    require_inputs(ledger)
    rejected = np.flatnonzero(ledger.status == Status.rejected)
    if not len(rejected):
        return
    tried = np.count_nonzero(ledger.status != Status.ignored)
    limit = recipe.source.max_rejected_fraction
    share = len(rejected) / tried
    found = f"{len(rejected):,} of {counted(int(tried), 'input')} ({share:.1%}) cannot be used"
    if share > limit and (limit == 0 or len(rejected) > REJECTIONS_ALWAYS_ALLOWED):
        enough = min(math.floor(share * 100) + 1, 100) / 100
        raise BuildError(
            f"{found}, and source.max_rejected_fraction allows {limit:g}:\n"
            f"{_commonest_reasons(ledger, rejected)}\n"
            "Mend them, leave them out with source.exclude, or build without them with "
            f"--set source.max_rejected_fraction={enough:g}."
        )
    source, reason = _explain(ledger, rejected[:1])[0]
    ledger.warn(
        "rejected",
        f"{found}, such as {source}: {reason.rstrip('.')}. skipped.csv lists them all. "
        "Mend them, or leave them out with source.exclude.",
    )


def tell_of_unread_formats(ledger: Ledger) -> None:
    """Files that are ignored as no media, although they are some."""
    unread = columns.numbers(pc.match_substring(ledger.rows["reason"], NOT_READ))[ledger.first_row]
    if len(inputs := np.flatnonzero(unread & (ledger.status == Status.ignored))):
        source, reason = _explain(ledger, inputs[:1])[0]
        tell = ledger.warn if 10 * len(inputs) > ledger.kept.sum() else ledger.note
        tell(
            "unread_format", f"Left out: {counted(len(inputs), 'file')} such as {source}, {reason}."
        )


def _explain(ledger: Ledger, inputs: np.ndarray) -> list[tuple[str, str]]:
    found = zip(
        inputs.tolist(), ledger.pick("source", inputs), ledger.pick("reason", inputs), strict=True
    )
    return [(source, ledger.reasons.get(i) or reason or "") for i, source, reason in found]


def _commonest_reasons(ledger: Ledger, inputs: np.ndarray) -> str:
    """One example of each of the commonest causes. Names and figures do not make a new cause."""
    causes: Counter[str] = Counter()
    example: dict[str, str] = {}
    for source, reason in sorted(_explain(ledger, inputs)):
        cause = " ".join(word for word in reason.split() if not re.search(r"[\d/]|\.\w", word))
        causes[cause] += 1
        example.setdefault(cause, f"{source}: {reason}")
    return "\n".join(
        f"  {example[cause]}" + (f" (and {count - 1:,} more like it)" if count > 1 else "")
        for cause, count in causes.most_common(_REASONS_SHOWN)
    )
