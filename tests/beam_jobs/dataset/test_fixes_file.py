"""Reading `source.fixes`, and whole builds with it."""

import csv
import shlex
import shutil

import openpyxl
import pytest

from beam_jobs import Recipe, UsageError
from beam_jobs.cli import main
from beam_jobs.dataset.fixes_file import read_fixes, undone_fixes, unpack_fixes
from beam_jobs.dataset.skipped import as_csv
from readers.verify import verify
from tests.building import IN_PROCESS, quick_build
from tests.files import class_folders, manifest_of, shard_hashes, tensorflow_records, write_clip

FIXES = [
    ["a/1.wav", "drop", "", ""],
    ["=2.wav", "relabel", "-1", ""],
    ["é.wav", "group", "", "b.wav"],
]


def read(path):
    return [fix[1:5] for fix in unpack_fixes(read_fixes(Recipe(source={"fixes": str(path)})))]


def test_a_marked_findings_file_gives_its_marked_rows(tmp_path):
    rows = [
        ["a/1.wav", "near_duplicate", "0.9", "", "", "drop"],
        ["=2.wav", "label", "0.8", "c.wav", "-1", "relabel"],
        ["d.wav", "label", "0.7", "", "dog", ""],
        ["é.wav", "near_duplicate", "0.5", "b.wav", "", "group"],
    ]
    header = ["source", "finding", "score", "other", "label", "action"]
    (tmp_path / "f.csv").write_bytes(as_csv(header, rows))
    assert read(tmp_path / "f.csv") == FIXES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_typed_file_gives_the_same(tmp_path, encoding):
    text = "Action;Source ;Other;LABEL\r\nDrop ;a/1.wav\xa0;;\r\n;;;\r\n"
    text += "relabel;=2.wav;;-1\r\ngroup;é.wav;b.wav"
    (tmp_path / "f.csv").write_bytes(text.encode(encoding))
    assert read(tmp_path / "f.csv") == FIXES


