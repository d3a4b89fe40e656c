"""Ties a process's life to its parent's."""

import contextlib
import ctypes
import os
import signal
import sys
import threading
import time
from typing import NoReturn

_PR_SET_PDEATHSIG = 1

children: list[int] = []
"""The processes that this one has started."""


def die_with(parent_pid: int) -> None:
    if sys.platform == "linux":
        # Works even while a decoder holds the interpreter, and lasts through exec.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    else:
        threading.Thread(target=_watch, args=(parent_pid,), daemon=True).start()
    if os.getppid() != parent_pid:
        os._exit(1)


def exit_with_children(*_: object) -> NoReturn:
    """They would die anyway, but as orphans, which not every container's first process reaps."""
    for pid in children:
        with contextlib.suppress(ChildProcessError, ProcessLookupError):
            # Once a child is reaped, its number may be another process's.
            if os.waitpid(pid, os.WNOHANG) == (0, 0):
                os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while children:
            os.wait()
    os._exit(0)


def _watch(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(0.2)
    os._exit(1)
