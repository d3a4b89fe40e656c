import csv
import functools
import io
import struct

import numpy as np
import pytest
import soundfile

from beam_jobs.media.audio.stored import decode_audio
from beam_jobs.media.medium import Skipped
from beam_jobs.model import Remark
from beam_jobs.recipe import Recipe
from tests.beam_jobs.media.making import (
    by_ffmpeg,
    by_libsndfile,
    content,
    converted,
    id3_tag,
    outcomes,
    reason,
    tones,
    wav_header,
)

STEREO = Recipe(audio={"channels": 2, "encoding": "float32"})
SAMPLES = tones(1.5, 16000, 2)
LOSSLESS = {
    **{
        f"{container}-{subtype}-{endian}": functools.partial(
            by_libsndfile, SAMPLES, 16000, container, subtype, endian
        )
        for container, subtypes, endians in [
            ("WAV", "PCM_16 PCM_24 PCM_32 FLOAT DOUBLE", "LITTLE BIG"),
            ("WAVEX", "PCM_16 PCM_24 FLOAT", "FILE"),
            ("RF64", "PCM_16 FLOAT", "FILE"),
            ("AIFF", "PCM_16 PCM_24", "FILE LITTLE"),
            ("NIST", "PCM_16 PCM_24", "LITTLE BIG"),
            ("FLAC", "PCM_16 PCM_24", "FILE"),
            ("W64", "PCM_16", "FILE"),
            ("AU", "PCM_16", "FILE"),
            ("CAF", "PCM_16 ALAC_16", "FILE"),
        ]
        for subtype in subtypes.split()
        for endian in endians.split()
    },
    "ogg-flac": lambda: by_ffmpeg(SAMPLES, 16000, "ogg", "flac"),
    "m4a-alac": lambda: by_ffmpeg(SAMPLES, 16000, "ipod", "alac"),
    "mka-flac": lambda: by_ffmpeg(SAMPLES, 16000, "matroska", "flac"),
    "flac-live": lambda: by_ffmpeg(SAMPLES, 16000, "flac", "flac", live=True),
}
STATE_NO_LENGTH = ("mp3-live", "mp2", "adts")
LOSSY = {
    **{
        f"wav-{subtype}": functools.partial(by_libsndfile, SAMPLES, 16000, "WAV", subtype)
        for subtype in ("PCM_U8", "ULAW", "ALAW", "IMA_ADPCM", "MS_ADPCM")
    },
    "sphere-ulaw": lambda: by_libsndfile(SAMPLES, 16000, "NIST", "ULAW"),
    "vorbis": lambda: by_libsndfile(SAMPLES, 16000, "OGG", "VORBIS"),
    "opus": lambda: by_libsndfile(SAMPLES, 16000, "OGG", "OPUS"),
    "mp3-lame": lambda: by_libsndfile(SAMPLES / 32768, 16000, "MP3", "MPEG_LAYER_III"),
    "mp3": lambda: by_ffmpeg(SAMPLES, 16000, "mp3", "libmp3lame"),
    "mp3-live": lambda: by_ffmpeg(SAMPLES, 16000, "mp3", "libmp3lame", live=True),
    "mp3-in-wav": lambda: by_ffmpeg(SAMPLES, 16000, "wav", "libmp3lame"),
    "mp2": lambda: by_ffmpeg(SAMPLES, 16000, "mp2", "mp2"),
    "adts": lambda: by_ffmpeg(SAMPLES, 16000, "adts", "aac"),
    "m4a": lambda: by_ffmpeg(SAMPLES, 16000, "ipod", "aac"),
    "m4a-fragments": lambda: by_ffmpeg(
        SAMPLES, 16000, "mp4", "aac", live=True, options={"movflags": "empty_moov+frag_keyframe"}
    ),
    "webm": lambda: by_ffmpeg(SAMPLES, 16000, "webm", "libopus"),
    "webm-live": lambda: by_ffmpeg(SAMPLES, 16000, "webm", "libopus", live=True),
}


