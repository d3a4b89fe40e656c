"""What every step of one build knows."""

import json
import zlib
from dataclasses import dataclass, field
from typing import Any

import xxhash

from beam_jobs.model import Kind, Notice
from beam_jobs.recipe import Recipe
from readers import io as storage

WORK_FOLDER = ".work"
"""In OUT. The names below are within it."""
LOCK_FILE = "shardwright.lock"
"""It also marks the work folder as ours."""
LISTINGS_FOLDER = "listings"
"""The inputs of the build that is running, and of no other."""
TASKS_FOLDER = "tasks"
STAGED_FOLDER = "staged"
"""Files that go to OUT under the same names."""


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    out: str
    work: str
    """Packs, tasks and unpublished shards. Every worker reads and writes it."""
    kind: Kind | None = None
    """None until Plan, where the rows come from the user's code."""
    classes: tuple[str, ...] = ()
    """Those that the sources declare, in their order."""
    default_keys: tuple[str, ...] = ()
    """The recipe's dotted keys whose values a source's format has supplied."""
    transform: bool = False
    overwrite: bool = False
    """Whatever dataset OUT holds is to be replaced."""
    update: bool = False
    is_retry: bool = False
    """An update that nobody asked for, only to try again the inputs that could not be read."""
    settings: storage.Settings = field(default_factory=storage.Settings, repr=False)
    """How to reach object stores. May hold credentials, so a job is never written to a file."""
    code_fingerprint: str = ""
    """Of the modules and sounds that the recipe names for Augment and Analyze."""
    fixes: bytes = field(default=b"", repr=False)
    """The marked rows of `source.fixes`, as the launcher read them."""
    notices: tuple[Notice, ...] = ()
    fatal: dict[int, str] = field(default_factory=dict)
    """By input hash, the reason to reject each input that crashed or stalled a worker."""
    isolates_decoders: bool = False
    """No launcher supervises the workers, so each decodes in a process that it supervises."""
    restarted: bool = False
    """A worker died, and this is the launcher's next try."""

    @property
    def shuffles_records(self) -> bool:
        """On an object store a request for each record is too dear, so packs are read whole."""
        return storage.is_remote(self.work)

    def path(self, name: str) -> str:
        return f"{self.work}/{name}"

    def made_from(self, inputs_digest: int) -> str:
        """Equal for two builds only if their files and recipes are."""
        parts = [inputs_digest, self.recipe.to_dict(), self.code_fingerprint, self.transform]
        if self.kind == "audio" and self.recipe._seeks_near_duplicates(self.kind):
            # The recipe's table is the same whether or not "report" was written.
            parts.append("near_duplicates")
        if self.fixes:
            # Not of the compressed bytes, which depend on the machine's zlib.
            parts.append(xxhash.xxh3_128_hexdigest(zlib.decompress(self.fixes)))
        return digest([*parts, *self.classes])


def digest(value: Any) -> str:
    """A 128-bit hash, in hexadecimal, of anything that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True, default=str).encode())
