"""One COCO file, streamed. Annotations wait in a temporary file until their image is listed."""

import contextlib
import io
import marshal
import re
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from beam_jobs.encoding import encoding_of, without_stray_bytes
from beam_jobs.errors import BuildError
from beam_jobs.sources.names import quoted
from beam_jobs.sources.tables.table import Hints, unreadable
from beam_jobs.sources.tables.text import open_text

Content = Literal["objects", "captions", "images", "other"]

_LISTS = ("images", "annotations", "categories")
_ITEMS = tuple(f"{name}.item" for name in _LISTS)
_KEY = re.compile(
    r'(?:\s*+(?://|#|```)[^\n]*+)*+\s*\{.*"(?:images|annotations|categories|licenses|info)"\s*:',
    re.DOTALL,
)
_OWN_KEY = re.compile(rb'"(images|annotations|image_id)"\s*:')
_NAME = re.compile(r"(?:/instances_[^/]*|\.coco)\.json\Z")
_TEXT_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity', re.DOTALL)
_KEYS_OF_A_ROW = ("file_name", "image", "path")
_IMAGE_KEYS = ("id", "file_name", "coco_url", "height", "width")
_CHUNK_CHARS = 1 << 16
_MAX_WORD_BYTES = 1 << 16
# Of the keys that are none of COCO's lists.
_MAX_SNIFFED_EVENTS = 1_000_000


class Wanted(NamedTuple):
    outlines: bool
    keypoints: bool
    image_keys: tuple[str, ...]


class Annotation(NamedTuple):
    """As written, and unchecked."""

    id: Any
    category_id: Any
    bbox: Any
    iscrowd: Any
    keypoints: Any
    segmentation: Any
    caption: Any
    rotation: Any


def id_key(id_: Any) -> str:
    """Tools write one id as 7, "7" and 7.0."""
    return str(int(id_) if isinstance(id_, float) and id_.is_integer() else id_)


def content_of(path: str, head: str, hints: Hints) -> Content | None:
    """None unless the file is COCO's. A damaged one counts, so that it is refused when read."""
    import ijson

    is_named = bool(_NAME.search(path))
    if not _KEY.match(head):
        return "objects" if is_named and not head.strip() else None
    try:
        return _sniff(path, hints)
    except (BuildError, OSError):
        return "objects" if is_named else None
    except ijson.JSONError:
        keys: set[bytes] = set()
        with contextlib.suppress(BuildError):
            for chunk in _chunks(path, hints):
                keys.update(_OWN_KEY.findall(chunk))
        return "objects" if is_named or len(keys) == 3 else None


def _sniff(path: str, hints: Hints) -> Content | None:
    """Reads as far as the first annotation."""
    import ijson

    seen: set[str] = set()
    others = 0
    events = ijson.sendable_list()
    parser = ijson.parse_coro(events, use_float=True, multiple_values=True)
    try:
        for chunk in _chunks(path, hints):
            parser.send(chunk)
            for prefix, event, value in events:
                if event == "map_key" and prefix in _ITEMS:
                    seen.add(f"{prefix}.{value}")
                elif event == "end_map" and prefix in ("", "annotations.item"):
                    return _content(seen)
                elif not prefix and value in _KEYS_OF_A_ROW:
                    return None
            others += len(events) * (not events or not events[-1][0].startswith(_LISTS))
            if others > _MAX_SNIFFED_EVENTS:
                return None
            events.clear()
    finally:
        _close(parser)
    raise ijson.IncompleteJSONError


def _close(parser: Any) -> None:
    import ijson

    with contextlib.suppress(ijson.JSONError):
        parser.close()


def _content(seen: set[str]) -> Content | None:
    if "annotations.item.image_id" not in seen:
        return "images" if {"images.item.id", "categories.item.id"} <= seen else None
    if seen & {"annotations.item.bbox", "annotations.item.segmentation"}:
        return "objects"
    return "captions" if "annotations.item.caption" in seen else "other"


def _chunks(path: str, hints: Hints) -> Iterator[bytes]:
    """With null for the NaN and Infinity that Python writes, which the parser refuses."""
    rest, is_quoted = b"", False
    for chunk in _encoded(path, hints):
        # A word or an escape that may go on waits for the next chunk.
        whole = (chunk := rest + chunk).rstrip(b"-NaInfity\\")
        if len(rest := chunk[len(whole) :]) > _MAX_WORD_BYTES:
            whole, rest = chunk, b""
        plain = whole.replace(b"\\\\", b"..").replace(b'\\"', b"..") if b"\\" in whole else whole
        if b"NaN" in plain or b"Infinity" in plain:
            whole = _TEXT_OR_NAN.sub(lambda m: m[1] or b"null", b'"' * is_quoted + whole)[
                is_quoted:
            ]
        is_quoted ^= plain.count(b'"') % 2 == 1
        yield from [whole] * bool(whole)
    yield from [rest] * bool(rest)


