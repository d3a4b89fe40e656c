import math
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from beam_jobs.errors import BuildError, UsageError
from beam_jobs.recipe import Recipe
from beam_jobs.sources import row_to_inputs
from readers.io import local
from tests.beam_jobs.sources.listed import lay_out, listed, listed_table


@pytest.fixture
def folder(tmp_path):
    return lay_out(tmp_path, "a.wav", "b.wav")


def values(folder, kept_type, *cells, mark="\t"):
    content = f"path{mark}x\n" + "".join(f"a.wav{mark}{cell}\n" for cell in cells)
    found = listed_table(folder, content, columns={"keep": {"x": kept_type}})
    return [i.kept["x"] if i.status == "kept" else "rejected" for i in found.inputs], found


@pytest.mark.parametrize(
    ("kept_type", "cell", "value"),
    [
        ("int", "12.0", 12),
        ("int", "1.2E+03", 1200),
        ("int", "9007199254740993", 9007199254740993),
        ("int", "1,234,567", 1234567),
        ("int", "TRUE", 1),
        ("int", "1.5", "rejected"),
        ("int", "9" * 20, "rejected"),
        ("float", "１２．５", 12.5),
        ("float", "0,125", 0.125),
        ("float", "1.234", 1.234),
        *(("float", cell, None) for cell in ("", "n/a", "NaN", "#N/A")),
        *(
            ("float", c, "rejected")
            for c in ("inf", "1e99", "1_0", "3 kg", "(2)", "1,2,3", "#REF!")
        ),
        ("string", "NA", "NA"),
        ("string", "1.0", "1.0"),
        *(
            ("list[int]", c, [1, 2, 300])
            for c in ("[1, 2, 300]", "[1 2 300]", "1,2,300", "1;2;300")
        ),
        ("list[int]", "[]", []),
        ("list[int]", "1,,2", "rejected"),
        ("list[float]", "1,5; 2,25", [1.5, 2.25]),
        ("list[float]", "1.125 2", [1.125, 2]),
    ],
)
def test_kept_cells(folder, kept_type, cell, value):
    assert values(folder, kept_type, "7", cell)[0][1] == value


@pytest.mark.parametrize("cells", [("5", "1,234"), ("1,5", "1,234", "2.5")])
def test_an_ambiguous_number_stops_the_build(folder, cells):
    with pytest.raises(BuildError, match=r't.csv, line 3: "1,234" in column "x" is ambiguous'):
        values(folder, "float", *cells)


@pytest.mark.parametrize(
    ("cell", "proof", "value"),
    [("1,234", "0,5", 1.234), ("1,234", "0.5", 1234), ("1.234", "0,5", 1234)],
)
def test_a_cell_far_below_settles_a_number_aloud(folder, cell, proof, value):
    read, found = values(folder, "float", cell, *["1"] * 500, proof)
    assert read[0] == value
    assert f"was read as {value}" in found.said("note")


def test_a_point_among_semicolons_gets_a_warning(folder):
    read, found = values(folder, "float", "1.234", mark=";")
    assert read == [1.234]
    assert "thousands" in found.said("warning")


@pytest.mark.parametrize(
    "name", ["weight", "valid", "id", "image_shape", "audio_length", "x_length"]
)
def test_a_kept_name_of_the_format_is_refused_and_the_remedy_works(folder, name):
    content = f"path,{name},x\na.wav,3,4\n"
    with pytest.raises(UsageError, match=f'Write "{name}_" instead'):
        listed_table(folder, content, columns={"keep": {name: "int", "x": "list[int]"}})
    found = listed_table(folder, content, columns={"keep": {f"{name}_": "int"}})
    assert found.kept("kept") == {"a.wav": {f"{name}_": 3}}


@pytest.mark.parametrize(
    "cell", ["sea lion,owl", "sea lion; owl", "sea lion|owl|owl", "['sea lion', 'owl']"]
)
def test_several_labels(folder, cell):
    found = listed_table(
        folder, f"path\ttags\na.wav\t{cell}\nb.wav\t\n", columns={"labels": "tags"}
    )
    assert found.kept("labels") == {"a.wav": ("sea lion", "owl"), "b.wav": ()}


