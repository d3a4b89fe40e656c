"""Lists the members of one zip or tar, each with the place from which a worker reads it.

A tar has no directory, so listing it reads every header, and in a store streams it once. One in
gzip is inflated here, to note where its stream can be entered, and again in parts by the workers. A
name that is not UTF-8 is read by `source.encoding`, or as code page 437 if Windows wrote the zip.
"""

import bz2
import contextlib
import lzma
import os
import stat
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from beam_jobs.errors import BuildError, Rejected, UsageError
from beam_jobs.media.sniff import HEAD_BYTES, sniff_format
from beam_jobs.members import Member, Place, Zipped, open_place
from beam_jobs.sources.files import File, Packed
from beam_jobs.sources.names import as_utf8
from beam_jobs.sources.scratch import Scratch
from beam_jobs.wording import sized
from readers.errors import StoreError

# Silence compresses a thousandfold, but no dataset is all silence.
MAX_RATIO = 200
ALWAYS_ALLOWED_BYTES = 1 << 30

# What listing a member costs, so that a million empty ones count too.
_MEMBER_BYTES = 16_000
_MAX_HEADER_BYTES = 1 << 20
_SMALL_TEXT_BYTES = 2048
_SMALL_TEXT = (".cls", ".json", ".txt")
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_WINDOWS_SYSTEMS = (0, 10, 14)
_NOT_A_FILE = "a pipe, device or sparse file"


@dataclass
class Listed:
    name: str
    entry: Packed
    link: str | None = None
    """What it leads to, from the archive's top if it starts with NUL."""


class Budget:
    """What one archive may unpack to, with those within it."""

    def __init__(self, archive: File) -> None:
        self._name = as_utf8(archive.path)
        self._left = self._limit = ALWAYS_ALLOWED_BYTES + MAX_RATIO * archive.size_bytes

    def spend(self, size_bytes: int) -> None:
        self._left -= size_bytes + _MEMBER_BYTES
        if self._left < 0:
            raise BuildError(
                f"{self._name} unpacks to more than {sized(self._limit)}, and the limit is "
                f"{MAX_RATIO} times its size and 1 GB more. If you trust it, unpack it yourself."
            )


def list_archive(
    file: File, budget: Budget, scratch: Scratch, encoding: str | None
) -> tuple[list[Listed], bool]:
    """Its members in order, and whether it is a tar. Raises `BuildError` unless it is whole."""
    name = as_utf8(file.path)
    try:
        with open_place(place := file.place()) as opened:
            form = sniff_format(opened.read(HEAD_BYTES))
            opened.seek(0)
            if form in ("7z", "rar"):
                raise UsageError(f"{name}: {form} is not read. Unpack it, or repack it as a zip.")
            if form == "zip" or file.path.lower().endswith(".zip"):
                return list(_zip_members(opened, file, budget, encoding)), False
            with contextlib.ExitStack() as stack:
                stream: Any = opened
                if form in _DECOMPRESSORS:
                    stream, place = _recompressed(
                        _DECOMPRESSORS[form](opened), Budget(file), scratch
                    )
                    stack.enter_context(stream)
                if form == "gzip" or form in _DECOMPRESSORS:
                    stream, place = stack.enter_context(scratch.gunzipped(stream, place))
                return list(_tar_members(stream, place, file.version, budget, encoding)), True
    except (BuildError, StoreError, MemoryError):
        raise
    # Each decompressor has errors of its own, and some are plain `OSError`s.
    except Exception as error:
        if getattr(error, "errno", None):
            raise
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise BuildError(
            f"{name} is cut short or damaged, or is no zip or tar ({cause}). Download it again."
        ) from None


def _zstd(file: BinaryIO) -> Any:
    import pyarrow as pa

    return pa.input_stream(file, compression="zstd")


_DECOMPRESSORS: dict[str, Any] = {"bzip2": bz2.open, "xz": lzma.open, "zstd": _zstd}


def _recompressed(stream: Any, budget: Budget, scratch: Scratch) -> tuple[BinaryIO, Place]:
    """These streams can be entered only at their start, so workers read a copy in gzip."""
    from isal import igzip

    with scratch.writing() as (file, path), igzip.IGzipFile("", "wb", 1, file) as packed:
        while piece := stream.read(1 << 20):
            budget.spend(len(piece))
            packed.write(piece)
    place = scratch.place(path)
    return open_place(place), place


