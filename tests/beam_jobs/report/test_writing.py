import html
import io
import re
import shutil
import textwrap
import tomllib
import wave

import numpy as np
import pytest
from PIL import Image

from beam_jobs import Recipe
from beam_jobs.cli import summary
from beam_jobs.media.audio import figure as drawing
from beam_jobs.report import pages, writing
from beam_jobs.report.redaction import Redactor
from beam_jobs.steps import plan
from readers import open_dataset
from tests.beam_jobs.report import datasets
from tests.beam_jobs.report.datasets import GAIN, figures, section, stored_audio, wav_samples
from tests.building import quick_build
from tests.files import class_folders, write_clip


@pytest.fixture(autouse=True)
def nothing_is_left_out(caplog, request):
    """The report hides its own failures from a build, so the tests must look for them."""
    caplog.set_level("INFO", "beam_jobs")
    yield
    assert bool(caplog.get_records("call")) == ("failure" in request.node.name)


def report_of(source, out, recipe=None, **options):
    quick_build(source, out, recipe, **options)
    return (out / "report.html").read_text("utf-8")


def test_it_opens_with_the_problems_and_shows_each_pair(tmp_path):
    page = report_of(datasets.odd_clips(tmp_path), tmp_path / "out")
    assert page.index('id="attention"') < page.index('id="inputs"')
    topics = re.findall(r'class="warning"><b>(.*?)</b>', section(page, "attention"))
    assert {"Leak", "Conflict", "Rejected"} <= set(topics)
    shown = figures(section(page, "pairs"))
    names = ["leak.wav", "00.wav", "06.wav", "conflict.wav", 'twin"><b>.wav', "07.wav"]
    assert [title for title, *_ in shown] == names
    for title, _, sound in shown:
        assert wav_samples(sound) == wav_samples((tmp_path / title).read_bytes())
    assert "<script>alert" not in page
    assert '"><b>.wav' not in page


def test_equal_inputs_that_both_stay_are_shown_too(tmp_path):
    source = class_folders(tmp_path / "in", {"a": 6, "b": 6})
    shutil.copy(source / "a/00001.wav", source / "b/same.wav")
    page = report_of(source, tmp_path / "out", {"source": {"duplicates": "keep"}})
    assert [title for title, *_ in figures(section(page, "pairs"))] == ["a/00001.wav", "b/same.wav"]


def test_the_copies_are_those_in_the_shards(tmp_path):
    source = class_folders(tmp_path / "in", {"a": 8, "b": 8}, frames=4000)
    recipe = {"augment": GAIN, "audio": {"window_s": 0.125}}
    strips = section(report_of(source, tmp_path / "out", recipe), "augmented").split("<h4>")[1:]
    stored = stored_audio(tmp_path / "out")
    assert len(strips) == 3
    for strip in strips:
        name = strip.partition(" <small>")[0]
        sounds = [wav_samples(sound) for *_, sound in figures(strip)]
        assert sounds == [stored[name, copy] for copy in range(3)]


def test_it_is_the_same_from_any_folder_and_names_none(tmp_path):
    made = []
    for name in ("one place", "elsewhere/deeper"):
        table = datasets.odd_clips(root := tmp_path / name)
        recipe = {"source": {"root": f"{root}/."}, "augment": GAIN}
        made.append(report_of(table, root / "out", recipe))
    assert made[0] == made[1]
    assert "gone.wav" in made[0]
    assert tmp_path.name not in made[0]


def test_the_order_of_the_inputs_does_not_change_it(tmp_path):
    source = datasets.photos(tmp_path / "in")
    rows = [{"path": str(p), "label": p.parent.name} for p in sorted(source.glob("*/*"))]
    recipe = {"augment": {"mirror": True}}
    page = report_of(rows, tmp_path / "a", recipe)
    assert page == report_of(rows[::-1], tmp_path / "b", recipe)
    assert 'id="pairs-near"' in page


def test_an_update_shows_examples_from_the_old_shards(tmp_path):
    source = class_folders(tmp_path / "in", {"a": 8, "b": 8})
    quick_build(source, tmp_path / "out")
    write_clip(source / "a/new.wav", 99)
    shown = figures(report_of(source, tmp_path / "out", update=True))
    assert len(shown) == 12
    for title, _, sound in shown:
        assert wav_samples(sound) == wav_samples((source / title).read_bytes())


