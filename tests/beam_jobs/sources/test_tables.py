"""One table, saved in each way that programs and people save it."""

import io
import json
import re

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_jobs.errors import BuildError, UsageError
from tests.beam_jobs.sources.listed import lay_out, listed, listed_table
from tests.beam_jobs.sources.table_forms import (
    COLUMNS,
    EXPECTED,
    FORMS,
    ROWS,
    delimited,
    parquet,
    workbook,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    names = [row[0] for row in ROWS] + ["a.wav", "b.wav", "#1.wav", "a, b.wav", "12.wav"]
    return lay_out(tmp_path_factory.mktemp("tables"), *names)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_inputs(folder, form):
    found = listed_table(folder, FORMS[form], columns=COLUMNS)
    assert found.kept("label", "split", "kept") == EXPECTED
    assert len(found.inputs) == len(ROWS)
    assert not found.said("warning")


def test_windows_1252_is_noted_also_far_down(folder):
    found = listed_table(folder, b"path,label\n" + b"a.wav,x\n" * 3000 + b"b.wav,\x80 caf\xe9\n")
    assert found.kept("label")["b.wav"] == "€ café"
    assert "Windows-1252 (line 3002" in found.said("note")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize(
    "name", ["José", "Noël", "Åsa", "Søren", "señor", "garçon", "São", "œuf", "Straße", "€5", "é"]
)
def test_one_accent_in_a_short_table_is_read_as_written(folder, name, encoding):
    found = listed_table(folder, f"path,label\na.wav,{name}\n".encode(encoding))
    assert found.kept("label") == {"a.wav": name}
    assert ("set source.encoding" in found.said("note")) == (encoding == "cp1252")


def test_joined_tables_may_each_have_their_own_encoding(folder):
    content = "path,label\na.wav,Zoé\n".encode() + "b.wav,Zoé\n".encode("cp1252")
    assert listed_table(folder, content).kept("label") == {"a.wav": "Zoé", "b.wav": "Zoé"}


@pytest.mark.parametrize(
    "form",
    [
        "path,label\na.wav,NAME\n",
        'path\tlabel\n"a.wav"\t"NAME"\n',
        '[{"path": "a.wav", "label": "NAME"}]',
        '{"path": "a.wav", "label": "NAME"}\n' * 2,
    ],
)
@pytest.mark.parametrize(
    ("encoding", "name"),
    [("Shift-JIS", "表ソ"), ("windows-1251", "кот"), ("iso2022_jp", "犬"), ("utf-16", "犬")],
)
def test_a_named_encoding_is_used(folder, form, encoding, name):
    content = form.replace("NAME", name).encode(encoding)
    found = listed_table(folder, content, source={"encoding": encoding})
    assert found.kept("label") == {"a.wav": name}
    assert "1252" not in found.said()


def test_a_named_encoding_is_that_of_a_folders_table_too(tmp_path):
    lay_out(tmp_path, "кот.wav")
    (tmp_path / "metadata.csv").write_text("file_name,label\nкот.wav,кот\n", "cp1251")
    assert listed(tmp_path, source={"encoding": "cp1251"}).kept("label") == {"кот.wav": "кот"}


def test_utf_16_that_does_not_show_itself_must_be_named(folder):
    content = "分類,path\n犬,a.wav\n".encode("utf-16-le")
    with pytest.raises(BuildError, match=r"check source\.encoding"):
        listed_table(folder, content)
    found = listed_table(
        folder, content, source={"encoding": "utf-16-le"}, columns={"label": "分類"}
    )
    assert found.kept("label") == {"a.wav": "犬"}


@pytest.mark.parametrize(
    ("content", "encoding", "cause"),
    [
        (b"path,label\n" + b"a.wav,x\n" * 3000 + b"b.wav,caf\xe9\n", "utf-8", "line 3002 .*xe9"),
        (b"path,label\na.wav,\x82\n", "shift_jis", "line 2"),
        (b"path,label\na.wav,x\n", "utf-16", "BOM|truncated"),
        (b"path,label\na.wav,xy\n", "utf-16", "BOM"),
        (FORMS["utf-16"], "cp1251", "control characters"),
    ],
    ids=range(5),
)
def test_a_table_that_does_not_decode_as_named_stops_the_build(folder, content, encoding, cause):
    words = rf"t\.csv: .* {encoding}, which source\.encoding names .*({cause}).* Name its own"
    with pytest.raises(BuildError, match=words):
        listed_table(folder, content, source={"encoding": encoding})


@pytest.mark.parametrize(
    "content",
    [
        "a.wav,cat\nb.wav,image\n",
        "a,cat\nb,image\n",
        "a.wav cat\nb.wav   image\n",
        "My clips,\n\na.wav,cat\nb.wav,image\n",
        "0,1\na.wav,cat\nb.wav,image\n",
        '[["a.wav", "cat"], ["b.wav", "image"]]',
        workbook([["a.wav", "cat"], ["b.wav", "image"]]),
    ],
    ids=range(7),
)
def test_without_a_header_columns_are_numbered_and_no_row_is_lost(folder, content):
    found = listed_table(folder, content, columns={"label": 1})
    assert found.kept("label") == {"a.wav": "cat", "b.wav": "image"}
    assert len(found.inputs) == 2


def test_a_header_of_unknown_names_is_still_a_header(folder):
    found = listed_table(folder, "Datei;Alter\na;1\nb;2\n")
    assert [item.source for item in found.inputs] == ["a.wav", "b.wav"]
    assert 'line 1 is taken as the header: "Datei", "Alter"' in found.said("note")


def test_an_unlabelled_file_whose_name_starts_with_a_hash_is_no_comment(folder):
    found = listed_table(folder, "path,label\na.wav,x\n#1.wav,\n# See b.wav\n")
    assert [item.source for item in found.inputs] == ["a.wav", "#1.wav"]


@pytest.mark.parametrize("names", [["a, b.wav"], ["#1.wav", "a, b.wav", "b.wav"]])
def test_a_plain_list_may_hold_commas_and_hashes(folder, names):
    assert list(listed_table(folder, "\n".join(names), "list.txt").kept("label")) == names


@pytest.mark.parametrize("mark", "\t|")
@pytest.mark.parametrize(
    "texts",
    [('"Whole, quoted."', "Plain, too"), ('"Opens', 'closes"'), ('"A" and "B"', '5" nail')],
)
def test_literal_quotes_stay_in_the_text(folder, mark, texts):
    content = f"path{mark}text\na.wav{mark}{texts[0]}\nb.wav{mark}{texts[1]}\n"
    found = listed_table(folder, content, columns={"keep": {"text": "string"}})
    assert tuple(kept["text"] for kept in found.kept("kept").values()) == texts


def test_a_stray_quote_leaves_the_other_cells_of_its_row_alone(folder):
    content = 'path,label,text\n"a.wav" , "x, y" ,"A" and "B"\n'
    found = listed_table(folder, content, columns={"keep": {"text": "string"}})
    assert found.kept("label", "kept") == {"a.wav": ("x, y", {"text": '"A" and "B"'})}


def test_a_cell_may_be_longer_than_the_csv_module_expects(folder):
    found = listed_table(folder, f"path,label\na.wav,{'x' * 200_000}\n")
    assert len(found.kept("label")["a.wav"]) == 200_000


def test_a_stray_quote_swallows_no_row(folder):
    found = listed_table(folder, 'path,label\na.wav,"x\nb.wav,y\n12.wav,z"\n')
    assert found.kept("label") == {"a.wav": '"x', "b.wav": "y", "12.wav": 'z"'}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('path,label\na.wav,"x\ny"\nb.wav,1,5\n', "3 cells, and the table 2.*line 4"),
        ('path,label,\na.wav,x,\nb.wav," ""x","y"""\n', "cut into several.*line 3"),
        ("path,label\na.wav,x\nb.wav,#N/A\n", "spreadsheet's error.*line 3"),
        ("path,label\na.wav,x\nTotal,2\n", "no such file.*line 3"),
        ("path,label\na.wav,x\n,kg\n", "names no file.*line 3"),
        ('{"path": "a.wav"}\n{"path": "b.wav",}\n', "not valid JSON.*line 2"),
        ('{"path": "b.wav", "x\n{"path": "a.wav"}\n', "not valid JSON.*line 1"),
        ('{"path":"a.wav"}\n{"path":"b.wav","label":[1,2]}\n', "several values.*line 2"),
    ],
)
def test_a_bad_row_is_rejected_alone_with_its_line(folder, content, words):
    found = listed_table(folder, content)
    (reason,) = found.reasons("rejected").values()
    assert list(found.kept("label")) == ["a.wav"]
    assert re.search(words, reason)


