"""Labels, splits and paths in the forms that people give them, and their right readings."""

import json
import os

import pytest
from openpyxl import Workbook

from beam_jobs import BuildError, UsageError
from tests.beam_jobs.sources.listed import lay_out, listed, listed_table

NAMES = [f"img/{number}.jpg" for number in range(6)]
BITS = [[1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 0], [1, 0, 0], [0, 1, 0]]
SET = [("0",), ("1",), ("0", "1"), (), ("0",), ("1",)]


def table(folder, header, cells, names=NAMES, between=",", **sections):
    lay_out(folder, *names)
    rows = [f"{name}{between}{cell}" for name, cell in zip(names, cells, strict=True)]
    return listed_table(folder, "\n".join([header, *rows]) + "\n", **sections)


def values(found, field):
    return list(found.kept(field).values())


@pytest.mark.parametrize("column", ["labels", "label"])
@pytest.mark.parametrize("form", ['"{},{},{}"', '"[{}, {}, {}]"', "[{}. {}. {}.]", "{} {} {}"])
def test_a_multi_hot_cell_sets_the_classes_of_its_positions(tmp_path, column, form):
    found = table(tmp_path, f"path,{column}", [form.format(*bits) for bits in BITS])
    assert values(found, "labels") == SET
    assert "multi-hot" in found.said("note")


def test_multi_hot_lists_take_their_names_from_the_recipe(tmp_path):
    lay_out(tmp_path, *NAMES)
    rows = [json.dumps({"path": n, "labels": b}) for n, b in zip(NAMES, BITS, strict=True)]
    found = listed_table(tmp_path, "\n".join(rows), "t.jsonl", source={"classes": list("xyz")})
    assert values(found, "labels")[:4] == [("x",), ("y",), ("x", "y"), ()]
    with pytest.raises(UsageError, match=r"vectors of 3, but source\.classes names 2"):
        listed(tmp_path / "t.jsonl", source={"classes": list("xy")})


def test_a_one_hot_label_is_one_label_and_lists_of_ids_stay_ids(tmp_path):
    found = table(tmp_path, "path,label", ['"0,0,1"', '"0,1,0"'] * 3)
    assert values(found, "label") == ["2", "1"] * 3
    found = table(tmp_path, "path,labels", ['"0,1"', "1", "0"] * 2)
    assert values(found, "labels")[:3] == [("0", "1"), ("1",), ("0",)]


def test_a_column_for_each_class(tmp_path):
    cells = [",".join(map(str, bits)) for bits in BITS]
    found = table(tmp_path, "path,ant,bee,fly", cells)
    assert values(found, "labels")[:4] == [("ant",), ("bee",), ("ant", "bee"), ()]
    one_hot = table(tmp_path, "path,ant,bee", ["1.0,0.0", "0.0,1.0"] * 3)
    assert values(one_hot, "label") == ["ant", "bee"] * 3


def test_class_columns_among_others_need_the_key(tmp_path):
    cells = [f"{40 + n},{bits[0]},{bits[1]}" for n, bits in enumerate(BITS)]
    found = table(tmp_path, "path,age,ant,bee", cells)
    assert 'columns.labels = ["ant", "bee"]' in found.said("warning")
    found = table(tmp_path, "path,age,ant,bee", cells, columns={"labels": ["ant", "bee"]})
    assert (values(found, "labels")[2], found.said()) == (("ant", "bee"), "")


@pytest.mark.parametrize(
    ("column", "cells", "splits"),
    [
        ("is_valid", ["False", "False", "True"], ["train", "train", "validation"]),
        ("isTest", ["0", "0", "1"], ["train", "train", "test"]),
        ("is_training_img", ["1", "0", "0"], ["train", "test", "test"]),
        ("data set", ["train", "valid", "test"], ["train", "validation", "test"]),
        (
            "Usage",
            ["Training", "PublicTest", "PrivateTest"],
            ["train", "PublicTest", "PrivateTest"],
        ),
        ("phase", ["train", "train", "val"], ["train", "train", "validation"]),
        ("vehicle", ["train", "bus", "train"], [None] * 3),
    ],
)
def test_a_split_column_is_known_by_what_it_holds(tmp_path, column, cells, splits):
    found = table(tmp_path, f"path,label,{column}", [f"a,{cell}" for cell in cells * 2])
    assert values(found, "split") == splits * 2


