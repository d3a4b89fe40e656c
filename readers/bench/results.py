"""What a benchmark finds, and what follows from it.

`Results.to_dict` is what `bench --json` prints, with `advice`. Without a step, its `wait_fraction`,
`handover_ms` and `input_is_limit` are null. Megabytes are of the stored records, uncompressed.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..format.manifest import Manifest

STAGES = ("read", "parse", "decode", "batch")
STEP = "training step"
LIMITING_WAIT = 0.05
"""Input is called the limit where training waits for more than this share of the time."""


class Span(NamedTuple):
    stage: str
    start_s: float
    end_s: float


@dataclass
class Measured:
    """Of one reader."""

    examples_per_s: float
    stages: dict[str, float]
    """Examples a second of each stage alone, its input being at hand."""
    wait_fraction: float | None = None
    handover_ms: float | None = None
    spans: list[Span] = field(default_factory=list)

    @property
    def slowest_stage(self) -> str:
        return min(self.stages, key=self.stages.__getitem__)


@dataclass
class Results:
    split: str
    batch_size: int
    step_ms: float | None
    cores: int
    record_bytes: float
    """The mean, from which all megabytes a second are reckoned."""
    split_bytes: int
    naive: Measured
    tuned: Measured

    @property
    def batch_ms(self) -> float:
        return 1000 * self.batch_size / self.tuned.examples_per_s

    @property
    def input_is_limit(self) -> bool | None:
        wait = self.tuned.wait_fraction
        return None if wait is None else wait > LIMITING_WAIT

    @property
    def idle_fraction(self) -> float | None:
        """Our reader's wait together with the hand-over, as a loop in Python meets them."""
        wait, handover_ms = self.tuned.wait_fraction, self.tuned.handover_ms
        if wait is None or handover_ms is None or self.step_ms is None:
            return None
        return 1 - (1 - wait) / (1 + (1 - wait) * handover_ms / self.step_ms)

    def mb_per_s(self, examples_per_s: float) -> float:
        return examples_per_s * self.record_bytes / 1e6

    def to_dict(self) -> dict[str, Any]:
        def rates(examples_per_s: float) -> dict[str, float]:
            return {"examples_per_s": examples_per_s, "mb_per_s": self.mb_per_s(examples_per_s)}

        settings = ("split", "batch_size", "step_ms", "cores", "input_is_limit")
        return {name: getattr(self, name) for name in settings} | {
            name: rates(measured.examples_per_s)
            | {
                "batch_ms": 1000 * self.batch_size / measured.examples_per_s,
                "wait_fraction": measured.wait_fraction,
                "handover_ms": measured.handover_ms,
                "slowest_stage": measured.slowest_stage,
                "stages": {stage: rates(rate) for stage, rate in measured.stages.items()},
            }
            for name, measured in [("naive", self.naive), ("tuned", self.tuned)]
        }


def advise(results: Results, manifest: Manifest, is_remote: bool) -> list[str]:
    """What would speed up our reader's slowest stage. Nothing if training does not wait."""
    if results.input_is_limit is False:
        return []
    stage, features = results.tuned.slowest_stage, manifest["features"]
    advice = []
    if stage == "read" and is_remote:
        advice.append('Copy the dataset to a local disk, or pass cache="FOLDER" to the reader.')
    elif stage == "read":
        if manifest["compression"] != "none":
            advice.append("Build with shards.compression=none, so that nothing is decompressed.")
        advice.append("Pass cache=True to the reader if the split fits in memory.")
        advice.append("Keep the dataset on a local SSD.")
    if stage == "decode" and "image" in features:
        formats = features["image"]["formats"]
        if formats != ["raw"]:
            advice.append('Pass cache=True or cache="FOLDER": each image is then decoded once.')
        if "png" in formats:
            advice.append("Build with image.encoding=jpeg or raw, which decode faster than PNG.")
        advice.append("Build with image.size_px or image.short_side_px at the size you train on.")
    elif "audio" in features:
        if stage == "decode" and features["audio"]["frames"] is None:
            advice.append("Pass buckets=True, or build with audio.duration_s: less is padded.")
        advice.append("Store less: build with a lower audio.sample_rate_hz or shorter clips.")
    if stage in ("parse", "batch"):
        advice.append("Use larger batches, which spread the fixed cost of each.")
    if results.step_ms and results.batch_ms > results.step_ms and stage != "read":
        cores = math.ceil(results.cores * results.batch_ms / results.step_ms)
        advice.append(f"Use more cores: this step needs at least {cores:,}, not {results.cores}.")
    elif results.step_ms and results.batch_ms <= results.step_ms:
        advice.insert(
            0,
            "The reader keeps up on average, but pauses: at the start of each epoch, or when other "
            'work takes its cores. Try order="indexed", which has no shuffle buffer to refill.',
        )
    return advice
