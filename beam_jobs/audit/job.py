"""What every step of an audit is given, and how it reads the dataset."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.dataset.catalog import read_catalog
from beam_jobs.dataset.folder import CATALOG_FILE
from beam_jobs.errors import BuildError
from beam_jobs.recipe import Recipe
from beam_jobs.workdir.packs import as_features
from readers import io as storage
from readers.format.example import decode_example
from readers.format.framing import FRAME_BYTES, unframe
from readers.format.manifest import Manifest, read_manifest, shard_entries
from readers.format.shards import list_shards, load_index, stream_records

FINDINGS_FILE, PAGE_FILE, SUMMARY_FILE = "findings.csv", "findings.html", "summary.txt"

_SEEK_COST_RECORDS = 20


@dataclass(frozen=True)
class Audit:
    out: str
    work: str
    """A folder outside `out`, for the embeddings and the results."""
    checksum: str
    """Stands for the dataset that the audit began with."""
    model: str
    """A folder, or a name on the hub."""
    settings: storage.Settings
    workers: int = 0
    """0 where their number is not known."""

    def path(self, name: str) -> str:
        return f"{self.work}/{name}"


def open_folder(out: str, settings: storage.Settings) -> storage.Folder:
    is_remote = storage.is_remote(out)
    return storage.Folder(out, settings.storage_options(out.split(":")[0]) if is_remote else None)


def checksum_of(manifest: Manifest) -> str:
    return manifest.get("checksum", manifest["fingerprint"])


class Audited:
    """The dataset."""

    def __init__(self, audit: Audit) -> None:
        folder = open_folder(audit.out, audit.settings)
        self.out, self.manifest = audit.out, read_manifest(folder)
        if checksum_of(self.manifest) != audit.checksum:
            raise BuildError(f"{audit.out} was rebuilt during the audit. Run the audit again.")
        self.recipe = Recipe.from_dict(self.manifest["recipe"])
        shards = list_shards(folder, self.manifest, list(self.manifest["splits"]))
        self._shards = {shard.file: shard for shard in shards}

    def originals(self) -> pa.Table:
        """The catalog's rows of the stored examples, without augmented copies, in shard order."""
        try:
            rows = read_catalog(self.out).filter(pc.field("position") >= 0)
        except BuildError:
            raise BuildError(
                f"{self.out}/{CATALOG_FILE} cannot be read, and the audit finds the examples by "
                "it. Copy the dataset again, or rebuild it."
            ) from None
        files = pa.array([shard["file"] for shard in shard_entries(self.manifest)])
        if not pc.all(pc.is_in(rows["shard"], files)).as_py():
            raise BuildError(
                f"{self.out}/{CATALOG_FILE} is of another build. Copy the dataset again."
            )
        return rows.sort_by([("shard", "ascending"), ("position", "ascending")])

    def shared_names(self) -> set[str]:
        """The sources that each name several files."""
        rows = read_catalog(self.out, ["source", "file_hash", "window", "status", "pair_hash"])
        rows = rows.filter((pc.field("window") == 0) & (pc.field("status") != "removed"))
        files = set(zip(rows["source"].to_pylist(), rows["file_hash"].to_pylist(), strict=True))
        counts = Counter(source for source, file_hash in files if file_hash)
        return {source for source, count in counts.items() if count > 1}

    def read(self, file: str, positions: Sequence[int]) -> Iterator[dict[str, Any]]:
        """The features of some records of a shard. `positions` ascend."""
        shard, first, count = self._shards[file], positions[0], positions[-1] + 1 - positions[0]
        if shard.compression == "none" and count > _SEEK_COST_RECORDS * len(positions):
            places = load_index(shard)[np.array(positions)].tolist()
            records = (
                unframe(shard.read_range(offset, length + FRAME_BYTES), shard.path, offset)
                for offset, length, _ in places
            )
        else:
            wanted, passing = set(positions), enumerate(stream_records(shard, first, count), first)
            records = (record for position, record in passing if position in wanted)
        for record in records:
            named = as_features(decode_example(record))
            # A format 1 dataset may have a kept column called "boxes" or "pair".
            yield {name: named[name] for name in named.keys() - self.recipe.columns.keep.keys()}
