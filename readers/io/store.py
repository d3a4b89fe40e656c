"""One of fsspec's file systems, with the retrying of its requests and words for their failures."""

import errno
import functools
import inspect
import itertools
import os
import random
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, TypeVar

from ..errors import DatasetError, StoreError, UnusableUrl, unknown
from ..forks import PerProcess
from .entry import Body, Stat

T = TypeVar("T")

REQUESTS_AT_ONCE = 64
# About a minute in all, which outlasts throttling and a store's fail-over.
_BUILD_WAITS_S = (0.05, 0.1, 0.2, 0.5, 1, 2, 4, 8, 16, 30)
# Until a store has answered once, a wrong address is the likelier cause: say so sooner.
_WAITS_UNTIL_ANSWERED = 6
# On top of the retries that s3fs and gcsfs make themselves, which a build turns off.
_READER_WAITS_S = (0.3, 0.6, 1.2)

# The stores' classes pass these on to fsspec, so their signatures omit them.
_MORE_OPTIONS = ("use_listings_cache", "listings_expiry_time", "max_paths")
DEFAULT_TOKENS = (None, "google_default", "cloud", "anon")
_SECRET_WORDS = ("key", "secret", "token", "password", "username")
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")

answered: set[str] = set()
# fsspec drops its file systems in a forked child, whose finalisers would then wait for the
# parent's event loop, or take its sockets out of it.
_kept: PerProcess[dict[int, Any]] = PerProcess(dict)


class NoBucket(Exception):
    """The store says that the bucket is not there."""


class Refused(StoreError):
    """The credentials do not allow a build's request."""