def test_held_out_rows_at_the_end_of_a_long_table_are_found(tmp_path):
    names = [f"{number}.jpg" for number in range(300)]
    cells = ["a,False"] * 290 + ["a,True"] * 10
    found = table(tmp_path, "path,label,is_valid", cells, names)
    assert values(found, "split").count("validation") == 10


@pytest.mark.parametrize(
    ("column", "cells"), [("is_valid", ["True", "True", "False"]), ("x", ["train", "test", "junk"])]
)
def test_a_column_that_may_be_a_split_stops_the_build_until_it_is_settled(tmp_path, column, cells):
    given = (tmp_path, f"path,label,{column}", [f"a,{cell}" for cell in cells * 2])
    with pytest.raises(UsageError, match=f'columns.split = "{column}", and if not, false'):
        table(*given)
    assert set(values(table(*given, columns={"split": False}), "split")) == {None}
    assert "train" in values(table(*given, columns={"split": column}), "split")


@pytest.mark.parametrize(("column", "role"), [("speaker_id", "group"), ("split_1", "split")])
def test_an_ignored_column_that_looks_like_a_role_gets_a_warning(tmp_path, column, role):
    given = (tmp_path, f"path,label,{column}", ["a,7", "b,8"] * 3)
    assert f'columns.{role} = "{column}"' in table(*given).said("warning")
    assert not table(*given, columns={role: False}).said("warning")


@pytest.mark.parametrize("form", ["{} {}", "{1} {0}", "{}   {} 9"])
@pytest.mark.parametrize("name", ["img/1 (copy  2).jpg", "my photos/1.jpg"])
def test_a_listed_name_may_hold_spaces(tmp_path, form, name):
    names = [NAMES[0], name, *NAMES[2:]]
    lay_out(tmp_path, *names)
    text = "\n".join(form.format(each, 7 + number % 2) for number, each in enumerate(names))
    found = listed_table(tmp_path, text, "list.txt", columns={"label": "1"} if "9" in form else {})
    assert found.kept("label") == dict(zip(names, "787878", strict=True))


def test_a_count_and_a_header_that_leaves_out_the_path(tmp_path):
    cells = [" 1 -1", "-1  1", " 1  1"] * 2
    given = (tmp_path, "6\nRound Tall ", cells, NAMES, " ")
    assert values(table(*given, columns={"label": "Tall"}), "label")[:3] == ["-1", "1", "1"]
    assert values(table(*given), "labels")[:3] == [("Round",), ("Tall",), ("Round", "Tall")]


@pytest.mark.parametrize("form", ["{}_mask.png", "mask-{}.png", "{}_segmentation.png"])
def test_masks_beside_their_images_are_not_photos(tmp_path, form):
    for folder, stem in ["a1", "a2", "b3"]:
        lay_out(tmp_path, f"{folder}/x{stem}.jpg", f"{folder}/{form.format('x' + stem)}")
    template = "{folder}/" + form.format("{stem}")
    with pytest.raises(UsageError) as refusal:
        listed(tmp_path)
    assert f'columns.mask = "{template}"' in str(refusal.value)
    paired = listed(tmp_path, columns={"mask": template}).kept("mask_path")
    assert paired["b/x3.jpg"] == f"{tmp_path}/b/{form.format('x3')}" and len(paired) == 3
    assert len(listed(tmp_path, columns={"mask": False}).kept()) == 6


def test_a_split_folder_within_itself_is_no_class(tmp_path):
    lay_out(
        tmp_path, "train/train/a/1.jpg", "train/train/b/2.jpg", "val/a/3.jpg", "test/test/4.jpg"
    )
    assert listed(tmp_path).kept("split", "label") == {
        "train/train/a/1.jpg": ("train", "a"),
        "train/train/b/2.jpg": ("train", "b"),
        "val/a/3.jpg": ("validation", "a"),
        "test/test/4.jpg": ("test", None),
    }
    lay_out(tmp_path / "vehicles", "train/train/1.jpg", "train/bus/2.jpg")
    assert set(values(listed(tmp_path / "vehicles"), "label")) == {"train", "bus"}


