from dataclasses import dataclass

import pytest

from beam_jobs import Recipe
from beam_jobs.recipe.keys import dotted_keys
from readers.ops.mixes import MIXES
from readers.ops.table import OPS
from readers.options import OPTION_NAMES
from readers.validation import field_types
from scripts.reference import PAGES, Undescribed, describe, filled

ROWS = {
    "recipe": {*dotted_keys(Recipe)} - {*field_types(Recipe)} | {"seed"},
    "reader": OPTION_NAMES,
    "operations": [name for kind in (*OPS.values(), *MIXES.values()) for name in kind],
}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_page_is_up_to_date_and_leaves_nothing_out(path):
    page = path.read_text("utf-8")
    assert page == filled(page), "Run python -m scripts.reference"
    assert [name for name in ROWS[path.stem] if f"\n| `{name}` |" not in page] == []


def test_a_stale_table_is_replaced():
    page = filled("Before\n<!-- generated: keys seed -->\nstale\n<!-- end -->\nAfter")
    assert page.startswith("Before\n") and page.endswith("\nAfter") and "stale" not in page
    assert "| `seed` | int | `0` | Seeds every random choice" in page


@dataclass
class Section:
    bare: int = 0
    told: int = 0
    """On two
    lines.

    Not for the table.
    """


def test_a_key_needs_a_description_of_its_own():
    assert describe(Section, "told") == "On two lines."
    for field in ("bare", ""):
        with pytest.raises(Undescribed, match="has no description"):
            describe(Section, field)
