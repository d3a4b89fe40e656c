"""Each example's nearest neighbours by embedding, and what they say of its label and its place."""

from dataclasses import dataclass

import numpy as np

from beam_jobs.plan.runs import components

FEWEST_EXAMPLES = 20
"""Below this, there is no rest of the dataset to judge an example against."""
SMALLEST_CLASS = 5
"""An example of a smaller class has too few fellows to outvote the others."""

_SEARCHED = 24
_VOTERS, _FEWEST_VOTERS = 10, 3
_INDEXED_WINDOWS = 4
_TEMPERATURE = 0.2
_LEAST_LEAD = 0.4
_OUTLYING_DEVIATIONS = 3
_OUTLYING_LIKENESS = 0.4


@dataclass(frozen=True)
class Neighbours:
    """Both are [examples, k], nearest first."""

    rows: np.ndarray
    """-1 where there are no more."""
    similarity: np.ndarray
    """The cosine. -1 where there are no more."""


def find_neighbours(vectors: np.ndarray, files: np.ndarray) -> Neighbours:
    """Approximately, through a graph index, in n log n time. `files` numbers each row's file.

    A long recording's windows would be each other's only neighbours, so few of them are indexed.
    """
    import faiss

    # Threads would link the graph in another order each time.
    faiss.omp_set_num_threads(1)
    vectors = np.array(vectors, np.float32)
    faiss.normalize_L2(vectors)
    order = np.argsort(files, kind="stable")
    place = np.arange(len(files)) - np.searchsorted(files[order], files[order])
    step = -(-np.bincount(files)[files[order]] // _INDEXED_WINDOWS)
    indexed = np.sort(order[place % step == 0])
    index = faiss.IndexHNSWFlat(vectors.shape[1], 16, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efConstruction, index.hnsw.efSearch = 64, 64
    index.add(vectors if len(indexed) == len(vectors) else vectors[indexed])
    similarity, found = index.search(vectors, _SEARCHED)
    return _apart(Neighbours(np.where(found < 0, -1, indexed[found]), similarity), files, _SEARCHED)


def voters(near: Neighbours, left: np.ndarray, right: np.ndarray) -> Neighbours:
    """Without an example's own copies, which would vouch for whatever is wrong with it."""
    return _apart(near, components(len(near.rows), left, right), _VOTERS)


def has_voters(near: Neighbours) -> np.ndarray:
    return (near.rows >= 0).sum(1) >= _FEWEST_VOTERS


def judge_labels(near: Neighbours, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """For each example the likelier class, and its lead in the vote, or 0 if the label stands.

    Last, the share of examples whose label wins the vote. `labels` are ids, or -1 for none.
    """
    votes = np.where(near.rows < 0, -1, labels[near.rows])
    weights = np.exp(near.similarity / _TEMPERATURE) * (votes >= 0)
    weights /= weights.sum(1, keepdims=True).clip(min=1e-9)
    # By voter and not by class, of which there may be thousands.
    shares = np.stack([(weights * (votes == vote[:, None])).sum(1) for vote in votes.T], 1)
    own = (weights * (votes == labels[:, None])).sum(1)
    likelier = np.take_along_axis(votes, shares.argmax(1)[:, None], 1)[:, 0]
    lead = shares.max(1) - own
    is_judged = (labels >= 0) & ((votes >= 0).sum(1) >= _FEWEST_VOTERS)
    is_judged &= np.bincount(labels + 1)[labels + 1] >= SMALLEST_CLASS
    agreement = float((likelier == labels)[is_judged].mean()) if is_judged.any() else np.nan
    return likelier, np.where(is_judged & (lead >= _LEAST_LEAD), lead, 0), agreement


def judge_outliers(near: Neighbours, vectors: np.ndarray) -> np.ndarray:
    """0, or for an example that is far from even its neighbours, up to 1.

    A strange picture's vector differs from theirs in direction, and a strange sound's in length.
    """
    scores, is_judged = np.zeros(len(vectors)), has_voters(near)
    if not is_judged.any():
        return scores
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    rows, cosines = near.rows[is_judged], near.similarity[is_judged]
    own, theirs = lengths[is_judged, None], lengths[rows]
    distances = np.sqrt((own**2 + theirs**2 - 2 * own * theirs * cosines).clip(min=0))
    distance, cosine = (each.mean(1, where=rows >= 0) for each in (distances, cosines))

    usual, upper = np.percentile(distance, [50, 75])
    # In a normal distribution, the upper quartile lies 0.674 deviations above the median.
    limit = max(usual + _OUTLYING_DEVIATIONS * (upper - usual) / 0.674, 1.1 * usual, 1e-3)
    far = np.where(distance > limit, 1 - usual / distance.clip(min=limit), 0)
    likeness = cosine.clip(min=1e-3) / max(float(np.median(cosine)), 1e-3)
    scores[is_judged] = np.maximum(far, np.where(likeness < _OUTLYING_LIKENESS, 1 - likeness, 0))
    return scores


def _apart(near: Neighbours, groups: np.ndarray, count: int) -> Neighbours:
    """The first `count` that are not of the example's own group."""
    is_out = (near.rows < 0) | (groups[near.rows] == groups[:, None])
    order = np.argsort(is_out, axis=1, kind="stable")[:, :count]
    parts = np.where(is_out, -1, near.rows), np.where(is_out, -1, near.similarity)
    return Neighbours(*(np.take_along_axis(part, order, 1) for part in parts))
