"""Progress on standard error: a bar on a terminal, and plain lines anywhere else."""

import sys
import time
from typing import Any

from beam_jobs.wording import printable_lines

_LINE_EVERY_S = 10.0
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:,}/{total:,}, {rate_noinv_fmt}, {remaining} left"


class Progress:
    """Shows one step at a time."""

    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet
        self._bar: Any = None
        self._name, self._unit, self._total, self._done = "", "", 0, 0
        self._started = self._printed = 0.0

    def begin(self, name: str, total: int = 0, unit: str = "") -> None:
        """With a `unit` the step is counted, and with a `total` too it has a time left."""
        if self._quiet or name == self._name:
            return
        self.close()
        self._name, self._unit, self._total, self._done = name, unit, total, 0
        self._started = self._printed = time.monotonic()
        if sys.stderr.isatty():
            from tqdm import tqdm

            layout = _BAR if total else "{desc}: {n:,}{unit}" if unit else "{desc}..."
            self._bar = tqdm(
                desc=name,
                total=total or None,
                unit=f" {unit}",
                unit_scale=True,
                bar_format=layout,
                leave=bool(total),
                dynamic_ncols=True,
            )

    def update(self, done: int) -> None:
        if not (self._name and self._unit):
            return
        if not done:
            # The rate counts from the first result, not from the start of the workers.
            self._started = time.monotonic()
        self._done = min(done, self._total or done)
        if self._bar is not None:
            self._bar.update(self._done - self._bar.n)
        elif time.monotonic() - self._printed >= _LINE_EVERY_S:
            self._print_line()

    def say(self, message: str) -> None:
        self.close()
        if not self._quiet:
            print(printable_lines(message), file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        elif self._name and self._total and self._done:
            self._print_line()
        self._bar, self._name = None, ""

    def _print_line(self) -> None:
        self._printed = time.monotonic()
        rate = self._done / max(self._printed - self._started, 0.01)
        total = f" of {self._total:,}" if self._total else ""
        line = f"{self._name}: {self._done:,}{total} {self._unit}"
        if rate >= 1:
            line += f", {rate:,.0f} a second"
        if rate and self._done < self._total:
            minutes, seconds = divmod(round((self._total - self._done) / rate), 60)
            line += f", {minutes}:{seconds:02d} left"
        print(line, file=sys.stderr, flush=True)
