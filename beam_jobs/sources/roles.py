"""Gives columns their roles: as `[columns]` says, or by their usual names."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from beam_jobs.errors import UsageError
from beam_jobs.recipe import Recipe
from beam_jobs.sources.box_cells import nested
from beam_jobs.sources.cells import as_text, whole_number
from beam_jobs.sources.files import File
from beam_jobs.sources.finder import Finder
from beam_jobs.sources.names import column_key, quoted, quoted_list
from beam_jobs.sources.patterns import Template

Row = Mapping[str, Any]

ROLES = (
    *("path", "label", "labels", "group", "split", "mask", "boxes", "box_labels"),
    *("box_crowd", "events", "pair"),
    *("start_s", "end_s", "duration_s"),
)

# The first that a table has is taken.
USUAL_NAMES = {
    "path": (
        *("path", "file_path", "file_name", "audio_path", "audio_filepath", "image_path"),
        *("img_path", "wav_path", "relative_path", "fname", "file", "audio_file", "image_file"),
        *("audio_filename", "image_filename", "wav_filename", "slice_file_name", "image_name"),
        *("img_name", "audio", "image", "img", "wav"),
    ),
    "label": (
        *("label", "class", "category", "class_name", "label_name", "category_name"),
        *("class_label", "target", "label_id", "class_id", "category_id"),
    ),
    "split": ("split", "subset", "partition", "set"),
}

_CROWD_NAMES = ("box_crowd", "iscrowd", "is_group_of", "difficult")
_FORMAT_NAMES = {
    *("id", "source", "copy", "label", "labels", "audio", "image", "image_shape", "mask"),
    *("log_mel", "weight", "valid", "audio_length", "log_mel_length", "labels_length"),
}
_TABLE_NAME = re.compile(
    r"[/\\]|\.(?:rttm|txt|[ct]sv|lab|ann|jsonl?|xlsx|parquet|gz)\Z", re.IGNORECASE
)


@dataclass(frozen=True)
class Role:
    """A template whose fields are known to be columns of the row."""

    pieces: tuple[tuple[str, str | None, int], ...]
    column: str | None
    """The column, where the role is just that."""
    keys: tuple[str, ...] = ()
    """They lead to it within that column's cells."""

    @classmethod
    def of_column(cls, column: str, *keys: str) -> "Role":
        return cls((("", column, 0),), column, keys)

    def cell(self, row: Row) -> Any:
        if self.keys:
            return nested(row.get(self.column or ""), self.keys)
        return row.get(self.column) if self.column is not None else self.text(row, tidy=True)

    def text(self, row: Row, *, tidy: bool = False) -> str:
        """Empty if any of its cells is. `tidy` reads "1.0" as "1"."""
        if self.column is not None:
            text = as_text(row.get(self.column))
            return whole_number(text) if tidy else text
        text = ""
        for literal, column, width in self.pieces:
            text += literal
            if column is not None:
                if not (cell := as_text(row.get(column))):
                    return ""
                text += (whole_number(cell) if tidy or width else cell).zfill(width)
        return text

    def find(self, row: Row, finder: Finder, *, is_mask: bool = False) -> File:
        """The file that it names, which has a `problem` if it is not there."""
        if isinstance(file := self.cell(row), File):
            return file
        file = finder.find(written := self.text(row), is_mask=is_mask)
        if file.problem and (tidied := self.text(row, tidy=True)) != written:
            return finder.find(tidied, is_mask=is_mask)
        return file

    def columns(self) -> list[str]:
        return [column for _, column, _ in self.pieces if column is not None]


@dataclass
class Roles:
    given: dict[str, Role] = field(default_factory=dict)
    kept: list[tuple[str, str | None, str]] = field(default_factory=list)
    """Each kept feature's name, its column if there is one, and its type."""
    class_columns: tuple[str, ...] = ()
    """Each says with 0 or 1 whether a row has the class of its name."""
    box_columns: tuple[str, ...] = ()
    """The four numbers of the row's one box."""
    missing: dict[str, str] = field(default_factory=dict)
    """From a recipe key to the column that it names and the rows lack."""
    passed_over: dict[str, list[str]] = field(default_factory=dict)
    """For each role that a usual name gave, the other columns with a usual name for it."""

    def columns(self) -> set[str]:
        used = {column for role in self.given.values() for column in role.columns()}
        return {*used, *self.class_columns, *self.box_columns} | {
            column for _, column, _ in self.kept if column is not None
        }

    def numeric_columns(self) -> set[str]:
        times = (self.given.get(name) for name in ("start_s", "end_s", "duration_s"))
        kept = {column for _, column, kind in self.kept if column and kind in ("int", "float")}
        return kept | {*self.box_columns, *(role.column for role in times if role and role.column)}

    def box_labels(self) -> Role | None:
        return self.given.get("box_labels") or self.given.get("label") or self.given.get("labels")


def templates_of(recipe: Recipe) -> dict[str, Template]:
    texts = {role: getattr(recipe.columns, role) for role in ROLES}
    return {r: Template(t, f"columns.{r}") for r, t in texts.items() if isinstance(t, str)}


def wanted_columns(recipe: Recipe) -> list[str]:
    """Every column that the recipe names."""
    fields = [name for template in templates_of(recipe).values() for name in template.fields]
    return [*fields, *_listed(recipe, "labels"), *_listed(recipe, "boxes"), *recipe.columns.keep]


def _listed(recipe: Recipe, role: str) -> tuple[str, ...]:
    return names if isinstance(names := getattr(recipe.columns, role), tuple) else ()


def meaningful_keys(recipe: Recipe) -> set[str]:
    """The keys of all columns that could be given a role."""
    usual = (name for names in USUAL_NAMES.values() for name in names)
    return set(map(column_key, [*ROLES, *usual, *wanted_columns(recipe)]))


