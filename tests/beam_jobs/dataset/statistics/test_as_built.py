"""The figures of whole builds, against the records that the reader delivers."""

import numpy as np
import pytest
from PIL import Image
from sklearn.utils.class_weight import compute_class_weight

from beam_jobs.cli import summary
from tests.building import quick_build
from tests.files import class_folders, manifest_of, write_photo


def delivered(data, feature):
    examples = data.examples("train")
    return np.array([examples[i][feature] for i in range(len(examples))])


def inspected(out):
    return [line.split() for line in summary.in_full(manifest_of(out), "out").splitlines()]


def test_capped_oversampling_is_weighted_as_stored(tmp_path):
    source = class_folders(tmp_path / "in", {"a": 15, "b": 1})
    recipe = {
        "split": {"validation": 0, "test": 0},
        "balance": {"strategy": "oversample", "max_copies": 5},
    }
    data = quick_build(source, tmp_path / "out", recipe)
    labels = delivered(data, "label")
    assert np.bincount(labels).tolist() == [15, 5]
    expected = compute_class_weight("balanced", classes=np.arange(2), y=labels)
    assert list(data.class_weights("balanced").values()) == pytest.approx(expected)
    lines = inspected(tmp_path / "out")
    assert ["b", "6.2%", "->", "25.0%"] in lines
    assert ["b", "2.000", f"{np.log(0.25):.3f}"] in [line[:2] + line[-1:] for line in lines]


def test_masks_count_their_stored_pixels(tmp_path):
    source = tmp_path / "in"
    (source / "masks").mkdir(parents=True)
    for number in range(4):
        write_photo(source / f"photos/{number}.png", number)
        mask = np.ones((40, 48), np.uint8)
        mask[: 2 * number], mask[-1] = 2, 0
        Image.fromarray(mask).save(source / f"masks/{number}.png")
    recipe = {
        "columns": {"mask": "masks/{stem}.png"},
        "mask": {"ignore_index": 0},
        "split": {"validation": 0, "test": 0},
        "augment": {"mirror": True},
    }
    data = quick_build(source, tmp_path / "out", recipe)
    masks = delivered(data, "mask")
    pixels = np.array([(masks == id_).sum() for id_ in (1, 2)])
    around = [(masks[(masks == id_).any(axis=(1, 2))] != 0).sum() for id_ in (1, 2)]
    weights = np.median(pixels / around) / (pixels / around)
    assert data.statistics()["pixel_counts"] == [0, *pixels]
    assert list(data.class_weights("median_frequency").values()) == pytest.approx([0, *weights])
    lines = inspected(tmp_path / "out")
    assert ["2", f"{weights[1]:.3f}", f"{pixels[1]:,}"] in [line[:2] + line[-1:] for line in lines]
    assert ["mask:", "mask,", "ignore_index", "0,", "bits", "8"] in lines


def test_inspect_names_near_duplicates(tmp_path):
    write_photo(tmp_path / "in/large.png", 0, (96, 80))
    write_photo(tmp_path / "in/small.png", 0)
    quick_build(tmp_path / "in", tmp_path / "out", {"split": {"validation": 0, "test": 0}})
    assert ["large.png", "and", "small.png"] in inspected(tmp_path / "out")
