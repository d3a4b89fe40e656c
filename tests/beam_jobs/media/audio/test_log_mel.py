import numpy as np
import pytest

from beam_jobs.media.audio.log_mel import frame_count, log_mel
from beam_jobs.recipe.sections import LogMel


@pytest.mark.parametrize(("frames", "count"), [(0, 1), (399, 1), (560, 2), (16000, 98)])
def test_the_count_of_frames_is_known_beforehand(frames, count):
    made = log_mel(np.zeros((frames, 1), np.float32), 16000, LogMel(bins=40))
    assert (made.shape, made.dtype) == ((count, 40), np.float32)
    assert frame_count(frames, 16000, LogMel()) == count


def test_a_tone_peaks_in_the_bin_of_its_pitch():
    tone = np.sin(2 * np.pi * 1000 * np.arange(8000) / 16000, dtype=np.float32)
    # 1,000 Hz is 1,000 mel and 8,000 Hz is 2,840, so it lies at the 23rd of 64 centres.
    assert set(log_mel(tone[:, None], 16000, LogMel()).argmax(axis=1)) == {22}


def test_channels_are_averaged_as_samples():
    noise = np.random.default_rng(0).normal(0, 0.1, 1000).astype(np.float32)
    cancelled = log_mel(np.stack([noise, -noise], axis=1), 16000, LogMel())
    np.testing.assert_allclose(cancelled, np.log(1e-5), rtol=1e-6)
