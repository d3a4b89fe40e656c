import numpy as np
import pytest

from beam_jobs.media.audio.flaws import find_flaws, measure_clipping
from beam_jobs.recipe import Recipe
from tests.beam_jobs.media.making import by_libsndfile, converted


def noise(level=0.1, seed=0, frames=8000):
    return np.random.default_rng(seed).normal(0, level, (frames, 1))


def pcm(samples):
    return np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16)


def flaws_of(sounds):
    measures = [converted(by_libsndfile(pcm(sound))).measures for sound in sounds]
    scores = find_flaws(lambda name: np.array([getattr(each, name) for each in measures]))
    assert all(((each >= 0) & (each <= 1)).all() for each in scores.values())
    return {name: np.flatnonzero(each).tolist() for name, each in scores.items() if each.any()}


@pytest.mark.parametrize("rate_hz", [16_000, 44_100])
@pytest.mark.parametrize(("low", "high"), [(-0.2, 0.2), (-1, 0.2), (-0.2, 1)])
def test_flat_tops_below_full_scale_are_counted_in_the_source(rate_hz, low, high):
    sound = noise()
    file = by_libsndfile(pcm(sound.clip(low, high)))
    measures = converted(file, Recipe(audio={"sample_rate_hz": rate_hz})).measures
    assert not measures.clipped
    assert measures.clipped_share == pytest.approx(np.mean((sound < low) | (sound > high)), 0.02)


def test_an_extreme_that_recurs_for_another_reason_is_no_clipping():
    rng, times_s = np.random.default_rng(0), np.arange(16_000)[:, None] / 16_000
    sounds = [np.tile(noise(frames=500), (20, 1)), noise().repeat(6, axis=1), noise()[:1]]
    sounds += [np.rint(noise(seed=seed) * 30) / 128 for seed in range(20)]
    sounds += [np.zeros((99, 1)), np.full((99, 1), -0.01)]
    for hz in [50, 440, 1000, *rng.uniform(20, 4000, 50)]:
        sounds.append(10 ** rng.uniform(-3, 0) * np.sin(2 * np.pi * hz * times_s))
    assert {measure_clipping(pcm(sound)) for sound in sounds} == {(False, 0)}


def test_each_flaw_is_found_among_sound_clips():
    sound = [noise(level, seed) for seed, level in enumerate(np.geomspace(0.03, 0.2, 20))]
    flawed = [noise(0), noise(0.001), noise(1), noise().clip(-0.1, 0.1)]
    assert flaws_of(sound) == {}
    assert flaws_of(flawed + sound) == {"silent": [0], "quiet": [1], "clipped": [2, 3]}


def test_what_the_dataset_shares_is_no_finding():
    assert flaws_of([noise(0.001, seed) for seed in range(9)]) == {}
    assert flaws_of([noise(0.003 if seed % 3 == 0 else 0.1, seed) for seed in range(9)]) == {}
    limited = [noise(seed=seed).clip(-0.25, 0.25) for seed in range(9)]
    assert flaws_of([noise().clip(-0.05, 0.05), *limited]) == {"clipped": [0]}
    assert flaws_of([noise(0)] * 2) == {"silent": [0, 1]}
