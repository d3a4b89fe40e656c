"""The engine: fills a batch of arrays from records, in compiled loops that hold no GIL.

It works in two steps, since crops depend on the pictures' sizes, and each face of the reader
draws its own: `parse` finds the wanted features, and `fill` decodes them into the batch.
"""

import contextlib
import functools
from collections.abc import Callable, Collection, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np

from ..forks import PerProcess
from ..format.features import Feature, plain_feature
from ..format.shards import Shard, foreign, not_as_described
from ..format.transform import Batch
from ..metadata import Metadata
from ..ops.crops import draw_crops, scaled_layout
from ..order.budget import EngineBudget
from ..request import Request
from . import fields
from .annotations import decode_annotations
from .buffers import Buffers
from .cache import FolderCache, MemoryCache
from .columns import UNSCALED, Misfit, Spans, decode_column, require
from .images import fill_margins, fill_pictures
from .pixels import fill_planes
from .records import LocalSource, Records, Source
from .remote import Fetch, RemoteSource

_LIST_KINDS = {"bytes": fields.BYTES_LIST, "int": fields.INT_LIST, "float": fields.FLOAT_LIST}


def open_source(data: Metadata, request: Request) -> Source:
    if request.options.cache:
        key = tuple(shard.file for shard in request.shards), request.options.cache
        if key not in data._caches:
            data._caches[key] = (MemoryCache if key[1] is True else FolderCache)(request)
        return data._caches[key]
    # Made anew each time, so that a damaged index is noticed.
    return (RemoteSource if request.folder.is_remote else LocalSource)(request.shards)


@dataclass(frozen=True)
class Parsed:
    records: Records
    spans: dict[str, Spans]
    sizes_px: np.ndarray
    """Each picture's height and width, if anything is cropped."""


def _keys(features: dict[str, Feature]) -> np.ndarray:
    """As `fields.find_spans` takes them."""
    names = [(feature.key or name).encode() for name, feature in features.items()]
    keys = np.zeros((len(names), 2 + max(map(len, names), default=0)), np.int64)
    for key, name, feature in zip(keys, names, features.values(), strict=True):
        key[: 2 + len(name)] = _LIST_KINDS[feature.list_kind], len(name), *name
    return keys


def _channels_first(media: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(media, -1, 1))


class Engine:
    """Any number of threads may use it at once. It can be forked and pickled."""

    def __init__(self, data: Metadata, request: Request, budget: EngineBudget) -> None:
        self.source = open_source(data, request)
        self._request, self._budget = request, budget
        self._buffers = Buffers(budget.batches_ahead + 2)
        helpers = max(1, budget.parallel_batches * (budget.threads_for_batch - 1))
        self._helpers = PerProcess(functools.partial(ThreadPoolExecutor, helpers, "shardwright"))
        self._has_label = request.manifest["features"].get("label", {}).get("type") == "label"
        wanted = {"label": plain_feature("label")} if self._has_label else {}
        wanted |= {"image_shape": plain_feature("shape")} if request.is_cropped else {}
        wanted |= request.features
        self._names, self._keys = list(wanted), _keys(wanted)
        self._scaling = dict.fromkeys(request.features, UNSCALED) | request.media_scaling
        for name in request.pictures.keys() & request.media_scaling:
            values = request.picture_size(name)[1] * request.features[name].channels
            means, factors = self._scaling[name]
            self._scaling[name] = np.resize(means, values), np.resize(factors, values)

    def ahead(
        self, steps: range, numbers_of: Callable[[int], np.ndarray]
    ) -> Generator[tuple[int, Fetch | None], None, None]:
        """Each step, with the fetch that has begun for it if the records are in a store."""
        if isinstance(self.source, RemoteSource):
            return self.source.fetch_ahead(steps, numbers_of, self._budget.fetch_bytes)
        return ((step, None) for step in steps)

    def parse(self, wanted: np.ndarray | Fetch) -> Parsed:
        """Takes record numbers, or a fetch from `ahead`."""
        if isinstance(wanted, Fetch):
            assert isinstance(self.source, RemoteSource)
            records = self.source.receive(wanted, self._buffers)
        else:
            records = self.source.read(wanted, self._buffers)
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
        if self._has_label:
            listed = self.source.index["label"][records.numbers]
            differs = spans["label"].ints(1, -1)[0][:, 0] != listed
            if differs.any():
                raise foreign(self._shard(records, int(differs.argmax())))
        return Parsed(records, spans, sizes_px)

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
        return batch

    def arrays(self, wanted: np.ndarray | Fetch, draws: np.ndarray | None) -> Batch:
        """Both steps, for NumPy's users. `draws` are those of `crops`, if anything is cropped."""
        request, parsed, crops = self._request, self.parse(wanted), None
        if draws is not None:
            crops = draw_crops(np, np.asarray, request, parsed.sizes_px, draws)
        batch = self.fill(parsed, crops, request.planar)
        for name, feature in request.features.items():
            if feature.dtype == "string":
                batch[name][:] = [text.decode(errors="surrogateescape") for text in batch[name]]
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

    def _shard(self, records: Records, row: int) -> Shard:
        return self.source.shards[self.source.shard_numbers(records.numbers)[row]]

    @contextlib.contextmanager
    def _naming(self, records: Records) -> Iterator[None]:
        try:
            yield
        except Misfit as misfit:
            path = self._shard(records, misfit.row).path
            raise not_as_described(path, misfit.cause) from misfit.__cause__
