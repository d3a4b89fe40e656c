"""Says that the disk is too small before it is full."""

import shutil

from beam_jobs.errors import BuildError
from readers import io as storage


def check_room(work: str, needed_bytes: float) -> None:
    if storage.is_remote(work):
        return
    free_bytes = shutil.disk_usage(work).free
    if needed_bytes > free_bytes:
        raise BuildError(
            f"{work}: too little disk space. The build needs about {needed_bytes / 1e6:,.0f} MB "
            f"more, and {free_bytes / 1e6:,.0f} MB are free. Free some and run the same command "
            "again, or choose an OUT on a larger disk. At its peak a build takes twice its output."
        )