def test_a_comma_stays_in_a_label_where_the_column_uses_semicolons(folder):
    found = listed_table(folder, 'path,labels\na.wav,"Speech, male"\nb.wav,Dog;Music\n')
    assert found.kept("labels") == {"a.wav": ("Speech, male",), "b.wav": ("Dog", "Music")}


def test_spaces_part_labels_only_where_the_classes_say_so(folder):
    content = "path,labels\na.wav,haze road\n"
    assert "source.classes" in listed_table(folder, content).said("warning")
    found = listed_table(folder, content, source={"classes": ["road", "haze"]})
    assert found.kept("labels") == {"a.wav": ("haze", "road")}


def test_roles_found_by_name_are_said_and_segments_are_never_guessed(folder):
    found = listed_table(folder, "fname,target,category,start_s,group,set\na.wav,0,dog,1,g,Dev\n")
    expected = ("dog", "validation", None, None)
    assert found.kept("label", "split", "start_s", "group") == {"a.wav": expected}
    assert 'from "category", not "target"' in found.said()
    assert 'columns.start_s = "start_s"' in found.said()


def test_a_kept_target_is_not_also_the_label(folder):
    found = listed_table(folder, "path,target\na.wav,0.5\n", columns={"keep": {"target": "float"}})
    assert found.kept("label", "kept") == {"a.wav": (None, {"target": 0.5})}


def test_a_label_may_also_be_kept_as_text(folder):
    found = listed_table(folder, "path,class\na.wav,x\n", columns={"keep": {"class": "string"}})
    assert found.kept("label", "kept") == {"a.wav": ("x", {"class": "x"})}


def row_to_input(row, recipe):
    (item,) = row_to_inputs(row, recipe)
    return item


def test_rows_are_segments(folder):
    content = "path,s,e\na.wav,0,1.5\nb.wav,1:02.5,\na.wav,2.0,3\nb.wav,5,4\nb.wav,-1,4\n"
    found = listed_table(folder, content, columns={"start_s": "s", "end_s": "e"})
    assert found.kept("start_s", "end_s") == {
        "a.wav#t=0,1.5": (0, 1.5),
        "a.wav#t=2,3": (2, 3),
        "b.wav#t=62.5": (62.5, None),
    }
    assert len(found.reasons("rejected")) == 2


def test_a_duration_ends_a_segment(folder):
    columns = {"start_s": "at", "duration_s": "for"}
    found = listed_table(folder, "path,at,for\na.wav,0.1,0.2\na.wav,2,\n", columns=columns)
    assert found.kept("end_s") == {"a.wav#t=0.1,0.3": 0.3, "a.wav#t=2": None}


def test_rows_fn_may_return_several_rows(folder, monkeypatch):
    (folder / "several.py").write_text(
        "def cut(row):\n"
        "    return [row | {'start_s': n, 'end_s': 2} for n in range(int(row['count']))]\n"
    )
    monkeypatch.chdir(folder)
    found = listed_table(
        folder, "path,count\na.wav,3\nb.wav,0\n", source={"rows_fn": "several:cut"}
    )
    assert list(found.kept()) == ["a.wav#t=0,2", "a.wav#t=1,2"]
    assert list(found.reasons("rejected")) == ["a.wav#t=2,2"]
    assert found.reasons("ignored") == {"b.wav": "dropped by source.rows_fn"}


def test_a_missing_column_is_named_with_those_present(folder):
    with pytest.raises(UsageError, match=r'"speker".*"path", "speaker".*Did you mean speaker'):
        listed_table(folder, "path,speaker\na.wav,x\n", columns={"group": "speker"})
    with pytest.raises(UsageError, match=r'"left", "right".*columns.path'):
        listed_table(folder, "left,right\na.wav,b.wav\n")


def test_a_column_that_one_table_lacks_gets_a_warning(folder):
    (folder / "t.csv").write_text("path,breed\na.wav,pug\n")
    (folder / "v.csv").write_text("path,bread\nb.wav,pug\n")
    found = listed(f"train={folder}/t.csv", f"val={folder}/v.csv", columns={"label": "breed"})
    assert 'v.csv has no column "breed"' in found.said("warning")


