"""Datasets for tests on stores, and programs that may hang."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from typing import NamedTuple

import google_crc32c
import numpy as np
import pytest

from readers.format.manifest import HEAD_BYTES, MANIFEST_FILE
from scripts.benchmarks.reader_limits import write_clips
from tests import servers
from tests.files import ROOT, environment, manifest_of


class Store(NamedTuple):
    script: str
    variable: str
    mark: pytest.MarkDecorator


STORES = {
    "s3": Store("object_store", "AWS_ENDPOINT_URL", pytest.mark.object_store),
    "gs": Store("gcs_emulator", "STORAGE_EMULATOR_HOST", pytest.mark.gcs),
}
FAR_APART = {"host": (0, 50), "remainder": "drop"}


def only_on(scheme):
    marked = pytest.param(scheme, marks=STORES[scheme].mark)
    return pytest.mark.parametrize("scheme", [marked], indirect=True)


def two_builds(folder, shards, frames, classes=1, heads=True):
    """A dataset with the ids 0 to 59, and for each shard's name the bytes of another of its size.

    Those have the ids from 60 on. With one class, nothing else tells them apart.
    """
    root = write_clips(folder / "ours", np.arange(60) % classes, shards, frames)
    others = write_clips(folder / "others", np.arange(120) // 2 % classes, 2 * shards, frames)
    manifest = manifest_of(root)
    for shard in manifest["splits"]["train"]["shards"]:
        head = (root / shard["file"]).read_bytes()[:HEAD_BYTES]
        shard["head_crc32c"] = google_crc32c.value(head) if heads else None
    (root / MANIFEST_FILE).write_text(json.dumps(manifest))
    pairs = zip(shard_paths(root), shard_paths(others)[shards:], strict=True)
    return root, {ours.name: other.read_bytes() for ours, other in pairs}


def upload_far_apart(folder, url):
    """Read with `FAR_APART`, its 1,000 records take about 800 requests."""
    return servers.upload(write_clips(folder, np.zeros(50_000, int), 4, 50), url)


def shard_paths(root):
    return sorted(root.glob("*.tfrecord"))


def run_program(code, *arguments, env=None, timeout_s=240):
    """What the program prints, as JSON, and its errors. Its children end with it."""
    with subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        cwd=ROOT,
        env=env or environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=timeout_s)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0, errors[-3000:]
    return json.loads(output), errors
