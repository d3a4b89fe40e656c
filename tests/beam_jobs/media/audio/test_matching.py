import io

import numpy as np
import pytest
import soundfile
import soxr

from beam_jobs.media.audio.fingerprint import fingerprint
from beam_jobs.media.audio.matching import find_copies
from beam_jobs.recipe import Recipe
from tests.beam_jobs.media.making import by_libsndfile, converted, tones

RATE_HZ = 16_000


def take(seed, seconds=0.6):
    """One vowel at one pitch. Only the voice's tremor and breath differ between takes."""
    rng, frames = np.random.default_rng(seed), int(seconds * RATE_HZ)
    pitch_hz = 120 + rng.normal(0, 4, frames // 400 + 1).repeat(400)[:frames]
    pulses = np.diff(np.floor(np.cumsum(pitch_hz / RATE_HZ)), prepend=0)
    times_s = np.arange(200) / RATE_HZ
    throat = sum(np.sin(2 * np.pi * hz * times_s) for hz in (600, 1200)) * np.exp(-400 * times_s)
    wave = np.convolve(pulses + rng.normal(0, 0.02, frames), throat, "same") * np.hanning(frames)
    return (wave / np.abs(wave).max() / 2).astype(np.float32)[:, None]


def encoded(samples, format_, subtype):
    soundfile.write(file := io.BytesIO(), samples, RATE_HZ, subtype, format=format_)
    file.seek(0)
    return soundfile.read(file, dtype="float32", always_2d=True)


EDITS = {
    "mp3": lambda x: encoded(x, "MP3", "MPEG_LAYER_III"),
    "vorbis": lambda x: encoded(x, "OGG", "VORBIS"),
    "opus": lambda x: encoded(x, "OGG", "OPUS"),
    "resampled": lambda x: (soxr.resample(x, RATE_HZ, 11_025), 11_025),
    "shifted": lambda x: (np.pad(x, [(1235, 0), (0, 0)]), RATE_HZ),
    "trimmed": lambda x: (x[1501:-2000], RATE_HZ),
    "louder": lambda x: ((x * 3).clip(-1, 1), RATE_HZ),
    "stereo": lambda x: ((x * 32767).astype(np.int16).repeat(2, axis=1), RATE_HZ),
    "inverted": lambda x: (-x, RATE_HZ),
}


@pytest.fixture(scope="module")
def takes():
    return [fingerprint(take(seed), RATE_HZ) for seed in range(30)]


def pairs(fingerprints, recordings=None):
    found = find_copies(fingerprints, recordings)
    return list(zip(found.left.tolist(), found.right.tolist(), strict=True))


@pytest.mark.parametrize("edit", EDITS)
def test_a_copy_is_found_and_other_takes_are_not(edit, takes):
    assert pairs([b"", *takes, fingerprint(*EDITS[edit](take(7)))]) == [(8, 31)]


def test_takes_of_one_word_by_one_speaker_are_not_copies(shared_data):
    paths = sorted((shared_data / "fsdd/recordings").glob("[46]_nicolas_*.wav"))
    found = [fingerprint(*soundfile.read(path, dtype="int16", always_2d=True)) for path in paths]
    assert len(found) == 100 and all(found) and pairs(found) == []


def test_silence_and_tones_match_nothing():
    times_s = np.arange(RATE_HZ)[:, None] / RATE_HZ
    sounds = [times_s * 0, times_s * 0 + 0.1, times_s[:1], times_s[:0]]
    sounds += [np.sin(2 * np.pi * hz * times_s) for hz in (50, 100, 440, 1000, 3001, 6000)]
    sounds.append(np.sin(2 * np.pi * 697 * times_s) + np.sin(2 * np.pi * 1209 * times_s))
    for sound in sounds:
        versions = [(sound * level).astype(np.int16) for level in (16_000, 5000)]
        assert pairs([fingerprint(version, RATE_HZ) for version in versions]) == []
    assert pairs([]) == []


def test_a_long_recording_has_a_small_fingerprint_that_finds_its_half():
    long = take(0, seconds=60)
    found = [fingerprint(sound, RATE_HZ) for sound in (long, long[len(long) // 2 :])]
    assert max(map(len, found)) == 1280 and pairs(found) == [(0, 1)]


def test_parts_of_one_recording_are_not_paired(takes):
    assert pairs(takes[:1] * 3, np.array([5, 5, 6])) == [(0, 2), (1, 2)]


def test_a_crowd_of_copies_is_joined_by_few_pairs(takes):
    found = pairs(takes[:1] * 500)
    assert len(found) < 5000 and {right for _, right in found} == set(range(1, 500))


def test_a_fingerprint_is_taken_only_if_the_key_is_set():
    file = by_libsndfile(tones())
    assert converted(file).measures.fingerprint is None
    for mode, is_taken in [("off", False), ("report", True), ("group", True)]:
        measures = converted(file, Recipe(source={"near_duplicates": mode})).measures
        assert (measures.fingerprint is not None) == is_taken
