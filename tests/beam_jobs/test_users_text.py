"""File names and labels stay text in a terminal and in a spreadsheet."""

import csv
import io
import unicodedata

import pyarrow.parquet as pq
from hypothesis import given
from hypothesis import strategies as st

from beam_jobs.cli import main
from beam_jobs.dataset.skipped import skipped_csv
from beam_jobs.wording import printable
from tests.building import quick_build
from tests.files import class_folders

ESCAPE = "\x1b]0;title\x07\x1b[2J\x9b\u202e"


def test_a_name_like_a_formula_is_text_in_the_csv_and_unchanged_in_parquet(tmp_path):
    source = class_folders(tmp_path / "in", {"a": 12})
    names = ["+1.txt", "-1.txt", "=1+1.txt", "@SUM(1).txt"]
    for name in names:
        (source / name).write_text("notes")
    quick_build(source, tmp_path / "out")
    with (tmp_path / "out/skipped.csv").open(newline="", encoding="utf-8-sig") as file:
        assert [row["source"] for row in csv.DictReader(file)] == [f"'{name}" for name in names]
    assert set(names) <= set(pq.read_table(tmp_path / "out/inputs.parquet")["source"].to_pylist())


@given(st.text('=+-@ \t\r\n,"a', max_size=6))
def test_no_cell_starts_a_formula_or_breaks_its_row(text):
    written = skipped_csv([(text, "rejected", text)]).decode("utf-8-sig")
    _, (source, _, reason) = csv.reader(io.StringIO(written, newline=""))
    for cell in (source, reason):
        assert cell.removeprefix("'") == text
        assert not cell.lstrip().startswith(("=", "+", "-", "@"))


@given(st.text())
def test_printable_text_holds_no_control_character(text):
    assert all(unicodedata.category(char) not in ("Cc", "Zl", "Zp") for char in printable(text))


def test_no_command_lets_a_name_act_on_the_terminal(tmp_path, capsys):
    source = class_folders(tmp_path / "in", {f"a{ESCAPE}": 12, "猫": 12})
    (source / f"猫/{ESCAPE}.wav").write_bytes(b"RIFF")
    quick_build(source, tmp_path / "out")
    for arguments in [
        ["inspect", tmp_path / "out"],
        ["preview", source, tmp_path / "page.html", "--samples", 30],
        ["bench", tmp_path / ESCAPE],
    ]:
        main(list(map(str, arguments)))
        printed = "".join(capsys.readouterr())
        assert "\\x1b[2J" in printed
        assert not set(printed) & set("\x1b\x07\x9b\u202e")
