"""Finds the images that are copies of each other: rescaled, mirrored, turned or in a border.

Mirroring a picture negates every second frequency of its fingerprint, and turning it also
transposes them. So each fingerprint is put into one standard orientation, the signs of its
frequencies are searched as a hash, and the pairs that this gives are checked on the whole numbers.
"""

import numpy as np
import pyarrow as pa

from beam_jobs.plan import columns
from beam_jobs.plan.matches import Matches
from beam_jobs.plan.phash import MAX_DISTANCE, find_near_pairs
from beam_jobs.plan.runs import count_distinct

# Correlations of fingerprints.
_ALIKE = 0.95
_SURE = 0.97
_UNLIKE = 0.8
# A shared border makes any two pictures much alike, and one of half the area wholly so.
_SURE_WITH_BORDERS = 0.998
_HALF = 64
_CLEARLY_BETTER = 0.002

# Of 127. Where a frequency that decides the orientation is this close, both are searched.
_DOUBT = 3
_AT_ONCE = 1 << 14
_SIZE = 64
_DOWN, _ACROSS = np.indices((8, 8)).reshape(2, _SIZE)
_MIRRORS = np.array([(-1) ** (a * _DOWN + b * _ACROSS) for a in (0, 1) for b in (0, 1)], np.int8)
_TRANSPOSED = _ACROSS * 8 + _DOWN


def find_image_copies(rows: pa.Table, owners: np.ndarray) -> Matches:
    """`owners` has each row's input, or -1 to leave it out."""
    phashes = columns.numbers(rows["phash"])
    wanted = np.flatnonzero((owners >= 0) & (phashes != 0))
    views, counts = _read_views(rows["fingerprint"])
    firsts = np.cumsum(counts, dtype=np.int64) - counts
    view_rows = np.repeat(np.arange(len(rows), dtype=np.int32), counts)

    upright = find_near_pairs(phashes[wanted])
    hashes, of_views = _standard_hashes(views, np.flatnonzero(owners[view_rows] >= 0))
    turned = find_near_pairs(hashes)
    one = np.append(wanted[upright.left], view_rows[of_views[turned.left]])
    two = np.append(wanted[upright.right], view_rows[of_views[turned.right]])
    pairs = count_distinct((np.minimum(one, two) << 32 | np.maximum(one, two))[one != two])[0]
    left, right = pairs >> 32, pairs & 0xFFFFFFFF

    # Each of the whole picture and what lies inside its border, against each of the other's.
    printed = np.flatnonzero((counts[left] > 0) & (counts[right] > 0))
    ours, theirs = ((firsts[r], firsts[r] + counts[r] - 1) for r in (left[printed], right[printed]))
    scores = np.zeros((4, len(pairs)), np.float32)
    scores[:, printed] = [_correlate(views, a, b) for a in ours for b in theirs]
    whole, right_inside, left_inside, insides = scores
    both_bordered = (counts[left] > 1) & (counts[right] > 1)
    shares = np.zeros((2, len(pairs)), np.int8)
    shares[:, printed] = views[ours[1], 0], views[theirs[1], 0]
    misleads = both_bordered & ((whole < _SURE_WITH_BORDERS) | (shares.max(0) < _HALF))
    best = np.where(misleads, scores[1:].max(0), scores.max(0))

    distance = np.bitwise_count(phashes[left] ^ phashes[right])
    resembles = (distance <= MAX_DISTANCE) & ~(both_bordered & (best < _UNLIKE))
    # The share of signs that differ between two vectors is about their angle over pi.
    by_angle = np.rint(np.arccos(best.clip(-1, 1)) * (_SIZE / np.pi))
    distance = np.where(resembles, distance, by_angle).astype(np.int32)

    by_insides = insides > scores[1:3].max(0)
    is_right = np.where(by_insides, shares[1] < shares[0], right_inside > left_inside)
    framed = np.where(is_right, right, left)[(best >= _SURE) & (best > whole + _CLEARLY_BETTER)]
    complete = upright.complete and turned.complete
    found = Matches(owners[left], owners[right], distance, best >= _SURE, complete, owners[framed])
    return found.where(resembles | (best >= _ALIKE))


def _read_views(fingerprints: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """All fingerprints' parts, as int8 [n, 64], and how many each row has."""
    parts = [np.empty(0, np.int8)]
    for chunk in columns.chunks_of(fingerprints):
        _, offsets, data = chunk.buffers()
        ends = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset)
        parts.append(np.frombuffer(data or b"", np.int8)[ends[0] : ends[-1]])
    return np.concatenate(parts).reshape(-1, _SIZE), columns.lengths(fingerprints) // _SIZE


def _standard_hashes(views: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The signs of each chosen view, turned so that it darkens to the right, and less downwards.

    Also the view of each hash, since one that is near a tie has several.
    """
    hashes, places = [np.empty(0, np.uint64)], [chosen[:0]]
    for start in range(0, len(chosen), _AT_ONCE):
        some = chosen[start : start + _AT_ONCE]
        for part in (plain := views[some], plain[:, _TRANSPOSED]):
            for signs in _MIRRORS:
                across, down = (part[:, at].astype(np.int16) * signs[at] for at in (1, 8))
                fits = (np.minimum(across, down) >= -_DOUBT) & (abs(across) + _DOUBT >= abs(down))
                hashes.append(np.packbits(part[fits] * signs > 0).view(np.uint64))
                places.append(some[fits])
    return np.concatenate(hashes), np.concatenate(places)


def _correlate(views: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """In the best of the eight orientations."""
    best = np.empty(len(left), np.float32)
    mirrors = _MIRRORS.T.astype(np.float32)
    for start in range(0, len(left), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        a, b = (views[side[part]].astype(np.float32) for side in (left, right))
        a[:, 0] = b[:, 0] = 0
        # Sums of whole numbers this small are exact, in whatever order they are taken.
        products = np.maximum((a * b) @ mirrors, (a * b[:, _TRANSPOSED]) @ mirrors).max(axis=1)
        best[part] = products / np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
    return best
