"""A dataset's small features as NumPy columns, scanned once for each stored split."""

import ctypes
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ..errors import unknown
from ..format.features import Feature, features_of
from ..format.identity import check_shards
from ..format.manifest import Manifest
from ..format.shards import Shard, foreign, list_shards, load_index, stat_shard
from ..format.transform import Fitted
from ..log_mel import LogMel
from ..metadata import Metadata, Parts
from .columns import Spans
from .memo import Arrays, pack_texts, remembered, unpack_texts
from .scan import side_by_side, small_features, stored_media

# Strings of any length, where NumPy has them.
_TEXT = getattr(np.dtypes, "StringDType", lambda: str)()
# A table's other arrays: the values of a column's lists end to end, and what its codes stand for.
_VALUES, _TEXTS = "\0values", "\0texts"
PIXELS = "\0pixels"
"""A list beside that of `mask`: the size of each class in it."""


def class_column(manifest: Manifest) -> str | None:
    """The feature that `classes` and their counts are of."""
    usual = ("box_labels", "mask", "labels", "label")
    return next((n for n in usual if manifest["features"].get(n, {}).get("type") == n), None)


def _stored_shards(data: Metadata, split: str) -> list[Shard]:
    return [shard for shard in list_shards(data._folder, data._stored, [split]) if shard.examples]


def derived(data: Metadata, splits: list[str], what: Any, make: Callable[[], Arrays]) -> Arrays:
    """What follows from some stored splits, from memory or from the disk if it is there."""
    known = data._derived.get()
    if (name := repr((splits, what))) not in known:
        shards = [shard for split in splits for shard in _stored_shards(data, split)]

        def check_and_make() -> Arrays:
            check_shards(shards, data._checked_shards)
            return make()

        # A record's head has no checksum, so what came from a damaged file must not outlive it.
        versions = [stat.version for stat in data._folder.map(stat_shard, shards)]
        files = [[shard.crc32c for shard in shards], versions]
        known[name] = remembered([data._stored["fingerprint"], name, files], check_and_make)
    return known[name]


def checked_shards(data: Metadata, split: str) -> list[Shard]:
    """For a `make` of `derived`."""
    return [data._checked_shards[shard.file] for shard in _stored_shards(data, split)]


def _bytes(spans: Spans) -> Iterator[bytes]:
    return map(ctypes.string_at, spans.addresses.tolist(), spans.sizes.tolist())


