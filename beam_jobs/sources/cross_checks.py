"""What only all the sources together can tell."""

from collections.abc import Iterable

from beam_jobs.errors import UsageError
from beam_jobs.model import Kind, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.names import as_utf8, columns_sentence, quoted
from beam_jobs.sources.patterns import exclusion_reason
from beam_jobs.sources.sampling import Sample
from readers.validation import suggest

_LOSSES = {
    "label": "it is unlabelled",
    "labels": "it is unlabelled",
    "group": "its examples have no group",
    "split": "its examples count as training examples",
    "mask": "its images have no masks",
    "boxes": "its images have no boxes",
    "box_labels": "its boxes have no classes of their own",
    "box_crowd": "none of its boxes is a crowd",
    "events": "its recordings have no events",
    "start_s": "its clips start at 0",
    "end_s": "its clips run to their end",
    "duration_s": "its clips run to their end",
    "keep": "that value is missing for its examples",
}
_USUALLY_UNKNOWN = ("label", "labels", "keep", "group", "boxes", "box_labels", "box_crowd")


def common_kind(samples: list[Sample]) -> Kind | None:
    kinds = {kind: (s.path, name) for s in reversed(samples) for kind, name in s.kinds.items()}
    if len(kinds) > 1:
        places = " and ".join(dict.fromkeys(as_utf8(path) for path, _ in kinds.values()))
        raise UsageError(
            f"{places}: there are both audio ({kinds['audio'][1]}) and images "
            f"({kinds['image'][1]}), and a dataset holds one kind. Choose with "
            "--set source.kind=audio or --set source.kind=image."
        )
    return "audio" if "audio" in kinds else "image" if kinds else None


def check_missing_columns(samples: list[Sample], recipe: Recipe) -> list[Notice]:
    """A column that no source has is an error. One that only some lack is usual: a test set's."""
    lacking = [_missing(sample) for sample in samples]
    notices = []
    for sample, missing in zip(samples, lacking, strict=True):
        for key, column in missing.items():
            role = key.split(".")[1]
            if all(key in other for other in lacking) or role in ("mask", "pair"):
                raise _no_column(sample, key, column, recipe)
            reader = sample.sources[0].reader
            if (
                role == "path"
                or role in reader.roles.given
                or (role == "split" and reader.part.split)
            ):
                continue
            message = f"{as_utf8(sample.path)} has no column {quoted(column)}, so {_LOSSES[role]}."
            is_usual = reader.part.split == "test" and role in _USUALLY_UNKNOWN
            notices.append(Notice("note" if is_usual else "warning", "columns", message))
    return notices


def _missing(sample: Sample) -> dict[str, str]:
    first, *others = (source.reader.roles.missing for source in sample.sources)
    return {key: name for key, name in first.items() if all(key in other for other in others)}


def _no_column(sample: Sample, key: str, column: str, recipe: Recipe) -> UsageError:
    reader = sample.sources[0].reader
    columns = [name for name in reader.columns if name != "stem"] + ["stem"]
    remedy = suggest(column, columns)
    if key == "columns.mask" and reader.part.split == "test":
        remedy += " Every image needs a mask, so build a test set without them on its own."
    elif recipe.source.rows_fn:
        remedy += " If source.rows_fn makes it, have it do so in every row, with None for no value."
    elif not reader.is_table:
        remedy += " A folder gets more columns from source.pattern, or give a table as the source."
    return UsageError(
        f"Recipe key {key} names the column {quoted(column)}, which {as_utf8(sample.path)} "
        f"does not have. {columns_sentence(columns, sample.sources[0].is_numbered)}{remedy}"
    )


def unused_exclusions(reasons: Iterable[str], recipe: Recipe) -> list[Notice]:
    """`reasons` are those of all skipped inputs, since no one part can know this."""
    given = set(reasons)
    return [
        Notice(
            "warning",
            "exclude",
            f"source.exclude {quoted(glob)} left nothing out. It is matched against paths "
            "relative to the source.",
        )
        for glob in recipe.source.exclude
        if exclusion_reason(glob) not in given
    ]
