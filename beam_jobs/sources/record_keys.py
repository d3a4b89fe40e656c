"""What the keys of a TFRecord's records mean, where another tool wrote them.

Model Garden's label is image/class/synset, else image/class/text, else image/class/label. A box's
is image/object/class/text, else image/object/class/label by a .pbtxt label map.
"""

import functools
import itertools
import posixpath
from collections.abc import Iterator, Sequence
from typing import Any

from beam_jobs.annotations import Objects
from beam_jobs.errors import BuildError
from beam_jobs.media.sniff import sniff_kind
from beam_jobs.model import Notice
from beam_jobs.sources.files import File
from beam_jobs.sources.names import as_utf8, quoted
from beam_jobs.sources.objects import records, uses
from beam_jobs.sources.objects.layout import photo_of
from beam_jobs.sources.roles import find_column
from beam_jobs.sources.source import Source
from beam_jobs.sources.tfrecords import Record, read_tfrecord, wav_head

Row = dict[str, Any]

_MASK = "image/segmentation/class/encoded"
_NAMES = ("image/filename", "file_name", "filename")
_RECORDS_SEARCHED_FOR_BOXES = 100
_RATES = ("sample_rate", "sampling_rate", "audio/sample_rate")


class Keys:
    """Model Garden's, or any: the usual names of columns apply."""

    classes: Sequence[str] = ()

    def __init__(self, source: Source) -> None:
        self.source, self.recipe = source, source.recipe
        self.notices: list[Notice] = []
        self._ids: dict[Any, Any] = {}

    def defaults(self) -> dict[str, Any]:
        """Media that was stored for training is not shrunk again."""
        part = self.source.part
        first = next(read_tfrecord(part.files.file(self.source.path, ""), part.scratch), None)
        has_mask = first and _MASK in first.values and self.recipe.columns.mask is None
        heads = (
            (first.data[first.values[key][1][0][0] :] for key in first.media_keys())
            if first
            else ()
        )
        is_image = self.recipe.source.kind != "audio" and "image" in map(sniff_kind, heads)
        shrinks = {"image.short_side_px": 0} if is_image and not self.recipe.image.size_px else {}
        return shrinks | ({"columns.mask": _MASK} if has_mask else self._object_defaults())

    def _object_defaults(self) -> dict[str, Any]:
        """ImageNet's records have boxes beside their class, and are for classification."""
        part, recipe = self.source.part, self.recipe
        if uses.other_reading(recipe) or "boxes" in recipe.columns.keep:
            return {}
        every = read_tfrecord(part.files.file(self.source.path, ""), part.scratch)
        keys, is_detection = set[str](), False
        for record in itertools.islice(every, _RECORDS_SEARCHED_FOR_BOXES):
            keys.update(key for key in record.values if key != records.MASKS or record.size_of(key))
            is_detection = "image/encoded" in keys and not self._label(dict.fromkeys(keys, 0))
            if not is_detection or {records.XMIN, records.MASKS} <= keys:
                break
        if records.XMIN not in keys or not (is_detection or uses.asks_for_objects(recipe)):
            return {}
        if uses.needs_outlines(recipe) and records.MASKS not in keys:
            raise uses.no_outlines(recipe, self.source.path)
        if recipe.boxes.keypoints:
            raise uses.no_keypoints(self.source.path)
        is_named = uses.paints_mask(recipe) and self._label_map
        classes = uses.mask_classes([*self._label_map.values()]) if is_named else {}
        return uses.box_defaults(recipe) | classes

    @functools.cached_property
    def _label_map(self) -> dict[int, str]:
        """The one beside the records, or in the folder above."""
        here = posixpath.dirname(self.source.path)
        for folder in (here, posixpath.dirname(here))[: 1 + (here != self.source.part.root)]:
            names = [
                n for n in self.source.part.files.list_names(folder)[1] if n.endswith(".pbtxt")
            ]
            texts = ("\n".join(t for _, t in self.source.lines(f"{folder}/{n}")) for n in names)
            maps = [found for found in map(records.label_map, texts) if found]
            if any(other != maps[0] for other in maps):
                raise BuildError(f"{as_utf8(folder)} has label maps that differ. Keep one there.")
            if maps:
                return maps[0]
        return {}

    def declared_classes(self) -> Sequence[str]:
        is_mapped = self.recipe.columns.boxes and not self.classes
        return list(dict.fromkeys(self._label_map.values())) if is_mapped else self.classes

    def has_objects(self, record: Record) -> bool:
        """Unless the recipe names a key of the record itself, as it would a table's column."""
        if uses.paints_mask(self.recipe):
            return uses.SEGMENTATION not in record.values
        return self.recipe.columns.boxes == uses.BOXES and not self.recipe.boxes.format

    def objects(self, record: Record) -> Objects:
        """Raises `Rejected`."""
        return records.garden_objects(record, self._label_map, uses.uses_outlines(self.recipe))

    def row(self, record: Record, cells: Row) -> Row | str:
        """Or why the record is ignored."""
        key = self._media_key(record, cells)
        rate_hz = next((cells[name] for name in _RATES if name in cells), None)
        if key and not isinstance(cells.get(key), File):
            is_given = "audio.sample_rate_hz" in self.recipe._given
            rate_hz = self.rate_of(key) or rate_hz or is_given * self.recipe.audio.sample_rate_hz
            if isinstance(rate_hz, int) and rate_hz > 0 and record.values[key][0] != "bytes":
                cells[key] = record.file(
                    key, "", wav_head(rate_hz, 1, record.values[key][0] == "floats")
                )
            elif record.values[key][0] == "bytes":
                cells[key] = record.file(key)
        if key and isinstance(file := cells.get(key), File):
            if isinstance(name := next((cells[n] for n in _NAMES if n in cells), None), str):
                file.name += f"/{posixpath.basename(name)}"
            cells["path"] = file
            if self.has_objects(record):
                cells.setdefault("group", photo_of(file.name))
        return self._label(cells) | cells

    def rate_of(self, key: str) -> int | None:
        return None

    def _media_key(self, record: Record, cells: Row) -> str | None:
        if self.recipe.columns.path:
            return find_column(self.recipe.columns.path, record.values)
        masks = (_MASK, self.recipe.columns.mask)
        files = [key for key, cell in cells.items() if isinstance(cell, File) and key not in masks]
        usual = (
            key for key in ("image/encoded", "image", "audio", "speech") if key in record.values
        )
        return next(usual, files[0] if len(files) == 1 else None)

    def _label(self, cells: Row) -> Row:
        keys = (f"image/class/{name}" for name in ("synset", "text", "label"))
        label = next((cells[key] for key in keys if cells.get(key) not in (None, "")), None)
        id_ = cells.get("image/class/label")
        if isinstance(label, str) and self._ids.setdefault(label, id_) != id_ and not self.notices:
            message = (
                f"Two ids in image/class/label have the name {quoted(label)}, and are one class. "
                'To keep them apart, set columns.label = "image/class/label".'
            )
            self.notices.append(Notice("warning", "tfrecord", message))
        return {} if label is None else {"labels" if isinstance(label, list) else "label": label}


