import numpy as np
from sklearn.neighbors import NearestNeighbors

from beam_jobs.audit.neighbours import find_neighbours, judge_labels, voters

NO_PAIRS = np.empty((2, 0), int)


def clusters(count, classes):
    rng, labels = np.random.default_rng(0), np.arange(count) % classes
    return rng.normal(size=(classes, 32))[labels] + rng.normal(0, 0.4, (count, 32)), labels


def test_the_index_finds_what_an_exact_search_does():
    vectors, _ = clusters(1000, 10)
    exact = NearestNeighbors(n_neighbors=5, metric="cosine").fit(vectors).kneighbors()[1]
    assert (find_neighbours(vectors, np.arange(1000)).rows[:, :5] == exact).mean() > 0.99


def test_copies_and_windows_do_not_vouch_for_a_wrong_label():
    vectors, labels = clusters(100, 2)
    vectors[:10], labels[:10] = vectors[0] + vectors[:10] / 100, 1
    copies = np.array([[0] * 9, range(1, 10)])
    for files, pairs in [(np.arange(100), copies), (np.arange(100).clip(9), NO_PAIRS)]:
        likelier, leads, _ = judge_labels(voters(find_neighbours(vectors, files), *pairs), labels)
        assert leads[:10].all() and not likelier[:10].any()


def test_unlabelled_examples_and_tiny_classes_are_not_judged():
    vectors, labels = clusters(100, 2)
    labels[:3] = -1, 2, 1
    near = voters(find_neighbours(vectors, np.arange(100)), *NO_PAIRS)
    assert np.flatnonzero(judge_labels(near, labels)[1]).tolist() == [2]