@functools.cache
def made(name):
    return (LOSSLESS | LOSSY)[name]()


def decoded(data, recipe=STEREO):
    return decode_audio(converted(data, recipe).features, recipe)


def rms(samples):
    return np.sqrt(np.mean(np.square(samples, dtype=float)))


def test_every_public_file_agrees_with_its_expected_row(shared_data):
    folder = shared_data / "formats" / "audio"
    rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert len(rows) == 78
    for row in rows:
        rate_hz, channels = int(row["sample_rate"]), int(row["channels"])
        recipe = Recipe(audio={"sample_rate_hz": rate_hz, "channels": channels})
        example = converted(folder / row["path"], recipe)
        samples = decode_audio(example.features, recipe)
        found = example.measures
        assert (found.source_rate_hz, found.source_channels) == (rate_hz, channels), row
        slack = 2400 if found.source_format in ("mp3", "aac") else 0
        assert abs(len(samples) - int(row["frames"])) <= slack, row
        assert rms(samples) == pytest.approx(float(row["rms"]), rel=0.002, abs=1e-4), row


@pytest.mark.parametrize("name", LOSSLESS)
def test_lossless_files_give_the_same_samples_and_hash(name):
    assert np.array_equal(decoded(made(name)), SAMPLES / 32768)
    plain = converted(by_libsndfile(SAMPLES), Recipe(audio={"channels": 2}))
    assert content(converted(made(name), STEREO)) == content(plain)


@pytest.mark.parametrize("name", LOSSY)
def test_lossy_files_keep_their_length_level_and_channels(name):
    samples = decoded(made(name))
    assert 0 <= len(samples) - len(SAMPLES) < 2400
    assert rms(samples[3000:-3000]) == pytest.approx(rms(SAMPLES / 32768), rel=0.06)
    peaks_hz = np.abs(np.fft.rfft(samples[:16000], axis=0)).argmax(axis=0)
    assert peaks_hz == pytest.approx([320, 490], abs=25)


@pytest.mark.parametrize("name", ["wav-ULAW", "wav-IMA_ADPCM", "wav-PCM_U8", "mp3-lame", "vorbis"])
def test_lossy_samples_agree_with_libsndfile(name):
    expected, _ = soundfile.read(io.BytesIO(made(name)))
    np.testing.assert_allclose(decoded(made(name)), expected, atol=2e-4)


