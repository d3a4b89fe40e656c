"""Words and totals for a dataset's boxes or events, for the report and the summary alike."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from beam_jobs.model import ANNOTATION_NOUNS
from readers.format.manifest import Manifest


class Words(NamedTuple):
    one: str
    several: str
    examples: str
    empty: str
    """The examples that have none."""


def words_for(manifest: Manifest) -> Words | None:
    if not all("annotation_counts" in split for split in manifest["splits"].values()):
        return None
    if manifest["kind"] == "image":
        return Words(*ANNOTATION_NOUNS["image"], "images", "backgrounds")
    is_windowed = manifest["recipe"]["audio"].get("window_s")
    return Words(*ANNOTATION_NOUNS["audio"], "windows" if is_windowed else "clips", "negatives")


def totals(manifest: Manifest, key: str) -> list[Any]:
    """Each class's figure, over all splits. Empty if the dataset lacks it."""
    splits: Collection[Mapping[str, Any]] = manifest["splits"].values()
    return list(map(sum, zip(*(split.get(key, ()) for split in splits), strict=True)))


def ranked_classes(manifest: Manifest, fewest: int) -> list[int]:
    """Commonest first. Classes that are only declared are left out, down to `fewest`."""
    counts = totals(manifest, "source_class_counts")
    ranked = sorted(range(len(counts)), key=lambda id_: -counts[id_])
    return ranked[: max(sum(map(bool, counts)), fewest)]


def duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.2f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 60 else f"{seconds:.1f} s"


def overlap_remark(manifest: Manifest) -> str:
    if not (overlap_s := manifest["statistics"].get("overlap_s")):
        return ""
    splits: Collection[Mapping[str, Any]] = manifest["splits"].values()
    covered_s = sum(split["source_duration_s"] for split in splits) - overlap_s
    return (
        "Windows overlap, and each counts in full, with its events. They cover "
        f"{duration(covered_s)} of recordings."
    )