def test_the_recipe_reads_back_and_the_code_runs(tmp_path):
    source = class_folders(tmp_path / "in", {"a": 8, "b": 8})
    recipe = {"augment": GAIN, "balance": {"strategy": "oversample", "target": {"a": 1, "b": 2}}}
    page = report_of(source, tmp_path / "out", recipe)
    text = html.unescape(re.search(r'<pre id="recipe">(.*?)</pre>', page, re.DOTALL)[1])
    assert Recipe.from_dict(tomllib.loads(text)) == Recipe.from_dict(recipe)
    code = re.search(r'<pre id="code">(.*?)</pre>', page, re.DOTALL)[1]
    code = re.sub("<span.*?</span>", repr(str(tmp_path / "out")), code)
    exec(html.unescape(code), names := {})
    assert next(iter(names["batches"]))["audio"].shape == (32, 800)


def test_secrets_stay_off_the_page():
    text = pages.recipe_text(
        {
            "source": {"root": "s3://me:hunter2@bucket/clips?signature=hunter2"},
            "augment": {"ops": [{"op": "mine:denoise", "api_key": "hunter2", "level": "high"}]},
        }
    )
    assert "hunter2" not in text
    assert all(word in text for word in ("clips", "mine:denoise", "high"))
    assert Redactor().text("no file: s3://me:hunter2@b/x/a.wav") == "no file: …/a.wav"


