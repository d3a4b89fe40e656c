"""The Python that reads a dataset for training, for the report and the summary alike."""

from typing import NamedTuple

from readers.format.manifest import Manifest, main_split, own_folds, target_feature


class Reading(NamedTuple):
    """What follows `data = open_dataset(...)`."""

    setup: list[str]
    tensorflow: str
    numpy: str


def reading_code(manifest: Manifest) -> Reading:
    """Of folds, the last is held out."""
    setup, handle, split = [], "data", main_split(manifest)
    if count := len(own_folds(manifest)):
        setup, handle, split = [f"train, held = data.fold({count}, {count - 1})"], "train", "train"
    supervised = ", supervised=True" if target_feature(manifest) else ""
    return Reading(
        setup,
        f'batches = {handle}.tf_dataset("{split}", 32{supervised})',
        f'batches = {handle}.batches("{split}", 32)',
    )