def find_column(name: str, columns: Collection[str]) -> str | None:
    """The column spelled `name`, or else the one that differs from it in case or spacing only."""
    if name in columns:
        return name
    alike = [column for column in columns if column_key(column) == column_key(name)]
    if len(alike) > 1:
        raise UsageError(
            f"The columns {quoted_list(alike)} could each be {quoted(name)}. "
            "Name one of them exactly, under [columns] in the recipe."
        )
    return alike[0] if alike else None


def find_roles(columns: Sequence[str], recipe: Recipe, *, chosen: Collection[str]) -> Roles:
    """`chosen` are the columns that the user named for us, in a pattern or in code.

    Such a column takes the role that it is called after. A table's own "group" or "start_s" may
    mean anything, and is left alone.
    """
    roles = Roles()
    for role, template in templates_of(recipe).items():
        found = {name: find_column(name, columns) for name in template.fields}
        if absent := [name for name, column in found.items() if column is None]:
            if role.startswith("box") and (within := _within(absent[0], columns)):
                roles.given[role] = within
            elif (
                role == "events"
                and absent[0] == recipe.columns.events
                and _TABLE_NAME.search(absent[0])
            ):
                roles.given[role] = Role(((absent[0], None, 0),), None)
            else:
                roles.missing[f"columns.{role}"] = absent[0]
            continue
        pieces = tuple((text, name and found[name], width) for text, name, width in template.pieces)
        is_plain = len(pieces) == 1 and pieces[0][0] == "" and not pieces[0][2]
        roles.given[role] = Role(pieces, pieces[0][1] if is_plain else None)
    roles.class_columns = _find_listed(roles, "labels", columns, recipe)
    roles.box_columns = _find_listed(roles, "boxes", columns, recipe)
    for name, kept_type in recipe.columns.keep.items():
        column = find_column(name, columns)
        roles.kept.append((name, column, kept_type))
        if column is None:
            roles.missing[f"columns.keep.{name}"] = name
    for role in ("group", "mask", "start_s", "end_s"):
        if getattr(recipe.columns, role) is None and role in chosen:
            roles.given[role] = Role.of_column(role)
    if "duration_s" in roles.given:
        roles.given.pop("end_s", None)
    _find_by_name(roles, columns, recipe, chosen)
    return roles


def _within(name: str, columns: Sequence[str]) -> Role | None:
    """For "objects.bbox", where "objects" is a list or text, and so was not flattened."""
    outer, *keys = name.split(".")
    column = find_column(outer, columns)
    return Role.of_column(column, *keys) if column and keys else None


def _find_listed(
    roles: Roles, role: str, columns: Sequence[str], recipe: Recipe
) -> tuple[str, ...]:
    found = [(name, find_column(name, columns)) for name in _listed(recipe, role)]
    if absent := [name for name, column in found if column is None]:
        roles.missing[f"columns.{role}"] = absent[0]
        return ()
    return tuple(column for _, column in found if column)


def _find_by_name(
    roles: Roles, columns: Sequence[str], recipe: Recipe, chosen: Collection[str]
) -> None:
    asked = recipe.columns
    usual = {role: USUAL_NAMES[role] for role in ("path", "split") if getattr(asked, role) is None}
    has_classes = "mask" in roles.given or asked.box_labels or asked.events
    if asked.label is None and asked.labels is None and not has_classes:
        if isinstance(asked.boxes, str) and (outer := asked.boxes.rpartition(".")[0]):
            names = (*USUAL_NAMES["label"], "labels", "categories", "classes", "name")
            usual["box_labels"] = tuple(f"{outer}.{name}" for name in names)
        if "labels" in chosen or (
            not find_column("label", columns) and find_column("labels", columns)
        ):
            usual["labels"] = ("labels",)
        else:
            usual["label"] = USUAL_NAMES["label"]
    if asked.boxes and asked.box_crowd is None:
        outer = asked.boxes.rpartition(".")[0] if isinstance(asked.boxes, str) else ""
        usual["box_crowd"] = tuple(f"{outer}.{name}".lstrip(".") for name in _CROWD_NAMES)
    # A "target" kept as a number is a regression target, not a class for each value.
    kept = {column for _, column, kept_type in roles.kept if kept_type != "string"}
    targets = {roles.given[role].column for role in ("pair", "events") if role in roles.given}
    for role, names in usual.items():
        taken = targets if role in ("path", "split") else targets | kept
        free = [column for column in columns if column not in taken]
        keys = {column_key(column) for column in free}
        present = [name for name in names if column_key(name) in keys]
        if present and (column := find_column(present[0], free)):
            roles.given[role] = Role.of_column(column)
            others = {column_key(name) for name in present[1:]}
            roles.passed_over[role] = [c for c in free if column_key(c) in others]


def check_columns(recipe: Recipe) -> None:
    """Refuses a `[columns]` section that no source could satisfy."""
    columns = recipe.columns
    templates_of(recipe)
    derived = {f"{name}_{end}" for name in columns.keep for end in ("length", "present")}
    check_kept_names(recipe, _FORMAT_NAMES | derived)
    if not all(name.strip() for name in columns.keep):
        raise UsageError("Recipe key columns.keep has an empty name. Name a column there.")


def check_kept_names(recipe: Recipe, features: Iterable[str]) -> None:
    taken = set(features)
    for name in recipe.columns.keep:
        if name in taken:
            raise UsageError(
                f"Recipe key columns.keep: {quoted(name)} is the name of a feature that the "
                f"dataset or its reader makes. Write {quoted(name + '_')} instead: "
                "it keeps the same column under that name."
            )
