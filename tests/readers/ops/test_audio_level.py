import numpy as np
import pytest
from scipy import signal

from tests.beam_jobs.augment.trials import (
    RATE_HZ,
    hiss,
    level_db,
    on_audio,
    peak_hz,
    snr_db,
    tone,
    write_sound,
)


def test_gain_changes_the_level_by_its_decibels():
    result = on_audio(tone(), {"op": "gain", "db": -7.5})
    assert level_db(result) - level_db(tone()) == pytest.approx(-7.5, abs=0.001)


def test_a_range_is_drawn_from_end_to_end():
    op = {"op": "gain", "db": [-6, 2]}
    clip = tone(seconds=0.01)
    gains = [level_db(on_audio(clip, op, seed=seed)) - level_db(clip) for seed in range(200)]
    assert -6.001 < min(gains) < -5.7
    assert 1.7 < max(gains) < 2.001
    assert np.mean(gains) == pytest.approx(-2, abs=0.5)


def test_polarity_negates():
    assert np.array_equal(on_audio(hiss(), {"op": "polarity"}), -hiss())


@pytest.mark.parametrize(("span", "frames"), [({"ms": 50}, 800), ({"fraction": 0.25}, 4000)])
def test_time_mask_silences_one_span_of_all_channels(span, frames):
    clip = hiss(channels=2)
    result = on_audio(clip, {"op": "time_mask", **span})
    changed = np.flatnonzero((result != clip).any(axis=1))
    assert len(changed) == changed[-1] - changed[0] + 1 == frames
    assert not result[changed].any()


def test_time_mask_makes_as_many_spans_as_asked():
    assert (on_audio(hiss(), {"op": "time_mask", "ms": 1, "count": 3}) == 0).sum() == 48


@pytest.mark.parametrize("color", ["white", "pink"])
@pytest.mark.parametrize("wanted_db", [-5, 0, 12, 40])
@pytest.mark.parametrize("clip", [tone(), hiss(301, channels=2)], ids=["tone", "short stereo"])
def test_noise_reaches_its_snr(color, wanted_db, clip):
    result = on_audio(clip, {"op": "noise", "snr_db": wanted_db, "color": color})
    assert snr_db(clip, result) == pytest.approx(wanted_db, abs=0.01)


@pytest.mark.parametrize(("color", "db_per_octave"), [("white", 0), ("pink", -3.01)])
def test_noise_has_the_slope_of_its_color(color, db_per_octave):
    clip = tone(seconds=4)
    noise = on_audio(clip, {"op": "noise", "color": color}) - clip
    hz, density = signal.welch(noise[:, 0], RATE_HZ, nperseg=1024)
    slope = np.polyfit(np.log2(hz[4:-4]), 10 * np.log10(density[4:-4]), 1)[0]
    assert slope == pytest.approx(db_per_octave, abs=0.15)


def test_silence_has_no_snr_and_stays_silent():
    assert not on_audio(np.zeros((100, 1), np.float32), {"op": "noise"}).any()


@pytest.mark.parametrize("seconds", [0.25, 3], ids=["looped", "cut"])
def test_a_background_is_resampled_and_mixed_at_its_snr_all_along(tmp_path, seconds):
    stereo = np.repeat(tone(1000, seconds, rate_hz=44100), 2, axis=1)
    write_sound(tmp_path / "street" / "hum [1].flac", stereo, 44100)
    (tmp_path / "README.md").write_text("not a sound")
    (tmp_path / "._hum.wav").write_bytes(b"\0\5\x16\7")
    result = on_audio(tone(), {"op": "background", "folder": str(tmp_path), "snr_db": 6})
    added = result - tone()
    assert snr_db(tone(), result) == pytest.approx(6, abs=0.01)
    assert peak_hz(added) == pytest.approx(1000, rel=0.01)
    assert level_db(added[-1000:]) == pytest.approx(level_db(added[:1000]), abs=0.5)


def test_every_background_is_drawn(tmp_path):
    for hz in (1000, 2000, 3000):
        write_sound(tmp_path / f"{hz}.wav", tone(hz))
    op = {"op": "background", "folder": str(tmp_path)}
    heard = {round(peak_hz(on_audio(tone(), op, seed=seed) - tone())) for seed in range(15)}
    assert heard == {1000, 2000, 3000}


def test_a_background_that_is_mostly_silence_still_reaches_its_snr(tmp_path):
    write_sound(tmp_path / "bark.wav", np.pad(hiss(800), [(60000, 60000), (0, 0)]))
    op = {"op": "background", "folder": str(tmp_path), "snr_db": 10}
    for seed in range(10):
        assert snr_db(tone(), on_audio(tone(), op, seed=seed)) == pytest.approx(10, abs=0.01)
