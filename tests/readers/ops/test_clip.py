"""Events and pairs through the audio operations."""

import numpy as np
import pytest
from scipy import signal

from readers.ops.clip import Clip, TimeMap
from tests.beam_jobs.augment.trials import (
    RATE_HZ,
    copies_of,
    frozen,
    hiss,
    on_audio,
    recipe_with,
    run,
    tone,
)

SHARED = [
    {"op": "shift", "fraction": [-0.3, 0.3]},
    {"op": "speed", "rate": [0.8, 1.25]},
    {"op": "time_stretch"},
    {"op": "pitch_shift", "semitones": [-1, 1]},
    {"op": "gain"},
    {"op": "polarity"},
]
OF_THE_INPUT = [
    {"op": "noise", "snr_db": 40},
    {"op": "reverb", "rt60_s": 0.02},
    {"op": "filter", "type": "band_pass", "low_hz": 60, "high_hz": 7000},
    {"op": "time_mask", "ms": 30},
]
BURSTS_S = [(0.1, 0.4), (0.9, 1.1), (1.6, 1.95)]
BURSTS_HZ = [200, 900, 3600]


def chain(ops, seed):
    rng = np.random.default_rng(seed)
    return [ops[at] for at in rng.integers(len(ops), size=rng.integers(1, 5))]


def through(clip, *ops, seed=0):
    return run(clip, ops, "audio", seed, {})


def with_events(samples, *events, min_overlap=0.5):
    times = frozen(np.array(events, float).reshape(-1, 2))
    return Clip(frozen(samples), RATE_HZ, times, np.arange(len(times)), min_overlap=min_overlap)


def stored(samples):
    return samples.astype("<f4").tobytes()


@pytest.mark.parametrize("seed", range(60))
def test_tone_bursts_lie_inside_their_events_after_any_chain(seed):
    samples = np.zeros((2 * RATE_HZ, 1), np.float32)
    for (start_s, end_s), hz in zip(BURSTS_S, BURSTS_HZ, strict=True):
        burst = tone(hz, end_s - start_s, 0.1)
        samples[round(start_s * RATE_HZ) :][: len(burst)] = burst
    ops = chain(SHARED + OF_THE_INPUT, seed)
    recipe = recipe_with(
        *ops,
        columns={"events": "a.txt"},
        events={"min_overlap": 0},
        audio={"encoding": "float32"} | ({"duration_s": 2} if seed % 2 else {}),
    )
    events = np.float32(BURSTS_S).ravel()
    original = {"audio": stored(samples), "events": events, "event_labels": [0, 1, 2]}
    (copy,) = copies_of(original, str(seed), [(1, False)], "audio", recipe)
    result = np.frombuffer(copy["audio"], "<f4")
    spans = dict(zip(copy["event_labels"], copy["events"].reshape(-1, 2), strict=True))
    assert all(0 <= start < end <= len(result) / RATE_HZ + 1e-6 for start, end in spans.values())

    # The spectrogram blurs by 15 ms, and a stretched burst fades in and out within its event.
    blur_s = 0.015
    slack_s = blur_s + 0.025 * sum(op["op"] in ("time_stretch", "pitch_shift") for op in ops)
    masked_s = 0.04 * sum(op["op"] == "time_mask" for op in ops)
    hz, times_s, levels = signal.spectrogram(result, RATE_HZ, "hann", 320, 288, scaling="spectrum")
    for label, burst_hz in enumerate(BURSTS_HZ):
        power = levels[(hz > burst_hz / 2) & (hz < burst_hz * 2)].sum(axis=0)
        heard_s = times_s[power > max(0.02 * power.max(), 1e-4)]
        if label not in spans:
            assert len(heard_s) * 0.002 <= slack_s
        elif np.ptp(spans[label]) > slack_s + masked_s:
            start_s, end_s = spans[label]
            assert -blur_s <= heard_s[0] - start_s <= slack_s + masked_s
            assert -blur_s <= end_s - heard_s[-1] <= slack_s + masked_s


