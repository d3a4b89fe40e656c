import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from readers.ops.clip import Clip
from tests.beam_jobs.augment.trials import hiss, level_db, on_audio, peak_hz, tone


def test_shift_fills_with_silence_and_does_not_wrap():
    clip = hiss(channels=2)
    later = on_audio(clip, {"op": "shift", "ms": 100})
    assert np.array_equal(later, np.pad(clip[:-1600], [(1600, 0), (0, 0)]))
    earlier = on_audio(clip, {"op": "shift", "fraction": -0.25})
    assert np.array_equal(earlier, np.pad(clip[4000:], [(0, 4000), (0, 0)]))


@pytest.mark.parametrize("ms", [-5000, 5000])
def test_a_shift_beyond_the_clip_leaves_silence(ms):
    assert np.array_equal(on_audio(hiss(), {"op": "shift", "ms": ms}), np.zeros((16000, 1)))


@pytest.mark.parametrize("rate", [0.5, 0.9, 1.0, 1.25])
def test_speed_changes_pitch_and_length_together(rate):
    result = on_audio(tone(440), {"op": "speed", "rate": rate})
    assert len(result) == round(16000 / rate)
    assert peak_hz(result) == pytest.approx(440 * rate, rel=0.001)


def test_speed_drops_what_would_alias():
    assert level_db(on_audio(tone(7000), {"op": "speed", "rate": 1.5})[500:-500]) < -90


@pytest.mark.parametrize("rate", [0.25, 0.8, 1.3, 4])
@pytest.mark.parametrize(("hz", "rate_hz"), [(55, 8000), (440, 16000), (3111, 44100)])
def test_time_stretch_changes_length_but_not_pitch_or_level(rate, hz, rate_hz):
    clip = tone(hz, rate_hz=rate_hz)
    result = on_audio(clip, {"op": "time_stretch", "rate": rate}, rate_hz=rate_hz)
    assert len(result) == round(rate_hz / rate)
    assert peak_hz(result, rate_hz) == pytest.approx(hz, rel=0.005)
    assert level_db(result) == pytest.approx(level_db(clip), abs=0.2)


@pytest.mark.parametrize("rate", [0.8, 1.25])
def test_time_stretch_moves_an_event_to_its_new_time(rate):
    clip = np.pad(tone(seconds=0.2), [(8000, 4800), (0, 0)])
    energy = on_audio(clip, {"op": "time_stretch", "rate": rate})[:, 0] ** 2
    centre_s = np.average(np.arange(len(energy)), weights=energy) / 16000
    assert centre_s == pytest.approx(0.6 / rate, abs=0.02)


def test_time_stretch_makes_no_clicks_and_keeps_channels_in_step():
    result = on_audio(np.hstack([tone(), -tone()]), {"op": "time_stretch", "rate": 0.83})
    hz, density = signal.periodogram(result[:, 0], 16000, "hann")
    assert density[abs(hz - 440) > 100].sum() < 1e-4 * density.sum()
    assert np.array_equal(result[:, 0], -result[:, 1])


@pytest.mark.parametrize("semitones", [-12, -2.5, 0, 1, 7, 12])
@pytest.mark.parametrize("hz", [110, 440, 2500])
def test_pitch_shift_moves_a_tone_and_keeps_the_length(semitones, hz):
    result = on_audio(tone(hz), {"op": "pitch_shift", "semitones": semitones})
    assert len(result) == 16000
    assert peak_hz(result) == pytest.approx(hz * 2 ** (semitones / 12), rel=0.005)
    assert level_db(result) == pytest.approx(level_db(tone(hz)), abs=0.2)


@given(
    frames=st.integers(1, 8) | st.integers(1, 1500),
    channels=st.integers(1, 3),
    name=st.sampled_from(["speed", "time_stretch"]),
    rate=st.floats(0.25, 4),
)
def test_a_clip_of_any_length_gets_its_new_length(frames, channels, name, rate):
    result = on_audio(hiss(frames, channels), {"op": name, "rate": rate})
    assert len(result) == max(round(frames / rate), 1)
    assert np.isfinite(result).all()


def test_fitting_cuts_padding_before_sound():
    def fitted(values, frames):
        clip = Clip(np.array(values, np.float32)[:, None], 8000)
        return clip.sized_as(Clip(hiss(frames), 8000)).samples[:, 0].tolist()

    assert fitted([1, 2], 4) == [1, 2, 0, 0]
    assert fitted([1, 2, 3, 0, 0, 0], 4) == [1, 2, 3, 0]
    assert fitted([1, 2, 3, 4, 5, 6, 0], 4) == [2, 3, 4, 5]
    assert fitted([0, 0, 0], 2) == [0, 0]
