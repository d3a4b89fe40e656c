"""Fills a batch of arrays from records, in compiled loops that hold no GIL.

It works in two steps, since crops depend on the pictures' sizes, and each face of the reader
draws its own: `find` finds the wanted features, and `fill` decodes them into the batch.
"""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from itertools import pairwise, starmap
from typing import TYPE_CHECKING

import numpy as np

from ..forks import PerProcess
from ..format.features import Feature, plain_feature
from ..format.shards import not_as_described
from ..format.transform import Batch
from ..ops.crops import scaled_layout
from ..order.budget import EngineBudget
from ..request import Request
from . import fields
from .annotations import decode_annotations
from .buffers import Buffers
from .changes.draws import Occasion
from .columns import UNSCALED, Misfit, Spans, decode_column, require
from .images import fill_margins, fill_pictures
from .pixels import fill_planes
from .records import Records

if TYPE_CHECKING:
    from .changes.batch import Changed

_LIST_KINDS = {"bytes": fields.BYTES_LIST, "int": fields.INT_LIST, "float": fields.FLOAT_LIST}


@dataclass(frozen=True)
class Parsed:
    records: Records
    spans: dict[str, Spans]
    sizes_px: np.ndarray
    """Each picture's height and width, if anything is cropped."""
    valid: int
    changed: "Changed | None" = None


def _keys(features: dict[str, Feature]) -> np.ndarray:
    """As `fields.find_spans` takes them."""
    names = [(feature.key or name).encode() for name, feature in features.items()]
    keys = np.zeros((len(names), 2 + max(map(len, names), default=0)), np.int64)
    for key, name, feature in zip(keys, names, features.values(), strict=True):
        key[: 2 + len(name)] = _LIST_KINDS[feature.list_kind], len(name), *name
    return keys


def _channels_first(media: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(media, -1, 1))


