"""Tables of events, and the recordings that they belong to."""

import csv
import shutil
import zipfile

import pytest

from beam_jobs.errors import BuildError, UsageError
from beam_jobs.media.convert import convert_file
from beam_jobs.recipe import Recipe
from beam_jobs.sources import rows_to_inputs
from beam_jobs.sources.events import recordings
from tests.beam_jobs.media.making import by_libsndfile, tones
from tests.beam_jobs.sources.listed import lay_out, listed

OWN = {"events": "{stem}.txt"}
TWO = [("owl", 0.5, 1.25), ("tree frog", 2, 3.125)]
AUDACITY = "0.5\t1.25\towl\n2\t3.125\ttree frog\n"
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)"
DCASE = "filename\tonset\toffset\tevent_label\n"


def write(folder, texts):
    """A name without text is a recording."""
    lay_out(folder, *texts)
    for name, text in texts.items():
        if text is not None:
            (folder / name).write_text(text)
    return folder


def events(found):
    assert set(found.kept("label").values()) == {None}
    return {source: [e[:3] for e in own] for source, own in found.kept("events").items()}


@pytest.mark.parametrize(
    "text",
    [
        AUDACITY,
        "0.5\t1.25\towl\n\\\t100.0\t900.0\n2\t3.125\ttree frog\n\\\t-1\t-1\n",
        "\ufeff0,5\t1,25\towl\r\n\r\n2\t3,125\ttree frog\r\n",
        "# Dawn\n0.5 1.25 owl\n2.0   3.125 tree frog\n",
        "0.5,1.25,owl\n2,3.125,tree frog\n",
        "1,0.5,1.25,owl\n2,2,3.125,tree frog\n",
        "offset,start,end,label\n100,0.5,1.25,owl\n100,2,3.125,tree frog\n",
        "from,to,start,end,label\n7,8,0.5,1.25,owl\n7,8,2,3.125,tree frog\n",
        "Label;Start (s);Duration\nowl;0,5;0,75\ntree frog;2;1,125\n",
        "start_ms,end_ms,species,confidence\n500,1250,owl,0.9\n2000,3125,tree frog,1\n",
        "Dawn chorus\n\nonset,offset,call,remarks\n0:00.5,0:01.25,owl,far\n2,3.125,tree frog,\n",
        '[{"offset": 0.5, "duration": 0.75, "label": "owl"},\n'
        '{"offset": 2, "duration": 1.125, "label": "tree frog"}]',
        f"{RAVEN}\tAnnotation\tSpecies\n1\tWaveform 1\t1\t0.5\t1.25\t0\t\towl\n"
        "1\tSpectrogram 1\t1\t0.5\t1.25\t0\t\towl\n2\tWaveform 1\t1\t2\t3.125\t9\t\ttree frog\n",
        f"{DCASE}renamed.wav\t0.5\t1.25\towl\nrenamed.wav\t2\t3.125\ttree frog\n",
    ],
)
def test_a_recordings_own_table(tmp_path, text):
    found = listed(write(tmp_path, {"a.wav": None, "a.txt": text}), columns=OWN)
    assert events(found) == {"a.wav": TWO}
    assert len(found.inputs) == 1
    assert not found.said("warning")


@pytest.mark.parametrize(
    ("kind", "ending", "counts", "cells"),
    [
        ("raven", ".Table.1.selections.txt", [0, 6, 44], (7, 3, 4)),
        ("audacity", ".txt", [19, 18], (2, 0, 1)),
    ],
)
def test_real_tables_are_found_and_read_whole(tmp_path, shared_data, kind, ending, counts, cells):
    expected = {}
    for path in sorted((shared_data / "manifests" / kind).iterdir()):
        stem = path.name.partition(".")[0]
        shutil.copy(path, lay_out(tmp_path, f"{stem}.wav") / f"{stem}{ending}")
        rows = csv.reader(path.read_text().splitlines(), delimiter="\t")
        rows = [[row[at] for at in cells] for row in rows if row[0] not in ("Selection", "\\")]
        expected[f"{stem}.wav"] = [(label, float(start), float(end)) for label, start, end in rows]
    assert list(map(len, expected.values())) == counts
    assert events(listed(tmp_path)) == expected