@pytest.mark.parametrize("rate", [0.25, 0.8, 0.97, 1.25, 2])
def test_a_stretched_event_starts_and_ends_with_its_sound(rate):
    for start in range(1000, 12_000, 997):
        samples = np.zeros((RATE_HZ, 1), np.float32)
        samples[start : start + 1500] = hiss(1500)
        clip = with_events(samples, (start / RATE_HZ, (start + 1500) / RATE_HZ))
        result = through(clip, {"op": "time_stretch", "rate": rate})
        heard = np.flatnonzero(result.samples)
        first, stop = np.rint(result.events[0] * RATE_HZ)
        assert 0 <= heard[0] - first <= 2
        assert 0 < stop - heard[-1] <= 3


@pytest.mark.parametrize("seed", range(30))
def test_a_pair_stays_aligned_to_the_sample_after_any_chain(seed):
    """Each operation is linear once drawn, so what the input has beyond its pair moves alike."""
    clean, noise = tone(310, 0.5) * np.hanning(8000)[:, None], hiss(8000) / 3
    audio = {"encoding": "float32"} | ({"duration_s": 0.5} if seed % 2 else {})
    recipe = recipe_with(*chain(SHARED, seed), columns={"pair": "clean"}, audio=audio)
    results = []
    for pair in (clean, noise):
        original = {"audio": stored((clean + noise) / 8), "pair": stored(pair / 8)}
        (copy,) = copies_of(original, str(seed), [(1, False)], "audio", recipe)
        results.append([np.frombuffer(copy[name], "<f4") for name in ("audio", "pair")])
    (noisy, moved_clean), (_, moved_noise) = results
    assert noisy.any()
    np.testing.assert_allclose(moved_clean + moved_noise, noisy, atol=1e-5)


@pytest.mark.parametrize(
    "op", [*OF_THE_INPUT, {"op": "filter", "cutoff_hz": 500, "order": 12}, {"op": "reverb"}]
)
def test_damage_to_the_input_spares_the_pair_and_delays_nothing(op):
    samples = frozen(hiss())
    result = through(Clip(samples, RATE_HZ, pair=samples), op)
    assert np.array_equal(result.pair, samples)
    assert not np.array_equal(result.samples, samples)
    assert signal.correlate(result.samples[:, 0], samples[:, 0]).argmax() == len(samples) - 1


@pytest.mark.parametrize(
    "edges",
    [
        {"cutoff_hz": 1000},
        {"type": "high_pass", "cutoff_hz": 300, "order": 12},
        {"type": "band_pass", "low_hz": 400, "high_hz": 900, "order": 3},
    ],
)
def test_a_filter_has_the_same_gains_with_targets_as_without(edges):
    click = np.zeros((RATE_HZ, 1), np.float32)
    click[4000] = 1
    op = {"op": "filter", **edges}
    results = through(with_events(click), op).samples, on_audio(click, op)
    np.testing.assert_allclose(*(np.abs(np.fft.rfft(r[:, 0])) for r in results), atol=1e-4)


def test_an_event_that_leaves_is_clipped_or_dropped_by_min_overlap():
    events = [(0, 0.3), (0.1, 0.5), (0.1, 0.1), (0.2, 0.2), (0, 1), (1, 1)]
    moved = with_events(hiss(), *events).moved(TimeMap(RATE_HZ, delay=-3200))
    assert moved.event_labels.tolist() == [1, 3, 4, 5]
    np.testing.assert_allclose(moved.events, [(0, 0.3), (0, 0), (0, 0.8), (0.8, 0.8)], atol=1e-9)
    lenient = with_events(hiss(), *events, min_overlap=0).moved(TimeMap(RATE_HZ, delay=-3200))
    assert lenient.event_labels.tolist() == [0, 1, 3, 4, 5]
    short = with_events(hiss(), (0, 1)).moved(TimeMap(1600, delay=-8000))
    np.testing.assert_allclose(short.events, [(0, 0.1)])
    assert len(through(with_events(hiss(), (1, 1)), {"op": "speed", "rate": 1.1}).events) == 1


def test_a_mask_drops_only_the_events_that_it_silences():
    events = [(start / 10, start / 10 + 0.1) for start in range(10)]
    result = through(with_events(hiss(), *events), {"op": "time_mask", "ms": 350})
    heard = np.flatnonzero(result.samples.reshape(10, -1).any(axis=1))
    assert result.event_labels.tolist() == heard.tolist()
    assert len(heard) in (7, 8)


def test_a_negative_goes_through_every_operation():
    assert through(with_events(hiss()), *SHARED, *OF_THE_INPUT).events.shape == (0, 2)
