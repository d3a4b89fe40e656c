"""Finds pictures that are a part of another, whatever was done to their colours.

An embedding also brings together two photos of like things. Only in a copy does every edge fall
on an edge of the original, once the one is laid over the other.
"""

import contextlib
import functools
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np

from beam_jobs.audit.neighbours import Neighbours
from readers.cores import usable_cores

SIDE_PX = 64
"""Of the grey, square thumbnails that are compared."""

_CANDIDATES = 5
_LEAST_SIMILARITY = 0.6
_LEAST_FIT = 0.5
_LEAST_AGREEMENT = 0.8
# One stroke or outline fits any other. Photos have edges on over a fifth of their area.
_LEAST_DETAIL = 0.15
_COARSE_PX = 12
_SHARES = (1, 0.93, 0.86, 0.79, 0.72, 0.65, 0.58)
_STEP = 0.05
_REFINING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3)
_NOISE_SLOPE = 4


class _Place(NamedTuple):
    fit: float
    whole: np.ndarray
    part: np.ndarray
    warp: np.ndarray
    """From the part's pixels to the whole's."""


def thumbnail(grey: np.ndarray) -> np.ndarray:
    """Black, which matches nothing, if the picture has too few edges to tell a copy by."""
    small = cv2.resize(grey, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA)
    power = np.abs(_edges(small.astype(np.float32))) ** 2
    has_detail = power.mean() ** 2 > _LEAST_DETAIL * (power**2).mean()
    return small if has_detail and min(grey.shape) >= SIDE_PX else np.zeros_like(small)


def find_crops(thumbnails: np.ndarray, near: Neighbours) -> tuple[np.ndarray, np.ndarray]:
    """Among each picture's nearest: [n, 2] pairs of rows, and how well their edges agree."""
    rows, places = np.nonzero(near.similarity[:, :_CANDIDATES] >= _LEAST_SIMILARITY)
    pairs = np.unique(np.sort(np.stack([rows, near.rows[rows, places]], 1)), axis=0)
    pairs = pairs[(thumbnails.max(axis=(1, 2)) > 0)[pairs].all(1)]

    def compare(some: np.ndarray) -> list[float]:
        return [agreement(*thumbnails[pair]) for pair in some]

    with ThreadPoolExecutor(usable_cores()) as pool:
        scores = np.concatenate([*pool.map(compare, np.array_split(pairs, 1 + len(pairs) // 256))])
    return pairs[scores >= _LEAST_AGREEMENT], scores[scores >= _LEAST_AGREEMENT]


def agreement(one: np.ndarray, other: np.ndarray) -> float:
    """Of two thumbnails' edges where they fit best, mirrored or not: up to 1."""
    one, other = one.astype(np.float32), other.astype(np.float32)
    places = _best_place(one, other), _best_place(other, one)
    fit, whole, part, warp = max(places, key=lambda place: place.fit)
    if fit < _LEAST_FIT:
        return 0.0
    # Refining goes by grey levels, and so may go astray on a recoloured copy.
    warps, edges = [warp], _edges(part)
    with contextlib.suppress(cv2.error):
        how = cv2.MOTION_AFFINE, _REFINING, np.full(whole.shape, 255, np.uint8), 3
        warps.append(cv2.findTransformECC(part, whole, warp.copy(), *how)[1])
    flags, border = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
    laid = [
        _edges(cv2.warpAffine(whole, w, (SIDE_PX, SIDE_PX), None, flags, border)) for w in warps
    ]
    norm = np.linalg.norm
    return max(float(np.vdot(a, edges).real / (norm(a) * norm(edges) + 1e-6)) for a in laid)


def _best_place(whole: np.ndarray, part: np.ndarray) -> _Place:
    """Tries every window of `whole`, at a few pixels each."""
    spans, shrink = _spans()
    count = len(spans)
    views = (shrink @ whole @ shrink.T).reshape(count, _COARSE_PX, count, _COARSE_PX)
    views = views.transpose(0, 2, 1, 3).reshape(count * count, -1)
    small = shrink[:_COARSE_PX] @ part @ shrink[:_COARSE_PX].T
    small -= small.mean()
    both = np.stack([small.ravel(), small[:, ::-1].ravel()], 1) / (np.linalg.norm(small) + 1e-3)
    power = np.einsum("ij,ij->i", views, views) - views.sum(1) ** 2 / views.shape[1]
    fits = views @ both / np.sqrt(power.clip(min=views.shape[1]))[:, None]
    row, column, is_mirrored = np.unravel_index(fits.argmax(), (count, count, 2))
    (top, height), (left, width) = spans[row], spans[column]
    x, y = left * SIDE_PX + (width - 1) / 2, top * SIDE_PX + (height - 1) / 2
    warp = np.array([[width, 0, x], [0, height, y]], np.float32)
    return _Place(float(fits.max()), whole, cv2.flip(part, 1) if is_mirrored else part, warp)


@functools.cache
def _spans() -> tuple[list[tuple[float, float]], np.ndarray]:
    """Parts of a side as (start, share), the whole first, and the matrix that shrinks each."""
    spans = [
        (start, share)
        for share in _SHARES
        for start in np.linspace(0, 1 - share, 1 + round((1 - share) / _STEP))
    ]
    rows = []
    for start, share in spans:
        ends = SIDE_PX * (start + share * np.linspace(0, 1, _COARSE_PX + 1))
        covered = np.diff((ends[:, None] - np.arange(SIDE_PX)).clip(0, 1), axis=0)
        rows.append(covered / covered.sum(1, keepdims=True))
    return spans, np.concatenate(rows).astype(np.float32)


def _edges(grey: np.ndarray) -> np.ndarray:
    """As complex numbers with twice the slope's angle, so that an inverted edge is the same."""
    smooth = cv2.GaussianBlur(grey, (0, 0), 0.7)
    slope = (cv2.Sobel(smooth, -1, 1, 0) + 1j * cv2.Sobel(smooth, -1, 0, 1))[2:-2, 2:-2]
    edges = slope**2 / (np.abs(slope) + _NOISE_SLOPE) ** 1.5
    return edges - edges.mean()