def test_a_mask_tints_its_classes_and_not_what_is_ignored(tmp_path):
    source, recipe = datasets.masked(tmp_path / "in")
    examples = section(report_of(source, tmp_path / "out", recipe), "examples")
    road = re.search(r'background:#(\w{6})"></i>road', examples)[1]
    title, picture, _ = figures(examples)[0]
    grey = 100 + int(title.removeprefix("images/")[0])
    image = Image.open(io.BytesIO(picture))
    left, right = (image.getpixel((image.width * x // 4, image.height // 2)) for x in (1, 3))
    assert left == pytest.approx([(grey + part) / 2 for part in bytes.fromhex(road)], abs=5)
    assert right == pytest.approx([grey] * 3, abs=3)


@pytest.mark.parametrize("rate_hz", [2000, 16000, 96000])
def test_a_rising_tone_rises_in_its_spectrogram_and_plays_for_as_long(rate_hz):
    seconds = np.arange(rate_hz) / rate_hz
    tone = 9000 * np.sin(np.pi * 0.4 * rate_hz * seconds**2)
    recipe = Recipe(audio={"sample_rate_hz": rate_hz})
    figure = drawing.draw_audio({"audio": tone.astype("<i2").tobytes()}, recipe)
    ((_, picture, sound),) = figures(
        f'<figure class=""{figure.picture}""{figure.sound}"<span></span></figure>'
    )
    rows = np.asarray(Image.open(io.BytesIO(picture)).convert("L")).argmax(axis=0)
    assert rows[10] > rows[len(rows) // 2] > rows[-10]
    with wave.open(io.BytesIO(sound)) as file:
        assert file.getnframes() == file.getframerate() >= 8000


def test_long_clips_stay_under_five_megabytes(tmp_path):
    source = class_folders(tmp_path / "in", dict.fromkeys("abcdefghij", 3), frames=16000 * 7)
    page = report_of(source, tmp_path / "out", {"augment": GAIN})
    assert 3e6 < len(page.encode()) < 5e6
    assert section(page, "examples").count("<h4>") == 10
    assert "first 5 of 7.0 s" in page


def test_21000_classes_stay_under_five_megabytes_and_can_be_searched(tmp_path):
    page = report_of(datasets.many_classes(21_000), tmp_path / "out")
    assert len(page.encode()) < 2e6
    assert len(set(re.findall(r"Genus species \d+", page))) == 21_000
    assert page.count("<tr data-id") == 24


ODD = {
    "one clip": (1, {}, {"split": {"validation": 0, "test": 0}}),
    "one frame": (12, {"frames": 1}, {"audio": {"log_mel": {}}}),
    "no labels": (12, {}, {"columns": {"label": False}}),
    "stereo floats": (12, {}, {"audio": {"channels": 2, "encoding": "float32"}}),
    "no originals": (12, {}, {"augment": GAIN | {"keep_original": False}}),
    "many shards": (140, {"frames": 20}, {"shards": {"count": 110, "compression": "gzip"}}),
    "absent classes": (12, {}, {"source": {"classes": ["z" * 5000, "a", "\x1b[31m"]}}),
    "a line": (12, {"suffix": ".png", "size_px": (900, 1)}, {"image": {"channels": 1}}),
    "raw": (12, {"suffix": ".png"}, {"image": {"encoding": "raw"}, "augment": {"mirror": True}}),
}


@pytest.mark.parametrize(("count", "options", "recipe"), ODD.values(), ids=ODD)
def test_an_odd_dataset_gets_a_whole_report(tmp_path, count, options, recipe):
    source = class_folders(tmp_path / "in", {"a": count}, **options)
    page = report_of(source, tmp_path / "out", recipe)
    assert figures(section(page, "examples"))
    assert "\x1b" not in page


def test_several_labels_and_hundreds_of_splits(tmp_path):
    rows = [
        {"path": row["path"], "data": row["data"], "labels": ["x", "y"][: n % 3], "split": f"s{n}"}
        for n, row in enumerate(datasets.many_classes(100))
    ]
    page = report_of(rows, tmp_path / "out")
    assert re.findall("<h4>(.*?) <", section(page, "examples")) == ["x", "y"]


@pytest.mark.parametrize(
    ("module", "name", "left"),
    [
        (drawing, "draw_audio", "6 figures of this page could not be drawn"),
        (plan, "choose", 'id="class-table"'),
        (writing, "shard_charts", "could not be drawn"),
    ],
)
def test_a_failure_of_the_report_does_not_fail_the_build(tmp_path, monkeypatch, module, name, left):
    monkeypatch.setattr(module, name, lambda *_: 1 / 0)
    assert left in report_of(class_folders(tmp_path / "in", {"a": 12}), tmp_path / "out")


def test_names_that_swell_when_escaped_leave_it_under_five_megabytes(tmp_path):
    rows = list(datasets.many_classes(3000))
    for row in rows:
        row["label"] += "<&>'" * 100
    page = report_of(rows, tmp_path / "out")
    assert len(page.encode()) < 5e6
    assert page.count("<tr data-id") == 24


def test_no_folder_above_any_source_is_named_whatever_its_name(tmp_path):
    tables = [datasets.odd_clips(tmp_path / f"Private, no. {n} (copy)" / "set") for n in range(2)]
    for table in tables:
        write_clip(table.with_name("unlisted.wav"), 77)
    page = report_of(tables, tmp_path / "out", {"source": {"duplicates": "keep"}})
    assert "gone.wav" in page
    assert "Private" not in page


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/home/A. B (2)/clips holds a table", "…/clips holds a table"),
        ("/home/A. B (2)/clips/cat/a.wav is gone", "…/cat/a.wav is gone"),
        ("/home/A. B (2)/meta/t.csv: line 2", "…/t.csv: line 2"),
        ("no such file: /My Drive/old clips/a.wav", "no such file: …/a.wav"),
        ("/mnt/x and cat/a.wav", "…/x and cat/a.wav"),
        ("test lacks '/m/09x0r'", "test lacks '/m/09x0r'"),
    ],
)
def test_folders_are_cut_and_labels_are_not(text, shown):
    assert Redactor(["/home/A. B (2)/clips"], ["/m/09x0r"]).text(text) == shown


def test_rejections_and_leaks_come_with_a_remedy(tmp_path):
    attention = section(report_of(datasets.odd_clips(tmp_path), tmp_path / "out"), "attention")
    messages = dict(re.findall("<b>(.*?)</b><span>(.*?)</span>", attention))
    assert "source.exclude" in messages["Rejected"]
    assert "Remove" in messages["Leak"]


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_the_report_and_the_terminal_train_on_all_folds_but_the_last(tmp_path, compression):
    splits = "fold1", "fold2", "fold10", "fold10", "fold10", "test", "test"
    rows = [row | {"split": splits[n % 7]} for n, row in enumerate(datasets.many_classes(1))]
    page = report_of(rows, tmp_path, {"shards": {"compression": compression}})
    code = re.search('<pre id="code">(.*?)</pre>', page, re.DOTALL)[1]
    code = html.unescape(re.sub("<span.*?</span>", repr(str(tmp_path)), code))
    data = open_dataset(tmp_path)
    printed = summary.of_build(data.manifest, str(tmp_path), 1, None).partition("Read it:")[2]
    for lines in (code, textwrap.dedent(printed)):
        exec(lines, names := {})
        labels = [b["label"] if isinstance(b, dict) else b[1] for b in names["batches"]]
        assert sum(map(len, labels)) == data.num_examples(["fold1", "fold2"])
        assert names["held"].num_examples("validation") == data.num_examples("fold10")


def test_an_unlabelled_dataset_has_no_figures_of_classes(tmp_path):
    source = class_folders(tmp_path / "in", {"a": 12})
    page = report_of(source, tmp_path / "out", {"columns": {"label": False}})
    assert "Unlabelled" in page
    assert "Imbalance" not in page
