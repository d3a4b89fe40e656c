"""The tensors that the transform takes, which are those of the reader's batches.

Their order is part of what is exported: a SavedModel's signature numbers its inputs.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from beam_jobs.media.medium import medium_of
from beam_jobs.model import Kind
from beam_jobs.recipe import Recipe
from readers.format.features import Feature, feature_of, features_of, plain_feature


class Spec(NamedTuple):
    shape: list[int | None] | None
    """None is any size, or for the whole any rank."""
    dtype: str


def media_features(recipe: Recipe, kind: Kind) -> dict[str, Feature]:
    return features_of(medium_of(kind).features(recipe))


def _specs(features: Mapping[str, Feature]) -> dict[str, Spec]:
    specs = {name: Spec(*feature.in_batch()) for name, feature in features.items()}
    varying = [name for name, f in features.items() if f.form == "sequence" or f.belongs_to == name]
    return {f"{name}_length": Spec([None], "int32") for name in varying} | specs


def column_specs(recipe: Recipe) -> dict[str, Spec]:
    """The features that the rows hold, and that analyzers can therefore see."""
    keep = recipe.columns.keep
    types = {"source": "string", "label": "label"} | keep
    present = {f"{name}_present": Spec([None], "bool") for name in keep if keep[name] == "int"}
    return present | _specs({name: plain_feature(type_) for name, type_ in types.items()})


def raw_specs(recipe: Recipe, kind: Kind) -> dict[str, Spec]:
    """All that a reader's batch can hold, since TFT refuses a feature that it does not know."""
    types = {"id": "int", "copy": "int", "labels": "labels"}
    features = {name: plain_feature(type_) for name, type_ in types.items()}
    features |= media_features(recipe, kind)
    if "image" in features:
        features.setdefault("mask", feature_of({"type": "mask", "bits": 8}))
    if recipe.image.dtype != "uint8":
        for name in {"image", "pair"} & features.keys():
            features[name] = replace(features[name], frame=(None,))  # type: ignore[arg-type]
    added = {"valid": Spec([None], "bool"), "weight": Spec(None, "float32")}
    return _specs(features) | added | column_specs(recipe)