def test_split_names_are_checked(folder):
    with pytest.raises(BuildError, match=r'line 3: "../x" cannot name a split'):
        listed_table(folder, "path,split\na.wav,train\nb.wav,../x\n")
    found = listed_table(folder, "path,split\na.wav,FoldA\nb.wav,folda\n")
    assert "differ only in case" in found.said("warning")


def test_files_are_found_under_other_spellings_but_never_by_a_toss(tmp_path):
    decomposed = unicodedata.normalize("NFD", "été/zoé.wav")
    lay_out(tmp_path, decomposed, "a.wav", "a.txt", "b.wav", "b.flac", "1.0.wav", "2.wav")
    found = listed_table(tmp_path, f"path\nété/zoé\na\nb\n1.0\n2.0\n{tmp_path}/b.wav\n")
    assert list(found.kept("label")) == [decomposed, "a.wav", "1.0.wav", "2.wav", "b.wav"]
    assert '"b.flac", "b.wav"' in found.reasons("rejected")["b"]


def test_a_template_restores_lost_zeros(tmp_path):
    found = listed_table(lay_out(tmp_path, "0012.wav"), "id\n12\n", columns={"path": "{id:04d}"})
    assert list(found.kept("label")) == ["0012.wav"]


def test_a_wrong_root_is_answered_with_the_right_one(tmp_path):
    lay_out(tmp_path, "audio/a.wav", "meta/t.csv")
    with pytest.raises(BuildError, match=r'Set source.root = "../audio"'):
        listed_table(tmp_path / "meta", "path\na.wav\n")
    with pytest.raises(UsageError, match="no folder"):
        listed_table(tmp_path / "meta", "path\na.wav\n", source={"root": "clips"})


def test_a_store_is_asked_for_each_folder_and_not_for_each_row(tmp_path, monkeypatch):
    lay_out(tmp_path, *(f"c{n % 2}/{n}.wav" for n in range(300)), "t.csv")
    (tmp_path / "t.csv").write_text("path\n" + "".join(f"c{n % 2}/{n}.wav\n" for n in range(300)))
    requests = []

    class Bucket:
        def __getattr__(self, name):
            def request(path):
                requests.append(name)
                return getattr(local, name)(path.replace("s3://bucket", str(tmp_path)))

            return request

    monkeypatch.setattr("readers.io._backend", lambda path: Bucket())
    assert len(listed("s3://bucket/t.csv").kept("size_bytes")) == 300
    assert len(requests) < 30
    assert listed("s3://bucket").kept("label")["c1/1.wav"] == "c1"


@pytest.fixture
def rows_fn(folder, monkeypatch):
    def write(body):
        (folder / "my_rows.py").write_text(f"def fix(row):\n    {body}\n")
        return {"rows_fn": "my_rows:fix"}

    monkeypatch.syspath_prepend(folder)
    yield write
    sys.modules.pop("my_rows", None)


def test_rows_fn_adds_roles_and_drops_rows(folder, rows_fn):
    source = rows_fn(
        "return row | {'group': row['stem'], 'label': 1} if row['stem'] < 'b' else None"
    )
    for found in (listed(folder, source=source), listed_table(folder, "path\na\nb", source=source)):
        assert found.kept("group", "label") == {"a.wav": ("a", "1")}
        assert found.reasons("ignored")["b.wav"] == "dropped by source.rows_fn"


def test_rows_fn_may_make_the_path(folder, rows_fn):
    source = rows_fn("return {'path': row['key'][2:] + '.wav'}")
    assert list(listed_table(folder, "key,x\nk:a,y\n", source=source).kept("label")) == ["a.wav"]


def test_a_failing_rows_fn_names_the_row_and_its_own_line(folder, rows_fn):
    with pytest.raises(BuildError, match=r"t.csv, line 2: KeyError: 'x'.*my_rows.py, line 2"):
        listed_table(folder, "path\na.wav\n", source=rows_fn("return row['x']"))


