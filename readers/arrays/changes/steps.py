"""The option `ops`, checked against the dataset by the recipe's own validator."""

import copy
import functools
import pkgutil
import warnings
from typing import Any

import numpy as np

from ...changes import stored_size
from ...errors import OptionError
from ...format.features import has_pair
from ...format.manifest import target_feature
from ...ops.mixes import MIXES
from ...ops.op import Op, Rng, Settings
from ...ops.table import Step, Table, read_ops
from ...ops.user_op import UserOp
from ...prepare.sounds import SoundFolder
from ...request import Request
from ...validation import Invalid

_UNMIXED = {"mask": "masks", "boxes": "boxes", "events": "events", "pair": "pairs"}
_REPEATED_CALLS = 8


class _WatchedOp(UserOp):
    """The global generators are the trainer's, so the first calls are made twice and compared."""

    @functools.cached_property
    def _repeats(self) -> list[bool]:
        return []

    def _call(self, data: np.ndarray, rng: Rng, given: dict[str, Any]) -> Any:
        if len(self._repeats) >= _REPEATED_CALLS or not all(self._repeats):
            return super()._call(data, rng, given)
        state = rng.bit_generator.state
        trial = super()._call(data.copy(), rng, copy.deepcopy(given))
        rng.bit_generator.state = state
        result = super()._call(data, rng, given)
        first, second = (r[0] if isinstance(r, tuple) and r else r for r in (trial, result))
        self._repeats.append(is_same := np.array_equal(first, second))
        if not is_same:
            warnings.warn(
                f"{self.name} gives different results for the same rng, so seed and resuming "
                "will not repeat its draws. Draw from rng, or seed its library from that.",
                stacklevel=1,
            )
        return result


def _settings(request: Request) -> Settings:
    features = request.manifest["features"]
    types = {entry["type"]: entry for entry in features.values()}
    audio, image = types.get("audio", {}), types.get("image", {})
    recipe = request.manifest.get("recipe", {}).get("image", {})
    keypoints = request.sources.get("keypoints")
    rate_hz = audio.get("sample_rate_hz", 0)
    return Settings(
        sample_rate_hz=rate_hz,
        mel_bins=types.get("log_mel", {}).get("bins"),
        image_channels=image.get("channels", 0),
        size_px=stored_size(request.manifest),
        short_side_px=recipe.get("short_side_px") or 0,
        has_masks="mask" in types,
        ignore_index=types.get("mask", {}).get("ignore_index"),
        find_sounds=functools.partial(SoundFolder, rate_hz, audio.get("channels", 0)),
        image_dtype=image.get("dtype", "uint8"),
        has_boxes="boxes" in types,
        can_mirror=not keypoints or bool(keypoints.mirrored),
        has_events="events" in types,
        has_pair=has_pair(features),
    )


def _read_own(settings: Settings, name: str, table: Table, kind: str, key: str) -> Op:
    try:
        function: Any = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise Invalid(
            f"{key}.op: cannot import {name} ({error}). Name a function that this program can "
            'import, as "my_module:my_function".'
        ) from error
    if not callable(function):
        raise Invalid(f"{key}.op: {name} is not a function.")
    return _WatchedOp.read(function, settings, name, table, kind, key)


def _check_mix(request: Request, settings: Settings, step: Step) -> None:
    target = "events" if settings.has_events else target_feature(request.manifest)
    start = f"{step.key}: {step.name} blends examples and their labels, but"
    if target in _UNMIXED or target is None:
        what = f"{_UNMIXED[target]}, which cannot be blended" if target else "no labels"
        raise Invalid(f"{start} this dataset has {what}. Remove it.")
    if target not in request.features or not request.sources:
        raise Invalid(f"{start} {target} and the media are not both read. Read them, or remove it.")


def read_steps(request: Request) -> tuple[Step, ...]:
    settings, kind = _settings(request), request.manifest["kind"]
    read_own = functools.partial(_read_own, settings)
    try:
        steps = read_ops(request.options.ops or (), "ops", kind, settings, read_own, MIXES)
        for step in steps:
            if step.name in MIXES[kind]:
                _check_mix(request, settings, step)
            if step.op.takes_log_mel and request.sources and "log_mel" not in request.features:
                raise Invalid(
                    f"{step.key}: {step.name} changes log_mel, which is not read. Read it, or use "
                    "time_mask on the audio."
                )
            for library in step.op.libraries():
                library.load(f"{step.key}: {step.name}")
            if warning := step.op.warning(settings):
                warnings.warn(f"{step.name} ({step.key}) {warning}", stacklevel=2)
    except Invalid as error:
        raise OptionError(str(error)) from None
    return steps
