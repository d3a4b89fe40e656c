"""What the keys of a TFRecord's records mean, by who wrote them."""

import json
import posixpath
from collections.abc import Iterator, Sequence
from typing import Any

from beam_jobs.errors import BuildError
from beam_jobs.media.sniff import sniff_kind
from beam_jobs.model import Notice
from beam_jobs.sources.files import File
from beam_jobs.sources.names import as_utf8, quoted
from beam_jobs.sources.roles import find_column
from beam_jobs.sources.source import Source
from beam_jobs.sources.tfrecords import Record, read_tfrecord, wav_head

Row = dict[str, Any]

_MASK = "image/segmentation/class/encoded"
_NAMES = ("image/filename", "file_name", "filename")
_RATES = ("sample_rate", "sampling_rate", "audio/sample_rate")


def keys_of(source: Source) -> "Keys":
    folder = posixpath.dirname(source.path)
    if "format_version" in (manifest := _json(source, f"{folder}/manifest.json")):
        return OurKeys(source, manifest)
    features = _json(source, f"{folder}/features.json")
    return TfdsKeys(source, features, folder) if "featuresDict" in features else Keys(source)


def _json(source: Source, path: str) -> dict[str, Any]:
    if not source.has(path):
        return {}
    try:
        with source.part.files.open(path) as file:
            found = json.load(file)
    except (ValueError, RecursionError) as error:
        raise BuildError(f"{as_utf8(path)} is not valid JSON ({error}). Copy it again.") from None
    return found if isinstance(found, dict) else {}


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
        return shrinks | ({"columns.mask": _MASK} if has_mask else {})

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


class OurKeys(Keys):
    """Its originals, under their own names, with all that was stored of them."""

    def __init__(self, source: Source, manifest: dict[str, Any]) -> None:
        from readers.errors import DatasetError
        from readers.format.manifest import parse_manifest

        super().__init__(source)
        try:
            parse_manifest(
                json.dumps(manifest).encode(), f"{posixpath.dirname(source.path)}/manifest.json"
            )
        except DatasetError as error:
            raise BuildError(str(error)) from None
        self._features, self._old = manifest["features"], manifest["recipe"]
        self.classes, self._kind = manifest["classes"], manifest["kind"]
        name = posixpath.basename(source.path)
        splits = manifest["splits"].items()
        self._split = next(
            (n for n, s in splits if any(e["file"] == name for e in s["shards"])), None
        )
        self._groups = self._read_groups() if self.recipe.columns.split is False else None

    def _read_groups(self) -> dict[str, str]:
        import pyarrow.parquet as pq

        path = f"{posixpath.dirname(self.source.path)}/inputs.parquet"
        with self.source.part.files.open(path) as file:
            table = pq.read_table(file, columns=["source", "group"]).drop_null()
        return dict(zip(*(column.to_pylist() for column in table), strict=True))

    def defaults(self) -> dict[str, Any]:
        old = self._old
        found = {
            "columns.keep": old["columns"]["keep"],
            "source.duplicates": old["source"]["duplicates"],
        }
        if self._kind == "audio":
            keys = ("sample_rate_hz", "channels", "encoding", "log_mel")
            return found | {
                f"audio.{key}": old["audio"][key] for key in keys if key in old["audio"]
            }
        found["image.channels"] = old["image"]["channels"]
        found |= {} if self.recipe.image.size_px else {"image.short_side_px": 0}
        found |= {"image.encoding": "raw"} if old["image"]["encoding"] == "raw" else {}
        if mask := self._features.get("mask"):
            found |= {"columns.mask": "mask", "source.classes": self.classes}
            found |= {"mask.ignore_index": mask["ignore_index"]}
        return found

    def row(self, record: Record, cells: Row) -> Row | str:
        is_copy = cells.get("copy") and self._old["augment"]["keep_original"]
        if is_copy and self._split == "train":
            return "a copy that rebalancing or augmentation made"
        name, head = str(cells.pop("source", "")), b""
        if audio := self._features.get("audio"):
            head = wav_head(
                audio["sample_rate_hz"], audio["channels"], audio["encoding"] != "pcm16"
            )
        elif self._features["image"]["formats"] == ["raw"]:
            height, width, channels = cells["image_shape"]
            head = b"P%d %d %d 255\n" % (5 if channels == 1 else 6, width, height)
        row: Row = cells | {"path": record.file(self._kind, name, head), "split": self._split}
        if self._groups is not None:
            whole = name.partition("#t=")[0]
            row["group"] = self._groups.get(name) or self._groups.get(whole) or whole
        for role in row.keys() & {"label", "labels"}:
            ids = row[role] if isinstance(row[role], list) else [row[role]]
            names = [self.classes[id_] for id_ in ids if id_ >= 0]
            row[role] = names if role == "labels" else next(iter(names), None)
        for column, kept_type in self._old["columns"]["keep"].items():
            value = row.get(column)
            is_lone = "list" in kept_type and not isinstance(value, list | None)
            row[column] = [value] if is_lone else value
        return row
