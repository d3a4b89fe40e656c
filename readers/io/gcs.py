"""Cloud Storage through gcsfs, whose own methods add requests and take any 404 for absence."""

import base64
import inspect
import os
import re
import types
from typing import Any

from .entry import Body, Entry, Stat
from .store import DEFAULT_TOKENS, NoBucket, Store, is_passing, is_refusal

_ABSENT_WORDS = ("{", "No such object", "Not Found", "The specified bucket")


class Gcs(Store):
    extra = "gcs"
    build_remedy = (
        "Give every worker the role Storage Object Admin on the bucket; on your own machine, "
        "run `gcloud auth application-default login`."
    )
    delete_batch = 1

    def _connect(self, options: dict[str, Any]) -> Any:
        from aiohttp import ClientTimeout

        # Or it asks a metadata server what kind of machine this is, whatever the endpoint.
        os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")

        # fsspec's own choice for gs:// also opens a gRPC channel. A forked child that frees it
        # waits for ever for the channel's thread.
        from gcsfs.core import GCSFileSystem

        options = self._configured(GCSFileSystem, options)
        session = {"raise_for_status": _check} | (options.pop("session_kwargs", None) or {})
        fs = GCSFileSystem(**options, session_kwargs=session)
        if self._for_build:
            fs.requests_timeout = ClientTimeout(sock_connect=10, sock_read=60)
            # gcsfs has no option for its retries: they are a decorator on this method.
            fs._request = types.MethodType(inspect.unwrap(GCSFileSystem._request), fs)
        return fs

    def is_plain(self) -> bool:
        """Whether Google's own service is read, with no more than the default credentials."""
        return (
            self.fs.storage_options.get("token") in DEFAULT_TOKENS
            and not self.fs.requester_pays
            and self.fs.session_kwargs == {"raise_for_status": _check}
            and self.fs.base == "https://storage.googleapis.com/storage/v1/"
        )

    def translate(self, error: Exception) -> Exception:
        # gcsfs also says 401 of credentials that it could not refresh, for whatever cause.
        if is_passing(error):
            return ConnectionError(
                f"the server of credentials cannot be reached: {error.__cause__ or error}"
            )
        if "Credential" in type(error).__name__ or vars(error).get("code") == 401:
            return PermissionError(str(error))
        return error

    def head(self, url: str) -> Stat:
        found = self.fs.call("GET", "b/{}/o/{}", *url.split("/", 3)[2:], json_out=True)
        crc32c = int.from_bytes(base64.b64decode(found["crc32c"])) if found.get("crc32c") else None
        return Stat(int(found.get("size", 0)), str(found["generation"]), crc32c)

    def list_page(
        self, bucket: str, prefix: str, flat: bool, token: str | None, limit: int
    ) -> tuple[list[Entry], str | None]:
        query = {"prefix": prefix, "delimiter": None if flat else "/", "pageToken": token}
        query["fields"] = "items(name,size,generation),prefixes,nextPageToken"
        try:
            page = self.fs.call("GET", "b/{}/o", bucket, maxResults=limit, json_out=True, **query)
        except FileNotFoundError:
            raise NoBucket from None
        entries = [Entry(name, is_folder=True) for name in page.get("prefixes", [])]
        for item in page.get("items", []):
            entries.append(Entry(item["name"], False, int(item.get("size", 0)), item["generation"]))
        return entries, page.get("nextPageToken")

    async def get(self, url: str, **headers: str) -> Body:
        """gcsfs would hold the whole response in memory, or make a request for each block."""
        from gcsfs.retry import validate_response

        headers = self.fs._get_headers(headers | {"Accept-Encoding": "identity"})
        session, timeout = await self.fs._set_session(), self.fs.requests_timeout
        response = await session.get(self.fs.url(url), headers=headers, timeout=timeout)
        if not response.ok:
            validate_response(response.status, await response.read(), url)
        # An object that was uploaded with gzip encoding has no length until it is unpacked.
        length = 0 if "Content-Encoding" in response.headers else response.content_length or 0
        version = response.headers.get("x-goog-generation", "")
        return Body(response.content.read, response.close, length, version)

    def read(self, url: str, span: tuple[int, int] | None, version: str) -> bytes:
        return self.fs.cat_file(url, *span or (), generation=version or None)

    def put(self, path: str, url: str, if_version: str | None = None) -> str | None:
        import google_crc32c

        _, _, bucket, key = url.split("/", 3)
        query = {"uploadType": "media", "name": key}
        query |= {} if if_version is None else {"ifGenerationMatch": if_version or "0"}
        with open(path, "rb") as file:
            checksum = google_crc32c.Checksum()
            while block := file.read(1 << 20):
                checksum.update(block)
            headers = {
                "Content-Type": "application/octet-stream",
                "X-Goog-Hash": f"crc32c={base64.b64encode(checksum.digest()).decode()}",
            }
            route = f"{self.fs._location}/upload/storage/v1/b/{bucket}/o"
            try:
                made = self.fs.call(
                    "POST", route, headers=headers, data=file, json_out=True, **query
                )
            except FileExistsError:
                return None
            except FileNotFoundError:
                raise NoBucket from None
        return str(made["generation"])

    def copy(self, url: str, target: str) -> None:
        self.fs.cp_file(url, target)

    def delete(self, bucket: str, keys: list[str]) -> None:
        self.fs.call("DELETE", "b/{}/o/{}", bucket, *keys)


async def _check(response: Any) -> None:
    """Sees each answer before gcsfs does, and leaves to it those that are worth another attempt."""
    if response.ok or response.status == 401 or not is_refusal(response.status):
        return
    text = (await response.read()).decode(errors="replace").strip()
    # Any other 404 is a proxy's, and says nothing of the object.
    if response.status == 404 and text.startswith(_ABSENT_WORDS):
        raise NoBucket if "bucket does not exist" in text else FileNotFoundError
    message = re.search(r'"message":\s*"((?:[^"\\]|\\.)*)"', text)
    raise PermissionError(f"HTTP {response.status}: {message[1] if message else text[:200]}")