def test_rows_from_code(folder):
    recipe = Recipe(source={"root": folder}, columns={"keep": {"v": "list[float]", "n": "float"}})
    row = {"path": Path("a.wav"), "label": np.int64(3), "group": 7, "split": "val", "end_s": 2}
    item = row_to_input(row | {"v": np.array([0.5, 2], np.float32), "n": math.nan}, recipe)
    assert (item.source, item.label, item.group, item.split) == (
        "a.wav#t=0,2",
        "3",
        "7",
        "validation",
    )
    assert (item.path, item.kept) == (f"{folder}/a.wav", {"v": [0.5, 2], "n": None})
    assert row_to_input({"path": "gone.wav"}, recipe).status == "rejected"


def test_rows_with_data_need_no_file_or_name():
    one, other = (row_to_input({"data": data}, Recipe()) for data in (b"1", bytearray(b"2")))
    assert (one.data, one.path, other.data) == (b"1", "", b"2")
    assert one.source != other.source
    assert one.version != other.version


def test_files_may_appear_and_change_while_rows_arrive(folder):
    recipe = Recipe(source={"root": folder})
    assert row_to_input({"path": "a"}, recipe).size_bytes == 12
    (folder / "a.wav").write_bytes(b"1")
    lay_out(folder, "late.wav")
    assert row_to_input({"path": "a"}, recipe).size_bytes == 1
    assert row_to_input({"path": "late"}, recipe).source == "late.wav"


@pytest.mark.parametrize("row", [("a.wav", "cat"), {"label": "cat"}, {"data": np.zeros(3)}])
def test_what_is_no_row_is_refused(row):
    with pytest.raises(UsageError, match="row"):
        row_to_input(row, Recipe())


@pytest.mark.parametrize(
    ("cell", "label"),
    [
        ("1.000000000000000000e+00", "1"),
        ("1e+05", "100000"),
        ("2.000000", "2"),
        ("-0.0", "0"),
        ("1.10", "1.10"),
        ("cat\u200b", "cat"),
    ],
)
def test_a_label_loses_what_its_writer_added(folder, cell, label):
    assert listed_table(folder, f"path,label\na.wav,{cell}\n").kept("label") == {"a.wav": label}


def test_a_label_stays_as_the_recipe_spells_it(folder):
    content, source = "path,label\na.wav,1.0\nb.wav,2.0\n", {"classes": ["1.0", "2"]}
    found = listed_table(folder, content, source=source)
    assert found.kept("label") == {"a.wav": "1.0", "b.wav": "2"}


def test_a_list_whose_commas_read_two_ways_is_rejected(folder):
    cells = "1,5 2,5", "1,5", "1,5, 2,5", "1,2,3", "[1,5]", "1, 5"
    expected = [[1.5, 2.5], "rejected", "rejected", [1, 2, 3], [1, 5], [1, 5]]
    assert values(folder, "list[float]", *cells, mark=";")[0] == expected
    assert values(folder, "list[float]", "1,5")[0] == [[1, 5]]


def test_gaps_in_a_kept_number_are_counted_aloud(folder):
    found = values(folder, "int", "3", "NA", "")[1]
    assert "no value in 2 rows, such as t.csv, line 3" in found.said("warning")
    assert "0, with x_present false" in found.said("warning")
    assert not values(folder, "int", "3", "0")[1].said("warning")


def test_an_array_of_no_dimensions_is_one_value():
    row = {"data": b"RIFF", "label": np.array(2), "n": np.array(4), "v": np.array([0.5])}
    item = row_to_input(row, Recipe(columns={"keep": {"n": "int", "v": "list[float]"}}))
    assert (item.label, item.kept) == ("2", {"n": 4, "v": [0.5]})


def test_a_label_that_masks_displace_is_named(tmp_path):
    lay_out(tmp_path, "a.jpg", "a.png")
    content, columns = "path,mask,kind\na.jpg,a.png,x\n", {"mask": "mask"}
    assert not listed_table(tmp_path, content, columns=columns).said("warning")
    found = listed_table(tmp_path, content, columns=columns | {"label": "kind"})
    assert "columns.label is not stored" in found.said("warning")