def _encoded(path: str, hints: Hints) -> Iterator[bytes]:
    """In UTF-8, which alone the parser takes."""
    with open_text(path, hints) as raw:
        encoding = hints.encoding or encoding_of(raw.read(4))
        raw.seek(0)
        text = io.TextIOWrapper(raw, encoding, "surrogateescape", newline="")
        try:
            while chunk := text.read(_CHUNK_CHARS):
                yield (chunk if chunk.isascii() else without_stray_bytes(chunk)).encode()
        except UnicodeError:
            cause = f"it starts as {encoding.upper()}, but is cut short or damaged"
            raise unreadable(path, cause, "Save it again, as UTF-8") from None


class CocoFile:
    def __init__(self, path: str, hints: Hints, wanted: Wanted) -> None:
        self.images: list[dict[str, Any]] = []
        self.categories: list[dict[str, Any]] = []
        self.has_outlines = False
        self.keypoint_count = 0
        self.places: dict[str, array] = {}
        """By image, the start and the length of each of its annotations."""
        self._path, self._wanted, self._end = path, wanted, 0
        self._spool = tempfile.SpooledTemporaryFile(32 << 20)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        takers = (self._add_image, self._add_annotation, self.categories.append)
        self._parse(hints, dict(zip(_LISTS, takers, strict=True)))
        self._check_categories()

    def annotations(self, image_id: str) -> Iterator[Annotation]:
        places = self.places.get(image_id, ())
        for start, length in zip(places[::2], places[1::2], strict=True):
            self._spool.seek(start)
            yield Annotation(*marshal.loads(self._spool.read(length)))

    def _parse(self, hints: Hints, takers: dict[str, Callable[[dict[str, Any]], None]]) -> None:
        """Reads the file once, with a parser for each list. Only those run wholly in C."""
        import ijson

        items = {name: ijson.sendable_list() for name in takers}
        parsers = {n: ijson.items_coro(items[n], f"{n}.item", use_float=True) for n in takers}
        begun: set[str] = set()
        line = 1
        try:
            for chunk in _chunks(self._path, hints):
                lines = line, (line := line + chunk.count(b"\n"))
                for parser in parsers.values():
                    parser.send(chunk)
                current = {name for name in parsers if items[name]}
                for name in current:
                    self._take(name, items[name], takers[name])
                # A list has ended once only another gives items.
                for name in (begun & parsers.keys()) - current if current else ():
                    _close(parsers.pop(name))
                begun |= current
            lines = line, line
            while parsers:
                parsers.popitem()[1].close()
        except ijson.JSONError as error:
            said = (
                error.args[0].decode(errors="replace")
                if isinstance(error.args[0], bytes)
                else error
            )
            cause = " ".join(" ".join(str(said).split("\n")[:2]).split())
            place = f"line {line:,}" if lines[0] == line else f"lines {lines[0]:,} to {line:,}"
            cause = f"it is not valid JSON, in {place} ({cause})"
            raise unreadable(self._path, cause, "Repair it there, or export it again") from None
        finally:
            for parser in parsers.values():
                _close(parser)

    def _check_categories(self) -> None:
        names: dict[str, Any] = {}
        for id_, name in ((id_key(c.get("id")), c.get("name")) for c in self.categories):
            if names.setdefault(id_, name) != name:
                cause = f"its categories {quoted(names[id_])} and {quoted(name)} have one id"
                raise unreadable(self._path, cause, "Give each an id of its own")

    def _take(self, name: str, items: list[Any], take: Callable[[dict[str, Any]], None]) -> None:
        for item in items:
            if not isinstance(item, dict):
                cause = f'its list "{name}" holds something else than objects'
                raise unreadable(self._path, cause, "Export it again, as COCO")
            take(item)
        items.clear()

    def _add_image(self, image: dict[str, Any]) -> None:
        keys = (*_IMAGE_KEYS, *self._wanted.image_keys)
        self.images.append({key: image.get(key) for key in keys})

    def _add_annotation(self, annotation: dict[str, Any]) -> None:
        get, wanted = annotation.get, self._wanted
        outline = get("segmentation") if wanted.outlines or not get("bbox") else None
        keypoints = get("keypoints") if wanted.keypoints else None
        self.has_outlines = self.has_outlines or bool(outline)
        if isinstance(keypoints, list):
            self.keypoint_count = max(self.keypoint_count, len(keypoints) // 3)
        own = get("id"), get("category_id"), get("bbox"), get("iscrowd")
        rotation = more.get("rotation") if isinstance(more := get("attributes"), dict) else None
        written = (*own, keypoints, outline, get("caption"), rotation)
        length = self._spool.write(marshal.dumps(written))
        self.places.setdefault(id_key(get("image_id")), array("q")).extend((self._end, length))
        self._end += length