def test_the_real_rttm_is_found(shared_data):
    found = events(listed(shared_data / "ami"))
    lines = (shared_data / "ami/debug.development.rttm").read_text().splitlines()
    turns = [(w[1], w[7], float(w[3]), float(w[3]) + float(w[4])) for w in map(str.split, lines)]
    assert len(turns) == 17
    assert [(name[:-4], *event) for name in found for event in found[name]] == [
        pytest.approx(turn) for turn in turns
    ]


def test_faulty_events_are_passed_on_and_unreadable_times_reject(tmp_path):
    texts = {"a.txt": "3\t1\towl\n5\t5\t\n", "b.txt": f"{AUDACITY}4\tlate\towl\n"}
    found = listed(write(tmp_path, {"a.wav": None, "b.wav": None} | texts), columns=OWN)
    assert found.kept("events") == {
        "a.wav": (("owl", 3, 1, "a.txt, line 1"), ("event", 5, 5, "a.txt, line 2"))
    }
    assert 'b.txt, line 3: "late" is not a number' in found.reasons("rejected")["b.wav"]
    assert "no label, such as a.txt, line 2" in found.said("warning")


@pytest.mark.parametrize("end", ["1\xa0003,125", "1 003.125", "1.003,125", "1'003.125"])
def test_times_with_thousands_separators(tmp_path, end):
    write(tmp_path, {"a.wav": None, "a.txt": f"start;end;label\n1;{end};owl\n"})
    assert events(listed(tmp_path, columns=OWN)) == {"a.wav": [("owl", 1, 1003.125)]}


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("b.wav\nc.wav\nd.wav\na.wav\t0.5\t1.25\towl\n", None),
        ("a.wav\twood\t0.5\t1.25\towl\n", "4"),
    ],
)
def test_dcase_with_no_header(tmp_path, text, label):
    write(tmp_path, {"a.wav": None, "t.txt": text})
    found = listed(tmp_path, columns={"events": "t.txt"}, events={"label": label})
    assert events(found) == {"a.wav": TWO[:1]}


def test_whole_seconds_are_not_taken_for_row_numbers(tmp_path):
    write(tmp_path, {"a.wav": None, "a.txt": "0,1,200,owl\n1,2,300,jay\n"})
    assert events(listed(tmp_path, columns=OWN)) == {"a.wav": [("owl", 0, 1), ("jay", 1, 2)]}


def test_a_speakers_name_is_not_cut_at_a_space(tmp_path):
    write(tmp_path, {"a.wav": None, "a.txt": "SPEAKER a 1 0.5 1 <NA> <NA> Ann Lee <NA>\n"})
    with pytest.raises(BuildError, match="line 1: the speaker's name has a space"):
        listed(tmp_path, columns=OWN)


def test_a_spreadsheets_error_is_no_comment(tmp_path):
    write(tmp_path, {"a.wav": None, "a.txt": f"#DIV/0!\t1\towl\n{AUDACITY}"})
    with pytest.raises(BuildError, match='line 1: "#DIV/0!" is not a number'):
        listed(tmp_path, columns=OWN)


def test_several_candidates_for_the_label_need_the_key(tmp_path):
    text = f"{RAVEN}\tSpecies\tCall\n1\tSpectrogram 1\t1\t1\t2\t0\towl\tsong\n"
    write(tmp_path, {"a.wav": None, "a.txt": text})
    with pytest.raises(UsageError, match=r'"Species", "Call".*events\.label = "Species"'):
        listed(tmp_path)
    assert events(listed(tmp_path, events={"label": "call"})) == {"a.wav": [("song", 1, 2)]}
    with pytest.raises(UsageError, match='names the column "Bird"'):
        listed(tmp_path, events={"label": "Bird"})


