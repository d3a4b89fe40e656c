import subprocess
import sys

import pytest

from beam_jobs import Recipe, sources
from beam_jobs.cli import main
from beam_jobs.report import preview
from tests.beam_jobs.report import datasets
from tests.beam_jobs.report.datasets import GAIN, figures, section, stored_audio, wav_samples
from tests.building import quick_build
from tests.files import class_folders, environment, write_clip


def page_of(source, recipe):
    return preview.make_preview([str(source)], Recipe.from_dict(recipe)).page.decode()


@pytest.mark.parametrize("audio", [{}, {"window_s": 0.025}])
def test_its_copies_are_those_of_a_build(tmp_path, audio):
    source = class_folders(tmp_path / "in", {"a": 10, "b": 10})
    recipe = {"seed": 5, "augment": GAIN, "audio": audio, "split": {"validation": 0, "test": 0}}
    quick_build(source, tmp_path / "out", recipe)
    stored = stored_audio(tmp_path / "out")
    strips = section(page_of(source, recipe), "examples").split("<h4>")[1:]
    assert len(strips) == 16
    for strip in strips:
        name = strip.partition(" <small>")[0]
        sounds = [wav_samples(sound) for *_, sound in figures(strip)]
        assert sounds == [stored[name, copy] for copy in range(3)]


def test_it_shows_how_names_were_understood(tmp_path):
    for number, name in enumerate(["yes_ann_0", "no_bob_0", "no_bob_1", "stray"]):
        write_clip(tmp_path / f"{name}.wav", number)
    page = page_of(tmp_path, {"source": {"pattern": "{label}_{group}_{_}.wav"}})
    assert "<td>yes_ann_0.wav</td><td>yes</td><td>ann</td>" in page
    assert "2 groups" in page
    assert "10% to validation and 10% to test" in page
    assert "would reject at least 1 input, such as stray.wav" in section(page, "attention")


def test_it_says_that_it_applies_no_fixes(tmp_path):
    write_clip(tmp_path / "a.wav", 0)
    assert "Only a build applies" in page_of(tmp_path, {"source": {"fixes": "findings.csv"}})


def test_a_held_out_sample_gets_no_copies(tmp_path):
    page = page_of(datasets.odd_clips(tmp_path), {"augment": GAIN})
    assert "The source names test, train." in page
    strips = section(page, "examples").split("<h4>")[1:]
    assert {("· test" in strip, len(figures(strip))) for strip in strips} == {(True, 1), (False, 3)}


def test_it_reads_only_a_part_of_a_huge_source(tmp_path, monkeypatch):
    write_clip(tmp_path / "a.wav", 0)
    rows = [["path", "label"], *(["a.wav", number % 7] for number in range(50_000))]
    table = datasets.write_table(tmp_path / "all.csv", rows)
    list_part, listed = sources.list_part, []
    monkeypatch.setattr(
        sources, "list_part", lambda *given: (listed.append(0) or i for i in list_part(*given))
    )
    assert "At least 7 classes" in page_of(table, {})
    assert len(listed) < 10_100


def test_a_flat_folder_is_sampled_from_end_to_end(tmp_path, monkeypatch):
    monkeypatch.setattr(preview, "_LISTED_INPUTS", 30)
    for number in range(200):
        write_clip(tmp_path / f"{number // 50}_{number}.wav", number, frames=10)
    page = page_of(tmp_path, {"source": {"pattern": "{label}_{_}.wav"}})
    assert "At least 4 classes" in page
    assert {title[0] for title, *_ in figures(page)} == set("0123")


def test_the_command_loads_neither_beam_nor_tensorflow(tmp_path):
    source = datasets.photos(tmp_path / "in")
    code = (
        "import sys; from beam_jobs.cli import main; status = main(); "
        "sys.exit(status or sorted({'apache_beam', 'tensorflow'} & set(sys.modules)) or 0)"
    )
    arguments = ["preview", source, tmp_path / "new/page.html", "--set", "augment.mirror=true"]
    subprocess.run([sys.executable, "-c", code, *arguments], env=environment(), check=True)
    assert len(figures((tmp_path / "new/page.html").read_text())) == 32


def test_a_forgotten_page_does_not_overwrite_a_table(tmp_path, capsys):
    table = datasets.odd_clips(tmp_path)
    before = table.read_bytes()
    assert main(["preview", str(table), str(table)]) == 2
    assert "is not an .html file" in capsys.readouterr().err
    assert table.read_bytes() == before


def test_a_source_of_damaged_files_says_why(tmp_path, capsys):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(30))
    assert main(["preview", str(tmp_path / "in"), str(tmp_path / "page.html")]) == 1
    assert "a.png" in capsys.readouterr().err
    assert not (tmp_path / "page.html").exists()


def test_only_an_earlier_preview_is_replaced(tmp_path, capsys):
    source = str(class_folders(tmp_path / "in", {"a": 12}))
    quick_build(source, tmp_path / "out")
    (tmp_path / "mine.html").write_text("<table>")
    for path in (tmp_path / "mine.html", tmp_path / "out/report.html"):
        before = path.read_bytes()
        assert main(["preview", source, str(path)]) == 2
        assert "not an earlier preview" in capsys.readouterr().err
        assert main(["preview", source, str(path / "page.html")]) == 2
        assert path.read_bytes() == before
    (page := tmp_path / "page.html").touch()
    for count in (1, 2):
        assert main(["preview", source, str(page), "--samples", str(count)]) == 0
        assert len(figures(page.read_text())) == count


def test_the_page_names_no_folder_above_the_source(tmp_path):
    table = datasets.odd_clips(tmp_path / "Private, no. 1 (copy)" / "set")
    made = preview.make_preview([str(table)], Recipe())
    assert b"gone.wav" in made.page
    assert b"Private" not in made.page
    assert any(str(table.with_name("gone.wav")) in notice.message for notice in made.notices)


def test_oversampling_promises_no_number_of_copies(tmp_path):
    source = class_folders(tmp_path, {"a": 2, "b": 1})
    page = page_of(source, {"augment": {"ops": GAIN["ops"]}, "balance": {"strategy": "oversample"}})
    assert "Oversampling decides how many" in page
    assert "<th>Group" not in page
