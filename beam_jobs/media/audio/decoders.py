"""Gives each audio format to the decoder that reads it correctly.

Uncompressed WAV is read here. libsndfile reads other WAVs, AIFF, SPHERE, Wave64, AU, CAF and Ogg
Vorbis. FFmpeg reads the rest, chained Ogg, and the codecs that libsndfile lacks.
"""

import io
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from beam_jobs.errors import Rejected
from beam_jobs.file_span import FileSpan
from beam_jobs.media import containers
from beam_jobs.media.audio.recording import BLOCK_SAMPLES, Recording
from beam_jobs.media.audio.scale import on_unit_scale
from beam_jobs.media.audio.wav import open_samples
from beam_jobs.media.sniff import HEAD_BYTES, KIND_OF_FORMAT, first_frame, sniff_format
from readers.media import wav
from readers.media.samples import check_finite, check_stream

_FOR_LIBSNDFILE = ("wav", "w64", "aiff", "sphere", "au", "caf")
_MPEG_IN_WAV = (0x50, 0x55)
_SHORT_SUBTYPES = ("PCM_16", "PCM_S8", "PCM_U8", "ULAW", "ALAW", "IMA_ADPCM", "MS_ADPCM", "GSM610")


def open_recording(file: BinaryIO, file_format: str, layout: wav.Layout | None) -> Recording:
    """`layout` is that of a WAV. Raises `Rejected`, now or while decoding, for a damaged file."""
    if layout and layout.uncompressed:
        samples = open_samples(file, layout)
        return on_unit_scale(samples) if layout.codec == wav.FLOAT else samples
    span = FileSpan(file, 0, file.seek(0, io.SEEK_END))
    if file_format == "id3":
        span, file_format = _skip_tags(span)
        if file_format == "wav":
            inner = io.BufferedReader(span)
            return open_recording(inner, "wav", wav.read_layout(inner, span.at(0, HEAD_BYTES)))
    if layout and not layout.size_bytes:
        raise Rejected("empty: the file holds no samples")
    containers.check_whole(span, file_format)
    recording = None
    if file_format in _FOR_LIBSNDFILE and not (layout and layout.codec in _MPEG_IN_WAV):
        recording = _open_with_libsndfile(span, file_format)
    links = containers.ogg_links(span) if file_format == "ogg" else [span]
    # FFmpeg drops some samples of a short Vorbis stream, but alone follows a chain of streams.
    if file_format == "ogg" and len(links) == 1 and span.at(28, 7) == b"\x01vorbis":
        recording = _open_with_libsndfile(links[0], "vorbis")
    if recording is None:
        from beam_jobs.media.audio import ffmpeg

        recording = ffmpeg.open_stream(links, file_format)
    check_stream(recording.rate_hz, recording.channels)
    return recording


def _skip_tags(span: FileSpan) -> tuple[FileSpan, str]:
    """Taggers put ID3 in front of any format, sometimes twice, and pad beyond its stated size."""
    start = 0
    while sniff_format(head := span.at(start, 16 * HEAD_BYTES)) == "id3":
        size = head[6] << 21 | head[7] << 14 | head[8] << 7 | head[9]
        start += size + (20 if head[5] & 0x10 else 10)
    if start >= span.size:
        raise Rejected("cut short: the file ends before any audio follows its ID3 tag")
    body = head.lstrip(b"\0")
    # An MP4 starts with three zeros of its own.
    for candidate in (head, body, head[max(0, len(head) - len(body) - 3) :]):
        file_format = sniff_format(candidate)
        if KIND_OF_FORMAT.get(file_format) == "audio":
            span = span.part(start + len(head) - len(candidate), span.size)
            return _skip_tags(span) if file_format == "id3" else (span, file_format)
    return span.part(start, span.size), first_frame(head)[0] or "mp3"


def _open_with_libsndfile(span: FileSpan, file_format: str) -> Recording | None:
    """None if it does not know the codec."""
    import soundfile

    try:
        with soundfile.SoundFile(span.part(0, span.size)) as sound:
            rate_hz, channels, frames = sound.samplerate, sound.channels, sound.frames
            is_float = sound.subtype in ("FLOAT", "DOUBLE")
            dtype = "int16" if sound.subtype in _SHORT_SUBTYPES else "float32"
    except soundfile.SoundFileError:
        return None
    finally:
        span.raise_failure()

    def blocks(_: int) -> Iterator[np.ndarray]:
        left = frames
        try:
            with soundfile.SoundFile(span.part(0, span.size)) as sound:
                while left:
                    block = sound.read(min(left, BLOCK_SAMPLES // channels), dtype, always_2d=True)
                    if not len(block):
                        raise Rejected(f"cut short: {left:,} of its {frames:,} frames are missing")
                    left -= len(block)
                    yield block if dtype == "int16" else check_finite(block)
        except soundfile.SoundFileError as error:
            raise Rejected(f"damaged: {error}") from None
        finally:
            span.raise_failure()

    recording = Recording(file_format, rate_hz, channels, frames, blocks)
    return on_unit_scale(recording) if is_float else recording