class Decoder:
    """Any number of threads may use it at once. It can be forked and pickled."""

    def __init__(self, request: Request, budget: EngineBudget) -> None:
        options = request.options
        self._changes = None
        if options.ops or options.duration_s:
            # It brings every operation, which a plain read does without.
            from .changes.batch import Changes

            self._changes = Changes(request)
        wanted = request.features | request.sources
        if request.sources:
            wanted["id"] = plain_feature("int")
        if self._changes and self._changes.decodes_pictures:
            raw = {name: replace(f, formats=("raw",)) for name, f in request.pictures.items()}
            request = replace(request, features=request.features | raw)
        self._request, self._budget = request, budget
        self._buffers = Buffers(budget.batches_ahead + 2)
        helpers = max(1, budget.parallel_batches * (budget.threads_for_batch - 1))
        self._helpers = PerProcess(functools.partial(ThreadPoolExecutor, helpers, "shardwright"))
        self._has_label = request.manifest["features"].get("label", {}).get("type") == "label"
        if self._has_label:
            wanted.setdefault("label", plain_feature("label"))
        if request.is_cropped:
            wanted.setdefault("image_shape", plain_feature("shape"))
        self._names, self._keys = list(wanted), _keys(wanted)
        self._scaling = dict.fromkeys(request.features, UNSCALED) | request.media_scaling
        for name in request.pictures.keys() & request.media_scaling:
            values = request.picture_size(name)[1] * request.features[name].channels
            means, factors = self._scaling[name]
            self._scaling[name] = np.resize(means, values), np.resize(factors, values)

    def find(self, records: Records, occasion: Occasion) -> Parsed:
        """With the changes of `ops` and `duration_s` made."""
        table = np.zeros((2, len(self._names), len(records.numbers)), np.int64)
        with self._naming(records):
            row = fields.find_spans(records.addresses, records.lengths, self._keys, table)
            if row >= 0:
                raise Misfit(row, "it is not a tf.train.Example with such features")
            spans = {name: Spans(table[0, n], table[1, n]) for n, name in enumerate(self._names)}
            sizes_px = np.empty((0, 2), np.int64)
            if self._request.is_cropped:
                sizes_px = spans["image_shape"].ints(2)[0]
                # Crops are worked out in float32, which is exact up to here.
                fits = (
                    (sizes_px > 0) & (sizes_px <= 2**24) & (sizes_px % self._request.grid_px == 0)
                )
                require(fits.all(axis=1), "image_shape is wrong")
            self._check(records, spans)
            if not (self._changes and self._request.sources):
                return Parsed(records, spans, sizes_px, occasion.valid)
            changed = self._changes.change(spans, occasion, self._share)
        spans |= changed.spans
        if self._request.is_cropped:
            sizes_px = spans["image_shape"].ints(2)[0]
        return Parsed(records, spans, sizes_px, occasion.valid, changed)

    def fill(
        self, parsed: Parsed, crops: np.ndarray | None = None, planar: Collection[str] = ()
    ) -> Batch:
        """`crops` are those of `draw_crops`. Media is normalised if asked. Strings are bytes.

        `planar` names the media whose channels come first.
        """
        request, batch = self._request, {}
        layout = parsed.sizes_px if crops is None else np.hstack([parsed.sizes_px, crops])
        with self._naming(parsed.records):
            for name in request.pictures:
                batch[name] = self._pictures(name, parsed.spans[name], layout, name in planar)
            for name, feature in request.features.items():
                if feature.belongs_to == name:
                    batch |= decode_annotations(request, name, parsed.spans, layout, self._buffers)
                elif name not in batch and not feature.belongs_to:
                    spans, scaling = parsed.spans[name], self._scaling[name]
                    batch[name], extra = decode_column(request, name, spans, scaling, self._buffers)
                    if extra_name := feature.companion(name):
                        batch[extra_name] = extra
                    if name in planar:
                        batch[name] = _channels_first(batch[name])
        if self._changes and parsed.changed:
            self._changes.blend(batch, parsed.changed.blends, "image" in planar)
        return batch

    def _pictures(self, name: str, spans: Spans, layout: np.ndarray, is_planar: bool) -> np.ndarray:
        request, scaling = self._request, self._scaling[name]
        feature = request.features[name]
        layout = scaled_layout(np, layout, feature.scale)
        shape = (len(layout), *request.picture_size(name), *feature.frame)
        dtype = "float32" if len(scaling[0]) else feature.in_batch()[1]
        planes = None
        if is_planar and feature.channels == 3 and not feature.is_deep:
            # Bytes are a quarter of the work to rearrange, so they are normalised on the way.
            planes = self._buffers.empty(
                f"{name} planes", (shape[0], 3, shape[1] * shape[2]), dtype
            )
            scaling, dtype = UNSCALED, "uint8"
        out = self._buffers.empty(name, shape, dtype)

        def fill(rows: range) -> None:
            if request.options.crop == "pad":
                fill_margins(feature, layout, scaling, out, rows)
            fill_pictures(feature, spans, layout, scaling, out, rows)
            if planes is not None:
                pixels = out.reshape(len(out), -1)
                fill_planes(pixels, *self._scaling[name], planes, rows.start, rows.stop)

        self._share(fill, len(layout))
        if planes is not None:
            return planes.reshape(-1, 3, *shape[1:3])
        return _channels_first(out) if is_planar else out

    def _share(self, work: Callable[[range], None], count: int) -> None:
        """Shares a batch's rows among threads, where memory allows fewer batches than cores."""
        parts = min(self._budget.threads_for_batch, count)
        edges = [count * part // parts for part in range(parts + 1)]
        own, *others = starmap(range, pairwise(edges))
        helped = [self._helpers.get().submit(work, rows) for rows in others]
        try:
            work(own)
        finally:
            wait(helped)  # They read the records by address.
        for part in helped:
            part.result()

    def _check(self, records: Records, spans: dict[str, Spans]) -> None:
        """Compares the records with whatever else is known of them."""

    def _path(self, records: Records, row: int) -> str:
        return self._request.folder.root

    @contextlib.contextmanager
    def _naming(self, records: Records) -> Iterator[None]:
        try:
            yield
        except Misfit as misfit:
            path = self._path(records, misfit.row)
            raise not_as_described(path, misfit.cause) from misfit.__cause__
