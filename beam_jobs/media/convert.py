"""From a file to its examples: recognises it, and hands it to its `Medium`."""

import io
from collections.abc import Sequence
from typing import BinaryIO

from xxhash import xxh3_64_intdigest

from beam_jobs.errors import Rejected
from beam_jobs.media.medium import MEDIA, Outcomes, Skipped, medium_of
from beam_jobs.media.sniff import (
    HEAD_BYTES,
    KIND_OF_FORMAT,
    NOT_READ,
    kind_of_name,
    sniff_format,
    sniff_picture,
    unread_format,
)
from beam_jobs.members import READ_WHOLE_BYTES
from beam_jobs.model import Input
from beam_jobs.recipe import Recipe

_MIDDLE_BYTES = 256 << 10
_WHERE_UNREAD = "beside loose media unless source.archives = true, and only as a zip or a tar"
_A_FILE_OF = {"audio": "audio", "image": "an image"}


def convert_file(inputs: Sequence[Input], recipe: Recipe) -> Outcomes:
    """Converts the inputs that name one file, reading and decoding it once.

    Yields at least one item for each index of `inputs`, and an input's windows in order. A
    `Skipped` is an input's last item, and withdraws those before it.

    Raises:
        BuildError: The fault is not this file's alone: an unexplained 255 in a mask, a dead store.
    """
    first = inputs[0]
    kind = ""
    skipped: set[int] = set()
    try:
        with first.open() as file:
            head = file.read(HEAD_BYTES)
            file_format = sniff_format(head)
            if head[4:12] == b"ftypqt  " and _should_be_audio(first, recipe):
                file_format = "mp4"
            kind = KIND_OF_FORMAT.get(file_format, "")
            if not kind and (file_format := sniff_picture(head, recipe.image.dtype)):
                kind = "image"
            if kind not in MEDIA:
                for index, item in enumerate(inputs):
                    yield index, _skip_other(item, head, file_format, recipe)
                return
            outcomes: Outcomes
            file_hash = hash_file(head, file)
            if recipe.source.kind not in (None, kind):
                reason = f"{_A_FILE_OF[kind]}, in a dataset of kind {recipe.source.kind}"
                outcomes = (
                    (index, Skipped("rejected" if item.named else "ignored", reason, kind))
                    for index, item in enumerate(inputs)
                )
            else:
                outcomes = medium_of(kind).convert(file, head, file_format, inputs, recipe)
            for index, outcome in outcomes:
                if isinstance(outcome, Skipped):
                    skipped.add(index)
                else:
                    span = (inputs[index].start_s, inputs[index].end_s)
                    outcome.measures.file_hash = xxh3_64_intdigest(repr(span).encode(), file_hash)
                yield index, outcome
        return
    except Rejected as error:
        reason = str(error)
    except FileNotFoundError:
        reason = "missing: no such file"
    except OSError as error:
        reason = f"cannot be read: {error.strerror or error}"
    for index in range(len(inputs)):
        if index not in skipped:
            yield index, Skipped("rejected", reason, kind)


def hash_file(head: bytes, file: BinaryIO) -> int:
    """A file too large to be read whole is known by its size, its head and its middle."""
    size_bytes = file.seek(0, io.SEEK_END)
    if size_bytes > READ_WHOLE_BYTES:
        file.seek(size_bytes // 2)
        data = head + file.read(_MIDDLE_BYTES)
    else:
        file.seek(0)
        data = file.read()
    file.seek(len(head))
    return xxh3_64_intdigest(data, size_bytes)


def _should_be_audio(item: Input, recipe: Recipe) -> bool:
    """A QuickTime film among photos is not a recording, but one that is asked for is."""
    is_asked_for = item.named and recipe.source.kind != "image"
    return is_asked_for or "audio" in (recipe.source.kind, kind_of_name(item.path or item.source))


def _skip_other(item: Input, head: bytes, file_format: str, recipe: Recipe) -> Skipped:
    """Something that should have been media is rejected. Anything else is ignored."""
    promised = kind_of_name(item.path or item.source)
    wanted = promised in MEDIA and recipe.source.kind in (None, promised)
    status = "rejected" if item.named or wanted else "ignored"
    start = head[:256].lstrip().lower()
    if not head:
        reason = "empty: the file has no bytes"
    elif unread := unread_format(head, item.path or item.source):
        reason = unread
    elif file_format:
        reason = f"an archive ({file_format}), {NOT_READ} {_WHERE_UNREAD}"
    elif start.startswith(b"version https://git-lfs"):
        reason = "a Git LFS pointer, not the file itself. Run `git lfs pull`"
    elif wanted and start.startswith((b"<!doctype html", b"<html", b"<?xml")):
        reason = "a web page, not audio or an image. Download it again"
    elif wanted and len(head) < 16:
        reason = f"cut short: the file has only {len(head)} bytes"
    elif status == "rejected":
        reason = "not audio or an image in any known format"
    else:
        reason = "not audio or an image"
    return Skipped("rejected" if status == "rejected" else "ignored", reason)