def test_empty_missing_and_spare_tables(tmp_path):
    texts = {"t/a.txt": AUDACITY, "t/b.txt": "", "t/gone.txt": AUDACITY, "LICENSE": "Text"}
    write(tmp_path, dict.fromkeys(["a.wav", "b.wav", "c.wav"]) | texts)
    found = listed(tmp_path, columns={"events": "t/{stem}.txt"})
    assert events(found) == {"a.wav": TWO, "b.wav": []}
    assert found.reasons("ignored") == {
        "LICENSE": "not audio or an image",
        "c.wav": "no table of events has this recording",
        "t/gone.txt": "a table of events that belongs to no recording",
    }
    assert '"c.wav". If nothing happens in them, set events.missing' in found.said("warning")
    assert '"t/gone.txt"' in found.said("warning")
    asked = listed(tmp_path, columns={"events": "t/{stem}.txt"}, events={"missing": "negative"})
    assert events(asked)["c.wav"] == []
    with pytest.raises(BuildError, match=r"Check columns\.events"):
        listed(tmp_path, columns=OWN)


def test_a_recordings_second_table_is_warned_of(tmp_path):
    tables = {f"a.Table.{number}.selections.txt": AUDACITY for number in (1, 2)}
    found = listed(write(tmp_path, {"a.wav": None} | tables))
    assert events(found) == {"a.wav": TWO}
    assert '"a.Table.2.selections.txt" are not read' in found.said("warning")


def test_a_table_that_serves_two_recordings_of_one_name_is_warned_of(tmp_path):
    write(tmp_path, {"x/a.wav": None, "y/a.wav": None, "a.txt": AUDACITY})
    assert "gives its events to both" in listed(tmp_path, columns=OWN).said("warning")


@pytest.mark.parametrize("header", [DCASE, ""])
def test_one_table_for_all_is_read_once(tmp_path, monkeypatch, header):
    rows = (
        "y/a.wav\nx/a.wav\t0.5\t1.25\towl\nb\t1\tsoon\towl\ngone.wav\t1\t2\towl\n"
        "x/a.wav\t2\t3.125\ttree frog\n"
    )
    names = ["x/a.wav", "y/a.wav", "z/a.wav", "z/b.wav"]
    write(tmp_path, dict.fromkeys(names) | {"all.tsv": header + rows})
    reads, read = [], recordings.read_events
    monkeypatch.setattr(recordings, "read_events", lambda *a: reads.append(a) or read(*a))
    found = listed(tmp_path, columns={"events": "all.tsv"})
    assert events(found) == {"x/a.wav": TWO, "y/a.wav": []}
    assert list(found.reasons("ignored")) == ["z/a.wav"]
    assert list(found.reasons("rejected")) == ["z/b.wav"]
    assert '"gone.wav"' in found.said("warning")
    assert len(reads) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{DCASE}a.wav\t1\t2\towl\n", '"a.wav" fits both'),
        (AUDACITY, "has no column of recordings"),
        ("file,when\na.wav,1\n", "has no start and end"),
        (None, "no such file"),
    ],
)
def test_a_table_for_all_that_cannot_serve_stops_the_build(tmp_path, text, cause):
    write(tmp_path, dict.fromkeys(["x/a.wav", "y/a.wav"]) | ({"all.tsv": text} if text else {}))
    with pytest.raises(BuildError, match=cause):
        listed(tmp_path, columns={"events": "all.tsv"})


def test_ravens_times_over_several_files_start_afresh_in_each(tmp_path):
    rows = [
        f"{RAVEN}\tBegin File\tSpecies\tFile Offset (s)",
        "1\tSpectrogram 1\t1\t0.5\t1.25\t0\ta.wav\towl\t0.5",
        "2\tSpectrogram 1\t1\t62\t63.125\t0\tb.wav\ttree frog\t2",
    ]
    write(tmp_path, {"a.wav": None, "b.wav": None, "all.txt": "\n".join(rows)})
    found = listed(tmp_path, columns={"events": "all.txt"})
    assert events(found) == {"a.wav": TWO[:1], "b.wav": TWO[1:]}
    (tmp_path / "all.txt").write_text("\n".join(row.rpartition("\t")[0] for row in rows))
    with pytest.raises(BuildError, match="File Offset"):
        listed(tmp_path, columns={"events": "all.txt"})


