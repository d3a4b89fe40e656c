from collections import Counter
from math import sqrt

import numpy as np
import pytest

from readers.format.repeat_factors import repeat_factors


def factors_of(examples, target):
    pairs = [(number, id_) for number, ids in enumerate(examples) for id_ in ids]
    owners, ids = np.array(pairs, np.int32).reshape(-1, 2).T
    return repeat_factors(owners, ids, len(examples), target).tolist()


def test_the_default_is_the_formula_of_lvis_with_the_mean_share_as_threshold():
    rng = np.random.default_rng(0)
    examples = [rng.zipf(1.8, rng.integers(6)).clip(max=30).tolist() for _ in range(500)]
    counts = Counter(id_ for ids in examples for id_ in set(ids))
    threshold = counts.total() / len(counts) / 500
    of_class = {id_: max(1, sqrt(threshold / (count / 500))) for id_, count in counts.items()}
    expected = [max((of_class[id_] for id_ in ids), default=1) for ids in examples]
    assert factors_of(examples, "uniform") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (0, [1, 1, 1, 1, 4, 1]),
        (0.5, [1, 1, 1, 1, 2, 1]),
        (1, [1, 1, 1, 1, 1, 1]),
        (np.array([2.0, 0, 1]), [1, 1, 1, 1, 2, 1]),
        (np.array([0.0, 1, 1]), [0, 0, 0, 0, 1, 1]),
    ],
)
def test_a_target_means_what_it_does_for_single_labels(target, expected):
    assert factors_of([[0], [0], [0, 0], [0], [2], []], target) == pytest.approx(expected)


def test_without_any_class_each_example_is_used_once():
    assert factors_of([[], []], "uniform") == [1, 1]
