"""Each task of the guide runs as written. `test_dataflow.py` runs the one for a cluster."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.docs.pages import fenced, sections
from tests.files import class_folders, shardwright, write_clip, write_photo

SECTIONS = sections("guide.md")
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(title):
    """Runs the section's commands and then its Python, and returns the names that this made."""
    for command in fenced(SECTIONS[title], "sh"):
        program, *arguments = shlex.split(command)
        done = shardwright(*arguments)
        assert (program, done.returncode) == ("shardwright", 0), done.stderr
    exec("\n".join(fenced(SECTIONS[title], "python")), names := {})
    return names


def test_classify_sounds():
    class_folders(Path("clips"), {"no": 20, "yes": 10})
    names = follow("Classify sounds")
    assert names["model"].input_shape[1:] == (98, 64)
    assert np.isfinite(names["model"].history.history["val_loss"]).tolist() == [True, True]


def test_classify_photos():
    shutil.make_archive("photos", "zip", class_folders(Path("in"), {"cat": 20, "dog": 10}, ".jpg"))
    names = follow("Classify photos")
    assert names["images"].shape == (32, 224, 224, 3)
    assert np.bincount(names["labels"]).tolist() == [16, 16]


def test_detect_objects():
    box = {"category_id": 7, "bbox": [10, 0, 20, 10]}
    coco = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 40, "height": 20} for n in range(4)],
        "annotations": [box | {"id": n, "image_id": n} for n in range(4)],
        "categories": [{"id": 7, "name": "kite"}],
    }
    for number in range(4):
        write_photo(Path(f"coco/train2017/{number}.jpg"), number, (40, 20))
    Path("coco/annotations").mkdir()
    Path("coco/annotations/instances_train2017.json").write_text(json.dumps(coco))
    batch = follow("Detect objects")["batch"]
    # Eight times the size, below a border of 80, and its own mirror image.
    assert batch["boxes"] == pytest.approx(np.tile([80, 80, 240, 160], (4, 1, 1)))
    assert batch["box_labels"].tolist() == [[0]] * 4


def test_segment_images():
    Path("scenes/masks").mkdir(parents=True)
    for number in range(10):
        write_photo(Path(f"scenes/images/{number}.jpg"), number, (32, 32))
        mask = np.tile(np.uint8([0, 0, 1, 255]).repeat(8), (32, 1))
        Image.fromarray(mask).save(f"scenes/masks/{number}.png")
    batch = follow("Segment images")["batch"]
    assert batch["mask"].shape == (8, 128, 128)
    assert batch["mask"][0, 0, 16::32].tolist() == [0, 0, 1, 255]
    assert batch["weight"][0, 0, 16::32] == pytest.approx([0.75, 0.75, 1.5, 0])


def test_recognise_speech():
    chapter = Path("LibriSpeech/train-clean-100/19/198")
    said = {800 + number: f"CHAPTER {number}" for number in range(4)}
    for frames in said:  # A WAV under any name will do, as content decides.
        write_clip(chapter / f"19-198-{frames:04}.flac", frames, frames)
    lines = [f"19-198-{frames:04} {text}\n" for frames, text in said.items()]
    (chapter / "19-198.trans.txt").write_text("".join(lines))
    batch = follow("Recognise speech")["batch"]
    assert dict(zip(batch["audio_length"], batch["text"], strict=True)) == said


def test_rebalance_existing_shards():
    import tensorflow as tf

    class_folders(Path("in"), {"cat": 30, "dog": 10}, ".jpg")
    Path("skewed").mkdir()
    with tf.io.TFRecordWriter("skewed/photos.tfrecord") as writer:
        for path in sorted(Path("in").glob("*/*")):
            example = tf.train.Example()
            keys = example.features.feature
            keys["image/encoded"].bytes_list.value.append(path.read_bytes())
            keys["image/class/text"].bytes_list.value.append(path.parent.name.encode())
            writer.write(example.SerializeToString())
    assert np.bincount(follow("Rebalance existing shards")["batch"]["label"]).tolist() == [8, 8]


def test_build_from_python():
    class_folders(Path("clips"), {"no": 20, "yes": 10})
    data = follow("Build from Python")["data"]
    assert data.class_counts("train") == [16, 8]
    assert data.examples("train")[0]["audio"].shape == (16000,)
