"""One build at a time in one OUT. A build that has died holds nothing."""

import contextlib
import fcntl
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator

from beam_jobs.errors import BuildError
from beam_jobs.workdir.job import LOCK_FILE, WORK_FOLDER
from readers import io as storage
from readers.errors import StoreError

# The processes of a build that was just killed take a moment to go.
_PATIENCE_S = 2.0
_RENEW_S = 20
_LEASE_S = 120
_MARK = b"Written by a WriteDataset job, which takes no lock.\n"


@contextlib.contextmanager
def hold_out(out: str, work: str) -> Iterator[list[int]]:
    """Gives the descriptors that child processes must inherit, so that the lock outlives us.

    The work folder goes with the lock, unless it holds work that a later run can use.
    """
    with contextlib.ExitStack() as stack:
        descriptors = [] if storage.is_remote(work) else [stack.enter_context(_lock(out, work))]
        if storage.is_remote(out):
            stack.enter_context(_lease(out))
        yield descriptors


def mark_work(work: str) -> None:
    """Says that the folder is ours, where no launcher holds it."""
    if storage.stat(path := f"{work}/{LOCK_FILE}") is None:
        storage.write_bytes(path, _MARK)


def unmark_work(work: str) -> None:
    """The folder goes too, if it is empty."""
    with contextlib.suppress(OSError):
        if storage.read_bytes(path := f"{work}/{LOCK_FILE}") == _MARK:
            storage.remove(path)
    with contextlib.suppress(OSError):
        if not storage.is_remote(work):
            os.rmdir(work)


def _busy(out: str, detail: str = "") -> BuildError:
    return BuildError(
        f"Another build is writing to {out}{detail}. Wait until it ends, or choose another OUT."
    )


@contextlib.contextmanager
def _lock(out: str, work: str) -> Iterator[int]:
    made = [work]
    while not os.path.exists(parent := os.path.dirname(made[-1])):
        made.append(parent)
    path, deadline = f"{work}/{LOCK_FILE}", time.monotonic() + _PATIENCE_S
    while (descriptor := _try_lock(path)) is None:
        if time.monotonic() > deadline:
            raise _busy(out)
        time.sleep(0.05)
    try:
        yield descriptor
    finally:
        with contextlib.suppress(OSError):
            if os.listdir(work) == [LOCK_FILE]:
                os.unlink(path)
                for folder in made:
                    os.rmdir(folder)
        os.close(descriptor)


def _try_lock(path: str) -> int | None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    with contextlib.suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Its last holder may have removed the file between our opening and locking it.
        if os.path.samestat(os.fstat(descriptor), os.stat(path)):
            return descriptor
    os.close(descriptor)
    return None


@contextlib.contextmanager
def _lease(out: str) -> Iterator[None]:
    """Object stores have no locks, so the holder keeps rewriting a file that says who it is.

    Each write names the version that it replaces, and the store takes only one such write.
    """
    work = f"{out}/{WORK_FOLDER}"
    path = f"{work}/{LOCK_FILE}"
    me = {"host": socket.gethostname(), "pid": os.getpid(), "token": uuid.uuid4().hex}
    holder, version = _holder(path)
    if holder and _is_alive(holder):
        raise _busy(out, f" from {holder['host']} (its lease lapses {_LEASE_S} s after it dies)")

    def write(renewed: float) -> bool:
        """False if the lease is another's."""
        nonlocal version
        lease = me | {"renewed": renewed}
        while (written := storage.write_if(path, json.dumps(lease).encode(), version)) is None:
            # The version in the way may be our own, from a write whose answer was lost.
            holder, found = _holder(path)
            if holder.get("token") != me["token"] or found == version:
                return False
            version = found
            if holder == lease:
                return True
        version = written
        return True

    def renew() -> None:
        while not ended.wait(_RENEW_S):
            with contextlib.suppress(OSError, StoreError):
                if not write(time.time()):
                    return

    # Reading it back narrows the race in a store that ignores conditions.
    if not write(time.time()) or _holder(path)[0].get("token") != me["token"]:
        raise _busy(out)
    ended, is_held = threading.Event(), True
    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        with contextlib.suppress(OSError, StoreError):
            has_work = any(entry.name != LOCK_FILE for entry in storage.list_tree(work))
            # Few stores remove on a condition. Nobody takes a lease that was just renewed.
            if (is_held := write(0 if has_work else time.time())) and not has_work:
                storage.remove(path)
    if not is_held:
        raise BuildError(
            f"This build lost its lease on {out}, so another may have written there too. "
            "Once that has ended, check OUT with `shardwright verify`."
        )


def _holder(path: str) -> tuple[dict, str]:
    """The lease, or {}, and the file's version, or "" if there is no file."""
    version = ""
    with contextlib.suppress(FileNotFoundError, ValueError):
        data, version = storage.read_with_version(path)
        if isinstance(holder := json.loads(data), dict) and "renewed" in holder:
            return holder, version
    return {}, version


def _is_alive(holder: dict) -> bool:
    if time.time() - holder["renewed"] > _LEASE_S:
        return False
    if holder["host"] == socket.gethostname():
        try:
            os.kill(holder["pid"], 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
    return True
