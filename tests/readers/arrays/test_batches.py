"""`batches` in a forked child. Each case runs in a process of its own, which may hang."""

import subprocess
import sys

import pytest

from tests.files import environment
from tests.readers.samples import pictures

START = """
import os, signal, sys, threading
import readers
from readers.arrays import cache

data = readers.open_dataset(sys.argv[1])
options = {"crop": "random", "image_size": 8, "epochs": 6}

def summary(batches):
    return [(batch["n"].tolist(), batch["image"].tolist()) for batch in batches]

def in_child(check):
    if not (child := os.fork()):
        signal.alarm(100)
        sys.exit(not check())
    return child

expected = summary(data.batches("train", 5, **options))
"""
STARTED_BY_THE_PARENT = """
running = iter(data.batches("train", 5, **options))
assert summary([next(running), next(running)]) == expected[:2]
child = in_child(lambda: summary(running) == expected[2:])
assert os.waitpid(child, 0)[1] == 0
assert summary(running) == expected[2:]
"""
WHILE_THE_CACHE_FILLS = """
options["cache"] = sys.argv[2] or True
parent, inside, go_on = os.getpid(), threading.Event(), threading.Event()
decoded = cache._decoded

def held_up(*arguments):
    if os.getpid() == parent:
        inside.set()
        go_on.wait()
    return decoded(*arguments)

cache._decoded, found = held_up, []
filling = threading.Thread(target=lambda: found.extend(data.batches("train", 5, **options)))
filling.start()
inside.wait()
child = in_child(lambda: summary(data.batches("train", 5, **options)) == expected)
status = os.waitpid(child, 0)[1]
go_on.set()
filling.join()
assert (status, summary(found)) == (0, expected)
"""


def run(code, argument=""):
    command = [sys.executable, "-c", START + code, pictures("auto").root, argument]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr[-2000:]


def test_parent_and_child_both_go_on_with_an_iterator_that_the_parent_started():
    run(STARTED_BY_THE_PARENT)


@pytest.mark.parametrize("in_folder", [False, True])
def test_a_child_forked_while_the_cache_is_being_filled_reads_on(in_folder, tmp_path):
    run(WHILE_THE_CACHE_FILLS, str(tmp_path) if in_folder else "")


def test_an_iterator_can_be_closed():
    running = iter(pictures().batches("train", 2, epochs=None))
    assert len(next(running)["n"]) == 2
    running.close()
    assert next(running, None) is None
