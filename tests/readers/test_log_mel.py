import numpy as np
import pytest
import tensorflow as tf

from readers.tensors.log_mel import TensorLogMel as LogMel


def by_tf_signal(clip, rate, bins, frame, hop, dtype=tf.float32):
    spectra = tf.signal.stft(tf.constant(clip, dtype), frame, hop)
    bank = tf.signal.linear_to_mel_weight_matrix(bins, spectra.shape[-1], rate, 0, rate / 2, dtype)
    return tf.math.log(tf.abs(spectra) ** 2 @ bank + 1e-5).numpy()


def signals(rate):
    time = np.arange(3 * rate) / rate
    noise = np.random.default_rng(0).normal(0, 0.1, len(time))
    tone, sweep = 0.9 * np.sin(2 * np.pi * 440 * time), 0.5 * np.sin(rate / 2 * time**2)
    return np.float32([noise, tone, sweep, 0 * time])


@pytest.mark.parametrize(
    ("spec", "frame", "hop"),
    [
        (LogMel(16000), 400, 160),
        (LogMel(8000, 40), 200, 80),
        (LogMel(16000, 128, 32, 40), 512, 640),
        (LogMel(22050, 80), 551, 220),
    ],
)
def test_both_forms_agree_with_tf_signal(spec, frame, hop):
    clips = signals(spec.sample_rate_hz)
    expected = by_tf_signal(clips, spec.sample_rate_hz, spec.bins, frame, hop)
    np.testing.assert_allclose([spec.numpy(clip) for clip in clips], expected, rtol=0, atol=1e-3)
    np.testing.assert_allclose(spec(clips), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("spec", [LogMel(44100, 128), LogMel(48000, 128, 64)])
def test_full_scale_tones_agree_with_tf_signal_in_double_precision(spec):
    # Beside such a tone, `tf.signal` in float32 is itself up to 4e-3 from its float64 result.
    time = np.arange(8000) / spec.sample_rate_hz
    clips = np.float32([np.sin(2 * np.pi * hz * time) for hz in (100, 440, 3000, 17000)])
    sizes = (spec.sample_rate_hz, spec.bins, spec.frame_samples, spec.hop_samples)
    expected = by_tf_signal(clips, *sizes, tf.float64)
    np.testing.assert_allclose([spec.numpy(clip) for clip in clips], expected, rtol=0, atol=3e-4)
    np.testing.assert_allclose(spec(clips), expected, rtol=0, atol=3e-3)


def test_real_recordings_agree_with_tf_signal(shared_data):
    soundfile = pytest.importorskip("soundfile")
    speech = sorted((shared_data / "fsdd").rglob("*.wav"))[::200]
    sounds = sorted((shared_data / "esc10").rglob("*.ogg"))[::12]
    assert speech and sounds
    for path in speech + sounds:
        clip, rate = soundfile.read(path, dtype="float32")
        expected = by_tf_signal(clip, rate, 64, *{8000: (200, 80), 44100: (1102, 441)}[rate])
        np.testing.assert_allclose(LogMel(rate).numpy(clip), expected, rtol=0, atol=1e-3)


def test_a_padded_batch_gives_each_clip_its_own_frames():
    spec, lengths = LogMel(16000, 8), [1, 399, 400, 559, 560, 2000]
    clips = np.random.default_rng(0).normal(0, 0.1, (6, 2000, 2)).astype(np.float32)
    signature = [tf.TensorSpec([None, None, 2]), tf.TensorSpec([None], tf.int32)]
    batch = tf.function(spec.__call__, input_signature=signature)(clips, lengths).numpy()

    counts = [1, 1, 1, 1, 2, 11]
    assert spec.lengths(lengths).numpy().tolist() == [*map(spec.frame_count, lengths)] == counts
    for clip, length, count, frames in zip(clips, lengths, counts, batch, strict=True):
        np.testing.assert_allclose(frames[:count], spec.numpy(clip[:length]), atol=1e-3)
        assert not frames[count:].any()


def test_a_batch_shorter_than_a_frame_gives_one():
    assert LogMel(16000)(np.zeros((2, 10))).shape == (2, 1, 64)


def test_a_clip_without_its_batch_axis_is_refused():
    with pytest.raises(ValueError, match=r"pass audio\[None\]"):
        LogMel(16000)(np.zeros(1000))


@pytest.mark.parametrize(("frames", "count"), [(0, 1), (399, 1), (560, 2), (16000, 98)])
def test_the_count_of_frames_is_known_beforehand(frames, count):
    made = LogMel(16000, 40).numpy(np.zeros((frames, 1), np.float32))
    assert (made.shape, made.dtype) == ((count, 40), np.float32)
    assert LogMel(16000).frame_count(frames) == count


def test_a_tone_peaks_in_the_bin_of_its_pitch():
    tone = np.sin(2 * np.pi * 1000 * np.arange(8000) / 16000, dtype=np.float32)
    # 1,000 Hz is 1,000 mel and 8,000 Hz is 2,840, so it lies at the 23rd of 64 centres.
    assert set(LogMel(16000).numpy(tone[:, None]).argmax(axis=1)) == {22}


def test_channels_are_averaged_as_samples():
    noise = np.random.default_rng(0).normal(0, 0.1, 1000).astype(np.float32)
    cancelled = LogMel(16000).numpy(np.stack([noise, -noise], axis=1))
    np.testing.assert_allclose(cancelled, np.log(1e-5), rtol=1e-6)
