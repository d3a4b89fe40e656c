import os
import pickle
import subprocess
import sys
import unicodedata

import pytest

from beam_jobs.errors import BuildError, UsageError
from beam_jobs.recipe import Recipe
from beam_jobs.sources import sample, survey, unused_exclusions
from tests.beam_jobs.sources.listed import lay_out, listed


def test_class_folders_label_all_that_is_below_them(tmp_path):
    lay_out(tmp_path, "cat/a.jpg", "cat/x/y/b.JPG", "sea lion [2]/c[1].jpg", "1.0/d.jpg", "e.jpg")
    found = listed(tmp_path)
    assert found.kind == "image"
    assert found.kept("label") == {
        "cat/a.jpg": "cat",
        "cat/x/y/b.JPG": "cat",
        "sea lion [2]/c[1].jpg": "sea lion [2]",
        "1.0/d.jpg": "1.0",
        "e.jpg": None,
    }
    assert all(i.size_bytes == os.path.getsize(i.path) and i.version for i in found.inputs)


def test_split_folders_are_known_in_any_case(tmp_path):
    lay_out(tmp_path, "Train/cat/a.wav", "DEV/cat/b.wav", "testing/c.wav", "docs/notes.txt")
    found = listed(tmp_path)
    assert found.kept("split", "label") == {
        "Train/cat/a.wav": ("train", "cat"),
        "DEV/cat/b.wav": ("validation", "cat"),
        "testing/c.wav": ("test", None),
    }
    assert list(found.reasons("ignored")) == ["docs/notes.txt"]
    assert set(listed(tmp_path, columns={"split": False}).kept("split").values()) == {None}
    assert set(listed(tmp_path, columns={"label": False}).kept("label").values()) == {None}


def test_a_lone_train_among_classes_is_the_vehicle(tmp_path):
    found = listed(lay_out(tmp_path, "train/a.jpg", "truck/b.jpg"))
    assert found.kept("split", "label")["train/a.jpg"] == (None, "train")
    assert "read as a class" in found.said()


def test_media_outside_the_split_folders_is_rejected(tmp_path):
    found = listed(lay_out(tmp_path, "train/x/a.jpg", "test/x/b.jpg", "extra/x/c.jpg", "d.jpg"))
    assert set(found.reasons("rejected")) == {"extra/x/c.jpg", "d.jpg"}


@pytest.mark.parametrize(
    ("names", "advice"),
    [
        (["photos/cat/a.jpg", "photos/dog/b.jpg"], "photos as the source"),
        (["cat/train/a.jpg", "dog/test/b.jpg"], "{label}/{split}/{_}"),
        (["audio/a.wav", "labels.csv"], "labels.csv"),
    ],
)
def test_a_doubtful_layout_gets_a_warning(tmp_path, names, advice):
    assert advice in listed(lay_out(tmp_path, *names)).said("warning")


def test_what_systems_leave_behind_is_counted_but_is_no_class(tmp_path):
    junk = [".DS_Store", "train/cat/._a.jpg", "__MACOSX/train/cat/a.jpg", "train/cat/Thumbs.db"]
    junk += ["train/.ipynb_checkpoints/a-checkpoint.jpg"]
    found = listed(lay_out(tmp_path, "train/cat/a.jpg", *junk))
    assert found.kept("split", "label") == {"train/cat/a.jpg": ("train", "cat")}
    assert set(found.reasons("ignored")) == set(junk)


def test_odd_names_give_one_class_and_sources_that_differ(tmp_path):
    decomposed = unicodedata.normalize("NFD", "café")
    names = ["café/a.wav", f"{decomposed}/a.wav", *map(os.fsdecode, [b"caf\xe9/\xff.wav"])]
    found = listed(lay_out(tmp_path, *names, os.fsdecode(b"caf\xe9/\xfe.wav")))
    assert len(found.kept("label")) == 4
    assert set(found.kept("label").values()) == {"café"}
    assert "caf\\xe9/\\xff.wav" in found.kept("label")
    assert all(os.path.isfile(item.path) for item in found.inputs)


def test_links_are_followed_without_looping(tmp_path):
    lay_out(tmp_path, "data/cat/a.wav", "elsewhere/b.wav")
    data = tmp_path / "data"
    (data / "dog").symlink_to(tmp_path / "elsewhere")
    (data / "cat/again").symlink_to(data / "cat")
    (data / "cat/up").symlink_to(tmp_path)
    (data / "self").symlink_to(data)
    (data / "cat/gone.wav").symlink_to(tmp_path / "nothing")
    os.mkfifo(data / "cat/pipe")
    found = listed(data)
    assert found.kept("label") == {"cat/a.wav": "cat", "dog/b.wav": "dog"}
    assert "leads nowhere" in found.reasons("rejected")["cat/gone.wav"]
    assert list(found.reasons("ignored")) == ["cat/pipe"]


