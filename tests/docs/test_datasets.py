"""Runs the guide's recipes for well-known datasets over generated media, laid out as each is.

Where the first rows of a dataset's real table are at hand, the recipe runs on those too, unedited.
"""

import csv
import json
import re
import shlex
import sys
import tomllib
import wave
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from readers import open_dataset
from readers.format.example import decode_example
from readers.format.framing import read_records
from tests.building import quick_build
from tests.docs.pages import fenced, sections
from tests.files import ROOT, shardwright

SECTION = sections("guide.md")["Well-known datasets"]
ROWS = {
    title: (sources.split(), "\n".join(re.findall("`(.*?)`", keys)))
    for title, sources, keys in re.findall(r"^\| (.*?) \| `(.*?)` \| (.*) \|$", SECTION, re.M)
}


def make(path, seconds=0.1):
    """Media of its own for each name. Audio is a WAV under any name, as content decides."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(zlib.crc32(str(path).encode()))
    if path.suffix.lower() in (".jpg", ".jpeg", ".png"):
        Image.fromarray(rng.integers(0, 256, (24, 32, 3), np.uint8)).save(path)
        return
    rate_hz = 8000 if seconds < 1 else 1000
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate_hz, 0, "NONE", ""))
        file.writeframes(rng.integers(-9000, 9000, int(seconds * rate_hz), np.int16).tobytes())


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode())
    return text.splitlines()


# Each function lays a dataset out, and returns what each record must hold, by its source.


def speech_commands(_):
    expected = {
        f"{word}/{speaker}_nohash_0.wav": {"label": word, "split": split}
        for word in ("no", "yes")
        for speaker, split in (("0a", "train"), ("1b", "validation"), ("2c", "test"))
    }
    for name in [*expected, "_background_noise_/pink_noise.wav"]:
        make(f"speech_commands/{name}")
    put("speech_commands/LICENSE", "A licence.")
    put("speech_commands/validation_list.txt", "no/1b_nohash_0.wav\nyes/1b_nohash_0.wav\n")
    put("speech_commands/testing_list.txt", "no/2c_nohash_0.wav\nyes/2c_nohash_0.wav\n")
    return expected


def speech_commands_list(table):
    lines = put("speech_commands/testing_list.txt", table or "go/a_nohash_0.wav\nup/b_nohash_1.wav")
    for name in lines:
        make(f"speech_commands/{name}")
    return {name: {"label": name.split("/")[0], "split": "test"} for name in lines}


def esc50(table):
    own = "filename,fold,target,category\n1-7-A-0.wav,1,0,dog\n2-8-A-1.wav,2,1,rooster\n"
    rows = list(csv.DictReader(put("ESC-50/meta/esc50.csv", table or own)))
    for row in rows:
        make(f"ESC-50/audio/{row['filename']}")
    return {r["filename"]: {"label": r["category"], "split": f"fold{r['fold']}"} for r in rows}


def urban_sound(table):
    own = "slice_file_name,start,end,fold,classID,class\n1.wav,50,54,5,3,bark\n2.wav,0,4,10,8,siren"
    rows = csv.DictReader(put("UrbanSound8K/metadata/UrbanSound8K.csv", table or own))
    expected = {
        f"fold{r['fold']}/{r['slice_file_name']}": {
            "label": r["class"],
            "split": f"fold{r['fold']}",
        }
        for r in rows
    }
    for name in expected:
        make(f"UrbanSound8K/audio/{name}")
    return expected


def common_voice(table):
    sentences = ['"Tak, to ja."', "Nie, dziękuję.", '"Otwarty cudzysłów', 'i zamknięty"']
    own = "client_id\tpath\tsentence\n"
    own += "".join(f"s{n}\t{n}.mp3\t{text}\n" for n, text in enumerate(sentences))
    lines = put("pl/validated.tsv", table or own)
    rows = list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))
    for row in rows:
        make(f"pl/clips/{row['path']}")
    return {row["path"]: {"sentence": row["sentence"]} for row in rows}


def lj_speech(table):
    own = "".join(f'LJ9-{n}|A "{n}", then|A "number {n}", then\n' for n in range(4))
    rows = [line.split("|") for line in put("LJSpeech-1.1/metadata.csv", table or own)]
    for row in rows:
        make(f"LJSpeech-1.1/wavs/{row[0]}.wav")
    return {f"{row[0]}.wav": {"2": row[2]} for row in rows}


def fsd50k(table):
    own = 'fname,labels,split\n11,"Guitar,Music",train\n12,Bark,val\n'
    rows = list(csv.DictReader(put("FSD50K.ground_truth/dev.csv", table or own)))
    for row in rows:
        make(f"FSD50K.dev_audio/{row['fname']}.wav")
    splits = {"train": "train", "val": "validation"}
    return {
        f"{r['fname']}.wav": {"labels": set(r["labels"].split(",")), "split": splits[r["split"]]}
        for r in rows
    }


def audioset(table):
    own = (
        "# Made today\n# a=1, b=2, c=3, d=4\n# YTID, start_seconds, end_seconds, positive_labels\n"
    )
    own += '-ab, 0.000, 10.000, "/m/1,/m/2"\n_cd, 30.000, 40.000, "/m/2"\n'
    lines = put("audioset/eval_segments.csv", table or own)
    expected = {}
    for name, start, end, labels in csv.reader(lines[3:], skipinitialspace=True):
        make(f"audioset/audio/{name}.wav", float(end) + 1)
        expected[f"{name}.wav#t={float(start):g},{float(end):g}"] = {
            "labels": set(labels.split(",")),
            "frames": round((float(end) - float(start)) * 16000),
        }
    return expected


def audio_folder(table):
    own = "file_name,transcription\na.mp3,żółw\nb.mp3,jeż\n"
    rows = list(csv.DictReader(put("audio_folder/metadata.csv", table or own)))
    for row in rows:
        make(f"audio_folder/{row['file_name']}")
    return {r["file_name"]: {"transcription": r["transcription"], "split": "train"} for r in rows}


def image_folder(table):
    own = "".join(
        json.dumps({"file_name": f"{n}.jpg", "objects": {"category": [n % 2, 2, 2]}}) + "\n"
        for n in range(4)
    )
    rows = [json.loads(line) for line in put("image_folder/metadata.jsonl", table or own)]
    for row in rows:
        make(f"image_folder/{row['file_name']}")
    return {r["file_name"]: {"labels": set(map(str, r["objects"]["category"]))} for r in rows}


def kaggle(_):
    breeds = {f"{n:04x}": ("pug", "husky")[n % 2] for n in range(20)}
    put("dog-breeds/train.csv", "id,breed\n" + "".join(f"{k},{v}\n" for k, v in breeds.items()))
    for name in [*(f"train/{name}" for name in breeds), "test/a", "test/b"]:
        make(f"dog-breeds/{name}.jpg")
    unlabelled = {f"test/{name}.jpg": {"label": None, "split": "test"} for name in "ab"}
    return {f"train/train/{k}.jpg": {"label": v} for k, v in breeds.items()} | unlabelled


def imagenet(_):
    expected, table = {}, "ImageId,PredictionString\n"
    for n, label in enumerate(("n01440764", "n01443537")):
        make(f"imagenet/ILSVRC/Data/CLS-LOC/train/{label}/{label}_1.JPEG")
        make(f"imagenet/ILSVRC/Data/CLS-LOC/val/ILSVRC2012_val_{n:08}.JPEG")
        table += f"ILSVRC2012_val_{n:08},{label} 1 2 30 40 {label} 5 6 70 80 \n"
        expected[f"train/{label}/{label}_1.JPEG"] = {"label": label, "split": "train"}
        expected[f"validation/ILSVRC2012_val_{n:08}.JPEG"] = {"label": label, "split": "validation"}
    put("imagenet/LOC_val_solution.csv", table)
    return expected


def camvid(_):
    expected = {}
    for n, (folder, split) in enumerate([("train",) * 2, ("val", "validation"), ("test",) * 2]):
        make(f"CamVid/{folder}/frame.png")
        put(f"CamVid/{folder}.txt", f"/SegNet/CamVid/{folder}/frame.png")
        mask = np.random.default_rng(n).integers(0, 12, (24, 32), np.uint8)
        Path(f"CamVid/{folder}annot").mkdir()
        Image.fromarray(mask).save(f"CamVid/{folder}annot/frame.png")
        expected[f"{folder}/frame.png"] = {"split": split, "mask": mask.tolist()}
    return expected


DATASETS = {
    "Speech Commands, one list": (speech_commands_list, "speech_commands_testing_list.txt"),
    "ESC-50": (esc50, "esc50.csv"),
    "UrbanSound8K": (urban_sound, "UrbanSound8K.csv"),
    "Common Voice": (common_voice, "common_voice_validated.tsv"),
    "LJSpeech": (lj_speech, "ljspeech_metadata.csv"),
    "FSD50K": (fsd50k, "fsd50k_dev.csv"),
    "AudioSet": (audioset, "audioset_eval_segments.csv"),
    "Hugging Face audio folder": (audio_folder, "hf_metadata.csv"),
    "Hugging Face image folder": (image_folder, "hf_metadata.jsonl"),
    "Kaggle": (kaggle, None),
    "ImageNet": (imagenet, None),
    "CamVid": (camvid, None),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def save_modules(text):
    for code in fenced(text, "python"):
        put(code.split()[1], code)


def build_in_process(title):
    sources, recipe = ROWS[title]
    save_modules(SECTION)
    quick_build(sources, "out", tomllib.loads(recipe))


def stored(name, record, classes):
    if name == "label":
        return classes[record["label"][0]] if record["label"][0] >= 0 else None
    if name == "labels":
        return {classes[n] for n in record["labels"]}
    if name == "frames":
        return len(record["audio"][0]) // 2
    if name == "mask":
        Path("mask.png").write_bytes(record["mask"][0])
        return np.asarray(Image.open("mask.png")).tolist()
    return record[name][0].decode()


def check(expected):
    classes, found = open_dataset("out").classes, {}
    for shard in Path("out").glob("*.tfrecord"):
        with shard.open("rb") as file:
            for record in map(decode_example, read_records(file, shard.name)):
                record["split"] = [shard.name.split("-")[0].encode()]
                source = record["source"][0].decode()
                found[source] = {n: stored(n, record, classes) for n in expected.get(source, ())}
    assert found == expected


def test_every_row_is_run():
    assert set(ROWS) == set(DATASETS)


@pytest.mark.parametrize("title", DATASETS)
def test_recipe_gives_the_records_that_the_dataset_describes(title):
    expected = DATASETS[title][0](None)
    build_in_process(title)
    check(expected)


@pytest.mark.parametrize("title", [title for title, (_, table) in DATASETS.items() if table])
def test_recipe_reads_the_real_table_unedited(title, shared_data):
    lay_out, table = DATASETS[title]
    expected = lay_out((shared_data / "manifests" / table).read_bytes().decode())
    build_in_process(title)
    check(expected)


def test_esc50_is_normalised_without_the_fold_that_is_scored():
    header = "filename,fold,category\n"
    esc50(header + "".join(f"{n}.wav,{n % 5 + 1},{'ab'[n % 2]}\n" for n in range(10)))
    with wave.open("ESC-50/audio/4.wav", "wb") as file:  # Of fold5, and unlike all the others.
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.random.default_rng(0).integers(20000, 30000, 800, np.int16).tobytes())
    build_in_process("ESC-50")
    train, held = open_dataset("out").fold(5, 4)
    training = next(train.batches("train", 128, normalize=True))["audio"]
    scored = next(held.batches("validation", 128, normalize=True))["audio"]
    assert (len(training), len(scored)) == (8, 2)
    assert (np.mean(training), np.std(training)) == pytest.approx((0, 1), abs=1e-3)
    assert np.mean(scored) > 1


@pytest.mark.slow
def test_a_recipe_that_a_release_printed_still_works():
    expected = speech_commands(None)
    page = (ROOT / "tests/docs/released_recipe.md").read_text()
    put("recipe.toml", *fenced(page, "toml"))
    save_modules(page)
    done = shardwright(*shlex.split(*fenced(page, "sh"))[1:])
    assert done.returncode == 0, done.stderr
    check(expected)
