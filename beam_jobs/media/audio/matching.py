"""Finds the sounds that are copies of each other, from their fingerprints.

Sorting by a part of the hash brings like landmarks together. Each such pair proposes an offset
between two sounds, which are copies if their other landmarks then coincide too.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from beam_jobs.media.audio.fingerprint import BITS, LANDMARK

_SORTS = 8
# A landmark meets only so many others in each sort, which keeps time linear whatever the sounds.
_NEIGHBOURS = 3
_PROPOSING_BITS = 30
_UNRELATED_BITS = 56
_SLACK_TICKS = 4
# Added to the landmarks that could coincide, so that a few prove nothing.
_DOUBT_LANDMARKS = 6
_MIN_AGREEMENT = 0.25
_WHOLE_SHARE = 0.9
_LANDMARKS_AT_ONCE = 1 << 18
_PROPOSALS_AT_ONCE = 1 << 12


class Overlaps(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    """Positions among the fingerprints, the lower one on the left."""
    distance: np.ndarray
    """The share of bits that differ in the landmarks that coincide."""
    is_whole: np.ndarray
    """Whether one lies within the other, or nearly. Else each has a part that the other lacks."""


class _Landmarks:
    """Those of all sounds, end to end."""

    def __init__(self, fingerprints: Sequence[bytes]) -> None:
        self.counts = np.fromiter(map(len, fingerprints), np.int64) // LANDMARK.itemsize
        self.starts = np.cumsum(self.counts) - self.counts
        joined = np.frombuffer(b"".join(fingerprints), LANDMARK)
        self.hashes = joined["hash"]
        self.places = np.repeat(np.arange(len(self.counts)) << 32, self.counts)
        """The sound in the upper half and the tick in the lower, and so ascending."""
        self.places |= joined["tick"]

    def count_between(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        ends = self.places.searchsorted(last + _SLACK_TICKS, "right")
        return ends - self.places.searchsorted(first - _SLACK_TICKS)


def find_copies(fingerprints: Sequence[bytes], recordings: np.ndarray | None = None) -> Overlaps:
    """Among very many copies of one sound, gives enough pairs to join them, and not every pair.

    Args:
        recordings: An integer for each sound. Parts of one recording are never paired.
    """
    landmarks = _Landmarks(fingerprints)
    recordings = np.arange(len(fingerprints)) if recordings is None else recordings
    none = np.empty((0, 3), np.int64)
    proposals = _distinct(np.concatenate([none, *_propose(landmarks, recordings)]))
    agreement, distance, covered = results = np.empty((3, len(proposals)))
    for start in range(0, len(proposals), _PROPOSALS_AT_ONCE):
        part = slice(start, start + _PROPOSALS_AT_ONCE)
        results[:, part] = _compare(landmarks, *proposals[part].T)
    passed = np.flatnonzero(agreement >= _MIN_AGREEMENT)
    passed = passed[np.argsort(-agreement[passed], kind="stable")]
    best = passed[np.unique(proposals[passed, :2], axis=0, return_index=True)[1]]
    left, right, _ = proposals[best].T
    return Overlaps(left, right, distance[best], covered[best] >= _WHOLE_SHARE)


def _propose(landmarks: _Landmarks, recordings: np.ndarray) -> Iterator[np.ndarray]:
    """Rows of two sounds, and what to add to a place in the first to reach it in the second."""
    count = len(landmarks.places)
    position_bits = count.bit_length()
    for sort in range(_SORTS):
        word, turn = divmod(sort * BITS // _SORTS, 64)
        keys = landmarks.hashes[:, word] << turn
        keys |= landmarks.hashes[:, 1 - word] >> (64 - turn)
        # Sorting with the position packed in is several times faster than `argsort`.
        keys >>= position_bits
        keys <<= position_bits
        keys |= np.arange(count, dtype=np.uint64)
        keys.sort()
        keys &= (1 << position_bits) - 1
        for start in range(0, count, _LANDMARKS_AT_ONCE):
            order = keys[start : start + _LANDMARKS_AT_ONCE + _NEIGHBOURS].view(np.int64)
            hashes = landmarks.hashes[order]
            for step in range(1, _NEIGHBOURS + 1):
                near = np.flatnonzero(_differing(hashes[:-step], hashes[step:]) <= _PROPOSING_BITS)
                first, second = np.sort(landmarks.places[order[[near, near + step]]], axis=0)
                rows = np.stack([first >> 32, second >> 32, second - first], axis=1)
                yield _distinct(rows[recordings[rows[:, 0]] != recordings[rows[:, 1]]])


def _distinct(proposals: np.ndarray) -> np.ndarray:
    proposals = proposals[np.lexsort((proposals[:, 2], proposals[:, 0]))]
    is_new = np.ones(len(proposals), bool)
    is_new[1:] = (proposals[1:] != proposals[:-1]).any(axis=1)
    return proposals[is_new]


def _compare(
    landmarks: _Landmarks, left: np.ndarray, right: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each two sounds, how well they agree where they overlap, their distance, and the
    greater share of either's landmarks that lies in the overlap. All are from 0 to 1.
    """
    places, starts, counts = landmarks.places, landmarks.starts, landmarks.counts
    pair = np.repeat(np.arange(len(left)), counts[left])
    ours = np.arange(len(pair)) + (starts[left] - np.cumsum(counts[left]) + counts[left])[pair]
    expected = places[ours] + shift[pair]
    theirs = places.searchsorted(expected - _SLACK_TICKS).clip(max=len(places) - 1)
    met = np.abs(places[theirs] - expected) <= _SLACK_TICKS
    pair, bits = pair[met], _differing(landmarks.hashes[ours[met]], landmarks.hashes[theirs[met]])

    first = np.maximum(places[starts[left]] + shift, places[starts[right]])
    left_last, right_last = (places[starts[side] + counts[side] - 1] for side in (left, right))
    last = np.minimum(left_last + shift, right_last)
    in_left = landmarks.count_between(first - shift, last - shift)
    in_right = landmarks.count_between(first, last)
    covered = np.maximum(in_left / counts[left], in_right / counts[right])
    agreeing = np.bincount(pair, (1 - bits / _UNRELATED_BITS).clip(0))
    distance = np.bincount(pair, bits) / np.bincount(pair) / BITS
    return agreeing / (np.minimum(in_left, in_right) + _DOUBT_LANDMARKS), distance, covered


def _differing(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    bits = np.bitwise_count(hashes ^ others)
    return bits[:, 0] + bits[:, 1]
