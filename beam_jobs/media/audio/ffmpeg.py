"""Compressed audio through FFmpeg's decoders, held to the lengths that the file states."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from beam_jobs.errors import Rejected
from beam_jobs.file_span import FileSpan
from beam_jobs.media.audio.recording import BLOCK_SAMPLES, Recording
from beam_jobs.media.sniff import HEAD_BYTES, first_frame, frame_bytes
from beam_jobs.model import Remark
from readers.media.samples import check_finite, mix, to_float

# The demuxer is always named. Left to guess, FFmpeg would follow a playlist to other files.
_DEMUXERS = {"webm": "matroska", "sphere": "nistsphere"}
_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_FRAME_STREAMS = ("mp3", "aac")
_TAG = re.compile(rb"ID3[\x02-\x04]|TAG|APETAGEX|LYRICSBEGIN")
_COVER = av.stream.Disposition.attached_pic
_LENGTH_SLACK_S = 0.25
_MAX_LOST_SHARE = 0.01


def open_stream(links: list[FileSpan], file_format: str) -> Recording:
    """The first audio track of each link, at the rate and with the channels of its first frame."""
    if file_format in _FRAME_STREAMS:
        links = [_without_tags(link) for link in links]
    facts: dict[str, Any] = {"remarks": set()}

    def runs() -> Iterator[tuple[int, np.ndarray]]:
        for link in links:
            yield from _decode(link.part(0, link.size), file_format, facts)

    started = runs()
    first = next(started, None)
    if first is None:
        raise Rejected("empty: the file holds no samples")
    rate_hz, channels = first[0], first[1].shape[1]
    unused = [itertools.chain([first], started)]

    def blocks(_: int) -> Iterator[np.ndarray]:
        return _conform(unused.pop() if unused else runs(), rate_hz, channels)

    name = facts["codec"] if file_format in ("ogg", "mp4", "webm") else file_format
    about_s, remarks = facts["stated_s"], facts["remarks"]
    return Recording(name, rate_hz, channels, None, blocks, about_s=about_s, remarks=remarks)


def _without_tags(span: FileSpan) -> FileSpan:
    """FFmpeg takes a long tag at the end for a second file, and then leaves the padding in."""
    stop = span.size - 128 * (span.at(span.size - 128, 3) == b"TAG")
    footer = span.at(stop - 32, 32)
    if footer.startswith(b"APETAGEX"):
        stop -= int.from_bytes(footer[12:16], "little") + (32 if footer[23] & 0x80 else 0)
    start = first_frame(span.at(0, HEAD_BYTES))[1]
    return span.part(start, max(start, stop))


def _conform(
    runs: Iterator[tuple[int, np.ndarray]], rate_hz: int, channels: int
) -> Iterator[np.ndarray]:
    """A stream that was joined from several may change its rate and channels midway."""
    for found_hz, group in itertools.groupby(runs, key=lambda run: run[0]):
        blocks = (mix(block, channels) for _, block in group)
        if found_hz == rate_hz:
            yield from blocks
            continue
        import soxr

        resampler = soxr.ResampleStream(found_hz, rate_hz, channels)
        for block in blocks:
            yield resampler.resample_chunk(np.ascontiguousarray(to_float(block)))
        yield resampler.resample_chunk(np.empty((0, channels), np.float32), last=True)


def _decode(
    span: FileSpan, file_format: str, facts: dict[str, Any]
) -> Iterator[tuple[int, np.ndarray]]:
    """Yields blocks, each with its rate. Puts the codec, stated length and remarks in `facts`."""
    demuxer = _DEMUXERS.get(file_format, file_format)
    decoded_s, remarks = 0.0, facts["remarks"]
    try:
        with av.open(span, "r", format=demuxer, metadata_errors="ignore") as container:
            if not container.streams.audio:
                raise Rejected("has no audio track")
            if any(not video.disposition & _COVER for video in container.streams.video):
                remarks.add(Remark.video)
            stream = container.streams.audio[0]
            context = stream.codec_context
            if context is None:
                raise Rejected("unsupported: there is no decoder for its codec")
            context.thread_count = 1
            if context.name == "flac":
                context.options = {"err_detect": "crccheck+explode"}
            stated_s = _stated_s(span, file_format, stream)
            facts.update(codec=context.codec.canonical_name, stated_s=stated_s)
            for rate_hz, block in _gather(_frames(container, stream, span, file_format, remarks)):
                decoded_s += len(block) / rate_hz
                yield rate_hz, block
    except av.FFmpegError as error:
        cause = "damaged" if decoded_s else "damaged or cut short"
        raise Rejected(f"{cause}: not valid {file_format} ({error.strerror})") from None
    finally:
        span.raise_failure()
    is_exact = file_format == "flac" or Remark.short_end in remarks
    if decoded_s < stated_s - (1e-6 if is_exact else _LENGTH_SLACK_S):
        raise Rejected(f"cut short: {decoded_s:.6g} s of its {stated_s:.6g} s are there")


def _stated_s(span: FileSpan, file_format: str, stream: Any) -> float:
    """The length in the header, or 0 where FFmpeg's figure would be a guess."""
    if file_format == "mp3":
        head = span.at(0, 64)
        if (at := max(head.find(b"Xing"), head.find(b"Info"))) >= 0:
            count = (
                int.from_bytes(head[at + 8 : at + 12])
                if head[at + 7 : at + 8] and head[at + 7] & 1
                else 0
            )
        else:
            count = int.from_bytes(head[50:54]) if head.startswith(b"VBRI", 36) else 0
        # Less the frames that the encoder's delay and padding take.
        frame_samples = 1152 if stream.rate >= 32000 else 576
        return max(0, count - 4) * frame_samples / stream.rate if stream.rate else 0.0
    if file_format == "flac":
        info = int.from_bytes(span.at(18, 8))
        return (info & (1 << 36) - 1) / (info >> 44 or 1)
    if file_format in ("mp4", "sphere") and stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return 0.0


