"""The index files with which NVIDIA DALI's TFRecord reader opens the shards."""

import os

from ..errors import DatasetError, OptionError
from ..io import Folder, is_remote
from .framing import FRAME_BYTES
from .identity import check_shards
from .manifest import Manifest
from .shards import list_shards, load_index


def write_dali_index(
    folder: Folder, manifest: Manifest, target: str
) -> dict[str, dict[str, list[str]]]:
    if manifest["compression"] != "none":
        raise OptionError(
            f"{folder.root}: is compressed with {manifest['compression']}, which DALI cannot read. "
            "Rebuild with shards.compression=none."
        )
    if is_remote(target):
        raise OptionError(f"DALI's index goes into a local folder, not {target}.")
    written: dict[str, dict[str, list[str]]] = {}
    for split in manifest["splits"]:
        listed = [shard for shard in list_shards(folder, manifest, [split]) if shard.examples]
        shards = check_shards(listed, {})
        names = [f"{shard.file.removesuffix('.tfrecord')}.idx" for shard in shards]
        paths = [Folder(target).path(name) for name in names]
        for path, index in zip(paths, folder.map(load_index, shards), strict=True):
            frames = index[["offset", "length"]].tolist()
            try:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "w", newline="") as file:
                    file.writelines(f"{at} {length + FRAME_BYTES}\n" for at, length in frames)
            except OSError as error:
                raise DatasetError(
                    f"{path}: cannot be written ({error.strerror or error}). Give another folder."
                ) from None
        written[split] = {"path": [shard.path for shard in shards], "index_path": paths}
    return written
