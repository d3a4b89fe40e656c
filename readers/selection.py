"""Which features a request decodes, and what becomes of a decoded batch, in NumPy or TensorFlow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from .changes import MIX_NAMES
from .errors import OptionError, unknown
from .format.features import feature_of, features_of, has_pair
from .format.manifest import target_feature
from .format.transform import Batch, check_fitted, check_numbers_apply, transform_outputs
from .metadata import Metadata
from .options import Names, Options, as_names

DETECTOR_NAMES = {"boxes": "boxes", "labels": "box_labels"}
"""The `y` that KerasHub's detectors take."""


@dataclass(frozen=True)
class Selection:
    stored: tuple[str, ...]
    """What to decode: the wanted features, and what their weights and transforms are made from."""
    wanted: frozenset[str]
    supervised: tuple[Names, Names | None] | None
    padded: bool
    weighted_by: str | None
    """The feature whose values select the weights."""
    weights: np.ndarray | None
    for_detector: bool = False
    """`y` has `DETECTOR_NAMES`, and no crowds, which a detector would learn as single objects."""
    for_augment: str | None = None
    """Read only so that `augment` can change it: the audio behind a log-mel."""


def media_and_target(data: Metadata) -> tuple[str, str | None]:
    """The features that a model usually takes and predicts."""
    target = target_feature(data.manifest)
    return "log_mel" if "log_mel" in data.features and target != "pair" else data.kind, target


def _supervised(data: Metadata, options: Options) -> tuple[Names, Names | None] | None:
    if options.supervised is not True:
        return options.supervised or None
    media, target = media_and_target(data)
    if target is None:
        raise OptionError(
            f'{data.root} has no labels. Pass supervised=("{media}", None), '
            "or name a kept column as y."
        )
    return media, tuple(DETECTOR_NAMES.values()) if target == "boxes" else target


def _weighting(
    data: Metadata, splits: tuple[str, ...], options: Options, targets: tuple[str, ...]
) -> tuple[str | None, np.ndarray | None]:
    """The feature that selects the weights, and the table that it indexes."""
    features = data.features
    if options.weights is None:
        has_axes = has_pair(features) and feature_of(features["pair"]).frame
        if options.remainder == "pad" and options.supervised and "pair" in targets and has_axes:
            return "pair", np.ones(1, np.float32)  # As for a mask, below.
        if options.remainder != "pad" or "mask" not in targets or "mask" not in features:
            return None, None
        # Keras would spread a weight for each example over a mask's columns.
        name, weights = "mask", [1.0] * 2 ** features["mask"]["bits"]
    elif features.get("box_labels", {}).get("type") == "box_labels" and "mask" not in features:
        if options.supervised:
            raise OptionError(
                "Keras takes one weight for each example, and these are for each box. Leave out "
                "supervised and use weight in a loss of your own, or use balance."
            )
        name, weights = "box_labels", list(data.class_weights(options.weights, splits).values())
    else:
        name = "labels" if "labels" in features else "label"
        if "pixel_counts" in data.statistics(splits):
            name = "mask"
        weights = list(data.class_weights(options.weights, splits).values())
    if name in ("label", "box_labels"):
        return name, np.array([0, *weights], np.float32)  # From the label -1 on.
    if name == "labels":
        if options.supervised:
            raise OptionError(
                "Keras takes one weight for each example, and these are for each class. Give "
                'class_weights("positive") to a loss such as weighted_cross_entropy_with_logits.'
            )
        return name, np.array(weights, np.float32)
    table = np.zeros(65536 if features["mask"]["bits"] == 16 else 256, np.float32)
    table[: len(weights)] = weights[: len(table)]
    if (ignored := features["mask"].get("ignore_index")) is not None:
        table[ignored : ignored + 1] = 0
    return name, table


def _check_mixed(data: Metadata, options: Options, targets: tuple[str, ...]) -> None:
    """A blend of two examples must not be trained towards the value of one of them."""
    mix = next((op["op"] for op in options.ops or () if op.get("op") in MIX_NAMES), None)
    target = target_feature(data.manifest)
    blended = (target, data.kind, "log_mel")
    if mix and target in ("label", "labels") and (left := [n for n in targets if n not in blended]):
        raise OptionError(
            f"{mix} blends the media and {target}, but not {', '.join(left)}, which supervised "
            f"names as y. Leave that out, or remove {mix}."
        )


