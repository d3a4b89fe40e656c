"""What an object store must offer. Each method is one attempt: `remote` does the retrying."""

from collections.abc import Sequence
from typing import BinaryIO, Protocol

from beam_jobs.storage.entry import Entry
from beam_jobs.storage.streamed_file import Body

CONNECTIONS = 64
CONNECT_TIMEOUT_S = 10
READ_TIMEOUT_S = 60


class Absent(Exception):
    """The store says that the object is not there."""


class NoBucket(Exception):
    """The store says that the bucket is not there."""


class Refused(Exception):
    """The store said no, and would say so again. Any other error is worth another attempt."""


class Store(Protocol):
    access_remedy: str
    delete_batch: int
    """How many keys `delete` takes."""

    def head(self, bucket: str, key: str) -> Entry: ...

    def list_page(
        self, bucket: str, prefix: str, *, flat: bool, token: str | None, limit: int
    ) -> tuple[list[Entry], str | None]:
        """Entries named by their whole keys, and the next page's token. Folders end in "/"."""

    def get(self, bucket: str, key: str, offset: int) -> Body: ...

    def put(self, bucket: str, key: str, file: BinaryIO, size_bytes: int) -> None: ...

    def copy(self, bucket: str, key: str, to_bucket: str, to_key: str) -> None: ...

    def delete(self, bucket: str, keys: Sequence[str]) -> None: ...


def is_passing(http_status: int) -> bool:
    return http_status in (408, 429) or (http_status >= 500 and http_status != 501)