@pytest.mark.parametrize("out", ["out", "cat/built/out"])
def test_out_inside_the_source_is_not_listed(tmp_path, out):
    lay_out(tmp_path, "cat/a.wav", f"{out}/.work/b.wav", f"{out}/c.wav")
    assert [item.source for item in listed(tmp_path, out=tmp_path / out).inputs] == ["cat/a.wav"]


def test_pattern_gives_fields_and_rejects_only_media_that_misses(tmp_path):
    lay_out(tmp_path, "yes/ab_nohash_0.WAV", "yes/x/cd_nohash_0.wav", "odd.wav", "LICENSE")
    found = listed(tmp_path, source={"pattern": "{label}/{group}_nohash_{_}.wav"})
    assert found.kept("label", "group") == {"yes/ab_nohash_0.WAV": ("yes", "ab")}
    assert set(found.reasons("rejected")) == {"yes/x/cd_nohash_0.wav", "odd.wav"}
    assert list(found.reasons("ignored")) == ["LICENSE"]


def test_a_name_that_can_be_cut_two_ways_gets_a_warning_whose_remedy_works(tmp_path):
    lay_out(tmp_path, "great_dane_12.jpg")
    assert 'label = "great"' in listed(tmp_path, source={"pattern": "{label}_{n}.jpg"}).said()
    mended = listed(tmp_path, source={"pattern": "{label}_{n:d}.jpg"})
    assert (mended.kept("label"), mended.notices) == ({"great_dane_12.jpg": "great_dane"}, [])


def test_pattern_fields_fill_templates_and_kept_columns(tmp_path):
    found = listed(
        lay_out(tmp_path, "a/b/3/31_f.jpg"),
        source={"pattern": "**/{fold}/{age}_{sex}.jpg"},
        columns={"label": "sex", "split": "fold{fold}", "keep": {"age": "int", "stem": "string"}},
    )
    expected = ("f", "fold3", {"age": 31, "stem": "31_f"})
    assert found.kept("label", "split", "kept") == {"a/b/3/31_f.jpg": expected}


@pytest.mark.parametrize(
    ("glob", "left_out"),
    [
        ("noise/*", {"noise/a.wav", "noise/x/b.wav"}),
        ("noise", {"noise/a.wav", "noise/x/b.wav"}),
        ("noise\\x\\", {"noise/x/b.wav"}),
        ("b.*", {"noise/x/b.wav"}),
        ("**/c[1].wav", {"cat/c[1].wav"}),
        ("dog/*", set()),
    ],
)
def test_exclude(tmp_path, glob, left_out):
    lay_out(tmp_path, "noise/a.wav", "noise/x/b.wav", "cat/c[1].wav")
    reasons = listed(tmp_path, source={"exclude": [glob]}).reasons("ignored")
    assert set(reasons) == left_out
    warned = unused_exclusions(reasons.values(), Recipe(source={"exclude": [glob]}))
    assert bool(warned) != bool(left_out)


def test_a_mask_is_not_an_input_and_a_missing_one_is_named(tmp_path):
    masks = ["masks/a_mask.png", "masks/z_mask.png"]
    lay_out(tmp_path, "images/a.jpg", "images/b.jpg", "classes.txt", *masks)
    found = listed(tmp_path, columns={"mask": "masks/{stem}_mask.png"})
    assert found.kept("label", "mask_path") == {"images/a.jpg": (None, f"{tmp_path}/{masks[0]}")}
    assert "masks/b_mask.png" in found.reasons("rejected")["images/b.jpg"]
    assert set(found.reasons("ignored")) == {"classes.txt", "masks/z_mask.png"}


def test_metadata_tables_describe_their_split_folders(tmp_path):
    lay_out(tmp_path, "train/a.wav", "train/unlisted.wav", "test/clips/a.wav")
    (tmp_path / "train/metadata.csv").write_text("file_name,label\na.wav,x\ngone.wav,y\n")
    (tmp_path / "test/metadata.jsonl").write_text('{"file_name": "clips/a.wav", "label": "y"}\n')
    found = listed(tmp_path)
    expected = {"train/a.wav": ("train", "x"), "test/clips/a.wav": ("test", "y")}
    assert found.kept("split", "label") == expected
    assert "train/metadata.csv, line 3" in found.reasons("rejected")["train/gone.wav"]
    assert found.reasons("ignored") == {"train/unlisted.wav": "not in train/metadata.csv"}
    assert "unlisted.wav" in found.said("warning")


def test_class_folders_label_what_metadata_does_not(tmp_path):
    lay_out(tmp_path, "cat/a.jpg", "dog/b.jpg")
    (tmp_path / "metadata.csv").write_text("file_name,age\ncat/a.jpg,3\ndog/b.jpg,4\n")
    found = listed(tmp_path, columns={"keep": {"age": "int"}})
    assert found.kept("label", "kept")["dog/b.jpg"] == ("dog", {"age": 4})