def _frames(
    container: Any, stream: Any, span: FileSpan, file_format: str, remarks: set[Remark]
) -> Iterator[Any]:
    """Decodes every packet. Only a bare stream of frames may hold something else among them."""
    bare = file_format in _FRAME_STREAMS
    lost_bytes = unjudged_bytes = 0
    for packet in container.demux(stream):
        if bare and _is_partial(packet, span):
            remarks.add(Remark.short_end)
            continue
        try:
            frames = packet.decode()
        except av.FFmpegError:
            if not bare:
                raise Rejected(
                    f"damaged or cut short: the frame at byte {packet.pos or 0:,} cannot be decoded"
                ) from None
            frames = []
            if not _TAG.search(bytes(packet)):
                unjudged_bytes += packet.size
        # FLAC's parser lumps a frame that fails its checksum together with its neighbours.
        if file_format == "flac" and packet.pts is None and len(frames) > 1:
            raise Rejected("damaged: a FLAC frame fails its checksum, or files were joined")
        if frames and packet.size:
            # What no audio follows is junk after the end, and loses nothing.
            lost_bytes, unjudged_bytes = lost_bytes + unjudged_bytes, 0
        yield from frames
    if lost_bytes > _MAX_LOST_SHARE * span.size + 2048:
        raise Rejected(f"damaged: {lost_bytes:,} bytes amid its frames cannot be decoded")


def _is_partial(packet: Any, span: FileSpan) -> bool:
    """Whether this is a last frame that the file ends within. FFmpeg would make up its rest."""
    is_last = packet.size and (packet.pos or 0) + packet.size >= span.size - 256
    return bool(is_last) and packet.size < frame_bytes(bytes(packet)[:6])


def _gather(frames: Iterator[Any]) -> Iterator[tuple[int, np.ndarray]]:
    """Joins frames into blocks, since a call to NumPy costs more than decoding one."""

    def shape(frame: Any) -> tuple[int, int, str]:
        return frame.sample_rate, frame.layout.nb_channels, frame.format.name

    for (rate_hz, channels, sample_format), group in itertools.groupby(frames, key=shape):
        dtype = np.dtype(_DTYPES[sample_format.removesuffix("p")])
        planar = sample_format.endswith("p")
        width = dtype.itemsize * (1 if planar else channels)
        while True:
            planes = [bytearray() for _ in range(channels if planar else 1)]
            for frame in group:
                size = frame.samples * width
                for held, plane in zip(planes, frame.planes, strict=False):
                    held += memoryview(plane)[:size]
                if len(planes[0]) * len(planes) >= BLOCK_SAMPLES * dtype.itemsize:
                    break
            if not planes[0]:
                break
            columns = [np.frombuffer(held, dtype) for held in planes]
            block = np.stack(columns, axis=1) if len(columns) > 1 else columns[0]
            yield rate_hz, _scale(block.reshape(-1, channels))


def _scale(block: np.ndarray) -> np.ndarray:
    if block.dtype.kind == "f":
        return check_finite(block)
    if block.dtype.kind == "u":
        return (block.astype(np.int16) - 128) << 8
    if block.itemsize == 2:
        return block
    return block.astype(np.float32) * np.float32(2.0 ** (1 - 8 * block.itemsize))
