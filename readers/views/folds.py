"""`Dataset.fold`."""

import warnings
from typing import Literal

import numpy as np

from ..arrays.tables import Columns, class_column
from ..errors import OptionError
from ..format.manifest import own_folds
from ..metadata import Metadata, Parts
from ..options import whole_number
from ..order.folds import assign_folds
from .counts import distinct
from .groups import find_groups

Group = str | Literal[False] | None


def _folds(data: Metadata, columns: Columns, count: int, seed: int, group: Group) -> np.ndarray:
    """Each record's fold. Only originals count towards a fold's shares."""
    groups, is_original = find_groups(data, columns, group), columns.originals()
    groups = (np.cumsum(np.bincount(groups) > 0) - 1)[groups]
    if (found := int(groups.max(initial=-1)) + 1) < count:
        raise OptionError(
            f"{count} folds need as many groups, and there are {found:,}. A group is what the "
            "build kept in one split, all that comes from one file, or one value of `group`."
        )
    keys = np.full(found, np.iinfo(np.int64).max)
    np.minimum.at(keys, groups[is_original], columns["id"][is_original])
    name = class_column(data.manifest)
    owners, ids = columns.lists(name) if name else np.empty((2, 0), np.int64)
    if name == "box_labels":
        owners, ids, _ = distinct(owners, ids)
    counted = is_original[owners]
    owners = (np.cumsum(is_original) - 1)[owners[counted]]
    return assign_folds(keys, groups[is_original], owners, ids[counted], count, seed)[groups]


def fold(
    data: Metadata, count: int, index: int, seed: int, group: Group
) -> tuple[dict[str, Parts], Parts]:
    """The splits of the training view, and the held-out records."""
    count = whole_number("The number of folds", count, 2)
    index = whole_number("The fold's index", index, 0, count - 1)
    seed = whole_number("seed", seed, -(2**63), 2**64 - 1)
    own = own_folds(data.manifest)
    covered = own or list(data._split_names(None))
    others = {name: parts for name, parts in data._parts.items() if name not in covered}
    if own and group is None:
        if count != len(own):
            raise OptionError(
                f"This dataset has {len(own)} folds of its own, {own[0]} to {own[-1]}, so call "
                f"fold({len(own)}, index). To divide it afresh, pass group: a column or False."
            )
        train = data._parts_of([name for name in own if name != own[index]])
        return {"train": train, **others}, data._parts[own[index]]
    columns = Columns(data, data._parts_of(covered))
    is_held = _folds(data, columns, count, seed, group) == index
    scored = is_held & columns.originals()
    if data._stored.get("recipe", {}).get("augment", {}).get("keep_original") is False:
        warnings.warn(
            "The dataset was built with augment.keep_original = false, so the held-out part has "
            "one augmented copy of each example. Rebuild with originals for a true score.",
            stacklevel=3,
        )
    return {"train": columns.chosen(~is_held), **others}, columns.chosen(scored)
