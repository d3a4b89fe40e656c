import io

import numpy as np
import pytest
import soundfile
import soxr

from beam_jobs.media.convert import convert_file
from beam_jobs.media.medium import Converted
from beam_jobs.model import Input
from beam_jobs.recipe import Recipe
from tests.beam_jobs.media.making import (
    by_ffmpeg,
    by_libsndfile,
    converted,
    outcomes,
    reason,
    tones,
)

CLEAN = tones(3, 22050, 2)
NOISY = CLEAN + np.random.default_rng(1).integers(-3000, 3000, CLEAN.shape, np.int16)


def recipe_with(**audio):
    return Recipe.from_dict({"columns": {"pair": "clean/{stem}.wav"}, "audio": audio})


def wav(samples, rate_hz=22050):
    return by_libsndfile(samples, rate_hz)


def stream(samples, rate_hz=22050):
    return by_ffmpeg(samples, rate_hz, "flac", "flac", live=True)


def pair_of(data, name="clean/a.wav"):
    return Input(name, data=data)


@pytest.mark.parametrize(("as_input", "as_pair"), [(wav, wav), (wav, stream), (stream, wav)])
@pytest.mark.parametrize(
    ("audio", "span"),
    [
        ({}, {}),
        ({"sample_rate_hz": 22050, "channels": 2, "encoding": "float32"}, {}),
        ({"duration_s": 1}, {"start_s": 0.31, "end_s": 2.5}),
        ({"duration_s": 4}, {}),
        ({"window_s": 0.8, "hop_s": 0.5}, {"start_s": 0.1}),
        ({"window_s": 0.5, "max_windows": 2}, {}),
    ],
)
def test_a_pair_is_stored_as_it_would_be_alone(as_input, as_pair, audio, span):
    noisy, clean, plain = as_input(NOISY), as_pair(CLEAN), Recipe.from_dict({"audio": audio})
    examples = outcomes(noisy, recipe_with(**audio), pair=pair_of(clean), **span)
    for name, file in (("audio", noisy), ("pair", clean)):
        alone = [example.features["audio"] for example in outcomes(file, plain, **span)]
        assert [example.features[name] for example in examples] == alone


def test_a_pair_at_another_rate_is_aligned_and_as_long():
    clean = tones(1.00003, 48000)
    lower = soxr.resample(clean, 48000, 16000)[:-1]
    example = converted(wav(lower, 16000), recipe_with(), pair=pair_of(wav(clean, 48000)))
    audio, pair = (np.frombuffer(example.features[name], "<i2") for name in ("audio", "pair"))
    assert np.array_equal(audio, lower[:, 0])
    assert np.abs(audio - pair)[:-20].max() <= 3


@pytest.mark.parametrize(("as_input", "as_pair"), [(wav, wav), (wav, stream), (stream, stream)])
@pytest.mark.parametrize("audio", [{}, {"window_s": 1}, {"window_s": 1, "max_windows": 1}])
@pytest.mark.parametrize("frames", [66149, 66151, 100])
def test_another_length_rejects_the_row(as_input, as_pair, audio, frames):
    pair = pair_of(as_pair(tones(4, 22050, 2)[:frames]))
    said = reason(as_input(NOISY), recipe_with(**audio), pair=pair)
    assert "file has 66,150 frames at 22,050 Hz" in said
    assert f"clean/a.wav has {frames:,} frames" in said


def test_a_broken_pair_is_named_and_spares_the_other_rows_of_the_file(tmp_path):
    pairs = {
        "is missing": Input("gone.wav", str(tmp_path / "gone.wav")),
        "cut short": pair_of(wav(CLEAN)[:9000], "short.wav"),
        "NaN": pair_of(by_libsndfile(np.full(66150, np.nan), 22050, subtype="FLOAT"), "nan.wav"),
        "damaged": pair_of(stream(CLEAN)[:30000] + bytes(999) + stream(CLEAN)[30999:], "b.flac"),
        "not audio": pair_of(b"no sound in here at all", "text.wav"),
        "no bytes": pair_of(b"", "empty.wav"),
    }
    inputs = [Input("a", data=wav(NOISY), pair=p) for p in [*pairs.values(), pair_of(wav(CLEAN))]]
    found = dict(convert_file(inputs, recipe_with()))
    for index, (words, pair) in enumerate(pairs.items()):
        assert found[index].reason.startswith(f"its pair {pair.source}")
        assert words in found[index].reason
    assert isinstance(found[len(pairs)], Converted)


def test_inputs_with_one_target_share_its_hash_under_any_name():
    def hashes(noisy, pair):
        windows = outcomes(wav(noisy), recipe_with(window_s=1), pair=pair)
        return {w.measures.pair_hash for w in windows}, [w.measures.mask_hash for w in windows]

    one, targets = hashes(NOISY, pair_of(wav(CLEAN)))
    assert len(one) == 1
    assert len(set(targets)) == 3
    assert hashes(NOISY // 2, pair_of(wav(CLEAN), "copy.wav")) == (one, targets)
    other, other_targets = hashes(NOISY, pair_of(wav(CLEAN // 2)))
    assert other != one
    assert not set(targets) & set(other_targets)


def test_a_file_may_be_its_own_pair(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(data := wav(tones(1), 16000))
    example = converted(path, recipe_with(), pair=Input("a.wav", str(path)))
    expected = soundfile.read(io.BytesIO(data), dtype="<i2")[0].tobytes()
    assert example.features["pair"] == example.features["audio"] == expected
