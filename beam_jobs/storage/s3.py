"""Amazon S3, and stores that speak its protocol."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import boto3
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from botocore.config import Config

from beam_jobs.storage import store
from beam_jobs.storage.entry import Entry
from beam_jobs.storage.settings import Settings
from beam_jobs.storage.streamed_file import Body

_MULTIPART_BYTES = 1 << 30
_PASSING_CODES = {"RequestTimeout", "SlowDown", "IncompleteBody", "BadDigest", "OperationAborted"}
_SETUP_ERRORS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.ParamValidationError,
    exceptions.ProfileNotFound,
    exceptions.ConfigParseError,
    exceptions.SSOError,
    exceptions.TokenRetrievalError,
    ValueError,
)


class S3:
    access_remedy = (
        "Give every worker credentials that may list, read and write there: a role, "
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or --s3_access_key_id and "
        "--s3_secret_access_key."
    )
    delete_batch = 1000

    def __init__(self, settings: Settings) -> None:
        # At DEBUG, botocore logs each request's headers, session token and all.
        logger = logging.getLogger("botocore")
        logger.setLevel(max(logger.getEffectiveLevel(), logging.INFO))
        verify = settings.s3_verify
        with _translated():
            self._client = boto3.session.Session().client(
                "s3",
                aws_access_key_id=settings.s3_access_key_id,
                aws_secret_access_key=settings.s3_secret_access_key,
                aws_session_token=settings.s3_session_token,
                endpoint_url=settings.s3_endpoint_url,
                region_name=settings.s3_region_name,
                use_ssl=not settings.s3_disable_ssl,
                verify={"true": True, "false": False}.get(str(verify).lower(), verify),
                config=Config(
                    max_pool_connections=store.CONNECTIONS,
                    connect_timeout=store.CONNECT_TIMEOUT_S,
                    read_timeout=store.READ_TIMEOUT_S,
                    retries={"total_max_attempts": 1},
                    # Many stores other than Amazon's do not understand trailing checksums.
                    request_checksum_calculation="when_required",
                    response_checksum_validation="when_required",
                ),
            )

    def head(self, bucket: str, key: str) -> Entry:
        with _translated():
            found = self._client.head_object(Bucket=bucket, Key=key)
        return Entry(key, size_bytes=found["ContentLength"], version=_etag(found))

    def list_page(
        self, bucket: str, prefix: str, *, flat: bool, token: str | None, limit: int
    ) -> tuple[list[Entry], str | None]:
        options = {} if flat else {"Delimiter": "/"}
        if token:
            options["ContinuationToken"] = token
        with _translated():
            page = self._client.list_objects_v2(
                Bucket=bucket, Prefix=prefix, MaxKeys=limit, **options
            )
        entries = [Entry(item["Prefix"], is_folder=True) for item in page.get("CommonPrefixes", [])]
        for item in page.get("Contents", []):
            entries.append(Entry(item["Key"], size_bytes=item["Size"], version=_etag(item)))
        return entries, page["NextContinuationToken"] if page.get("IsTruncated") else None

    def get(self, bucket: str, key: str, offset: int) -> Body:
        span = {"Range": f"bytes={offset}-"} if offset else {}
        with _translated():
            response = self._client.get_object(Bucket=bucket, Key=key, **span)
        stream = response["Body"]
        return Body(stream.read, stream.close, offset + response["ContentLength"], _etag(response))

    def put(self, bucket: str, key: str, file: BinaryIO, size_bytes: int) -> None:
        with _translated():
            if size_bytes < _MULTIPART_BYTES:
                self._client.put_object(Bucket=bucket, Key=key, Body=file)
            else:
                self._client.upload_fileobj(_KeptOpen(file), bucket, key, Config=_in_parts())

    def copy(self, bucket: str, key: str, to_bucket: str, to_key: str) -> None:
        source = {"Bucket": bucket, "Key": key}
        try:
            with _translated():
                self._client.copy_object(CopySource=source, Bucket=to_bucket, Key=to_key)
        except store.Refused:
            # One request copies 5 GB at most.
            if self.head(bucket, key).size_bytes < _MULTIPART_BYTES:
                raise
            with _translated():
                self._client.copy(source, to_bucket, to_key, Config=_in_parts())

    def delete(self, bucket: str, keys: Sequence[str]) -> None:
        with _translated():
            if len(keys) == 1:
                self._client.delete_object(Bucket=bucket, Key=keys[0])
                return
            objects = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
            errors = self._client.delete_objects(Bucket=bucket, Delete=objects).get("Errors", [])
        for error in errors:
            kind = store.Refused if error["Code"] == "AccessDenied" else ConnectionError
            raise kind(f"{error['Code']}, deleting {error['Key']}")


class _KeptOpen:
    """boto3 closes the file that it uploads in parts, which a second attempt needs."""

    def __init__(self, file: BinaryIO) -> None:
        self.read, self.seek, self.tell = file.read, file.seek, file.tell

    def close(self) -> None:
        pass


def _in_parts() -> TransferConfig:
    return TransferConfig(multipart_chunksize=32 << 20, max_concurrency=4)


def _etag(item: dict[str, Any]) -> str:
    return item.get("ETag", "").strip('"')


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        details = error.response.get("Error", {})
        code = details.get("Code", "")
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
        if code == "NoSuchBucket":
            raise store.NoBucket from None
        # An answer to HEAD has no body to hold a code. Any other bare 404 is a proxy's.
        if code == "NoSuchKey" or (status == 404 and error.operation_name == "HeadObject"):
            raise store.Absent from None
        cause = f"HTTP {status}, {code}: {details.get('Message') or 'no message'}"
        passing = store.is_passing(status) or code in _PASSING_CODES
        raise (ConnectionError if passing else store.Refused)(cause) from None
    except _SETUP_ERRORS as error:
        raise store.Refused(" ".join(str(error).split())) from None