def _decode(name: str, feature: Feature, spans: Spans, with_values: bool) -> Arrays:
    if feature.dtype == "string":
        return {name: np.array(list(_bytes(spans)), object)}
    is_int = feature.dtype == "int64"
    counts = spans.ints(0)[1] if is_int else (spans.sizes // 4).astype(np.int32)
    if feature.form != "fixed" and not with_values:
        return {f"{name}_length": counts}
    if is_int:
        padded = spans.ints(int(counts.max(initial=0)))[0]
        values = padded[np.arange(padded.shape[1]) < counts[:, None]]
    else:
        values = np.frombuffer(b"".join(_bytes(spans)), "<f4")
    if feature.form != "fixed":
        return {f"{name}_length": counts, name + _VALUES: values}
    column = np.full(len(counts), feature.stand_in, feature.dtype)
    column[counts > 0] = values
    return {name: column} | ({f"{name}_present": counts > 0} if feature.companion(name) else {})


def _scan_columns(manifest: Manifest, shards: list[Shard]) -> Arrays:
    stored, kind = features_of(manifest["features"]), manifest["kind"]
    small = {
        name: feature
        for name, feature in stored.items()
        if not feature.is_packed and name != "image_shape"
        if feature.holds_classes or not feature.belongs_to
    }
    scored = Fitted.of(manifest).z_score if manifest.get("transform") else {}

    def decode(spans: Mapping[str, Spans], media_bytes: np.ndarray) -> Arrays:
        columns: Arrays = {}
        for name, feature in small.items():
            columns |= _decode(name, feature, spans[name], feature.holds_classes or name in scored)
            if feature.belongs_to:
                columns[f"{feature.belongs_to}_length"] = columns[f"{name}_length"]
        if stored[kind].form == "sequence":
            columns[f"{kind}_length"] = (media_bytes // stored[kind].frame_bytes).astype(np.int32)
        return columns

    def scan(shard: Shard) -> list[Arrays]:
        found = [decode(*chunk) for chunk in small_features(shard, small, stored[kind].key or kind)]
        if class_column(manifest) == "label":
            labels = np.concatenate([chunk["label"] for chunk in found])
            if not np.array_equal(labels, load_index(shard)["label"]):
                raise foreign(shard)
        return found

    none = np.empty(0, np.int64)
    chunks = [decode(dict.fromkeys(small, Spans(none, none)), none)]
    chunks += [chunk for found in side_by_side(scan, shards) for chunk in found]
    table = {name: np.concatenate([chunk.pop(name) for chunk in chunks]) for name in [*chunks[0]]}
    for name in [name for name, feature in small.items() if feature.dtype == "string"]:
        codes: dict[bytes, int] = {}
        table[name] = np.array([codes.setdefault(t, len(codes)) for t in table[name]], np.int32)
        table[name + _TEXTS] = pack_texts([text.decode(errors="replace") for text in codes])
    if manifest["features"].get("log_mel", {}).get("type") == "log_mel":
        front_end = LogMel.of(manifest["features"]["log_mel"])
        lengths, places = np.unique(table["audio_length"], return_inverse=True)
        frames = np.array([*map(front_end.frame_count, lengths.tolist())], np.int32)
        table["log_mel_length"] = frames[places]
    return table


def _scan_masks(manifest: Manifest, shards: list[Shard]) -> Arrays:
    mask, classes = features_of(manifest["features"])["mask"], len(manifest["classes"])
    is_counted = np.arange(classes) != manifest["features"]["mask"].get("ignore_index")

    def scan(shard: Shard) -> list[np.ndarray]:
        found = []
        for media in stored_media(shard, {"mask": mask}):
            pixels = np.bincount(media["mask"][:, 0], minlength=classes)[:classes] * is_counted
            found.append(np.stack([np.flatnonzero(pixels), pixels[pixels > 0]]))
        return found

    masks = [found for some in side_by_side(scan, shards) for found in some]
    ids, pixels = np.concatenate([np.empty((2, 0), np.int64), *masks], axis=1)
    lengths = np.array([found.shape[1] for found in masks], np.int32)
    table = {"mask_length": lengths, f"{PIXELS}_length": lengths}
    return table | {"mask" + _VALUES: ids, PIXELS + _VALUES: pixels}


class Columns(Mapping[str, np.ndarray]):
    """The columns of some records in stored order, by name. Each look-up gives a new array.

    A list of classes is multi-hot. Of any other list there is only `NAME_length`.
    """

    def __init__(self, data: Metadata, parts: Parts) -> None:
        self._data, self.parts = data, parts
        self.features = features_of(data.features)
        self.sizes = [
            data._stored["splits"][split]["examples"] if rows is None else len(rows)
            for split, rows in parts.items()
        ]
        self.size = sum(self.sizes)

    def _table(self, split: str, name: str = "") -> Arrays:
        data = self._data
        is_of_masks = name in ("mask", PIXELS) and self.features["mask"].holds_classes
        scan = _scan_masks if is_of_masks else _scan_columns
        what = "masks" if is_of_masks else "columns"
        return derived(data, [split], what, lambda: scan(data._stored, checked_shards(data, split)))

    def _names(self) -> list[str]:
        stored = self._table(next(iter(self.parts)))
        names = [name for name in stored if "\0" not in name]
        names += [n for n, f in self.features.items() if f.holds_classes and n + _VALUES in stored]
        return list(dict.fromkeys([*names, "split"]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __contains__(self, name: object) -> bool:
        return name in self._names()

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise unknown("column", name, self._names())
        if self.is_text(name):
            return np.array(self.texts(name), _TEXT)[self.codes(name)]
        if name + _VALUES not in self._table(next(iter(self.parts))):
            return self.taken([self._table(split)[name] for split in self.parts])
        hot = np.zeros((self.size, len(self._data.classes)), bool)
        hot[self.lists(name)] = True
        return hot

    def taken(self, wholes: list[np.ndarray]) -> np.ndarray:
        """These records' values, given those of each stored split."""
        pairs = zip(wholes, self.parts.values(), strict=True)
        return np.concatenate([whole if rows is None else whole[rows] for whole, rows in pairs])

    def present(self, name: str) -> np.ndarray:
        """Of a column of numbers: whether each record has a value."""
        if f"{name}_present" in self:
            return self[f"{name}_present"]
        return ~np.isnan(self[name])

    def is_text(self, name: str) -> bool:
        return self.features[name].dtype == "string" if name in self.features else name == "split"

    def codes(self, name: str) -> np.ndarray:
        """Of a column of text: each record's place in `texts`."""
        if name not in self.features:
            return np.repeat(np.arange(len(self.parts)), self.sizes)
        wholes = [self._table(split)[name] for split in self.parts]
        starts = np.cumsum([0, *(whole.max(initial=-1) + 1 for whole in wholes[:-1])])
        return self.taken(wholes) + np.repeat(starts, self.sizes)

    def texts(self, name: str) -> list[str]:
        """The distinct values of each stored split in turn, whichever of its records are taken."""
        if name not in self.features:
            return list(self.parts)
        return [t for split in self.parts for t in unpack_texts(self._table(split)[name + _TEXTS])]

    def lists(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """(owners, values): record `owners[i]` has `values[i]`. A label of -1 is left out."""
        if name == "label":
            labels = self[name]
            return np.flatnonzero(labels >= 0), labels[labels >= 0]
        tables, values = [self._table(split, name) for split in self.parts], []
        lengths = [table[f"{name}_length"] for table in tables]
        for table, counts, rows in zip(tables, lengths, self.parts.values(), strict=True):
            found = table[name + _VALUES]
            if rows is not None:
                found = found[np.repeat(np.bincount(rows, minlength=len(counts)) > 0, counts)]
            values.append(found)
        return np.repeat(np.arange(self.size), self.taken(lengths)), np.concatenate(values)

    def originals(self) -> np.ndarray:
        """Whether each is its example's first record: copy 0, unless the build kept no original."""
        copies = self["copy"]
        if not copies.any():
            return copies == 0
        sources = self.codes("source")
        first = np.full(sources.max() + 1, copies.max())
        np.minimum.at(first, sources, copies)
        return copies == first[sources]

    def chosen(self, wanted: np.ndarray) -> Parts:
        """The parts that hold the records for which `wanted` is true."""
        parts: Parts = {}
        pieces = np.split(wanted, np.cumsum(self.sizes)[:-1])
        for (split, rows), piece in zip(self.parts.items(), pieces, strict=True):
            if rows is not None:
                parts[split] = rows[piece]
            else:
                parts[split] = None if piece.all() else np.flatnonzero(piece)
        return parts
