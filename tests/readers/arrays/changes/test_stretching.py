import numpy as np
import pytest

from readers.arrays.changes.stretching import fill_clear_starts
from readers.ops.clip import stretch

NOISE = np.random.default_rng(0).normal(0, 0.1, 4000)
TONE = np.sin(np.arange(4000) * np.pi / 20)  # Each period fits as well as the next.
PAUSED = NOISE * (np.arange(4000) // 1000 % 2)


@pytest.mark.parametrize("sound", [NOISE, TONE, PAUSED, NOISE * 1e-9, NOISE[:7], NOISE[:1]])
def test_the_shortcut_changes_no_sample(sound):
    tracks = [sound.astype(np.float32)[:, None]]
    for rate, rate_hz in [(0.25, 8000), (0.9, 16000), (1.3, 22050), (4, 8000)]:
        expected = stretch(tracks, rate, rate_hz)
        np.testing.assert_equal(stretch(tracks, rate, rate_hz, fill_clear_starts), expected)


def test_it_leaves_only_ties_open():
    def stops(sound):
        def noting(*arguments):
            found.append(fill_clear_starts(*arguments))
            return found[-1]

        found = []
        stretch([sound.astype(np.float32)[:, None]], 1.25, 16000, noting)
        return found

    assert stops(NOISE) == [10]
    assert stops(TONE) == [*range(1, 11)]
