"""S3 through s3fs, whose own methods add requests, pin no ETag and take any 404 for absence."""

import base64
import contextlib
import functools
import hashlib
import logging
import os
from typing import Any

from .entry import Body, Entry, Stat
from .store import REQUESTS_AT_ONCE, NoBucket, Store, is_refusal

_MULTIPART_BYTES = 1 << 30
_PART_BYTES = 32 << 20
_PASSING_CODES = {
    *("RequestTimeout", "SlowDown", "IncompleteBody", "BadDigest"),
    *("OperationAborted", "ConditionalRequestConflict"),
}
_SETUP_ERRORS = {
    *("NoCredentialsError", "PartialCredentialsError", "ParamValidationError", "ProfileNotFound"),
    *("ConfigParseError", "SSOError", "TokenRetrievalError", "ValueError"),
}
_BUILD_CONFIG = {
    "connect_timeout": 10,
    "read_timeout": 60,
    "retries": {"total_max_attempts": 1},
    # Many stores other than Amazon's do not understand trailing checksums.
    "request_checksum_calculation": "when_required",
    "response_checksum_validation": "when_required",
}


class S3(Store):
    extra = "s3"
    build_remedy = (
        "Give every worker credentials that may list, read and write there: a role, "
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or --s3_access_key_id and "
        "--s3_secret_access_key."
    )
    delete_batch = 1000

    def _connect(self, options: dict[str, Any]) -> Any:
        from s3fs import S3FileSystem

        options = self._configured(S3FileSystem, options, "profile")
        config = {"max_pool_connections": REQUESTS_AT_ONCE} | (
            options.pop("config_kwargs", None) or {}
        )
        if not self._for_build:
            return S3FileSystem(**options, config_kwargs=config)
        # At DEBUG, these log each request's headers, session token and all.
        for logger in map(logging.getLogger, ("botocore", "aiobotocore")):
            logger.setLevel(max(logger.getEffectiveLevel(), logging.INFO))
        fs = S3FileSystem(**options, config_kwargs=config | _BUILD_CONFIG)
        fs.retries = 1
        return fs

    def translate(self, error: Exception) -> Exception:
        if _SETUP_ERRORS & {kind.__name__ for kind in type(error).__mro__}:
            return PermissionError(str(error))
        # s3fs keeps the store's answer as the cause of its own error.
        answer: Any = error.__cause__
        if not hasattr(answer, "operation_name"):
            return error
        status, details = _status(error), answer.response.get("Error", {})
        code = details.get("Code", "")
        if code == "NoSuchBucket":
            return NoBucket()
        # An answer to HEAD has no body to hold a code. Any other bare 404 is a proxy's.
        if code == "NoSuchKey" or (status == 404 and answer.operation_name == "HeadObject"):
            return FileNotFoundError()
        kind = PermissionError if is_refusal(status) and code not in _PASSING_CODES else OSError
        return kind(f"HTTP {status}, {code}: {details.get('Message') or 'no message'}")

    async def _on_object(self, operation: str, url: str, **headers: str) -> Any:
        """Under a policy for one prefix, S3 refuses a missing key as it does a forbidden one."""
        place, call = _object(url), functools.partial(self.fs._call_s3, **self.fs.req_kw)
        try:
            return await call(operation, **place, **headers)
        except PermissionError as error:
            if _status(error) != 403:
                raise
            with contextlib.suppress(PermissionError):
                query = {"Bucket": place["Bucket"], "Prefix": place["Key"], "MaxKeys": 1}
                listed = (await call("list_objects_v2", **query)).get("Contents", [])
                if [item["Key"] for item in listed] != [place["Key"]]:
                    raise FileNotFoundError from None
            raise

    def head(self, url: str) -> Stat:
        found = self.wait_for(self._on_object, "head_object", url)
        return Stat(found["ContentLength"], _etag(found))

    def list_page(
        self, bucket: str, prefix: str, flat: bool, token: str | None, limit: int
    ) -> tuple[list[Entry], str | None]:
        more = ({} if flat else {"Delimiter": "/"}) | (
            {"ContinuationToken": token} if token else {}
        )
        page = self.fs.call_s3(
            "list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=limit, **more
        )
        entries = [Entry(item["Prefix"], is_folder=True) for item in page.get("CommonPrefixes", [])]
        for item in page.get("Contents", []):
            entries.append(Entry(item["Key"], size_bytes=item["Size"], version=_etag(item)))
        return entries, page["NextContinuationToken"] if page.get("IsTruncated") else None

    async def get(self, url: str, **headers: str) -> Body:
        response = await self._on_object("get_object", url, **headers)
        stream = response["Body"]
        return Body(stream.read, stream.close, response.get("ContentLength", 0), _etag(response))

    def read(self, url: str, span: tuple[int, int] | None, version: str) -> bytes:
        headers = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
        headers |= {"IfMatch": f'"{version}"'} if version else {}

        async def read_all() -> bytes:
            with contextlib.closing(await self.get(url, **headers)) as body:
                return await body.read()

        return self.wait_for(read_all)

    def put(self, path: str, url: str, if_version: str | None = None) -> str | None:
        if os.path.getsize(path) >= _MULTIPART_BYTES:
            return self.fs.put_file(path, url, chunksize=_PART_BYTES, max_concurrency=4)
        match = {"IfMatch": f'"{if_version}"'} if if_version else {"IfNoneMatch": "*"}
        with open(path, "rb") as file:
            try:
                headers = {} if if_version is None else match
                return _etag(self.fs.call_s3("put_object", Body=file, **_object(url), **headers))
            except OSError as error:
                if _status(error) == 412:
                    return None
                raise

    def copy(self, url: str, target: str) -> None:
        try:
            self.fs.call_s3("copy_object", CopySource=_object(url), **_object(target))
        except OSError as error:
            if _status(error) == 403:
                self.head(url)
            # One request copies 5 GB at most.
            if _status(error) != 400 or self.head(url).size_bytes < _MULTIPART_BYTES:
                raise
            self.fs.cp_file(url, target)

    def delete(self, bucket: str, keys: list[str]) -> None:
        if len(keys) == 1:
            self.fs.call_s3("delete_object", Bucket=bucket, Key=keys[0])
            return
        self.fs.s3.meta.events.register("before-sign.s3.DeleteObjects", _add_md5, "content-md5")
        batch = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
        for error in self.fs.call_s3("delete_objects", Bucket=bucket, Delete=batch).get(
            "Errors", []
        ):
            kind = PermissionError if error["Code"] == "AccessDenied" else OSError
            raise kind(f"{error['Code']}, deleting {error['Key']}")


def _add_md5(request: Any, **_: Any) -> None:
    """botocore sends a CRC in its place, which many stores other than Amazon's do not take."""
    if "Content-MD5" not in request.headers:
        digest = hashlib.md5(request.body, usedforsecurity=False).digest()
        request.headers["Content-MD5"] = base64.b64encode(digest).decode()


def _object(url: str) -> dict[str, str]:
    return dict(zip(("Bucket", "Key"), url.split("/", 3)[2:], strict=True))


def _etag(item: dict[str, Any]) -> str:
    return item.get("ETag", "").strip('"')


def _status(error: Exception) -> int:
    response = getattr(error.__cause__, "response", None) or {}
    return response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