@pytest.mark.parametrize("prefix", ["/content/drive/project/", "C:\\Users\\jo\\project\\"])
def test_paths_from_another_machine_lose_their_prefix(tmp_path, prefix):
    lay_out(tmp_path, *NAMES)
    text = "\n".join(["path", *(prefix + name for name in NAMES)])
    found = listed_table(tmp_path, text)
    assert list(found.kept()) == NAMES and "prefix" in found.said("note")
    (tmp_path / "img").rename(tmp_path / "moved")
    with pytest.raises(BuildError, match=r"set source\.root .* prefix"):
        listed(tmp_path / "t.csv")
    assert len(listed(tmp_path / "t.csv", source={"root": "moved"}).kept()) == 6


@pytest.mark.parametrize(
    ("lines", "names", "template"),
    [
        ("012012", NAMES, "img/{row0}.jpg"),
        (["label", *"ababab"], [f"p{n:03}.png" for n in range(1, 7)], "p{row1:03d}.png"),
    ],
)
def test_numbered_files_with_a_list_of_labels(tmp_path, lines, names, template):
    lay_out(tmp_path, *names)
    (tmp_path / "labels.txt").write_text("\n".join(lines))
    assert "labels.txt" in listed(tmp_path).said("warning")
    with pytest.raises(UsageError) as refusal:
        listed(tmp_path / "labels.txt", source={"root": "img"} if "0" in lines else {})
    assert f'columns.path = "{template.removeprefix("img/")}"' in str(refusal.value)
    columns = {"path": template} | ({"label": "0"} if "0" in lines else {})
    found = listed(tmp_path / "labels.txt", columns=columns)
    assert found.kept("label") == dict(zip(names, lines[-6:], strict=True))


@pytest.mark.parametrize("name", ["a/1.dcm", "a/IM0001"])
def test_dicom_is_named(tmp_path, name):
    lay_out(tmp_path, name)
    (tmp_path / name).write_bytes(bytes(128) + b"DICM" + bytes(99))
    with pytest.raises(BuildError, match=r"DICOM.*Convert it"):
        listed(tmp_path)


def test_a_long_quoted_cell_is_one_cell_up_to_the_limit(tmp_path):
    text = "Some words, and more\n" * 60_000
    keep = {"columns": {"keep": {"text": "string"}}}
    found = table(tmp_path, "path,text", ["a", f'"{text}"', *"bcde"], **keep)
    assert values(found, "kept")[1] == {"text": text.strip()} and len(found.inputs) == 6
    for cell in (f'"{text * 14}"', f'"{text}'):
        with pytest.raises(BuildError, match="line 7 opens a quoted cell"):
            table(tmp_path, "path,text", [*"abcde", cell], **keep)


def test_a_huge_label_or_path_rejects_its_row_briefly(tmp_path):
    found = table(tmp_path, "path,label", ["a" * 2_000_000, *"bbbbb"])
    assert "2,000,000 characters" in found.reasons("rejected")[NAMES[0]]
    found = listed_table(tmp_path, "\n".join(["path", *NAMES, "a" * 2_000_000]))
    assert max(len(item.source + item.reason) for item in found.inputs) < 300


def test_a_workbook_with_a_huge_cell_is_refused(tmp_path):
    import zipfile

    book = Workbook()
    book.active.append(["path", "HUGE"])
    book.save(tmp_path / "small.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "small.xlsx") as small,
        zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as large,
    ):
        for name in small.namelist():
            large.writestr(name, small.read(name).replace(b"HUGE", b"x" * 3_000_000))
    with pytest.raises(BuildError, match="a cell holds over a megabyte"):
        listed(tmp_path / "t.xlsx")


def test_a_metadata_table_that_is_a_pipe_is_not_opened(tmp_path):
    lay_out(tmp_path, *NAMES)
    os.mkfifo(tmp_path / "metadata.csv")
    with pytest.raises(BuildError, match=r"metadata\.csv: a pipe"):
        listed(tmp_path)
    assert len(listed(tmp_path, source={"exclude": ["metadata.csv"]}).kept()) == 6
