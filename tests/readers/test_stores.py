"""Datasets read from real stores: what is checked, what is pinned, and what is fetched."""

import gc
import threading

import numpy as np
import pytest
import tensorflow as tf

from readers import DatasetError, open_dataset
from readers import io as storage
from readers.io import Folder
from readers.io.store import REQUESTS_AT_ONCE
from scripts.benchmarks.reader_limits import write_clips
from tests import servers
from tests.readers.samples import WAYS, read
from tests.readers.stores import (
    FAR_APART,
    only_on,
    run_program,
    shard_paths,
    two_builds,
    upload_far_apart,
)

ERRORS = (DatasetError, tf.errors.OpError)
each_way = pytest.mark.parametrize("way", WAYS)
each_indexed_way = pytest.mark.parametrize("way", ["indexed", "numpy"])


def iterate(way, data, batch_size, **options):
    if way == "examples":
        examples = data.examples("train", **options)
        return (examples[number] for number in range(len(examples)))
    if way == "numpy":
        return iter(data.batches("train", batch_size, **options))
    return data.tf_dataset("train", batch_size, order=way, **options).as_numpy_iterator()


def ids_until_error(make_batches, message):
    ids = []
    with pytest.raises(ERRORS, match=message):
        for batch in make_batches():
            ids.extend(np.ravel(batch["id"]))
    return ids


@pytest.mark.parametrize("heads", [True, False], ids=["head_crc32c", "older manifest"])
@pytest.mark.parametrize("frames", [100, 40_000], ids=["small", "over 1 MB"])
def test_a_shard_of_another_build_is_refused_before_it_gives_a_record(url, tmp_path, frames, heads):
    root, others = two_builds(tmp_path, 4, frames, classes=1 if heads else 3, heads=heads)
    name = shard_paths(root)[2].name
    assert len(others[name]) == (root / name).stat().st_size
    (root / name).write_bytes(others[name])
    servers.upload(root, url)
    uncached = [(way, False) for way in [*WAYS, "examples"]]
    for way, cache in [*uncached, ("numpy", True), ("interleave", True)]:
        ids = ids_until_error(
            lambda way=way, cache=cache: iterate(way, open_dataset(url), 4, cache=cache),
            f"{url}/{name}: has the right size",
        )
        assert max(ids, default=0) < 60


@pytest.mark.parametrize("way", [*WAYS, "examples"])
def test_an_object_replaced_while_it_is_read_gives_nothing_new(url, tmp_path, way):
    root, others = two_builds(tmp_path, 1, 64_000)
    [(name, other)] = others.items()
    options = {} if way == "examples" else {"memory_mb": 2}
    batches = iterate(way, open_dataset(servers.upload(root, url)), 1, **options)
    next(batches)
    storage.write_bytes(f"{url}/{name}", other)
    ids = ids_until_error(lambda: batches, f"{url}/{name}: it was replaced while being read")
    assert max(ids, default=0) < 60


@each_way
def test_a_damaged_byte_names_its_shard(url, tmp_path, way):
    root, _ = two_builds(tmp_path, 4, 40_000)
    path = shard_paths(root)[1]
    damaged = bytearray(path.read_bytes())
    damaged[-1000] ^= 1
    path.write_bytes(damaged)
    servers.upload(root, url)
    ids = ids_until_error(lambda: iterate(way, open_dataset(url), 4), f"{url}/{path.name}: ")
    assert 29 not in ids


@pytest.fixture(scope="module")
def clips(scheme, tmp_path_factory):
    """2,000 records of 4 KB: the folder, and its URL."""
    root = write_clips(tmp_path_factory.mktemp("clips"), np.arange(2000) % 3, 4, 2000)
    return root, servers.upload(root, servers.new_url(scheme))


def size_of(root):
    return sum(path.stat().st_size for path in shard_paths(root))


@each_indexed_way
def test_neighbours_share_a_request(clips, proxy, way):
    root, url = clips
    batches = iterate(way, open_dataset(url), 50)
    np.testing.assert_equal(list(batches), read(way, open_dataset(root), "train", 50))
    assert sum("Range" in seen.headers for seen in proxy.seen) < 50


