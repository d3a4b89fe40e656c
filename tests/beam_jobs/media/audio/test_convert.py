import io
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soxr

from beam_jobs.errors import BuildError
from beam_jobs.media.audio.stored import decode_audio, encode_audio
from beam_jobs.media.convert import convert_file
from beam_jobs.media.medium import Skipped
from beam_jobs.model import Input
from beam_jobs.recipe import Recipe
from readers import io as storage
from readers.log_mel import LogMel
from tests.beam_jobs.media.making import (
    by_libsndfile,
    content,
    converted,
    outcomes,
    reason,
    tones,
    wav_header,
)


def audio(**keys):
    return Recipe(audio=keys)


def pcm(example):
    return np.frombuffer(example.features["audio"], "<i2")


def sparse_wav(path, seconds):
    with path.open("wb") as file:
        file.write(wav_header(seconds * 32000))
        file.truncate(44 + seconds * 32000)
    return path


def test_a_plain_wav_passes_through_with_its_measures():
    samples = tones()
    example = converted(by_libsndfile(samples))
    found, scaled = example.measures, samples / 32768
    assert example.features == {"audio": samples.tobytes()}
    assert (found.count, found.source_duration_s, found.source_format) == (16000, 1.0, "wav")
    assert found.sums == pytest.approx([scaled.sum()])
    assert found.squares == pytest.approx([(scaled**2).sum()])
    assert found.loudness_db == pytest.approx(10 * np.log10((scaled**2).mean()))
    assert not found.silent and not found.clipped


