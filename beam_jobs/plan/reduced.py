"""A JPEG decoded at reduced scale has the hash of those pixels, which no PNG of it would share."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from beam_jobs.plan import columns
from beam_jobs.plan.draws import mix
from beam_jobs.plan.phash import find_near_pairs
from beam_jobs.plan.runs import components

ContentHash = tuple[int, int]
REDUCED_COLUMNS = [
    *("status", "path", "reduced", "phash", "content_high", "content_low"),
    *("source_height_px", "source_width_px"),
]


def needing_full_hash(rows: pa.Table) -> dict[ContentHash, bytes]:
    """By its hash, the path of each such JPEG with the size and appearance of another image."""
    reduced = columns.numbers(rows["reduced"])
    size = columns.numbers(rows["source_height_px"]).astype(np.int64) << 32
    size |= columns.numbers(rows["source_width_px"])
    inputs = np.flatnonzero(np.isin(size, np.intersect1d(size[reduced], size[~reduced])))
    # Scrambling by size keeps distances within a size, and sets other sizes far away.
    pairs = find_near_pairs(columns.numbers(rows["phash"])[inputs] ^ mix(size[inputs]))
    cluster = components(len(inputs), pairs.left, pairs.right)
    doubtful = inputs[reduced[inputs] & np.isin(cluster, cluster[~reduced[inputs]])]
    found = (columns.pick(rows[name], doubtful) for name in ("content_high", "content_low", "path"))
    return {(high, low): path for high, low, path in sorted(zip(*found, strict=True))}


def replace_hashes(
    high: np.ndarray, low: np.ndarray, by: Mapping[ContentHash, ContentHash]
) -> None:
    for index in np.flatnonzero(np.isin(low, np.array([key[1] for key in by], np.uint64))):
        partial = int(high[index]), int(low[index])
        high[index], low[index] = by.get(partial, partial)
