"""Google Cloud Storage, by its JSON API.

Google's own client reads an object in blocks, with a request for each. This streams one response.
"""

import base64
import io
import json
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO
from urllib.parse import quote

import google.auth
import google_crc32c
import requests
from google.auth import exceptions
from google.auth.transport.requests import AuthorizedSession

from beam_jobs.storage import store
from beam_jobs.storage.entry import Entry
from beam_jobs.storage.settings import Settings
from beam_jobs.storage.streamed_file import Body

_SCOPE = "https://www.googleapis.com/auth/devstorage.read_write"

_ABSENT_WORDS = ("No such object", "Not Found", "The specified bucket")


class Gcs:
    access_remedy = (
        "Give every worker the role Storage Object Admin on the bucket; on your own machine, "
        "run `gcloud auth application-default login`."
    )
    delete_batch = 1

    def __init__(self, settings: Settings) -> None:
        host = settings.gcs_emulator or "https://storage.googleapis.com"
        self._host = (host if "://" in host else f"http://{host}").rstrip("/")
        if settings.gcs_emulator or settings.no_auth:
            self._session = requests.Session()
        else:
            try:
                self._session = AuthorizedSession(google.auth.default([_SCOPE])[0])
            except exceptions.DefaultCredentialsError:
                raise store.Refused("no credentials were found") from None
        self._session.mount(
            self._host, requests.adapters.HTTPAdapter(pool_maxsize=store.CONNECTIONS)
        )

    def head(self, bucket: str, key: str) -> Entry:
        return _entry(self._send("GET", f"/storage/v1{_object(bucket, key)}").json())

    def list_page(
        self, bucket: str, prefix: str, *, flat: bool, token: str | None, limit: int
    ) -> tuple[list[Entry], str | None]:
        query = {
            "prefix": prefix,
            "delimiter": None if flat else "/",
            "pageToken": token,
            "maxResults": limit,
            "fields": "items(name,size,generation),prefixes,nextPageToken",
        }
        try:
            page = self._send("GET", f"/storage/v1/b/{bucket}/o", params=query).json()
        except store.Absent:
            raise store.NoBucket from None
        folders = [Entry(name, is_folder=True) for name in page.get("prefixes", [])]
        return folders + [_entry(item) for item in page.get("items", [])], page.get("nextPageToken")

    def get(self, bucket: str, key: str, offset: int) -> Body:
        headers = {"Accept-Encoding": "identity"}
        if offset:
            headers["Range"] = f"bytes={offset}-"
        route = f"/download/storage/v1{_object(bucket, key)}"
        response = self._send("GET", route, params={"alt": "media"}, headers=headers, stream=True)
        version = response.headers.get("x-goog-generation", "")
        length = response.headers.get("Content-Length")
        ranged = response.status_code == 206
        if length is None or "Content-Encoding" in response.headers or (offset and not ranged):
            # An object uploaded with gzip encoding comes whole, and with no length.
            start = 0 if ranged else offset
            rest = io.BytesIO(response.content[start:])
            return Body(rest.read, rest.close, offset + len(response.content) - start, version)
        return Body(response.raw.read, response.close, offset + int(length), version)

    def put(self, bucket: str, key: str, file: BinaryIO, size_bytes: int) -> None:
        checksum = google_crc32c.Checksum()
        for block in _blocks(file):
            checksum.update(block)
        file.seek(0)
        headers = {
            "Content-Type": "application/octet-stream",
            "X-Goog-Hash": f"crc32c={base64.b64encode(checksum.digest()).decode()}",
        }
        try:
            self._send(
                "POST",
                f"/upload/storage/v1/b/{bucket}/o",
                params={"uploadType": "media", "name": key},
                headers=headers,
                data=_Upload(file, size_bytes) if size_bytes else b"",
            )
        except store.Absent:
            raise store.NoBucket from None

    def copy(self, bucket: str, key: str, to_bucket: str, to_key: str) -> None:
        route = f"/storage/v1{_object(bucket, key)}/rewriteTo{_object(to_bucket, to_key)}"
        progress: dict[str, Any] = {}
        while not progress.get("done"):
            query = {"rewriteToken": progress.get("rewriteToken")}
            progress = self._send("POST", route, params=query, json={}).json()

    def delete(self, bucket: str, keys: Sequence[str]) -> None:
        (key,) = keys
        self._send("DELETE", f"/storage/v1{_object(bucket, key)}")

    def _send(self, method: str, route: str, **options: Any) -> requests.Response:
        timeout = (store.CONNECT_TIMEOUT_S, store.READ_TIMEOUT_S)
        try:
            response = self._session.request(method, self._host + route, timeout=timeout, **options)
        except exceptions.RefreshError as error:
            if error.retryable:
                raise
            raise store.Refused("the credentials have expired or were revoked") from None
        status = response.status_code
        if status < 300:
            return response
        message = _message(response.content)
        # Any other 404 is a proxy's, and says nothing of the object.
        is_stores = response.content.startswith(b"{") or message.startswith(_ABSENT_WORDS)
        if status == 404 and is_stores:
            raise store.NoBucket if "bucket does not exist" in message else store.Absent
        kind = ConnectionError if store.is_passing(status) else store.Refused
        raise kind(f"HTTP {status}: {message}")


class _Upload:
    """A body of known length that can be sent again, as it is when a token has just expired."""

    def __init__(self, file: BinaryIO, size_bytes: int) -> None:
        self._file, self._size_bytes = file, size_bytes

    def __len__(self) -> int:
        return self._size_bytes

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        return _blocks(self._file)


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(1 << 20), b"")


def _object(bucket: str, key: str) -> str:
    return f"/b/{bucket}/o/{quote(key, safe='')}"


def _entry(item: dict[str, Any]) -> Entry:
    return Entry(item["name"], size_bytes=int(item.get("size", 0)), version=str(item["generation"]))


def _message(body: bytes) -> str:
    try:
        return str(json.loads(body)["error"]["message"])
    except (ValueError, KeyError, TypeError):
        return body[:200].decode(errors="replace").strip()