def test_a_json_key_may_first_appear_late(folder):
    content = '{"path": "a.wav"}\n' * 1500 + '{"path": "b.wav", "label": 3.0}\n'
    assert listed_table(folder, content).kept("label") == {"a.wav": None, "b.wav": "3"}


def test_a_json_array_is_read_across_its_pieces(folder):
    rows = [{"path": "a.wav", "label": f"é{n}", "x": "y" * 500} for n in range(5000)]
    found = listed_table(folder, json.dumps(rows, ensure_ascii=False))
    assert [item.label for item in found.inputs] == [row["label"] for row in rows]


def test_a_workbook_shows_its_zeros_and_names_the_sheets_left_out(folder):
    book = openpyxl.load_workbook(io.BytesIO(workbook(*[[["path", "label"], [12, 7]]] * 2)))
    book.worksheets[0]["B2"].number_format = "000"
    book.save(folder / "t.xlsx")
    found = listed(folder / "t.xlsx")
    assert found.kept("label") == {"12.wav": "007"}
    assert "only the sheet" in found.said("warning")


def test_parquet_may_hold_the_files_themselves(folder):
    rows = [{"audio": {"bytes": b"RIFF\0\0\0\0WAVE", "path": "x.wav"}, "label": 1}]
    found = listed_table(folder, parquet(rows))
    assert found.kept("data", "label") == {"x.wav": (b"RIFF\0\0\0\0WAVE", "1")}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        ("path,label\n", "no rows"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "Save it as .xlsx"),
        (bytes(range(32)) * 9, "not a table"),
        (FORMS["parquet"][:-9], "Parquet file cannot be read"),
        (FORMS["json, indented"][:-40], "not valid JSON"),
        (FORMS["json"][:-1], "ends before"),
        (FORMS["utf-16"][:-1], "cut short"),
        ('{"images": [{"a": 1}], "annotations": [{"b": 2}]}', "several lists"),
        ("[" * 100_000, "too deep"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_what_is_no_table_is_refused_with_its_cause(folder, content, words):
    with pytest.raises(BuildError, match=words):
        listed_table(folder, content)


def test_a_repeated_column_matters_only_if_it_is_used(folder):
    assert listed_table(folder, "path,label,x,x\na.wav,1,2,3\n").kept("label") == {"a.wav": "1"}
    with pytest.raises(UsageError, match='more than one column is called "label"'):
        listed_table(folder, "path,label,label\na.wav,1,2\n")


CELLS = st.text(st.sampled_from('ab é",;|\t\n#'), min_size=1, max_size=8).map(lambda t: f"x{t}x")


@given(texts=st.lists(CELLS, min_size=1, max_size=4), mark=st.sampled_from(",;"))
def test_what_the_csv_module_writes_is_read_back(folder, texts, mark):
    content = delimited([["path", "label"], *(["a.wav", t] for t in texts)], delimiter=mark)
    assert [item.label for item in listed_table(folder, content).inputs] == texts


@settings(max_examples=400)
@given(
    form=st.sampled_from(list(FORMS)),
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4)), max_size=4
    ),
    noise=st.none() | st.binary(max_size=60),
)
def test_any_bytes_give_inputs_or_our_own_error(folder, form, edits, noise):
    content = FORMS[form] if noise is None else noise
    data = bytearray(content.encode() if isinstance(content, str) else content)
    for place, length, new in edits:
        data[int(place * len(data)) : int(place * len(data)) + length] = new
    try:
        found = listed_table(folder, bytes(data), columns=COLUMNS)
    except BuildError as error:
        assert "t.csv" in str(error) or "column" in str(error)
    else:
        assert all(i.source.encode() and (i.status == "kept" or i.reason) for i in found.inputs)


