"""A shard of the right size from another build never gives a record."""

import functools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from readers import DatasetError, open_dataset
from readers.format import identity
from tests.readers.samples import ALL_TRAIN, WAYS, build_rows, samples_of, write_wav

SHARD = "train-00000-of-00001.tfrecord"
FRAMES = 24_000


@functools.cache
def built(seed=0, changed=None):
    """One shard of over 1 MB. Another seed gives another order, and `changed` another clip."""

    def rows(folder):
        for n in range(24):
            write_wav(folder / f"{n}.wav", samples_of(n + 100 * (n == changed), FRAMES))
        return [{"path": f"{n}.wav", "label": "ab"[n % 2]} for n in range(24)]

    recipe = {"seed": seed, "split": ALL_TRAIN, "shards": {"count": 1}}
    return Path(build_rows("builds", rows, recipe).root)


def swap(root, other):
    assert (other / SHARD).stat().st_size == (root / SHARD).stat().st_size
    shutil.copy2(other / SHARD, root / SHARD)


def start(way, data, **options):
    if way == "numpy":
        return data.batches("train", 4, **options)
    return data.tf_dataset("train", 4, order=way, **options)


def refused():
    return pytest.raises((DatasetError, tf.errors.OpError), match=SHARD)


@pytest.fixture
def root(tmp_path):
    return Path(shutil.copytree(built(), tmp_path / "out"))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("cache", [None, True])
def test_one_other_clip_deep_in_a_shard_is_noticed(way, cache, root):
    data = open_dataset(root)
    *_, last = data.examples("train", features="source")
    swap(root, built(changed=int(last["source"].removesuffix(".wav"))))
    with refused():
        next(iter(start(way, data, cache=cache)))


@pytest.mark.parametrize("has_head_checksum", [True, False])
def test_with_no_time_for_more_a_shard_is_judged_by_its_head(has_head_checksum, root, monkeypatch):
    monkeypatch.setattr(identity, "_EXACT_FOR_S", -1)
    manifest = json.loads((root / "manifest.json").read_text())
    if not has_head_checksum:
        del manifest["splits"]["train"]["shards"][0]["head_crc32c"]
    (root / "manifest.json").write_text(json.dumps(manifest))
    assert len(list(open_dataset(root).batches("train", 4))) == 6
    swap(root, built(seed=1))
    with pytest.raises(DatasetError, match=f"{SHARD}: has the right size, but is not"):
        open_dataset(root).examples("train")


@pytest.mark.parametrize("way", WAYS)
def test_a_shard_replaced_between_epochs_gives_nothing(way, root):
    made = start(way, open_dataset(root))
    assert len(list(made)) == 6
    swap(root, built(seed=1))
    with refused():
        next(iter(made))


def test_a_shard_that_is_only_copied_again_is_read_on(root):
    made = open_dataset(root).batches("train", 24, shuffle=False)
    (before,) = made
    (root / SHARD).unlink()
    shutil.copy(built() / SHARD, root / SHARD)
    np.testing.assert_equal(list(made), [before])