def test_several_sources_are_told_apart(tmp_path):
    lay_out(tmp_path, "a/x/1.wav", "b/x/1.wav", "year=2/x/1.wav")
    found = listed(f"Val={tmp_path}/a", tmp_path / "b", tmp_path / "year=2")
    expected = {"validation/x/1.wav": "validation", "1/x/1.wav": None, "2/x/1.wav": None}
    assert found.kept("split") == expected
    twice = listed(f"train={tmp_path}/a", f"train={tmp_path}/b")
    assert list(twice.kept("split")) == ["train/0/x/1.wav", "train/1/x/1.wav"]


def test_kind_goes_by_content_and_a_mix_needs_a_choice(tmp_path):
    lay_out(tmp_path, "x/a.wav")
    (tmp_path / "x/a.wav").rename(tmp_path / "x/a.jpg")
    assert listed(tmp_path).kind == "audio"
    lay_out(tmp_path, "y/b.png")
    with pytest.raises(UsageError, match=r"x/a.jpg.*y/b.png.*source.kind=audio"):
        listed(tmp_path)
    assert listed(tmp_path, source={"kind": "audio"}).kind == "audio"


@pytest.mark.parametrize(
    ("names", "sections", "status", "words"),
    [
        ([], {}, 1, "empty"),
        (["notes.txt"], {}, 1, "no audio or images"),
        (["photos.zip"], {}, 1, "no zip or tar"),
        (["photos.7z"], {}, 2, "Only zips and tars"),
        (["a.wav"], {"source": {"kind": "image"}}, 1, "source.kind"),
        (["a.wav"], {"source": {"exclude": ["*"]}}, 1, "source.exclude"),
        (["a.wav"], {"source": {"pattern": "{label}/{_}.wav"}}, 1, "a.wav.*source.pattern"),
        (["a.wav"], {"source": {"pattern": "{label.wav"}}, 2, "unmatched brace"),
        (["a.wav"], {"source": {"root": "."}}, 2, "no source is a table"),
        (["a.wav"], {"columns": {"path": "file"}}, 2, "no source is a table"),
        (["x/a.wav"], {"columns": {"group": "speaker"}}, 2, '"speaker".*"path", "label", "stem"'),
    ],
)
def test_a_hopeless_folder_gets_one_message(tmp_path, names, sections, status, words):
    with pytest.raises(BuildError, match=words) as raised:
        listed(lay_out(tmp_path, *names), **sections)
    assert raised.value.exit_status == status


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("nowhere", "does not exist"),
        ("a.wav", "single audio"),
        ("a b=.", "split"),
    ],
)
def test_a_source_that_is_no_folder_or_table(tmp_path, monkeypatch, source, words):
    monkeypatch.chdir(lay_out(tmp_path, "a.wav"))
    with pytest.raises(UsageError, match=words):
        listed(source)


def test_sample_is_seeded_and_covers_rare_classes(tmp_path):
    lay_out(tmp_path, *(f"cat/{n}.wav" for n in range(50)), "owl/a.wav", "LICENSE")
    found = pickle.loads(pickle.dumps(survey([str(tmp_path)], Recipe(), "")))
    first, again, other = (sample(found, Recipe(seed=seed), 5) for seed in (1, 1, 2))
    assert [item.label for item in first] == ["cat"] * 4 + ["owl"]
    assert first == again != other


def test_folders_and_csv_need_no_heavy_library(tmp_path):
    (lay_out(tmp_path, "x/a.wav") / "t.csv").write_text("path\nx/a.wav\n")
    code = (
        "import sys; from beam_jobs import sources; from beam_jobs.recipe import Recipe;"
        "sources.survey(sys.argv[1:], Recipe(), '');"
        "print({'numpy', 'pyarrow', 'openpyxl', 'apache_beam'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, tmp_path, tmp_path / "t.csv"]
    assert subprocess.check_output(command, text=True).strip() == "set()"


def test_a_folder_is_listed_under_its_own_name_and_not_a_shortcut(tmp_path):
    lay_out(tmp_path, "cat/real/a.jpg")
    (tmp_path / "cat" / "alias").symlink_to("real")
    found = listed(tmp_path)
    assert found.kept("label") == {"cat/real/a.jpg": "cat"}
    assert "alias/ is a link" in found.said()


@pytest.mark.parametrize(
    ("folders", "remedy"),
    [
        (("seg_train/cat", "seg_test/cat"), '"{split}/{label}/**/*"'),
        (("fold1", "fold2"), '"{split}/*"'),
        (("images", "masks"), '"masks/{stem}.png"'),
        (("train/img", "train/gt", "val/img"), '"{split}/gt/{stem}.png"'),
        (("mask", "no_mask"), None),
        (("contest", "valley"), None),
    ],
)
def test_folders_that_are_unlikely_classes_get_a_warning(tmp_path, folders, remedy):
    warned = listed(lay_out(tmp_path, *(f"{name}/a.png" for name in folders))).said("warning")
    assert remedy in warned if remedy else not warned
