"""The handle: its figures, its messages, and what it needs installed."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.utils.class_weight import compute_class_weight

from readers import DatasetError, OptionError, open_dataset
from tests.files import ROOT
from tests.readers.samples import CLASSES, clips, columns, label_of, pictures, samples_of


def test_counts_and_steps():
    data = clips()
    assert data.classes == CLASSES
    assert (data.num_examples("train"), data.num_examples(["train", "test"])) == (40, 53)
    assert data.class_counts() == [25, 10, 5]
    assert data.statistics()["imbalance_ratio"] == 5
    assert data.steps_per_epoch("train", 3, host=(1, 4), remainder="pad") == 4
    assert data.steps_per_epoch("train", 3, host=(1, 4), remainder="drop") == 3


@pytest.mark.parametrize(("split", "count"), [(None, 40), (["train", "test"], 53)])
def test_weights_and_priors_of_one_split_or_several(split, count):
    data, labels = clips(), np.array([label_of(n) for n in range(count)])
    balanced = compute_class_weight("balanced", classes=np.arange(3), y=labels)
    assert data.class_weights("balanced", split) == pytest.approx(dict(enumerate(balanced)))
    root = data.class_weights("sqrt", split)
    assert root[2] / root[0] == pytest.approx(np.sqrt(balanced[2] / balanced[0]))
    assert np.exp(data.log_priors(split)) == pytest.approx(np.bincount(labels) / count)


def test_what_is_not_a_dataset_says_so(tmp_path):
    with pytest.raises(DatasetError, match=r"has no manifest\.json"):
        open_dataset(tmp_path)
    with pytest.raises(DatasetError, match="nowhere: does not exist"):
        open_dataset(tmp_path / "nowhere")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "trian"}, "no split 'trian'. Did you mean 'train'"),
        ({"features": ["lable"]}, "no feature 'lable'. Did you mean 'label'"),
        ({"supervised": ("audio", "lable")}, "Did you mean 'label'"),
        ({"epoch": 2}, "no option 'epoch'. Did you mean 'epochs'"),
        ({"remainder": "padded"}, "Did you mean 'pad'"),
        ({"weights": "balance"}, "Did you mean 'balanced'"),
        ({"balance": {"cat": 1, "dgo": 1}}, "no class 'dgo'"),
        ({"balance": {"cat": 1}}, "gives 'dog' no share"),
        ({"balance": "even"}, 'should be "uniform"'),
        ({"balance": "uniform", "weights": "sqrt"}, "twice"),
        ({"batch_size": 0}, "batch_size should be"),
        ({"host": (2, 2), "remainder": "pad"}, "from 0 to 1"),
        ({"host": (0, 2)}, "equal steps"),
        ({"start_step": 5}, "epochs=None"),
        ({"crop": "random"}, "applies to images"),
        ({"buckets": True}, "nothing that is read varies"),
        ({"memory_mb": "1G"}, "memory_mb should be"),
        ({"device": "/gpu:9"}, "device"),
    ],
)
@pytest.mark.parametrize("method", ["tf_dataset", "batches"])
def test_a_mistake_is_refused_at_once_with_a_remedy(method, options, message):
    with pytest.raises(OptionError, match=message):
        getattr(clips(), method)(**{"split": "train", "batch_size": 4} | options)


def test_compressed_shards_cannot_be_read_by_index():
    data = clips(compression="gzip")
    with pytest.raises(OptionError, match=r"train-00000-of-00006\.tfrecord: is compressed"):
        data.tf_dataset("train", 4, order="indexed")
    with pytest.raises(OptionError, match="is compressed"):
        data.examples("train")


def test_reading_into_numpy_imports_no_framework():
    code = f"""
import sys, readers
data = readers.open_dataset({pictures().root!r})
assert not {{"numpy", "numba"}} & sys.modules.keys()
assert next(data.batches("train", 2, normalize=True))["image"].shape == (2, 224, 224, 3)
assert not {{"tensorflow", "apache_beam", "beam_jobs", "cv2"}} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_examples_are_a_sequence_that_survives_pickling():
    examples = pickle.loads(pickle.dumps(columns().examples("train", cache=True)))
    found = list(examples)
    assert sorted(example["n"] for example in found) == list(range(len(examples)))
    for example in found:
        np.testing.assert_array_equal(example["audio"] * 32768, samples_of(example["n"], None, 2))
    assert examples[-1]["n"] == found[-1]["n"]
    np.testing.assert_equal(
        examples.collate(found), next(columns().batches("train", 12, shuffle=False))
    )


def test_an_examples_crop_changes_only_with_the_epoch():
    examples = pictures().examples("train", image_size=4, crop="random", supervised=True)
    first = examples[0][0]
    np.testing.assert_array_equal(examples[0][0], first)
    examples.set_epoch(1)
    assert (examples[0][0] != first).any()
    assert examples.labels.tolist() == [label for _, label in examples]


def test_grain_takes_examples_and_jax_takes_batches():
    grain, jax = pytest.importorskip("grain"), pytest.importorskip("jax")
    source = grain.MapDataset.source(clips().examples("train")).shuffle(seed=1).batch(16)
    assert sorted(n for batch in source for n in batch["n"]) == list(range(40))
    total = jax.jit(lambda batch: (batch["n"] * batch["weight"]).sum())
    assert sum(map(total, clips().batches("train", 16, remainder="pad"))) == sum(range(40))


def test_a_folder_of_links_reads_as_its_files_do(tmp_path):
    root = Path(clips().root)
    for file in (path for path in root.rglob("*") if path.is_file()):
        link = tmp_path / "a::b [c]" / file.relative_to(root)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    linked = open_dataset(tmp_path / "a::b [c]").batches("train", 16)
    np.testing.assert_equal(list(linked), list(clips().batches("train", 16)))