class TfdsKeys(Keys):
    def __init__(self, source: Source, features: dict[str, Any], folder: str) -> None:
        super().__init__(source)
        self._features = dict(_leaves(features, ""))
        labels = [k for k, f in self._features.items() if "classLabel" in f and "/" not in k]
        asked = self.recipe.columns.label or self.recipe.columns.labels
        self._key = next((k for k in (asked or "label", *labels[: not asked]) if k in labels), None)
        names = f"{folder}/{self._key}.labels.txt"
        if self._key and source.has(names):
            self.classes = [line for _, line in source.lines(names)]

    def defaults(self) -> dict[str, Any]:
        rates = [rate for key in self._features if (rate := self.rate_of(key))]
        texts = [key for key in ("text", "sentence") if key in self._features and not self._key]
        return (
            super().defaults()
            | ({"audio.sample_rate_hz": rates[0]} if rates else {})
            | ({"columns.keep": {texts[0]: "string"}} if texts else {})
        )

    def rate_of(self, key: str) -> int | None:
        return int(self._features.get(key, {}).get("audio", {}).get("sampleRate", 0)) or None

    def _label(self, cells: Row) -> Row:
        if self._key is None:
            return {}
        is_list = self._features[self._key].get("is_list")
        ids = cell if isinstance(cell := cells.pop(self._key, []), list) else [cell]
        names = [self.classes[i] if i < len(self.classes) else i for i in ids if i >= 0]
        value = names if is_list else next(iter(names), None)
        return {self._key: value, "labels" if is_list else "label": value}


def _leaves(feature: dict[str, Any], key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if "featuresDict" in feature:
        for name, inner in feature["featuresDict"].get("features", {}).items():
            yield from _leaves(inner, f"{key}/{name}".removeprefix("/"))
    elif "sequence" in feature:
        for name, leaf in _leaves(feature["sequence"].get("feature", {}), key):
            yield name, leaf | {"is_list": True}
    else:
        yield key, feature