def test_a_plain_wav_imports_no_codec(tmp_path):
    (tmp_path / "a.wav").write_bytes(by_libsndfile(tones()))
    code = """if True:
        import sys
        from beam_jobs.model import Input
        from beam_jobs.media.convert import convert_file
        from beam_jobs.recipe import Recipe
        ((_, example),) = convert_file([Input("a", sys.argv[1])], Recipe())
        print(example.measures.count, *{"av", "cv2", "PIL", "soundfile", "soxr"} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.wav"]) == b"16000\n"


def test_resampling_filters_what_would_alias():
    time = np.arange(44100) / 44100
    both = 0.4 * np.sin(2 * np.pi * 1000 * time) + 0.4 * np.sin(2 * np.pi * 13000 * time)
    samples = pcm(converted(by_libsndfile(both, 44100, "WAV", "FLOAT"))) / 32768
    expected = 0.4 * np.sin(2 * np.pi * 1000 * np.arange(16000) / 16000)
    np.testing.assert_allclose(samples[200:-200], expected[200:-200], atol=1e-4)


@pytest.mark.parametrize(
    ("frames", "rate_hz", "expected"), [(1, 192000, 1), (4, 44100, 1), (3, 8000, 6)]
)
def test_a_few_samples_still_give_a_clip(frames, rate_hz, expected):
    assert len(pcm(converted(by_libsndfile(tones()[:frames], rate_hz)))) == expected


def test_channels_are_averaged_or_repeated():
    six = tones(0.1, channels=6)
    np.testing.assert_allclose(pcm(converted(by_libsndfile(six))), six.mean(axis=1), atol=0.51)
    stereo = pcm(converted(by_libsndfile(six), audio(channels=2))).reshape(-1, 2)
    np.testing.assert_allclose(stereo.mean(axis=1), six.mean(axis=1), atol=0.51)
    doubled = pcm(converted(by_libsndfile(six[:, :1]), audio(channels=2)))
    assert np.array_equal(doubled, six[:, 0].repeat(2))


@pytest.mark.parametrize("encoding", ["pcm16", "float32"])
def test_floats_beyond_full_scale_are_clipped_and_counted(encoding):
    recipe, loud = audio(encoding=encoding), np.array([[0.5], [1.5], [-3e38], [0.0]], np.float32)
    example = converted(by_libsndfile(loud, subtype="FLOAT"), recipe)
    assert example.measures.clipped
    for features in (example.features, encode_audio(loud, recipe)):
        assert decode_audio(features, recipe)[:, 0] == pytest.approx([0.5, 1, -1, 0], abs=1e-4)


def test_a_run_at_full_scale_is_clipping_but_one_peak_is_not():
    for run, clipped in ((1, False), (3, True)):
        samples = tones()
        samples[50 : 50 + run] = 32767
        assert converted(by_libsndfile(samples)).measures.clipped == clipped


def test_the_hash_tells_rate_channels_and_low_bits_apart():
    samples = tones()
    finer = (samples.astype(np.int32) << 16) + 256
    files = [
        by_libsndfile(samples),
        by_libsndfile(samples, 8000),
        by_libsndfile(samples.reshape(-1, 2)),
        by_libsndfile(finer, subtype="PCM_24"),
    ]
    hashes = [content(converted(file)) for file in files]
    assert len(set(hashes)) == 4
    assert content(converted(by_libsndfile(finer, 16000, "FLAC", "PCM_24"))) == hashes[3]


@pytest.mark.parametrize("container", ["WAV", "FLAC"])
def test_a_duration_pads_the_end_or_keeps_the_centre(container):
    samples = tones()[:, 0]
    data = by_libsndfile(samples, 16000, container)
    assert np.array_equal(pcm(converted(data, audio(duration_s=0.5))), samples[4000:12000])
    padded = converted(data, audio(duration_s=1.5))
    assert np.array_equal(pcm(padded), np.pad(samples, (0, 8000)))
    assert (padded.measures.count, padded.measures.source_duration_s) == (24000, 1.0)


@pytest.mark.parametrize("container", ["WAV", "FLAC"])
@pytest.mark.parametrize(
    ("seconds", "keys", "spans"),
    [
        (2.0, {}, "0,1 1,2"),
        (2.4, {}, "0,1 1,2"),
        (2.5, {}, "0,1 1,2 2,2.5"),
        (0.2, {}, "0,0.2"),
        (2.0, {"hop_s": 0.5}, "0,1 0.5,1.5 1,2"),
        (2.1, {"hop_s": 0.5}, "0,1 0.5,1.5 1,2 1.5,2.1"),
        (4.2, {"hop_s": 2.0}, "0,1 2,3"),
        (3.0, {"hop_s": 2.0}, "0,1 2,3"),
        (7.0, {"max_windows": 3}, "0,1 3,4 6,7"),
        (7.0, {"max_windows": 1}, "3,4"),
    ],
)
def test_windows_cover_the_recording(container, seconds, keys, spans):
    samples = tones(seconds)[:, 0]
    windows = outcomes(by_libsndfile(samples, 16000, container), audio(window_s=1.0, **keys))
    assert [window.fragment for window in windows] == [f"#t={span}" for span in spans.split()]
    for window, span in zip(windows, spans.split(), strict=True):
        start = round(float(span.split(",")[0]) * 16000)
        assert np.array_equal(pcm(window), np.pad(samples, (0, 16000))[start : start + 16000])


@pytest.mark.parametrize(("rate_hz", "container"), [(44100, "WAV"), (22051, "WAV"), (8000, "FLAC")])
def test_windows_equal_the_recording_resampled_at_once(rate_hz, container):
    samples = tones(9, rate_hz, 2)
    expected = soxr.resample(samples.mean(axis=1), rate_hz, 16000)
    windows = outcomes(by_libsndfile(samples, rate_hz, container), audio(window_s=0.25))
    np.testing.assert_allclose(
        np.concatenate([pcm(window) for window in windows]), expected, atol=1
    )


def test_a_long_clip_has_no_seams():
    samples = tones(25, 48000, 2)
    expected = soxr.resample(samples.mean(axis=1), 48000, 16000)
    np.testing.assert_allclose(pcm(converted(by_libsndfile(samples, 48000))), expected, atol=1)


def test_silent_windows_equal_nothing():
    samples = np.concatenate([tones(), np.zeros((16000, 1), np.int16)])
    loud, quiet = outcomes(by_libsndfile(samples), audio(window_s=1.0))
    assert content(loud) == content(converted(by_libsndfile(tones())))
    assert (content(quiet), quiet.measures.silent, quiet.measures.loudness_db) == (
        (0, 0),
        True,
        -120,
    )


@pytest.mark.parametrize("container", ["WAV", "FLAC"])
def test_segments_in_any_order_are_cut_and_judged_each_alone(container):
    samples = tones(40)[:, 0]
    data = by_libsndfile(samples, 16000, container)
    good = [(35, 36), (1, 30), (1, 2), (None, 0.5), (39, None), (39.5, 40.1), (20, 21)]
    bad = [(41, 42), (39, 45), (3, 2), (-1, 1), (float("nan"), 1), (1, 1.000001), (50, None)]
    inputs = [Input("a", data=data, start_s=start, end_s=end) for start, end in good + bad]
    found = dict(convert_file(inputs, Recipe()))
    for index, (start, end) in enumerate(good):
        expected = samples[round((start or 0) * 16000) : end and round(end * 16000)]
        assert np.array_equal(pcm(found[index]), expected)
    assert all("segment" in found[index].reason for index in range(len(good), len(inputs)))


def test_windows_of_a_segment_carry_the_file_s_times():
    windows = outcomes(by_libsndfile(tones(6)), audio(window_s=1.0), start_s=2.25, end_s=4.8)
    assert [each.fragment for each in windows] == ["#t=2.25,3.25", "#t=3.25,4.25", "#t=4.25,4.8"]


def test_damage_found_late_withdraws_windows_and_segments():
    data = by_libsndfile(tones(40), 16000, "FLAC")[:-5000]
    first, *_, last = outcomes(data, audio(window_s=1.0))
    assert first.fragment == "#t=0,1" and isinstance(last, Skipped)
    assert "cut short" in reason(data, start_s=0, end_s=1)


@pytest.mark.parametrize("container", ["FLAC", "AIFF"])
def test_a_store_that_fails_midway_is_not_taken_for_a_short_file(container, monkeypatch):
    class Failing(io.BytesIO):
        def read(self, count=-1):
            if self.tell() > 150_000:
                raise BuildError("the store is down")
            return super().read(count)

    data = by_libsndfile(tones(20), 16000, container)
    monkeypatch.setattr(storage, "open_read", lambda path: Failing(data))
    with pytest.raises(BuildError, match="store is down"):
        list(convert_file([Input("a", "/a")], Recipe()))


def test_log_mel_is_of_the_stored_samples():
    recipe = audio(log_mel={"bins": 8}, duration_s=1.0)
    example = converted(by_libsndfile(tones(0.7, 22050), 22050), recipe)
    expected = LogMel(16000, **vars(recipe.audio.log_mel)).numpy(
        decode_audio(example.features, recipe)
    )
    assert example.features["log_mel"] == expected.astype("<f2").tobytes()
    assert example.measures.mel_count == len(expected)
    assert example.measures.mel_sums == pytest.approx(expected.astype("f2").sum(0, dtype=float))


def test_two_hours_are_windowed_in_little_memory_or_else_refused(tmp_path):
    path = sparse_wav(tmp_path / "long.wav", 7200)
    item = Input("long.wav", str(path), size_bytes=path.stat().st_size)
    tracemalloc.start()
    try:
        assert "audio.window_s" in reason(path)
        assert sum(1 for _ in convert_file([item], audio(window_s=10.0))) == 720
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()
