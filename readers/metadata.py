"""What a dataset's manifest tells: its splits, classes, counts and weights."""

from typing import TYPE_CHECKING, Any

from .errors import OptionError, unknown
from .forks import PerProcess
from .format.manifest import FeatureEntry, Manifest, SplitEntry
from .io import Folder
from .options import Names, as_names

if TYPE_CHECKING:
    import numpy as np

Parts = dict[str, "np.ndarray | None"]
"""Some records: for each stored split, their rising numbers in it, or None for all."""


class Metadata:
    """The part of `Dataset` that reads no record."""

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self._folder = folder
        self.root = folder.root
        self.manifest = self._stored = manifest
        # A view has a `manifest` of its own, and says here what each of its splits holds.
        self._parts: dict[str, Parts] = {name: {name: None} for name in manifest["splits"]}
        # A view's figures for each split, once they are worked out.
        self._counted: dict[str, Any] | None = None
        self._keeps_fit = False
        # All that is read through this handle and its views shares them.
        self._checked_shards: dict[str, Any] = {}
        self._caches: dict[Any, Any] = {}
        self._derived: PerProcess[dict[str, Any]] = PerProcess(dict)
        self._readings: PerProcess[dict[str, dict[Any, Any]]] = PerProcess(dict)

    @property
    def kind(self) -> str:
        return self.manifest["kind"]

    @property
    def classes(self) -> list[str]:
        return list(self.manifest["classes"])

    @property
    def splits(self) -> list[str]:
        return list(self.manifest["splits"])

    @property
    def features(self) -> dict[str, FeatureEntry]:
        return self.manifest["features"]

    def _split_names(self, split: Names | None) -> tuple[str, ...]:
        if split is None:
            return ("train",) if "train" in self.splits else tuple(self.splits)
        names = as_names("split", split)
        if self.splits == ["validation"] and "validation" not in self._parts["validation"]:
            # A fold's held-out part also answers to the name that the other part has.
            names = tuple("validation" if name == "train" else name for name in names)
        for name in names:
            if name not in self.manifest["splits"]:
                raise unknown("split", name, self.splits)
            if names.count(name) > 1:
                raise OptionError(f"The split {name!r} is listed twice.")
        return names

    def _parts_of(self, splits: Names | None) -> Parts:
        names = self._split_names(splits)
        return {split: rows for name in names for split, rows in self._parts[name].items()}

    def _described(self, split: Names | None) -> list[SplitEntry]:
        return [self.manifest["splits"][name] for name in self._split_names(split)]

    def num_examples(self, split: Names | None = None) -> int:
        return sum(self.manifest["splits"][name]["examples"] for name in self._split_names(split))

    def statistics(self, split: Names | None = None) -> dict[str, Any]:
        """Counts, shares, imbalance, weights and log-priors, of train unless told otherwise."""
        from .format.statistics import joint_statistics

        return joint_statistics(self._described(split))

    def class_counts(self, split: Names | None = None) -> list[int]:
        """The records of each class, as stored."""
        return self.statistics(split).get("class_counts") or []

    def class_weights(
        self, scheme: str = "balanced", split: Names | None = None
    ) -> dict[int, float]:
        """For the records as stored, so that oversampling is not corrected twice.

        A class that is absent from the split gets 0.
        """
        schemes = self.statistics(split).get("class_weights") or {}
        if not schemes:
            raise OptionError(f"{self.root}: there are no class weights without labels.")
        if scheme not in schemes:
            raise unknown("class-weight scheme", scheme, schemes)
        return dict(enumerate(schemes[scheme]))

    def log_priors(self, split: Names | None = None) -> list[float]:
        """An initial bias for a classifier's last layer."""
        return self.statistics(split).get("log_priors") or []
