"""Recordings that are copies: re-encoded, resampled, shifted, trimmed or made louder."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.media.audio.matching import find_copies
from beam_jobs.plan.matches import Matches

_WHOLE_SHARE = 0.9


def find_audio_copies(rows: pa.Table, owners: np.ndarray) -> Matches:
    """Pairs of `owners`, which number each row's input, or are -1 to leave the row out.

    A pair is sure if one lies within the other, and not if they only share a part.
    """
    has_print = pc.binary_length(rows["fingerprint"]).fill_null(0).to_numpy() > 0
    chosen = np.flatnonzero(has_print & (owners >= 0))
    chosen = chosen[np.argsort(owners[chosen], kind="stable")]
    owners = owners[chosen]
    files = pc.replace_substring_regex(rows["source"].take(chosen), r"#t=[^#/]*$", "")
    recordings = pc.index_in(files, files.unique()).to_numpy()
    fingerprints = [cell for chunk in rows["fingerprint"].chunks for cell in chunk.to_pylist()]
    found = find_copies([fingerprints[row] for row in chosen], recordings)
    if not len(found.left):
        return Matches.none()

    both = np.stack([owners[found.left], owners[found.right]], axis=1)
    pairs, pair = np.unique(both, axis=0, return_inverse=True)
    distance = np.bincount(pair, found.distance) / np.bincount(pair)
    windows = np.bincount(owners)[pairs]
    is_sure = (np.bincount(pair, found.is_whole) > 0) & (windows.min(axis=1) == 1)
    for side, matched in enumerate((found.left, found.right)):
        distinct = np.bincount(np.unique(np.stack([pair, matched]), axis=1)[0])
        is_sure |= (windows[:, side] > 1) & (distinct >= _WHOLE_SHARE * windows[:, side])
    return Matches(pairs[:, 0], pairs[:, 1], np.rint(64 * distance).astype(np.int32), is_sure)
