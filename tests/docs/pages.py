"""The manual's pages, and the code in them."""

import re

from tests.files import ROOT

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def sections(page):
    """The text under each second-level heading."""
    return {text.split("\n")[0]: text for text in PAGES[page].read_text().split("\n## ")[1:]}


def fenced(text, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [code.replace("\\\n", " ") for language, code in found if language in languages]
