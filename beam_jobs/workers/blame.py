"""Tells a file that kills its decoder from a process that died of something else."""

import os
import signal
from collections import Counter
from typing import NamedTuple

from beam_jobs.errors import BuildError
from beam_jobs.workers import heartbeat

POLL_S = 0.1
# Once may be chance: the kernel short of memory, or somebody's kill.
_STRIKES = 2
_MOST_UNEXPLAINED_DEATHS = 3
_STALL_S = 60
_STALL_BYTES_PER_S = 200_000
# No decoder brings these on itself.
_SENT_BY_OTHERS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


class Death(NamedTuple):
    cause: str
    input_hash: int = 0
    """Of the input that may be to blame."""


def death_by(exit_code: int, slot: memoryview | None) -> Death:
    if slot is None or -exit_code in _SENT_BY_OTHERS:
        return Death(cause_of(exit_code))
    return Death(cause_of(exit_code), slot[heartbeat.INPUT_HASH])


def cause_of(exit_code: int) -> str:
    if exit_code >= 0:
        return f"crashed (exit status {exit_code})"
    if exit_code == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    verb = "was stopped" if -exit_code in _SENT_BY_OTHERS else "crashed"
    return f"{verb} ({signal.strsignal(-exit_code)})"


class StallWatch:
    """Follows one process's slot."""

    def __init__(self, slot: memoryview) -> None:
        self._slot, self._ticks, self._idle_s = slot, 0, 0.0
        self._stall_s = float(os.environ.get("SHARDWRIGHT_STALL_S", _STALL_S))

    def check(self, elapsed_s: float) -> Death | None:
        """To be called about every `POLL_S`."""
        input_hash, ticks = self._slot[heartbeat.INPUT_HASH], self._slot[heartbeat.TICKS]
        # Time spent suspended (Ctrl-Z, a closed lid) is nobody's stall.
        elapsed_s = min(elapsed_s, 2 * POLL_S)
        self._idle_s = self._idle_s + elapsed_s if input_hash and ticks == self._ticks else 0
        self._ticks = ticks
        allowed_s = self._stall_s + self._slot[heartbeat.INPUT_BYTES] / _STALL_BYTES_PER_S
        return Death("stalled", input_hash) if self._idle_s > allowed_s else None


class Blame:
    """Counts the deaths of `workers` processes. `fatal` grows into the next try's `Job.fatal`."""

    def __init__(self, fatal: dict[int, str], workers: int, remedy: str) -> None:
        self.fatal, self._workers, self._remedy = dict(fatal), workers, remedy
        self.strikes: Counter[int] = Counter()

    def count(self, death: Death, last_words: str = "") -> None:
        """Raises `BuildError` once it is no use to try again."""
        self.strikes[death.input_hash] += 1
        if death.input_hash and self.strikes[death.input_hash] == _STRIKES:
            self.fatal[death.input_hash] = (
                f"its decoder {death.cause}, twice. Convert the file with another program, or "
                "remove it"
            )
        unexplained = sum(count for key, count in self.strikes.items() if key not in self.fatal)
        if unexplained > _MOST_UNEXPLAINED_DEATHS + self._workers * bool(self.fatal):
            raise BuildError(
                f"The job's processes died {unexplained} times, with no one file to blame; the "
                f"last {death.cause}. If memory is short, {self._remedy}. Finished work is kept, "
                f"and the same command goes on from there.\n{last_words}".strip()
            )