@pytest.mark.parametrize("few", [0, 200])
def test_segments_account_for_every_event_however_many_there_are(tmp_path, monkeypatch, few):
    monkeypatch.setattr(recordings, "_FEW_EVENTS", few)
    text = "0\t1\ta\n1.9\t3.5\tb\n4\t5\tgap\n7\t6\treversed\n30\t31\tlate\n8.5\t8.5\tc\n"
    write(tmp_path, {"a.txt": text, "t.csv": "path,from,to\na.wav,0,2\na.wav,2,4\na.wav,8,9\n"})
    (tmp_path / "a.wav").write_bytes(by_libsndfile(tones(10)))
    sections = {"columns": OWN | {"start_s": "from", "end_s": "to"}, "audio": {"duration_s": 1.5}}
    found = listed(tmp_path / "t.csv", **sections)
    assert "leave out 3 events, such as a.txt, line 3; a.txt, line 4; a.txt" in found.said(
        "warning"
    )
    assert [len(item.events) for item in found.inputs] == ([6, 6, 6] if few else [6, 2, 1])
    examples = dict(convert_file(found.inputs, Recipe.from_dict(sections)))
    measures = [examples[index].measures for index in range(3)]
    assert [each.annotation_labels for each in measures] == [("a",), ("b",), ("c",)]
    assert sorted(text.split()[1] for each in measures for text in each.corrections) == [
        "late",
        "reversed",
    ]


@pytest.mark.parametrize(
    ("recording", "table"),
    [
        ("{}.wav", "{}.txt"),
        ("{}/{}.wav", "{}/{}_labels.txt"),
        ("audio/{}.wav", "labels/{}.txt"),
        ("train/audio/{}.wav", "train/annotations/{}.tsv"),
    ],
)
@pytest.mark.parametrize("is_zipped", [False, True])
def test_tables_are_found_without_the_key(tmp_path, recording, table, is_zipped):
    names = [recording.format(stem, stem) for stem in "ab"]
    tables = {table.format(stem, stem): AUDACITY for stem in "ab"}
    source = write(tmp_path / "in", dict.fromkeys(names) | tables | {"README.md": "Text"})
    if is_zipped:
        with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
            for path in source.rglob("*.*"):
                archive.write(path, path.relative_to(source))
        source = tmp_path / "in.zip"
    found = listed(source)
    assert events(found) == dict.fromkeys(names, TWO)
    assert "columns.events = false" in found.said("note")
    assert not found.said("warning")
    assert set(listed(source, columns={"events": False}).kept("events").values()) == {None}


@pytest.mark.parametrize(
    "texts",
    [
        ["The owl calls twice.", "So does the frog.", "Quiet", "1 2 3 go"],
        ["0 46797 She had your dark suit.", "0 300 Don't ask me", "0 9 Go on then", "0 7 Yes."],
        [f"start,end,word\n0,1,{word}" for word in "aaaa"],
        ["0.01 220.5\n0.02 221.0"] * 4,
        ["", "", "", ""],
        [f"start,end,speaker,text\n0,1,anna,{word}" for word in "abcd"],
        [AUDACITY],
    ],
)
def test_transcripts_and_stray_tables_leave_class_folders_as_they_are(tmp_path, texts):
    stems = ["x/a", "x/b", "y/c", "y/d"]
    tables = {f"{stem}.txt": text for stem, text in zip(stems, texts, strict=False)}
    labels = listed(write(tmp_path, {f"{stem}.wav": None for stem in stems} | tables)).kept("label")
    assert [labels[f"{stem}.wav"] for stem in stems] == list("xxyy")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("all.rttm", "SPEAKER a 1 0.5 0.75 <NA> <NA> owl <NA> <NA>\n"),
        ("metadata/train/all.tsv", f"{DCASE}a.wav\t0.5\t1.25\towl\n"),
        ("calls.csv", "recording,start,end,species\na,0.5,1.25,owl\n"),
        ("audio/a.txt", "0.5\t1.25\towl\n"),
        ("labels/a.Table.1.selections.txt", f"{RAVEN}\tSpecies\n1\tW\t1\t0.5\t1.25\t0\towl\n"),
    ],
)
def test_a_table_of_events_as_the_source_stands_for_its_recordings(tmp_path, name, text):
    write(tmp_path, {"audio/a.wav": None, "audio/b.wav": None, name: text})
    found = listed(tmp_path / name)
    assert list(events(found).values()) == [TWO[:1]]
    assert [item.path for item in found.inputs] == [f"{tmp_path}/audio/a.wav"]
    assert not found.said("warning")
    (tmp_path / "audio").rename(tmp_path.with_name(f"{tmp_path.name}-moved"))
    if not name.startswith("audio"):
        with pytest.raises(BuildError, match=r"is a table of events.*Set source\.root"):
            listed(tmp_path / name)
        source = {"root": f"{tmp_path}-moved", "format": "events"}
        assert events(listed(tmp_path / name, source=source)) == {"a.wav": TWO[:1]}


