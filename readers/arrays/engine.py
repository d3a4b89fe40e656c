"""The engine: reads records by number, and fills batches from them.

It uses Numba because one loop then checks, parses and converts a whole batch with no Python between
records, and resizes, flips and normalises a row while that is in the processor's cache. OpenCV as
well would take the base install past the 300 MB that it may have.
"""

from collections.abc import Callable, Generator

import numpy as np

from ..format.shards import Shard, foreign
from ..format.transform import Batch
from ..metadata import Metadata
from ..ops.crops import draw_crops
from ..order.budget import EngineBudget
from ..request import Request
from .cache import FolderCache, MemoryCache
from .changes.draws import Occasion
from .columns import Spans
from .decoder import Decoder, Parsed
from .records import LocalSource, Records, Source
from .remote import Fetch, RemoteSource


def open_source(data: Metadata, request: Request) -> Source:
    if request.options.cache:
        key = tuple(shard.file for shard in request.shards), request.options.cache
        if key not in data._caches:
            data._caches[key] = (MemoryCache if key[1] is True else FolderCache)(request)
        return data._caches[key]
    # Made anew each time, so that a damaged index is noticed.
    return (RemoteSource if request.folder.is_remote else LocalSource)(request.shards)


class Engine(Decoder):
    def __init__(self, data: Metadata, request: Request, budget: EngineBudget) -> None:
        super().__init__(request, budget)
        self.source = open_source(data, request)

    def ahead(
        self, steps: range, numbers_of: Callable[[int], np.ndarray]
    ) -> Generator[tuple[int, Fetch | None], None, None]:
        """Each step, with the fetch that has begun for it if the records are in a store."""
        if isinstance(self.source, RemoteSource):
            return self.source.fetch_ahead(steps, numbers_of, self._budget.fetch_bytes)
        return ((step, None) for step in steps)

    def parse(self, wanted: np.ndarray | Fetch, occasion: Occasion) -> Parsed:
        """Takes record numbers, or a fetch from `ahead`."""
        if isinstance(wanted, Fetch):
            assert isinstance(self.source, RemoteSource)
            records = self.source.receive(wanted, self._buffers)
        else:
            records = self.source.read(wanted, self._buffers)
        return self.find(records, occasion)

    def arrays(
        self, wanted: np.ndarray | Fetch, draws: np.ndarray | None, occasion: Occasion
    ) -> Batch:
        """Both steps, for NumPy's users. `draws` are those of `crops`, if anything is cropped."""
        request, parsed, crops = self._request, self.parse(wanted, occasion), None
        if draws is not None:
            crops = draw_crops(np, np.asarray, request, parsed.sizes_px, draws)
        batch = self.fill(parsed, crops, request.planar)
        for name, feature in request.features.items():
            if feature.dtype == "string":
                batch[name][:] = [text.decode(errors="surrogateescape") for text in batch[name]]
        return batch

    def _check(self, records: Records, spans: dict[str, Spans]) -> None:
        if self._has_label:
            listed = self.source.index["label"][records.numbers]
            differs = spans["label"].ints(1, -1)[0][:, 0] != listed
            if differs.any():
                raise foreign(self._shard(records, int(differs.argmax())))

    def _path(self, records: Records, row: int) -> str:
        return self._shard(records, row).path

    def _shard(self, records: Records, row: int) -> Shard:
        return self.source.shards[self.source.shard_numbers(records.numbers)[row]]
