"""The committed datasets of format 2 open by every path, and hold what went into them."""

import json
import shutil
import wave

import numpy as np
import pytest
from PIL import Image

from readers import open_dataset
from readers.verify import verify
from tests.building import quick_build
from tests.files import ROOT, manifest_of
from tests.test_format_1 import number_of, pixels, scrambled, unbatched

FOLDER = ROOT / "tests" / "format_2"
COUNT = 6
USUAL = {"shards": {"count": 1}, "split": {"validation": 0.3, "test": 0}}
OBJECTS = {"source": {"format": "coco"}, "boxes": {"keypoints": True, "instances": True}}
RECIPES = {
    "boxes": USUAL | OBJECTS,
    "model_garden": USUAL | OBJECTS | {"shards": {"count": 1, "keys": "model_garden"}},
    "events": USUAL | {"columns": {"events": "{stem}.txt"}, "audio": {"sample_rate_hz": 8000}},
    "pair": USUAL | {"columns": {"pair": "large/{stem}.png"}},
    "deep": USUAL | {"image": {"dtype": "uint16"}},
}


def content(kind, n):
    """The features of an example. It has up to two boxes or events."""
    labels = [(n + at) % 2 for at in range(n % 3)]
    if kind == "deep":
        return {"image": scrambled(n, 12 * 16 * 5, 65536).astype(np.uint16).reshape(12, 16, 5)}
    if kind == "pair":
        return {"image": pixels(n), "pair": pixels(n + COUNT).repeat(2, 0).repeat(2, 1)}
    if kind == "events":
        events = [[at / 32, (at + 2) / 32] for at in range(len(labels))]
        audio = (scrambled(n, 800, 20000) - 10000) / 32768
        return {"audio": audio, "events": events, "event_labels": labels}
    boxes = [[n + 4 * at, 3, n + 4 * at + 4, 9] for at in range(len(labels))]
    instances = np.zeros((len(boxes), 12, 16), bool)
    for mask, (left, top, right, bottom) in zip(instances, boxes, strict=True):
        mask[top:bottom, left:right] = True
    return {
        "image": pixels(n),
        "boxes": boxes,
        "box_labels": labels,
        "box_crowd": [at == 1 for at in range(len(boxes))],
        "keypoints": [[[box[0] + 1, 6, 2], [0, 0, 0]] for box in boxes],
        "instances": instances,
    }


def write_source(kind, folder):
    """The folder that the dataset was built from."""
    folder.mkdir()
    examples = [content(kind, n) for n in range(COUNT)]
    for n, example in enumerate(examples):
        if kind == "deep":
            np.save(folder / f"{n}.npy", example["image"])
        elif kind == "events":
            with wave.open(str(folder / f"{n}.wav"), "wb") as file:
                file.setparams((1, 2, 8000, 0, "NONE", ""))
                file.writeframes((example["audio"] * 32768).astype("<i2").tobytes())
            rows = zip(example["events"], example["event_labels"], strict=True)
            lines = (f"{start}\t{end}\t{'ab'[label]}\n" for (start, end), label in rows)
            (folder / f"{n}.txt").write_text("".join(lines))
        else:
            Image.fromarray(example["image"]).save(folder / f"{n}.png")
        if kind == "pair":
            (folder / "large").mkdir(exist_ok=True)
            Image.fromarray(example["pair"]).save(folder / f"large/{n}.png")
    if "boxes" in examples[0]:
        (folder / "instances.json").write_text(json.dumps(as_coco(examples)))
    return folder


def as_coco(examples):
    annotations = [
        {
            "image_id": n,
            "category_id": example["box_labels"][at],
            "bbox": [left, top, right - left, bottom - top],
            "iscrowd": int(example["box_crowd"][at]),
            "keypoints": np.ravel(example["keypoints"][at]).tolist(),
            "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
        }
        for n, example in enumerate(examples)
        for at, (left, top, right, bottom) in enumerate(example["boxes"])
    ]
    return {
        "images": [{"id": n, "file_name": f"{n}.png"} for n in range(len(examples))],
        "annotations": annotations,
        "categories": [{"id": n, "name": "ab"[n], "keypoints": ["left", "right"]} for n in (0, 1)],
    }


@pytest.mark.parametrize("way", ["interleave", "indexed", "batches", "examples"])
@pytest.mark.parametrize("kind", RECIPES)
def test_every_example_is_delivered(kind, way):
    data, names = open_dataset(FOLDER / kind), ["source", *content(kind, 0)]
    if way == "examples":
        indexed = data.examples(data.splits, features=names)
        examples = [indexed[at] for at in range(len(indexed))]
    elif way == "batches":
        examples = unbatched(data.batches(data.splits, 4, features=names))
    else:
        examples = unbatched(data.tf_dataset(data.splits, 4, features=names, order=way))
    assert sorted(number_of(example["source"]) for example in examples) == list(range(COUNT))
    for example in examples:
        n = number_of(example["source"])
        count = example.get("boxes_length", example.get("events_length"))
        for name, expected in content(kind, n).items():
            found = example[name] if name in ("image", "audio", "pair") else example[name][:count]
            assert np.ravel(found) == pytest.approx(np.ravel(expected), abs=1e-5), (n, name)


@pytest.mark.parametrize("kind", RECIPES)
def test_it_verifies_and_an_update_keeps_its_splits(kind, tmp_path):
    def sources(folder):
        data = open_dataset(folder)
        return {
            split: sorted(
                number_of(e["source"]) for e in unbatched(data.batches(split, 8, features="source"))
            )
            for split in data.splits
        }

    assert manifest_of(FOLDER / kind)["format_version"] == 2
    assert verify(str(FOLDER / kind)) == []
    out = shutil.copytree(FOLDER / kind, tmp_path / "out")
    source = write_source(kind, tmp_path / "source")
    quick_build(source, out, RECIPES[kind] | {"seed": 5}, update=True)
    assert sources(out) == sources(FOLDER / kind)
