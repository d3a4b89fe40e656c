"""The child's end of a `Resident`: a line on standard input asks, and a line of JSON answers."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

ANSWERS_VARIABLE = "BENCHMARK_ANSWERS_FD"
"""Names a descriptor of their own for the answers, since libraries print to standard output."""


def answer_commands(answer: Callable[[], Any], ready: Any = None) -> None:
    """Sends `ready`, then one answer for each line, until standard input ends."""
    answers = os.fdopen(int(os.environ[ANSWERS_VARIABLE]), "w")
    print(json.dumps(ready), file=answers, flush=True)
    # Unbuffered: a worker forked from another thread would wait for the buffer's lock.
    while os.read(sys.stdin.fileno(), 1):
        print(json.dumps(answer()), file=answers, flush=True)
