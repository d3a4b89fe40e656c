"""The manual's commands and snippets run, its links lead somewhere, and it leaves nothing out."""

import argparse
import importlib
import re
import shlex
import subprocess
import sys
import tomllib

import pytest

import beam_jobs
import readers
from beam_jobs import Recipe
from beam_jobs.cli import _COMMANDS
from tests.building import quick_build
from tests.docs.pages import PAGES, fenced
from tests.files import COMMAND, class_folders, environment, write_clip

# It has tests of its own, and so have the commands for clusters and stores.
RUN_ELSEWHERE = {"guide.md"}


def blocks(page, *languages):
    return fenced(PAGES[page].read_text(), *languages)


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [line for line in lines if line.startswith(("shardwright ", "cp "))]


def pages_with(content):
    return [page for page in PAGES if page not in RUN_ELSEWHERE and content(page)]


@pytest.fixture
def place(tmp_path):
    """The folders and tables that the pages speak of."""
    class_folders(tmp_path / "photos", {"cat": 20, "dog": 10}, ".jpg")
    clips = class_folders(tmp_path / "clips", {"no": 20, "yes": 10})
    class_folders(tmp_path / "more-clips", {"yes": 3}, first=50)
    for number in range(3):
        write_clip(tmp_path / "test" / f"{number}.wav", number)
    rows = [
        f"{path.relative_to(tmp_path)},{path.parent.name},{number % 6}"
        for number, path in enumerate(sorted(clips.glob("*/*")))
    ]
    for name in ("clips.csv", "train.csv"):
        (tmp_path / name).write_text("\n".join(["path,label,speaker", *rows]))
    return tmp_path


def run(command, place):
    done = subprocess.run(command, cwd=place, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stderr[-3000:]}"


@pytest.mark.slow
@pytest.mark.parametrize("page", pages_with(commands))
def test_the_commands_run(page, place):
    if page == "quality.md":
        (place / "findings.csv").write_text(*blocks(page, "csv"))
    for line in commands(page):
        words = shlex.split(line, comments=True)
        if words[1] == "build" and "--update" not in words:
            run(["rm", "-rf", "out"], place)
        if words[1] == "bench" and not (place / "out").exists():
            quick_build(place / "photos", place / "out")
        run([*COMMAND, *words[1:]] if words[0] == "shardwright" else words, place)


@pytest.mark.slow
@pytest.mark.parametrize("page", pages_with(lambda page: blocks(page, "python")))
def test_the_snippets_run(page, place):
    if page == "deploying.md":
        quick_build(place / "clips", place / "out", {"audio": {"log_mel": {}}}, transform=True)
    elif "open_dataset(" in "".join(blocks(page, "python")):
        quick_build(place / "photos", place / "out")
    elif page == "sources.md":
        for number in range(12):
            write_clip(place / "clips" / f"{'ab'[number % 2]}_{number}.wav", number)
    for label in ("yes", "no"):
        write_clip(place / "clips" / label / "0001.wav", len(label) + 100)
    run([sys.executable, "-c", "\n".join(blocks(page, "python"))], place)


@pytest.mark.parametrize("page", pages_with(lambda page: blocks(page, "toml")))
def test_the_recipes_are_valid(page):
    for text in blocks(page, "toml"):
        Recipe.from_dict(tomllib.loads(text))


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[page].read_text(), flags=re.DOTALL)
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    text = PAGES["README.md"].read_text()
    assert [page for page in PAGES if page != "README.md" and f"(docs/{page})" not in text] == []


def test_every_public_name_is_documented():
    text = PAGES["reader.md"].read_text()
    members = [name for name in vars(readers.Dataset) if not name.startswith("_")]
    assert [name for name in members if f"`{name}" not in text] == []
    guide = PAGES["guide.md"].read_text()
    assert [name for name in beam_jobs.__all__ + readers.__all__ if f"`{name}`" not in guide] == []


@pytest.mark.parametrize("command", _COMMANDS)
def test_every_flag_is_documented(command):
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"beam_jobs.cli.{command}").add_arguments(parser)
    text = "".join(path.read_text() for path in PAGES.values())
    assert [flag for flag in parser._option_string_actions if flag not in text] == []
