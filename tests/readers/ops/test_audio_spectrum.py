import numpy as np
import pytest

from tests.beam_jobs.augment.trials import hiss, level_db, on_audio, run, tone, write_sound


def gain_db(op, hz):
    return level_db(on_audio(tone(hz), op)[4000:]) - level_db(tone(hz)[4000:])


@pytest.mark.parametrize(
    ("op", "passed_hz", "edges_hz", "stopped_hz"),
    [
        ({"type": "low_pass", "cutoff_hz": 1000}, 200, [1000], [4000]),
        ({"type": "high_pass", "cutoff_hz": 1000}, 4000, [1000], [200]),
        ({"type": "band_pass", "low_hz": 500, "high_hz": 2000}, 1000, [500, 2000], [100, 6000]),
    ],
)
def test_a_filter_passes_its_band_and_is_3_db_down_at_the_edges(
    op, passed_hz, edges_hz, stopped_hz
):
    op = {"op": "filter", **op}
    assert gain_db(op, passed_hz) == pytest.approx(0, abs=0.05)
    assert all(gain_db(op, hz) == pytest.approx(-3.01, abs=0.05) for hz in edges_hz)
    assert all(gain_db(op, hz) < -45 for hz in stopped_hz)


@pytest.mark.parametrize("order", [1, 2, 6])
def test_each_order_adds_6_db_an_octave(order):
    op = {"op": "filter", "type": "high_pass", "cutoff_hz": 800, "order": order}
    assert gain_db(op, 200) - gain_db(op, 100) == pytest.approx(6.02 * order, abs=0.3)


def test_a_cutoff_just_below_half_the_rate_works():
    assert gain_db({"op": "filter", "cutoff_hz": 7999}, 1000) == pytest.approx(0, abs=0.05)


def test_reverb_convolves_without_delay_and_keeps_the_level(tmp_path):
    response = np.zeros(30000)
    response[[200, 1000, 2500, 25000]] = [0.5, 0.25, -0.125, 0.1]
    write_sound(tmp_path / "hall.wav", response)
    clip = hiss()
    expected = clip[:, 0].astype(float)
    expected[800:] += 0.5 * clip[:-800, 0]
    expected[2300:] -= 0.25 * clip[:-2300, 0]
    expected *= 10 ** ((level_db(clip) - level_db(expected)) / 20)
    op = {"op": "reverb", "folder": str(tmp_path)}
    assert on_audio(clip, op)[:, 0] == pytest.approx(expected, abs=1e-5)
    mixed = on_audio(clip, op | {"wet": 0.25})[:, 0]
    assert mixed == pytest.approx(0.25 * expected + 0.75 * clip[:, 0], abs=1e-5)


def test_a_synthetic_room_decays_at_its_rt60():
    click = np.zeros((16000, 1), np.float32)
    click[0] = 1
    result = on_audio(click, {"op": "reverb", "rt60_s": 0.6})
    assert level_db(result[800:2400]) - level_db(result[5600:7200]) == pytest.approx(30, abs=1)


def masked(log_mel, seed=0, **parameters):
    op = {"op": "spec_augment", **parameters}
    return run(log_mel, [op], "audio", seed, {"audio": {"log_mel": {"bins": log_mel.shape[1]}}})


def test_spec_augment_sets_whole_frames_and_bins_to_each_bins_mean():
    log_mel = np.random.default_rng(0).normal(np.linspace(0, -11, 40), 2, (100, 40))
    log_mel = log_mel.astype(np.float16)
    result = masked(log_mel, time_masks=1, frames=12, frequency_masks=1, bins=5)
    is_mean = result == log_mel.astype(float).mean(axis=0).astype(np.float16)
    frames, bins = np.flatnonzero(is_mean.all(axis=1)), np.flatnonzero(is_mean.all(axis=0))
    assert (len(frames), np.ptp(frames), len(bins), np.ptp(bins)) == (12, 11, 5, 4)
    untouched = np.ix_(np.setdiff1d(range(100), frames), np.setdiff1d(range(40), bins))
    assert np.array_equal(result[untouched], log_mel[untouched])


def test_spec_augment_by_default_leaves_most_of_a_short_clip():
    log_mel = np.arange(12 * 40, dtype=np.float16).reshape(12, 40)
    assert all((masked(log_mel, seed) == log_mel).mean() > 0.55 for seed in range(30))
