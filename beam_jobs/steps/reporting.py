"""The report's two parts in a build: Plan chooses what to show, and Publish draws it."""

import json
import logging
from typing import Any

import pyarrow as pa

from beam_jobs import storage
from beam_jobs.plan import Plan
from beam_jobs.report.choosing import choose
from beam_jobs.workdir.job import Job
from beam_jobs.workdir.packs import PackReader
from readers.format.manifest import Manifest


def choose_exhibits(
    rows: pa.Table, plan: Plan, draft: dict[str, Any], folder: str, job: Job
) -> str:
    """Returns the name of a file in `folder`."""
    try:
        chosen = choose(rows, plan, draft["splits"], job.recipe)
    except Exception:
        logging.getLogger(__name__).warning("The report will have no examples.", exc_info=True)
        chosen = None
    storage.write_bytes(job.path(name := f"{folder}/exhibits.json"), json.dumps(chosen).encode())
    return name


def draw_report(manifest: Manifest, exhibits_file: str, job: Job) -> bytes:
    from beam_jobs.report.writing import write_report

    def read_some(places: list[tuple[str, int, int]]) -> list[bytes]:
        with PackReader(job.work) as packs:
            return [packs.read(*place) for place in places]

    def read(places: list[tuple[str, int, int]]) -> list[bytes]:
        if storage.is_remote(job.work):
            return storage.in_parallel(lambda place: read_some([place])[0], places)
        return read_some(places)

    chosen = json.loads(storage.read_bytes(job.path(exhibits_file)))
    return write_report(manifest, chosen, read, job.recipe)