def test_each_split_may_be_a_table_of_events(tmp_path):
    texts = {
        "train.tsv": f"{DCASE}a.wav\t0.5\t1.25\towl\nb.wav\ngone.wav\n",
        "test.tsv": f"{DCASE}c.wav\t2\t3.125\ttree frog\n",
    }
    write(tmp_path, dict.fromkeys(["x/a.wav", "x/b.wav", "y/c.wav"]) | texts)
    found = listed(f"train={tmp_path}/train.tsv", f"test={tmp_path}/test.tsv")
    assert events(found) == {"train/x/a.wav": TWO[:1], "train/x/b.wav": [], "test/y/c.wav": TWO[1:]}
    assert '"gone.wav"' in found.said("warning")
    lay_out(tmp_path, "x/c.wav")
    with pytest.raises(BuildError, match="fits both"):
        listed(tmp_path / "test.tsv")


def test_a_lone_table_for_all_is_read_if_of_a_known_kind_and_else_pointed_out(tmp_path):
    rows = "a.wav\t0.5\t1.25\towl\n"
    write(tmp_path, {"audio/train/a.wav": None, "metadata/all.tsv": DCASE + rows})
    assert events(listed(tmp_path)) == {"audio/train/a.wav": TWO[:1]}
    write(tmp_path, {"metadata/more.tsv": DCASE + rows})
    assert '"metadata/more.tsv" are not read' in listed(tmp_path).said("warning")
    (tmp_path / "metadata/more.tsv").unlink()
    write(tmp_path, {"metadata/all.tsv": f"file\tstart\tend\tlabel\n{rows}"})
    assert 'set columns.events = "metadata/all.tsv"' in listed(tmp_path).said("note")


def test_another_table_that_names_files_lists_inputs_unless_told(tmp_path):
    write(tmp_path, {"a.wav": None, "t.csv": "path,start,end,label\na.wav,0,1,owl\n"})
    found = listed(tmp_path / "t.csv")
    assert found.kept("label") == {"a.wav": "owl"}
    assert '"start", "end" are not used' in found.said("note")
    found = listed(tmp_path / "t.csv", source={"format": "events"})
    assert events(found) == {"a.wav": [("owl", 0, 1)]}


def test_a_table_may_be_both_the_source_and_its_events(tmp_path):
    rows = "a.wav\t0.5\t1.25\towl\nb.wav\na.wav\t2\t3.125\ttree frog\n"
    write(tmp_path, {"a.wav": None, "b.wav": None, "all.tsv": DCASE + rows})
    found = listed(tmp_path / "all.tsv", columns={"events": "all.tsv"})
    assert (events(found), len(found.inputs)) == ({"a.wav": TWO, "b.wav": []}, 2)


def test_rows_from_python_may_bring_their_events():
    own = [dict(zip(("label", "start", "end"), event, strict=True)) for event in TWO]
    recipe = Recipe(columns={"events": "calls"})
    (item,) = rows_to_inputs([{"data": b"1", "calls": own}], recipe)
    assert [event[:3] for event in item.events] == TWO


def test_keys_for_events_need_events(tmp_path):
    with pytest.raises(UsageError, match=r"events\.missing is about events.*columns\.events"):
        listed(lay_out(tmp_path, "a.wav"), events={"missing": "negative"})
