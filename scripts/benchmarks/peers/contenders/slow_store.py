"""One folder as a read-only S3 bucket on loopback, which waits before each response.

A real store costs the trainer no processor time, so this does little but call `sendfile`.
"""

import asyncio
import contextlib
import os
import re
import threading
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote
from xml.sax.saxutils import escape

from .commands import answer_commands

BUCKET = "benchmark"


@dataclass(frozen=True)
class _Object:
    path: Path
    size_bytes: int
    etag: str


class SlowStore:
    """Answers HEAD, GET and ListObjectsV2 for the files that the folder holds at the start."""

    def __init__(self, folder: Path, delay_s: float) -> None:
        self.requests = self.sent_bytes = 0
        self._delay_s = delay_s
        self._objects = {}
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                found = path.stat()
                etag = f'"{found.st_size:016x}{found.st_mtime_ns:016x}"'
                key = f"{folder.name}/{path.relative_to(folder).as_posix()}"
                self._objects[key] = _Object(path, found.st_size, etag)

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A client may hang up at any point, as one does that leaves a stream unread.
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            while not writer.is_closing():
                request, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().splitlines()
                fields = (line.partition(":") for line in lines)
                headers = {name.lower(): value.strip() for name, _, value in fields}
                method, target, _ = request.split()
                self.requests += 1
                await asyncio.sleep(self._delay_s)
                if not writer.is_closing():
                    await self._respond(writer, method, target, headers)

    async def _respond(
        self, writer: asyncio.StreamWriter, method: str, target: str, headers: dict[str, str]
    ) -> None:
        path, _, query = target.partition("?")
        bucket, _, key = unquote(path[1:]).partition("/")
        found = self._objects.get(key)
        if method not in ("GET", "HEAD"):
            _refuse(writer, method, 405, "MethodNotAllowed")
            writer.close()
        elif bucket != BUCKET:
            _refuse(writer, method, 404, "NoSuchBucket")
        elif not key:
            _send_xml(writer, method, 200, self._listing(dict(parse_qsl(query))))
        elif not found:
            _refuse(writer, method, 404, "NoSuchKey")
        elif headers.get("if-match", found.etag).strip('"') != found.etag.strip('"'):
            _refuse(writer, method, 412, "PreconditionFailed")
        else:
            await self._send(writer, method, found, headers.get("range", ""))

    async def _send(
        self, writer: asyncio.StreamWriter, method: str, found: _Object, wanted: str
    ) -> None:
        span, fields = _span(wanted, found.size_bytes), f"ETag: {found.etag}\r\n"
        if span is None:
            span = range(found.size_bytes)
            writer.write(_head(200, len(span), fields))
        elif span:
            fields += f"Content-Range: bytes {span[0]}-{span[-1]}/{found.size_bytes}\r\n"
            writer.write(_head(206, len(span), fields))
        else:
            _refuse(writer, method, 416, "InvalidRange")
        if method == "GET" and span and not writer.is_closing():
            with found.path.open("rb", buffering=0) as file:
                file.seek(span.start)
                try:
                    loop = asyncio.get_running_loop()
                    await loop.sendfile(writer.transport, file, span.start, len(span))
                finally:
                    self.sent_bytes += file.tell() - span.start

    def _listing(self, query: dict[str, str]) -> str:
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter", "")
        encode = quote if query.get("encoding-type") == "url" else escape
        entries = {}
        for key, found in self._objects.items():
            if not key.startswith(prefix):
                continue
            if delimiter and (end := key.find(delimiter, len(prefix))) >= 0:
                key = key[: end + len(delimiter)]
                entries[key] = f"<CommonPrefixes><Prefix>{encode(key)}</Prefix></CommonPrefixes>"
            else:
                entries[key] = (
                    f"<Contents><Key>{encode(key)}</Key><Size>{found.size_bytes}</Size>"
                    f"<ETag>{found.etag}</ETag></Contents>"
                )
        body = f"<KeyCount>{len(entries)}</KeyCount><IsTruncated>false</IsTruncated>"
        body += "<EncodingType>url</EncodingType>" if encode is quote else ""
        return f"<ListBucketResult>{body}{''.join(entries.values())}</ListBucketResult>"


def serve(folder: str, delay_s: float) -> None:
    """Sends its port, then answers each command with the totals so far."""
    store, loop = SlowStore(Path(folder), delay_s), asyncio.new_event_loop()
    listening = asyncio.start_server(store.converse, "127.0.0.1", 0, backlog=1024)
    port = loop.run_until_complete(listening).sockets[0].getsockname()[1]
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def totals() -> dict[str, float]:
        cpu_s = sum(os.times()[:2])
        return {"requests": store.requests, "sent_bytes": store.sent_bytes, "cpu_s": cpu_s}

    answer_commands(totals, ready=port)


def _span(header: str, size_bytes: int) -> range | None:
    """The bytes that a Range header asks for. As on S3, one that is not a range is ignored."""
    match = re.fullmatch(r"bytes=(\d*)-(\d*)", header)
    if not match or not any(match.groups()):
        return None
    first, last = match.groups()
    if not first:
        return range(max(0, size_bytes - int(last)), size_bytes)
    return range(int(first), min(int(last) + 1, size_bytes) if last else size_bytes)


def _head(status: int, length: int, fields: str = "") -> bytes:
    line = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"
    return f"{line}\r\nContent-Length: {length}\r\n{fields}\r\n".encode()


def _send_xml(writer: asyncio.StreamWriter, method: str, status: int, xml: str) -> None:
    body = xml.encode()
    writer.write(_head(status, len(body)) + (b"" if method == "HEAD" else body))


def _refuse(writer: asyncio.StreamWriter, method: str, status: int, code: str) -> None:
    _send_xml(writer, method, status, f"<Error><Code>{code}</Code></Error>")