def select(data: Metadata, splits: tuple[str, ...], options: Options) -> Selection:
    features = features_of(data.features)
    companions = {name: feature.companion(name) for name, feature in features.items()}
    needs: dict[str, tuple[str, ...]] = {name: (name,) for name in features}
    needs |= {
        extra: (features[name].belongs_to or name,) for name, extra in companions.items() if extra
    }
    added = (
        ["valid", "weight"] if options.remainder == "pad" else ["weight"] * bool(options.weights)
    )
    for name in features.keys() & added:
        raise OptionError(f"The kept column {name!r} has a name that pad and weights use.")
    needs |= dict.fromkeys(added, ())
    default = [n for n, f in features.items() if f.dtype != "string" and n != "image_shape"]
    if options.normalize:
        outputs = transform_outputs(data.manifest)
        outputs = {name: made for name, made in outputs.items() if features.keys() >= set(made)}
        needs |= outputs
        default += outputs

    supervised = _supervised(data, options)
    names, for_augment = list(options.features or ()), None
    targets: tuple[str, ...] = tuple(names or default)
    if supervised:
        targets = as_names("y", supervised[1]) if supervised[1] else ()
        picked = [*as_names("x", supervised[0]), *targets]
        if options.augment and not needs.keys() >= set(picked):
            # The user's function is to make the others, from we cannot know what.
            picked = [name for name in picked if name in needs] + ([] if names else default)
        is_behind = data.kind == "audio" and "log_mel" in picked and "audio" not in picked
        if options.augment and is_behind and not names:
            picked.append(for_augment := "audio")
        names += picked
    for name in names:
        if name not in needs:
            raise unknown("feature", name, needs)
    names = names or default
    if supervised and not options.augment:
        _check_mixed(data, options, targets)

    weighted_by, weights = _weighting(data, splits, options, targets)
    stored = {source for name in names for source in needs[name]} | {weighted_by}
    for_detector = options.supervised is True and target_feature(data.manifest) == "boxes"
    stored |= {"box_crowd"} if for_detector else set()
    # Only the boxes tell which of their labels a crop leaves.
    stored |= {features[name].belongs_to for name in features.keys() & stored}
    if options.normalize:
        check_fitted(data.root, data.manifest, features.keys() & stored)
        check_numbers_apply(data.manifest, options.normalize, features.keys() & stored)
    extras = [companions.get(source) for name in names for source in needs[name]]
    return Selection(
        stored=tuple(name for name in features if name in stored),
        wanted=frozenset([*names, *added, *filter(None, extras)]),
        supervised=supervised,
        padded=options.remainder == "pad",
        weighted_by=weighted_by,
        weights=weights,
        for_detector=for_detector,
        for_augment=for_augment,
    )


def weigh(
    xp: ModuleType,
    take: Callable[..., Any],
    selection: Selection,
    batch: Batch,
    channel_axis: int = -1,
) -> Batch:
    """Adds `weight` where it is due. `xp` is NumPy or TensorFlow, and `take` its gather."""
    table, name = selection.weights, selection.weighted_by
    if table is None or name is None:
        if not selection.padded:
            return batch
        weight, axes = np.float32(1), 0
    elif name == "labels":
        weight, axes = 1 + batch[name] * (table - 1), 1
    elif name == "pair":
        weight = xp.ones_like(take(batch[name], 0, axis=channel_axis), dtype=np.float32)
        axes = len(weight.shape) - 1
    elif name == "label" and len(batch[name].shape) == 2:  # Mixed.
        weight, axes = (batch[name] @ table[1:, None])[:, 0], 0
    elif name == "mask":
        weight, axes = take(table, batch[name]), 2
    else:
        weight, axes = take(table, batch[name] + 1), int(name == "box_labels")
    if selection.padded:
        weight = xp.where(batch["valid"][(..., *[None] * axes)], weight, np.float32(0))
    return batch | {"weight": weight}


def _pick(batch: Batch, names: Names) -> Any:
    for name in as_names("supervised", names):
        if name not in batch:
            raise unknown("feature", name, batch)
    return batch[names] if isinstance(names, str) else {name: batch[name] for name in names}


def deliver(
    selection: Selection,
    batch: Batch,
    transform: Callable[[Batch], Batch] | None,
    augment: Callable[[Batch, Any], Batch] | None,
    seed: Any,
) -> Any:
    """The last steps: the fitted transform, the user's function, and the tuple for Keras."""
    if transform:
        batch = transform(batch)
    batch = {name: value for name, value in batch.items() if name in selection.wanted}
    if augment:
        batch = augment(batch, seed)
        if not isinstance(batch, Mapping):
            raise OptionError(f"augment should return a dict, not {type(batch).__name__}.")
    if not selection.supervised:
        return batch
    x, y = (_pick(batch, names) if names else None for names in selection.supervised)
    if selection.for_detector:
        y = {key: batch[name] for key, name in DETECTOR_NAMES.items()}
    if selection.padded or selection.weighted_by:
        return x, y, _pick(batch, "weight")
    return (x,) if y is None else (x, y)