@pytest.mark.parametrize(
    "content",
    [
        "path,x\n" + '",a"b,"\n' * 3000 + "a.wav,1\n",
        "path,x\n" + 'a"b,"\n' * 3000 + "a.wav,1\n",
        "".join(f'{{"path": "a.wav", "by_id": {{"k{n}": 1}}}}\n' for n in range(3001)),
    ],
    ids=["open quotes", "paired quotes", "new keys in every row"],
)
def test_tables_that_invite_endless_rereading_end(folder, content):
    assert listed_table(folder, content).inputs[-1].source == "a.wav"


@pytest.mark.parametrize("mark", ",\t|;")
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_a_cell_of_two_lines_may_stand_amid_its_row(tmp_path, mark, order):
    rows = [["path", "text", "label"], ["a.wav", "two\nlines", "x"], ["b.wav", "one", "y"]]
    content = delimited([[row[n] for n in order] for row in rows], delimiter=mark)
    lay_out(tmp_path, "a.wav", "b.wav")
    found = listed_table(tmp_path, content, columns={"keep": {"text": "string"}})
    assert len(found.inputs) == 2
    assert found.kept("label", "kept") == {
        "a.wav": ("x", {"text": "two\nlines"}),
        "b.wav": ("y", {"text": "one"}),
    }