@pytest.mark.parametrize("name", STATE_NO_LENGTH)
def test_a_stream_that_states_no_length_keeps_its_whole_frames_with_a_remark(name):
    data = made(name)
    cut = data[: len(data) * 2 // 3 + 7]
    assert outcomes(cut)[-1].measures.remarks == Remark.short_end
    samples = decoded(cut)
    assert np.array_equal(samples, decoded(data)[: len(samples)])


@pytest.mark.parametrize("name", [name for name in LOSSLESS | LOSSY if name not in STATE_NO_LENGTH])
def test_a_file_cut_anywhere_is_rejected(name):
    data = made(name)
    for size in [5, 20, 41, 60, *range(101, len(data) - 200, len(data) // 11 | 1)]:
        assert isinstance(outcomes(data[:size])[-1], Skipped), f"{size} of {len(data)} bytes"
    assert "cut short" in reason(data[: len(data) * 2 // 3 + 7])


@pytest.mark.parametrize("name", LOSSLESS | LOSSY)
def test_scrambled_bytes_never_raise(name):
    rng = np.random.default_rng(1)
    for reach in (40, 40, 100, 100, 1000, len(made(name))):
        data = np.frombuffer(made(name), np.uint8).copy()
        data[rng.integers(8, reach, 3)] = rng.integers(0, 256, 3)
        assert outcomes(data.tobytes())


@pytest.mark.parametrize(
    "name",
    [
        "WAV-PCM_16-LITTLE",
        "FLAC-PCM_16-FILE",
        "AIFF-PCM_16-FILE",
        "vorbis",
        "opus",
        "mp3",
        "mp3-live",
        "adts",
        "m4a",
        "webm",
    ],
)
def test_tags_before_and_junk_after_change_nothing(name):
    data, expected = made(name), decoded(made(name))
    for changed in (
        id3_tag(9000) + data,
        id3_tag(20) + id3_tag(300) + bytes(77) + data,
        data + b"TAG" + b"title".ljust(125, b"\0"),
    ):
        assert np.array_equal(decoded(changed), expected)
    padded = decoded(data + bytes(3000))
    assert np.array_equal(padded[: len(expected)], expected) and len(padded) < len(expected) + 1152


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x80000000, 0xFFFFFFDB])
def test_a_streaming_wav_header_reads_to_the_end(size):
    data = wav_header(size, channels=2) + SAMPLES.tobytes()
    assert np.array_equal(decoded(data), SAMPLES / 32768)


@pytest.mark.parametrize(
    ("container", "codec"),
    [("wav", "pcm_s24le"), ("wav", "pcm_mulaw"), ("aiff", "pcm_s16be"), ("au", "pcm_s16be")],
)
def test_files_written_to_a_pipe_are_whole(container, codec):
    samples = decoded(by_ffmpeg(SAMPLES, 16000, container, codec, live=True))
    np.testing.assert_allclose(samples, SAMPLES / 32768, atol=0.02)


@pytest.mark.parametrize("pad", [b"", b"\0"])
def test_an_odd_chunk_is_passed_with_or_without_its_pad_byte(pad):
    header = wav_header(SAMPLES.nbytes, channels=2)
    data = header[:36] + b"note" + struct.pack("<I", 3) + b"abc" + pad + header[36:]
    assert np.array_equal(decoded(data + SAMPLES.tobytes()), SAMPLES / 32768)


def test_64_bit_integers_are_read():
    assert np.array_equal(decoded(by_ffmpeg(SAMPLES, 16000, "wav", "pcm_s64le")), SAMPLES / 32768)


@pytest.mark.parametrize(
    "name",
    ["mp3", "mp3-live", "mp3-lame", "adts", "vorbis", "opus", "ogg-flac"],
)
def test_joined_streams_are_read_to_the_end(name):
    assert len(decoded(made(name) * 3)) == pytest.approx(3 * len(decoded(made(name))), rel=0.1)


@pytest.mark.parametrize("name", ["WAV-PCM_16-LITTLE", "FLAC-PCM_16-FILE", "m4a", "webm-live"])
def test_joined_files_that_cannot_be_chained_are_rejected(name):
    assert "joined" in reason(made(name) * 2)


def test_a_stream_may_change_its_rate_and_channels():
    first = by_ffmpeg(tones(1, 44100, 2), 44100, "mp3", "libmp3lame", live=True)
    second = by_ffmpeg(tones(2, 22050, 1), 22050, "mp3", "libmp3lame", live=True)
    samples = decoded(first + second)
    assert len(samples) / 16000 == pytest.approx(3, abs=0.15)
    assert np.abs(np.fft.rfft(samples[-16000:, 1])).argmax() == pytest.approx(360, abs=25)


@pytest.mark.parametrize("name", ["FLAC-PCM_16-FILE", "flac-live", "vorbis", "opus"])
def test_a_flipped_byte_under_a_checksum_is_rejected(name):
    data = bytearray(made(name))
    data[len(data) * 3 // 4] ^= 0x10
    assert "damaged" in reason(bytes(data))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("container", ["WAV", "AIFF"])
def test_nan_is_rejected(container, value):
    samples = SAMPLES / 32768
    samples[700, 1] = value
    assert "NaN" in reason(by_libsndfile(samples, 16000, container, "FLOAT"))


@pytest.mark.parametrize(
    ("container", "subtype"),
    [("WAV", "PCM_16"), ("WAV", "ULAW"), ("AIFF", "PCM_16"), ("OGG", "VORBIS")],
)
def test_a_file_without_samples_is_empty(container, subtype):
    assert reason(by_libsndfile(SAMPLES[:0], 16000, container, subtype)).startswith("empty")
