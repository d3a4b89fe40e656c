"""What a dataset's manifest tells: its splits, classes, counts and weights."""

from typing import Any

from .errors import OptionError, unknown
from .format.manifest import FeatureEntry, Manifest, SplitEntry
from .io import Folder
from .options import Names, as_names, count_steps, parse_options


class Metadata:
    """The part of `Dataset` that reads no record."""

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self._folder = folder
        self.root = folder.root
        self.manifest = manifest
        # All that is read through this handle shares them.
        self._checked_shards: dict[str, Any] = {}
        self._caches: dict[Any, Any] = {}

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
        for name in names:
            if name not in self.manifest["splits"]:
                raise unknown("split", name, self.splits)
            if names.count(name) > 1:
                raise OptionError(f"The split {name!r} is listed twice.")
        return names

    def _described(self, split: Names | None) -> list[SplitEntry]:
        return [self.manifest["splits"][name] for name in self._split_names(split)]

    def num_examples(self, split: Names | None = None) -> int:
        return sum(described["examples"] for described in self._described(split))

    def steps_per_epoch(self, split: Names, batch_size: int, **options: Any) -> int:
        """Takes the options of `tf_dataset`, of which `host` and `remainder` matter."""
        return count_steps(self.num_examples(split), batch_size, parse_options(options))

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
