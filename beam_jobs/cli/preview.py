"""Tries a recipe on a small sample of each SOURCE, and writes what it finds as one page."""

import argparse
import os
import sys
from pathlib import Path

from beam_jobs.api import check_installed
from beam_jobs.cli.recipe_options import add_recipe_options, given_recipe
from beam_jobs.errors import BuildError, UsageError, explain
from beam_jobs.recipe import Recipe
from beam_jobs.wording import counted, printable, printable_lines
from readers import io as storage
from readers.errors import DatasetError

_MOST_SAMPLES = 200
_OWN_TITLE = b"<title>Recipe preview</title>"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", metavar="SOURCE", nargs="+", help="a folder or a table, or SPLIT=PATH")
    add("page", metavar="PAGE.html", help="the page to write")
    add_recipe_options(parser)
    add("--samples", metavar="N", type=int, default=16, help="how many inputs (default: 16)")
    add("--verbose", action="store_true", help="show where an unexpected failure happened")


def run(options: argparse.Namespace) -> int:
    page = storage.absolute(options.page)
    _check_page(page, options.page)
    if not 1 <= options.samples <= _MOST_SAMPLES:
        raise UsageError(f"--samples must be from 1 to {_MOST_SAMPLES}, not {options.samples}.")
    recipe = given_recipe(options) or Recipe()
    check_installed()
    from beam_jobs.report.preview import make_preview

    try:
        preview = make_preview(options.sources, recipe, options.samples)
    except (BuildError, DatasetError):
        raise
    except Exception as error:
        if options.verbose:
            raise
        raise explain(error) from error
    try:
        storage.write_bytes(page, preview.page)
    except OSError as error:
        cause = error.strerror or error
        raise BuildError(f"{page} cannot be written: {cause}. Choose another place.") from None
    for notice in preview.notices:
        print(printable_lines(f"{notice.level.title()}: {notice.message}"), file=sys.stderr)
    print(f"Wrote {printable(options.page)}, with {counted(preview.shown, 'sample')}.")
    return 0


def _check_page(page: str, given: str) -> None:
    """Only an earlier preview is replaced: a forgotten PAGE makes the last SOURCE the page."""
    if not page.lower().endswith((".html", ".htm")) or os.path.isdir(page):
        raise UsageError(
            f"The last argument is the page to write, and {given} is not an .html file. "
            "Add one, such as preview.html."
        )
    if not storage.is_remote(page):
        folder = next(folder for folder in Path(page).parents if os.path.exists(folder))
        if not folder.is_dir():
            raise UsageError(
                f"{given} cannot be written: {folder} is a file. Choose another place."
            )
    if (entry := storage.stat(page)) and entry.size_bytes:
        with storage.open_read(page) as file:
            if _OWN_TITLE not in file.read(4096):
                raise UsageError(
                    f"{given} exists and is not an earlier preview, so it is left as it is. "
                    "Name another page as the last argument, or remove it."
                )