def test_a_whole_row_that_starts_with_a_hash_is_read_or_named(tmp_path):
    lay_out(tmp_path, "a.wav", "b.wav", "c.wav", "in/a.wav", "in/d.wav")
    found = listed_table(tmp_path, "label,id\nC,a\n#,b\n# x,c\n# A remark\n")
    assert found.kept("label") == {"a.wav": "C", "b.wav": "#", "c.wav": "# x"}
    assert not found.said("warning")
    found = listed_table(tmp_path, "label,id\nC,a\n#,d\n", columns={"path": "in/{id}.wav"})
    assert 'line 3 has the cells of a row, but starts with "#"' in found.said("warning")


@pytest.mark.parametrize(
    ("content", "label"),
    [
        ("path label\na.wav cat\nb.wav dog\n", "label"),
        ("#A list of all images\n# More remarks\na cat\nb dog\n", "1"),
        ("1 a.wav cat\n2 b.wav dog\n", "2"),
    ],
)
def test_spaces_may_part_the_columns(tmp_path, content, label):
    found = listed_table(lay_out(tmp_path, "a.wav", "b.wav"), content, columns={"label": label})
    assert found.kept("label") == {"a.wav": "cat", "b.wav": "dog"}


def test_spaces_within_names_part_nothing(tmp_path):
    lay_out(tmp_path, "big a.wav", "big b.wav", "a.wav", "b.wav")
    assert set(listed_table(tmp_path, "big a.wav\nbig b.wav\n").kept("label")) == {
        "big a.wav",
        "big b.wav",
    }


def test_a_label_merged_over_several_rows_is_that_of_each(tmp_path):
    book = openpyxl.Workbook()
    for row in (["file", "label"], ["a.wav", "x"], ["b.wav"], ["c.wav"], ["d.wav", "y"]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(lay_out(tmp_path, "a.wav", "b.wav", "c.wav", "d.wav") / "t.xlsx")
    found = listed(tmp_path / "t.xlsx")
    assert found.kept("label") == {"a.wav": "x", "b.wav": "x", "c.wav": None, "d.wav": "y"}