def test_a_workbook_is_found_beside_the_recipe(tmp_path):
    book = openpyxl.Workbook()
    for row in [["source", "action", "label"], ["a.wav", "relabel", 7], ["b.wav", "drop"]]:
        book.active.append(row)
    book.save(tmp_path / "f.xlsx")
    (tmp_path / "recipe.toml").write_text('[source]\nfixes = "f.xlsx"')
    assert unpack_fixes(read_fixes(Recipe.from_toml(tmp_path / "recipe.toml"))) == [
        ["f.xlsx, row 2", "a.wav", "relabel", "7", "", ""],
        ["f.xlsx, row 3", "b.wav", "drop", "", "", ""],
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("source,action\na.wav,\nb.wav,dorp", 'line 3: "dorp" is no action .did you mean "drop"'),
        ("source,action\na.wav,relabel", 'line 2: "relabel" needs .* "label"'),
        ("source,action,other\na.wav,group,", 'line 2: "group" needs .* "other"'),
        ("source,action\na.wav,drop\n,drop", 'line 3: "drop" needs .* "source"'),
        ("source,label\na.wav,cat", 'no column "action"'),
        ("source,action,action\na.wav,,drop", 'two columns called "action"'),
        (None, "there is no file"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, words):
    if text:
        (tmp_path / "f.csv").write_text(text)
    with pytest.raises(UsageError, match=f"source.fixes: .*{words}"):
        read(tmp_path / "f.csv")


def test_a_table_that_an_update_leaves_out_is_missed_unless_its_rows_are_repeated(tmp_path):
    def recipe(name, *rows):
        (tmp_path / name).write_text("\n".join(["source,action", *(f"{r},drop" for r in rows)]))
        return Recipe(source={"fixes": str(tmp_path / name)})

    old, later = recipe("1.csv", "a.wav", "b.wav"), recipe("2.csv", "b.wav", "c.wav")
    assert "undoes 1 fix." in undone_fixes(old, later)[0].message
    assert "undoes 2 fixes." in undone_fixes(old, Recipe())[0].message
    assert not undone_fixes(old, recipe("3.csv", "c.wav", "b.wav", "a.wav"))
    assert not undone_fixes(old, Recipe(source={"fixes": ""}))
    (tmp_path / "1.csv").unlink()
    assert "undoes any fixes" in undone_fixes(old, later)[0].message


def records_of(out):
    return {
        record["source"][0].decode(): (path.name.split("-")[0], record["label"][0], record["audio"])
        for path in out.glob("*.tfrecord")
        for record in tensorflow_records(path)
    }


def skipped_of(out):
    with (out / "skipped.csv").open(newline="") as file:
        return {row["source"]: row["reason"] for row in csv.DictReader(file)}


@pytest.mark.slow
def test_an_update_decodes_nothing_but_what_comes_back(tmp_path, decoded):
    clips, out = class_folders(tmp_path / "clips", {"cat": 20, "dog": 20}), tmp_path / "out"
    shutil.copy(clips / "cat/00009.wav", clips / "cat/copy.wav")
    shutil.copy(clips / "cat/00008.wav", clips / "dog/conflict.wav")
    (clips / "cat/notes.txt").write_text("Recorded in May.")
    quick_build(clips, out)
    expected, skipped = records_of(out), skipped_of(out)
    first = dict(expected)
    held, trained = (
        next(s for s in sorted(expected)[::-1] if expected[s][0] == split)
        for split in ("test", "train")
    )

    def update(*lines):
        (tmp_path / "f.csv").write_text("\n".join(["source,action,label,other", *lines]))
        decoded.clear()
        quick_build(clips, out, {"source": {"fixes": str(tmp_path / "f.csv")}}, update=True)
        assert not verify(str(out))
        assert "could not" not in (out / "report.html").read_text()
        return records_of(out)

    fixes = ["cat/00000.wav,drop", "cat/00001.wav,relabel,dog", f"{held},group,,{trained}"]
    del expected["cat/00000.wav"]
    expected["cat/00001.wav"] = (first["cat/00001.wav"][0], 1, first["cat/00001.wav"][2])
    expected[held] = ("train", *first[held][1:])
    assert (update(*fixes), decoded) == (expected, [])
    assert skipped_of(out) == skipped | {"cat/00000.wav": "dropped by source.fixes (f.csv, line 2)"}

    del expected["cat/00002.wav"]
    assert (update(*fixes, "cat/00002.wav,drop"), decoded) == (expected, [])

    records = update(*fixes, "dog/conflict.wav,relabel,cat")
    assert sorted(decoded) == ["cat/00002.wav", "cat/00008.wav"]
    assert records["cat/00002.wav"] == first["cat/00002.wav"]
    assert manifest_of(out)["inputs"]["conflict"] == 0


def test_fixed_windows_give_the_shards_of_a_fresh_build(tmp_path, decoded):
    clips, out = class_folders(tmp_path / "clips", {"cat": 2, "dog": 2}), tmp_path / "out"
    write_clip(clips / "cat/long.wav", 1, frames=3200)
    recipe = {"audio": {"window_s": 0.05}, "split": {"validation": 0, "test": 0}}
    quick_build(clips, out, recipe)
    before = shard_hashes(out)
    lines = [
        "source,action,label",
        '"cat/long.wav#t=0.05,0.1",drop',
        '"cat/long.wav#t=0,0.05",relabel,dog',
    ]
    (tmp_path / "f.csv").write_text("\n".join(lines))
    mending = recipe | {"source": {"fixes": str(tmp_path / "f.csv")}}
    decoded.clear()
    quick_build(clips, out, mending, update=True)
    assert decoded == []
    labels = {
        source: label for source, (_, label, _) in records_of(out).items() if "long" in source
    }
    assert labels == {
        f"cat/long.wav#t={t}": n for t, n in [("0,0.05", 1), ("0.1,0.15", 0), ("0.15,0.2", 0)]
    }
    assert list(skipped_of(out)) == ["cat/long.wav#t=0.05,0.1"]
    quick_build(clips, tmp_path / "fresh", mending)
    assert shard_hashes(out) == shard_hashes(tmp_path / "fresh")
    quick_build(clips, out, recipe, update=True)
    assert shard_hashes(out) == before


def test_the_inherited_recipe_of_audio_seeks_no_copies_and_can_lose_its_fixes(tmp_path, decoded):
    clips, out = class_folders(tmp_path / "clips", {"cat": 2, "dog": 2}), tmp_path / "out"
    (tmp_path / "f.csv").write_text("source,action,label\ncat/00000.wav,relabel,dog")
    quick_build(clips, out, {"source": {"fixes": str(tmp_path / "f.csv")}})
    decoded.clear()
    command = ["build", str(clips), str(out), "--no-transform", *IN_PROCESS]
    assert main([*command, "--update", "--set", "source.fixes="]) == 0
    assert (decoded, records_of(out)["cat/00000.wav"][1]) == ([], 0)
    assert "fixes" not in manifest_of(out)["recipe"]["source"]
    assert "near_duplicates" not in manifest_of(out)["statistics"]
    assert "near_duplicates" not in (out / "report.html").read_text()
    assert main([*command, "--set", "source.near_duplicates=report"]) == 2


def test_a_second_round_of_fixes_can_keep_the_first(tmp_path, decoded, capsys):
    clips, out = class_folders(tmp_path / "clips", {"cat": 3, "dog": 3}), tmp_path / "out"
    (tmp_path / "1.csv").write_text("source,action,label\ncat/00000.wav,relabel,dog")
    (tmp_path / "it's 2.csv").write_text("source,action\ncat/00001.wav,drop")
    quick_build(clips, out, {"source": {"fixes": str(tmp_path / "1.csv")}})
    command = ["build", str(clips), str(out), "--no-transform", "--update", *IN_PROCESS]
    assert main([*command, "--set", f"source.fixes={tmp_path}/it's 2.csv"]) == 0
    assert "undoes 1 fix." in "".join(capsys.readouterr())
    (told,) = [n["message"] for n in manifest_of(out)["notices"] if "undoes" in n["message"]]
    decoded.clear()
    assert main([*command, *shlex.split(told.partition("again with")[2][:-1])]) == 0
    assert (decoded, records_of(out)["cat/00000.wav"][1]) == ([], 1)
    assert list(skipped_of(out)) == ["cat/00001.wav"]
    assert "undoes" not in "".join(capsys.readouterr())
