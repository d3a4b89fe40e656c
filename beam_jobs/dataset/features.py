"""The manifest's description of each feature, from which a reader knows types and shapes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.media.image import stored
from beam_jobs.recipe import Recipe
from readers.format.example import decode_entries

if TYPE_CHECKING:
    from beam_jobs.plan import Plan


@dataclass(frozen=True)
class Extent:
    """Of some records' shapes: (frames, 1) for audio, (height, width) for images."""

    uniform: tuple[int, int] | None
    largest: int
    """The most frames or pixels in one record."""


def joint_extent(extents: Iterable[Extent]) -> Extent:
    extents = list(extents)
    shapes = {extent.uniform for extent in extents}
    largest = max((extent.largest for extent in extents), default=0)
    return Extent(shapes.pop() if len(shapes) == 1 else None, largest)


def planned_features(rows: pa.Table, plan: "Plan", recipe: Recipe) -> dict[str, dict[str, Any]]:
    """All but the shapes, which augmentation may change."""
    used = rows.select(["stored_format", "kept"]).filter(plan.split_ids >= 0)
    features: dict[str, dict[str, Any]] = {
        "id": {"type": "int"},
        "source": {"type": "string"},
        "copy": {"type": "int"},
    }
    audio = recipe.audio
    if plan.kind == "audio":
        rate = {"sample_rate_hz": audio.sample_rate_hz}
        features["audio"] = {"type": "audio", "encoding": audio.encoding} | rate
        features["audio"]["channels"] = audio.channels
        if audio.log_mel:
            spec = recipe.to_dict()["audio"]["log_mel"]
            features["log_mel"] = {"type": "log_mel", "dtype": "float16"} | spec | rate
    else:
        formats = sorted(pc.unique(used["stored_format"]).to_pylist())
        features["image"] = {"type": "image", "formats": formats, "channels": recipe.image.channels}
        features["image_shape"] = {"type": "shape"}
    if recipe.columns.mask:
        ignored = recipe.mask.ignore_index
        features["mask"] = {"type": "mask", "ignore_index": ignored}
        features["mask"]["bits"] = stored.mask_bits(recipe)
    if plan.label_ids.max(initial=-1) >= 0:
        features["label"] = {"type": "label"}
    if plan.labels_ids is not None:
        features["labels"] = {"type": "labels"}
    return features | _kept_features(used["kept"], recipe)


def add_shapes(manifest: dict[str, Any], extents: dict[str, Extent], recipe: Recipe) -> None:
    """Completes `features` and `splits` from the extent of each split as written."""
    features, whole = manifest["features"], joint_extent(extents.values())
    if manifest["kind"] == "image":
        for name, extent in extents.items():
            manifest["splits"][name]["size_px"] = extent.uniform and list(extent.uniform)
        uniform = extents.get("train", whole).uniform
        features["image"] |= {"size_px": uniform and list(uniform), "max_pixels": whole.largest}
        return
    for name, extent in extents.items():
        manifest["splits"][name]["frames"] = extent.uniform and extent.uniform[0]
    frames = whole.uniform[0] if whole.uniform else None
    features["audio"] |= {"frames": frames, "max_frames": whole.largest}
    if spec := recipe.audio.log_mel:
        from beam_jobs.media.audio.log_mel import frame_count

        features["log_mel"]["frames"] = frames and frame_count(
            frames, recipe.audio.sample_rate_hz, spec
        )


def _kept_features(kept: pa.ChunkedArray, recipe: Recipe) -> dict[str, dict[str, Any]]:
    types = recipe.columns.keep
    missing = dict.fromkeys(types, 0)
    lengths: dict[str, set[int]] = {name: set() for name in types}
    for chunk in kept.chunks if types else ():
        for entries in map(decode_entries, chunk.to_pylist()):
            for name in types:
                missing[name] += name not in entries
                lengths[name].add(len(entries.get(name, ())))
    return {
        name: {
            "type": kept_type,
            "missing": missing[name],
            "length": min(lengths[name])
            if "list" in kept_type and len(lengths[name]) == 1
            else None,
        }
        for name, kept_type in types.items()
    }