def _zip_members(
    opened: BinaryIO, file: File, budget: Budget, encoding: str | None
) -> Iterator[Listed]:
    within, name = file.place(), as_utf8(file.path)
    for info in zipfile.ZipFile(opened).infolist():
        budget.spend(info.file_size)
        if info.flag_bits & 1:
            raise UsageError(f"{name} is encrypted. Unpack it with its password first.")
        if info.compress_type not in _ZIP_METHODS:
            raise UsageError(
                f"{name} uses zip's method {info.compress_type}, which is not read. Unpack it."
            )
        if (path := _zip_name(info, encoding)).endswith("/"):
            continue
        sizes = info.file_size, info.compress_size
        member = Zipped(within, info.header_offset, *sizes, info.compress_type, info.CRC)
        listed = Listed(path, Packed("", False, info.file_size, f"{info.CRC:08x}", "", member))
        if stat.S_ISLNK(info.external_attr >> 16):
            listed.link = "/"
            with contextlib.suppress(Rejected):
                if info.file_size < 4096:
                    listed.link = os.fsdecode(open_place(member).read())
        yield listed


def _zip_name(info: zipfile.ZipInfo, encoding: str | None) -> str:
    """Without its flag a name may still be UTF-8, as macOS writes it."""
    name = info.filename
    if not (name.isascii() or info.flag_bits & 0x800):
        legacy = encoding or ("cp437" if info.create_system in _WINDOWS_SYSTEMS else None)
        with contextlib.suppress(UnicodeEncodeError):
            name = _decoded(name.encode("cp437"), legacy)
    return name.replace("\\", "/")


def _decoded(name: bytes, legacy: str | None) -> str:
    for encoding in filter(None, ["utf-8", legacy]):
        with contextlib.suppress(UnicodeDecodeError):
            return name.decode(encoding)
    return name.decode(errors="surrogateescape")


class _Headers:
    """tarfile would read a header of any stated length into memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.seek, self.tell = file, file.seek, file.tell

    def read(self, count: int) -> bytes:
        if not 0 <= count <= _MAX_HEADER_BYTES:
            raise tarfile.ReadError(f"a header claims {count:,} bytes")
        return self._file.read(count)


def _tar_members(
    stream: BinaryIO, within: Place, version: str, budget: Budget, encoding: str | None
) -> Iterator[Listed]:
    """tarfile takes a cut or a damaged header for the end, so the end is checked here."""
    headers: Any = _Headers(stream)
    while True:
        archive: Any = tarfile.TarFile(fileobj=headers, encoding="utf-8")
        while info := archive.next():
            archive.members.clear()
            budget.spend(info.size)
            if not info.isdir():
                yield _tar_member(info, stream, within, version, encoding)
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError(
                f"there is neither a member nor an end at byte {archive.offset:,}"
            )
        while (rest := stream.read(1 << 16)) and not rest.strip(b"\0"):
            budget.spend(len(rest))
        if not rest:
            return
        # Tars that were joined end to end.
        start = stream.tell() - len(rest.lstrip(b"\0"))
        stream.seek(start - start % tarfile.BLOCKSIZE)


def _tar_member(
    info: tarfile.TarInfo, stream: BinaryIO, within: Place, version: str, encoding: str | None
) -> Listed:
    name = info.name if info.name.isascii() else _decoded(os.fsencode(info.name), encoding)
    if info.issym() or info.islnk():
        return Listed(name, Packed(""), "\0" * info.islnk() + info.linkname)
    if not info.isreg() or info.issparse():
        return Listed(name, Packed("", problem=_NOT_A_FILE))
    member = Member(within, info.offset_data, info.size)
    if info.size <= _SMALL_TEXT_BYTES and name.endswith(_SMALL_TEXT):
        # Listing will want it, and it is at hand.
        member = Member(within, info.offset_data, 0, stream.read(info.size))
    # A tar has no checksums, and many are written with no times.
    return Listed(name, Packed("", False, info.size, f"{version}:{info.offset_data}", "", member))
