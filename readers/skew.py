"""Notices a model that is exported behind another preparation than its data was read with."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from .format.transform import Fitted
from .options import Options

Preparation = dict[str, tuple[Any, Any]]
"""For each step: what tells it from another, and the option's value."""
Readings = dict[str, dict[Any, Any]]
"""All such pairs with which a dataset and its views were read in this process."""


def _preparation(manifest: Any, options: Options, media: Collection[str]) -> Preparation:
    """`options` are settled, and `manifest` has the numbers that they ask for."""
    steps: Preparation = {}
    for name in media:
        fitted = Fitted.of(manifest).normalization.get(name) if options.normalize else None
        numbers = fitted and (*fitted["mean"], *fitted["std"])
        steps[f"normalize {name}"] = numbers, options.normalize or False
    if "image" in media:
        steps["image_size"] = options.image_size, options.image_size
        if not str(options.crop).startswith("random"):  # That leaves open how it is evaluated.
            steps["crop"] = options.crop, options.crop
    elif media and manifest["kind"] == "audio":
        audio = manifest["features"]["audio"]
        frames = options.duration_s and round(options.duration_s * audio["sample_rate_hz"])
        steps["duration_s"] = frames, options.duration_s
    return steps


def note_reading(
    readings: Readings, manifest: Any, options: Options, features: Collection[str]
) -> None:
    media = {manifest["kind"], "log_mel"}.intersection(features)
    for step, (key, value) in _preparation(manifest, options, media).items():
        readings.setdefault(step, {})[key] = value


def differences(
    readings: Readings, manifest: Any, options: Options, media: Collection[str]
) -> Iterator[str]:
    """A warning for each step of this preparation that no reading had."""
    for step, (key, value) in _preparation(manifest, options, media).items():
        seen = readings.get(step)
        # A model of whole clips may be served on a part of each.
        if seen and key not in seen and not (step == "duration_s" and None in seen):
            yield _difference(step.split()[0], value, seen)


def _difference(option: str, value: Any, seen: Mapping[Any, Any]) -> str:
    if value is True and True in seen.values():
        return (
            "The model is exported with other statistics than its data was read with. Call "
            "export_model on the view that it was trained on, such as the first part of a fold."
        )
    values = " or ".join(dict.fromkeys(map(repr, seen.values())))
    return (
        f"The model is exported with {option}={value!r}, but its data was read only with "
        f"{option}={values}. Give export_model the {option} that the model was trained with."
    )
