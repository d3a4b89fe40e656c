"""The recipe: all that decides a dataset, apart from its files."""

import copy
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from beam_jobs.errors import UsageError
from beam_jobs.recipe import sections
from beam_jobs.recipe.checks import changed_keys, check_together
from beam_jobs.recipe.keys import read_keys
from beam_jobs.recipe.text import apply_settings, read_toml
from readers.validation import between, field_types, plain


@dataclass(frozen=True)
class Recipe:
    """A checked, immutable recipe. A section may be a dict: `Recipe(audio={"channels": 2})`.

    Raises:
        UsageError: A key is unknown or a value is wrong.
    """

    seed: Annotated[int, between(0, 2**63 - 1)] = 0
    """Seeds every random choice: splits, order and augmentation."""
    source: sections.Source = field(default_factory=sections.Source)
    columns: sections.Columns = field(default_factory=sections.Columns)
    audio: sections.Audio = field(default_factory=sections.Audio)
    image: sections.Image = field(default_factory=sections.Image)
    mask: sections.Mask = field(default_factory=sections.Mask)
    split: sections.Split = field(default_factory=sections.Split)
    balance: sections.Balance = field(default_factory=sections.Balance)
    augment: sections.Augment = field(default_factory=sections.Augment)
    transform: sections.Transform = field(default_factory=sections.Transform)
    shards: sections.Shards = field(default_factory=sections.Shards)
    boxes: sections.Boxes = field(default_factory=sections.Boxes)
    events: sections.Events = field(default_factory=sections.Events)
    _folder: str = field(default="", compare=False, repr=False)
    """The recipe file's folder, where the modules and folders that it names may lie."""
    _given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    """The dotted keys that were written, be it with their default values."""

    def __post_init__(self) -> None:
        table = {key: vars(self)[key] for key in field_types(Recipe)}
        vars(self).update(read_keys(Recipe, table), _given=self._given | _written(table))
        image = self.image
        is_unasked = image.short_side_px == sections.Image().short_side_px and not image.size_px
        if image.dtype != "uint8" and is_unasked and "image.short_side_px" not in self._given:
            # Measurements are stored exactly.
            vars(self)["image"] = replace(image, short_side_px=0)
        if self.source.fixes == "":
            # How --set takes them out of the recipe that an update inherits.
            vars(self)["source"] = replace(self.source, fixes=None)
        check_together(self)

    @classmethod
    def from_toml(cls, path: str | os.PathLike[str]) -> "Recipe":
        """Reads a TOML file."""
        return load_recipe(os.fspath(path))

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> "Recipe":
        """Reads nested dicts laid out like the TOML file."""
        return cls(**read_keys(cls, table), _given=_written(table))

    def to_dict(self) -> dict[str, Any]:
        """Every key that has a value, defaults included, as plain data that `from_dict` reads.

        The keys of format 2 are left out while they have their defaults, so that a recipe which
        uses none of them is written, and hashed, as format 1 has it.
        """
        table = plain(self)
        for name, usual in (("boxes", sections.Boxes()), ("events", sections.Events())):
            if getattr(self, name) == usual:
                del table[name]
        if self.image.dtype == "uint8":
            del table["image"]["dtype"]
        if self.shards.keys == "shardwright":
            del table["shards"]["keys"]
        return table

    def _seeks_near_duplicates(self, kind: str | None) -> bool:
        """Among images unless it is "off". Among audio only if the key is written, at any value."""
        mode = self.source.near_duplicates
        is_written = mode != "report" or "source.near_duplicates" in self._given
        return mode != "off" and (is_written or kind == "image")


def _written(table: Mapping[str, Any]) -> frozenset[str]:
    sections = {name: keys for name, keys in table.items() if isinstance(keys, Mapping)}
    return frozenset(f"{name}.{key}" for name, keys in sections.items() for key in keys)


def as_asked(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """A dataset's recipe, without what a format supplied or what acts only when it is written."""
    table = in_force(manifest)
    for section, name in (key.split(".") for key in manifest.get("default_keys", ())):
        table[section].pop(name, None)
    return table


def in_force(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """A dataset's recipe, such that writing it out changes nothing."""
    table = copy.deepcopy(manifest["recipe"])
    # Every manifest's recipe has the key, and only its statistics show whether a search was made.
    was_sought = "near_duplicates" in manifest.get("statistics", {})
    if table["source"].get("near_duplicates") == "report" and not was_sought:
        del table["source"]["near_duplicates"]
    return table


def with_defaults(recipe: Recipe, defaults: Mapping[str, Any]) -> tuple[Recipe, list[str]]:
    """With a format's values for the dotted keys that it does not set; and those keys."""
    settled = {*recipe._given, *changed_keys(recipe)}
    if not (taken := sorted(defaults.keys() - settled)):
        return recipe, []
    table = recipe.to_dict()
    for key in taken:
        section, name = key.split(".")
        table.setdefault(section, {})[name] = defaults[key]
    return Recipe(**read_keys(Recipe, table), _folder=recipe._folder, _given=recipe._given), taken


def load_recipe(path: str | None, settings: Iterable[str] = ()) -> Recipe:
    """The recipe of a command line: a file, if any, and then each `--set`."""
    if path is None:
        return Recipe.from_dict(apply_settings({}, settings))
    table = read_toml(path)
    merged = apply_settings(table, settings)
    try:
        return replace(Recipe.from_dict(merged), _folder=os.path.dirname(os.path.abspath(path)))
    except UsageError as error:
        raise UsageError(f"{path}{'' if merged == table else ' with --set'}: {error}") from None
