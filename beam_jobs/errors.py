"""The failures that a user can act on. Each message names the subject, the cause and the remedy."""

import contextlib
import errno
from collections.abc import Iterator

from readers.errors import Rejected as Rejected
from readers.errors import StoreError, UnusableUrl

_REMEDIES = {
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT),
        "Free some disk space and run the same command again: finished work is kept.",
    ),
    errno.EFBIG: "Raise the limit on a file's size (ulimit -f), or lower shards.size_mb.",
    **dict.fromkeys(
        (errno.EACCES, errno.EPERM, errno.EROFS),
        "Check its permissions; OUT must be a place that you may write to.",
    ),
    errno.ENOTDIR: "A part of that path is a file. Choose another path.",
}


class BuildError(Exception):
    """The data or the job failed. The command exits with status 1."""

    exit_status = 1


class UsageError(BuildError, ValueError):
    """The command or the recipe is wrong. The command exits with status 2."""

    exit_status = 2


@contextlib.contextmanager
def explaining_stores() -> Iterator[None]:
    """For the public functions: their callers catch a store's failure as a `BuildError`."""
    try:
        yield
    except StoreError as error:
        raise explain(error) from None


def explain(error: Exception) -> BuildError:
    """Any failure of a build, in words for its user."""
    if isinstance(error, BuildError):
        return error
    if isinstance(error, StoreError):
        return (UsageError if isinstance(error, UnusableUrl) else BuildError)(str(error))
    if isinstance(error, MemoryError):
        return BuildError("A worker ran out of memory. Run again with fewer --workers.")
    if isinstance(error, OSError) and error.errno:
        place = f"{error.filename}: " if error.filename else ""
        remedy = _REMEDIES.get(error.errno, "Put that right, and run the same command again.")
        return BuildError(f"{place}{error.strerror}. {remedy}")
    return BuildError(
        f"The job failed unexpectedly: {type(error).__name__}: {error}\n"
        "Run it with --verbose to see where."
    )


def lost_by_runner(finding: str) -> BuildError:
    return BuildError(
        f"{finding}. The runner lost or repeated some, so nothing is published. "
        "Run the same command again."
    )


def from_exit_status(exit_status: int, message: str) -> BuildError:
    """The failure that another process reported."""
    return (UsageError if exit_status == UsageError.exit_status else BuildError)(message)