@each_indexed_way
def test_ranges_are_fetched_side_by_side_for_batches_not_yet_asked_for(clips, proxy, way):
    batches = iterate(way, open_dataset(clips[1]), 1, host=(0, 20), remainder="drop")
    proxy.hold_until_waiting(40)
    assert len(list(batches)) == 100
    assert 40 <= proxy.most_waiting <= REQUESTS_AT_ONCE


@each_indexed_way
def test_a_host_fetches_at_most_twice_its_share(clips, proxy, way):
    batches = iterate(way, open_dataset(clips[1]), 10, host=(3, 8), remainder="drop")
    proxy.answered_bytes = 0
    assert len(list(batches)) == 25
    assert size_of(clips[0]) / 8 * 0.99 < proxy.answered_bytes <= size_of(clips[0]) / 4 * 1.01


@each_way
def test_passing_faults_change_nothing(clips, proxy, way):
    root, url = clips
    options = {"memory_mb": 32, "host": (0, 2), "remainder": "drop"}
    batches = iterate(way, open_dataset(url), 50, **options)
    faults = iter(proxy.FAULTS)
    proxy.fault_for = lambda seen: next(faults, None) if len(proxy.seen) % 2 else None
    np.testing.assert_equal(list(batches), read(way, open_dataset(root), "train", 50, **options))
    assert proxy.faults == list(proxy.FAULTS)


def finish_requests(url):
    """Returns once every request that was submitted before has ended or been cancelled."""
    folder, barrier = Folder(url), threading.Barrier(REQUESTS_AT_ONCE)
    folder.map(barrier.wait, [120] * REQUESTS_AT_ONCE)


@only_on("gs")
@each_indexed_way
def test_a_dropped_iterator_stops_fetching(url, proxy, tmp_path, way):
    batches = iterate(way, open_dataset(upload_far_apart(tmp_path, url)), 1, **FAR_APART)
    proxy.seen.clear()
    proxy.slow_down_after(REQUESTS_AT_ONCE, 1)
    next(batches)
    del batches
    gc.collect()
    finish_requests(url)
    assert len(proxy.seen) <= 6 * REQUESTS_AT_ONCE


_DIGESTS = """
import json, sys
import google_crc32c, readers

def digests(root):
    data = readers.open_dataset(root)
    ways = [data.tf_dataset("train", 8, order=order) for order in ("interleave", "indexed")]
    ways = [*(way.as_numpy_iterator() for way in ways), data.batches("train", 8)]
    return [
        [[*batch["id"].tolist(), google_crc32c.value(batch["audio"].tobytes())] for batch in way]
        for way in ways
    ]

print(json.dumps([digests(root) for root in sys.argv[1:]]))
"""

_PEAK_MB = """
import sys
import readers
from scripts.benchmarks.reader_limits import peak_mb

def read(root, way):
    data = readers.open_dataset(root)
    if way == "numpy":
        return sum(1 for _ in data.batches("train", 8, memory_mb=64))
    return sum(1 for _ in data.tf_dataset("train", 8, order=way, memory_mb=64))

tiny, large, way = sys.argv[1:]
read(tiny, way)
own = peak_mb()
print([read(large, way), peak_mb() - own])
"""


@pytest.fixture(scope="module")
def forty_shards(scheme, tmp_path_factory):
    """Of 8 MB each: the folder, and its URL."""
    root = write_clips(tmp_path_factory.mktemp("forty"), np.zeros(1280, int), 40, 128_000)
    return root, servers.upload(root, servers.new_url(scheme))


@only_on("s3")
def test_forty_shards_of_8_mb_are_read_as_from_a_disk(forty_shards):
    (local, remote), _ = run_program(_DIGESTS, *forty_shards)
    assert remote == local
    assert [len(batches) for batches in remote] == [160] * 3


@only_on("s3")
@each_way
def test_memory_stays_near_the_budget_on_five_times_as_much_data(forty_shards, url, tmp_path, way):
    tiny = servers.upload(write_clips(tmp_path, np.zeros(2, int), 2, 16000), url)
    (steps, peak_mb), _ = run_program(_PEAK_MB, tiny, forty_shards[1], way)
    assert steps == 160
    assert peak_mb < 1.5 * 64