class Store:
    """Each method but `send` is one attempt. S3 and Cloud Storage have more, for builds."""

    extra = ""
    build_remedy = ""

    def __init__(self, scheme: str, options: Mapping[str, Any], *, for_build: bool = False) -> None:
        self.scheme, self._options, self._for_build = scheme, options, for_build
        try:
            self.fs = self._connect_patiently()
        except ImportError as error:
            extras = f"beam,{self.extra}" if for_build else self.extra
            remedy = f'Install shardwright with its extra: pip install ".[{extras}]"'
            raise UnusableUrl(
                f"{scheme}:// needs a package ({error}). "
                f"{remedy if extras else 'Install fsspec and its package for that store.'}"
            ) from None
        except DatasetError:
            raise
        except Exception as error:  # Such as credentials that cannot be found or parsed.
            remedy = f" {self.build_remedy}" if for_build else ""
            raise StoreError(
                f"{scheme}:// cannot be opened ({self._told(error)}).{remedy}"
            ) from None
        if self.extra:
            _kept.get().setdefault(id(self.fs), self.fs)
            _give_children_a_new_loop()

    def _connect_patiently(self) -> Any:
        """Connecting may fetch a token, from a server that is away for a moment."""
        for wait_s in self._waits_s():
            try:
                return self._connect(dict(self._options))
            except Exception as error:
                if not is_passing(error):
                    raise
            time.sleep(wait_s)
        return self._connect(dict(self._options))

    def _connect(self, options: dict[str, Any]) -> Any:
        import fsspec

        return fsspec.filesystem(self.scheme, **options)

    def _configured(self, kind: Any, options: dict[str, Any], *more_names: str) -> dict[str, Any]:
        """The options over fsspec's configuration. It makes one file system for each such set."""
        from fsspec.config import apply_config

        known = [*_option_names(kind), *more_names]
        # gcsfs would ignore a misspelt option, and so use other credentials than were meant.
        for name in options:
            if name not in known and name not in _MORE_OPTIONS:
                raise unknown(f"{self.scheme}:// storage option", name, known)
        # A cached listing would hide a dataset that was built or replaced since.
        options = {"use_listings_cache": False, **options, "skip_instance_cache": self._for_build}
        return apply_config(kind, options)

    def head(self, url: str) -> Stat:
        if (found := self.fs.info(url))["type"] != "file":
            raise FileNotFoundError
        keys = ("generation", "ETag")
        return Stat(int(found["size"]), "/".join(str(found[key]) for key in keys if found.get(key)))

    def read(self, url: str, span: tuple[int, int] | None, version: str) -> bytes:
        return self.fs.cat_file(url, *span or ())

    def wait_for(self, function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        """Runs it on fsspec's event loop, of which each process has its own."""
        from fsspec.asyn import sync

        return sync(self.fs.loop, function, *arguments)

    def hang_up(self, body: Body) -> None:
        self.fs.loop.call_soon_threadsafe(body.close)

    def translate(self, error: Exception) -> Exception:
        """`FileNotFoundError`, `NoBucket` or `PermissionError`, if another attempt is useless."""
        return error

    def send(self, url: str, request: Callable[[], T]) -> T:
        """Makes a request about `url` until it succeeds, or until it is clear that it will not."""
        for attempt in itertools.count():
            try:
                result = request()
                break
            except (StoreError, DatasetError, MemoryError):
                raise
            except Exception as error:  # Sockets, TLS, HTTP and XML each have errors of their own.
                if failure := self._failure(url, self.translate(error), attempt):
                    raise failure from None
            time.sleep(self._waits_s()[attempt] * random.uniform(0.5, 1.5))
        answered.add(self.scheme)
        return result

    def _waits_s(self) -> tuple[float, ...]:
        if not self._for_build:
            return _READER_WAITS_S
        return _BUILD_WAITS_S[: None if self.scheme in answered else _WAITS_UNTIL_ANSWERED]

    def _failure(self, url: str, error: Exception, attempt: int) -> Exception | None:
        if isinstance(error, FileNotFoundError):
            answered.add(self.scheme)
            return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)
        if isinstance(error, NoBucket):
            return UnusableUrl(
                f"{url}: there is no bucket named {url.split('/')[2]}. "
                "Check the name, or create the bucket."
            )
        if isinstance(error, PermissionError) and self._for_build:
            return Refused(
                f"{url}: the request was refused ({self._told(error)}). {self.build_remedy}"
            )
        if isinstance(error, PermissionError):
            return StoreError(
                f"{url}: access was refused ({self._told(error)}). Give this process credentials "
                "that may read it. A public or requester-pays bucket needs storage_options."
            )
        if attempt >= len(self._waits_s()):
            return StoreError(
                f"{url}: the store keeps failing, {attempt + 1} times in a row "
                f"({self._told(error)}). Check its address, its state and its options, "
                "then try again."
            )
        return None

    def _told(self, error: Exception) -> str:
        """What an error says, without the secrets that a store or its library may have quoted."""
        text = re.sub(r"://[^/\s]*@", "://***@", str(error))
        if type(error) not in (OSError, PermissionError):
            text = f"{type(error).__name__}: {text}"
        secrets = filter(None, [*_secrets(self._options), *map(os.getenv, _SECRET_VARIABLES)])
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return " ".join(text.split())


def is_passing(error: BaseException | None) -> bool:
    """Whether google-auth failed to reach its server, or was told to try again."""
    while error:
        if getattr(error, "retryable", False) or type(error).__name__ == "TransportError":
            return True
        error = error.__cause__
    return False


def is_refusal(http_status: int) -> bool:
    """Whether the store would say so again. 412 and 416 refuse only a version or a range."""
    return http_status == 501 or (http_status < 500 and http_status not in (408, 412, 416, 429))


@functools.cache
def _give_children_a_new_loop() -> None:
    """With fsspec 2025.3, a forked child would wait for a loop whose thread it does not have."""
    from fsspec.asyn import reset_lock

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset_lock)


@functools.cache
def _option_names(kind: Any) -> list[str]:
    return inspect.getfullargspec(kind.__init__).args[1:]


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and value not in DEFAULT_TOKENS:
            if any(word in name for word in _SECRET_WORDS):
                yield from value.split()
            elif "@" in value and "://" in value:
                yield value.partition("://")[2].rpartition("@")[0]
