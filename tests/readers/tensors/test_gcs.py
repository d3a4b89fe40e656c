"""TensorFlow's own file system for gs://, led to the emulator by a proxy that ends its TLS."""

import numpy as np
import pytest

from readers import open_dataset
from readers.io import Folder
from readers.tensors.gcs import tensorflow_reads
from scripts.benchmarks.reader_limits import write_clips
from tests import servers
from tests.files import environment
from tests.readers.stores import only_on, run_program, two_builds

pytestmark = only_on("gs")

_BLOCK_VARIABLE = "GCS_READ_CACHE_BLOCK_SIZE_MB"

# gcsfs ignores https_proxy. It is led to the emulator here, while it names Google's address.
_START = """
import json, os, sys, warnings
from unittest import mock
from gcsfs.core import GCSFileSystem

emulator, format_path = os.environ.pop("STORAGE_EMULATOR_HOST"), GCSFileSystem._format_path

def on_loopback(*arguments):
    url = format_path(*arguments).replace("https://storage.googleapis.com", emulator)
    assert url.startswith(emulator)
    return url

mock.patch.object(GCSFileSystem, "_format_path", on_loopback).start()
from readers import open_dataset

def read(data, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        dataset = data.tf_dataset("train", 8, **options)
    return {
        "is_pure": b"PyFunc" not in dataset._as_serialized_graph().numpy(),
        "ids": [batch["id"].tolist() for batch in dataset.as_numpy_iterator()],
        "warnings": [str(w.message) for w in caught if w.category is UserWarning],
    }
"""


@pytest.fixture
def run(proxy, tmp_path):
    def run(code, *arguments, **variables):
        env = {k: v for k, v in environment().items() if not k.lower().endswith("_proxy")}
        env.pop(_BLOCK_VARIABLE, None)
        env |= {
            "https_proxy": proxy.url,
            "CURL_CA_BUNDLE": proxy.serve_tls(tmp_path),
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "dummy",
            "GCE_METADATA_HOST": "127.0.0.1:9",
        }
        return run_program(_START + code, *arguments, env=env | variables)[0]

    return run


def is_tensorflows(seen):
    return seen.headers["Authorization"] == "Bearer dummy"


def ranges_of_tensorflow(proxy):
    ranges = [seen.headers["Range"] for seen in proxy.seen if is_tensorflows(seen)]
    return list(filter(None, ranges))


def local_ids(root, **options):
    batches = open_dataset(root).tf_dataset("train", 8, **options)
    return [batch["id"].tolist() for batch in batches.as_numpy_iterator()]


def test_the_graph_is_pure_and_its_buffers_follow_the_budget(run, proxy, url, tmp_path):
    root = write_clips(tmp_path / "clips", np.zeros(1280, int), 40, 64_000)
    tiny = write_clips(tmp_path / "tiny", np.zeros(2, int), 2, 100)
    code = """
from scripts.benchmarks.reader_limits import peak_mb
read(open_dataset(sys.argv[1]))
own = peak_mb()
whole = read(open_dataset(sys.argv[2]), memory_mb=128)
used = peak_mb() - own
anonymous = open_dataset(sys.argv[2], {"token": "anon", "project": "mine"})
print(json.dumps([whole, used, read(anonymous, host=(1, 7), remainder="drop")]))
"""
    whole, used_mb, part = run(code, servers.upload(tiny, f"{url}/tiny"), servers.upload(root, url))
    assert whole == {"is_pure": True, "ids": local_ids(root, memory_mb=128), "warnings": []}
    assert part == {
        "is_pure": True,
        "ids": local_ids(root, host=(1, 7), remainder="drop"),
        "warnings": [],
    }
    assert f"bytes=0-{2**20 - 1}" in ranges_of_tensorflow(proxy)
    assert used_mb < 1.5 * 128


def test_a_replaced_object_gives_nothing_new(run, url, tmp_path):
    root, others = two_builds(tmp_path, 1, 64_000)
    [(name, other)] = others.items()
    (tmp_path / "other").write_bytes(other)
    code = """
url, name, ours, other = sys.argv[1:]
data, store, results = open_dataset(url), GCSFileSystem(), []
for steps_before, host in ((0, 0), (0, 1), (1, 0)):
    store.put_file(ours, f"{url}/{name}")
    dataset = data.tf_dataset("train", 1, memory_mb=2, host=(host, 2), remainder="drop")
    assert b"PyFunc" not in dataset._as_serialized_graph().numpy()
    ids, error, batches = [], "", dataset.as_numpy_iterator() if steps_before else None
    ids += [int(next(batches)["id"][0]) for _ in range(steps_before)]
    store.put_file(other, f"{url}/{name}")
    try:
        for batch in batches or dataset:
            ids.append(int(batch["id"][0]))
    except Exception as raised:
        error = str(raised)
    results.append([ids, error])
print(json.dumps(results))
"""
    results = run(code, servers.upload(root, url), name, root / name, tmp_path / "other")
    assert [bool(ids) for ids, _ in results] == [False, False, True]
    for ids, error in results:
        assert max(ids, default=0) < 60
        assert f"{url}/{name}: is missing, cut short or damaged, or was replaced" in error


def test_large_buffers_are_warned_of_and_a_refused_tensorflow_gives_way(run, proxy, url, tmp_path):
    root = write_clips(tmp_path / "clips", np.zeros(24, int), 3, 100)
    urls = [servers.upload(root, f"{url}/{name}") for name in ("open", "closed")]
    proxy.fault_for = lambda seen: "403" if is_tensorflows(seen) and "closed" in seen.path else None
    code = """
import tensorflow
print(json.dumps([read(open_dataset(url)) for url in sys.argv[1:]]))
"""
    allowed, refused = run(code, *urls)
    assert allowed["ids"] == refused["ids"] == local_ids(root)
    assert (allowed["is_pure"], refused["is_pure"]) == (True, False)
    assert ranges_of_tensorflow(proxy) == [f"bytes=0-{64 * 2**20 - 1}"] * 3
    [of_buffers], [of_python] = allowed["warnings"], refused["warnings"]
    assert "up to 192 MB" in of_buffers and f"{_BLOCK_VARIABLE}=1" in of_buffers
    assert "read through Python" in of_python


def test_a_users_own_buffer_size_is_kept(run, url, tmp_path):
    servers.upload(write_clips(tmp_path / "clips", np.zeros(2, int), 1, 100), url)
    code = f"open_dataset(sys.argv[1]); print(os.environ['{_BLOCK_VARIABLE}'])"
    assert run(code, url, **{_BLOCK_VARIABLE: "8"}) == 8


def test_what_tensorflow_cannot_be_told_rules_it_out(run, url):
    code = """
from google.oauth2.credentials import Credentials
from readers.io import Folder
choices = [{}, {"requester_pays": "payer"}, {"endpoint_url": emulator}]
choices += [{"token": Credentials("mine")}, {"session_kwargs": {"proxy": emulator}}]
print(json.dumps([Folder(sys.argv[1], options).is_plain_gcs() for options in choices]))
"""
    assert run(code, url) == [True, False, False, False, False]
    assert not tensorflow_reads(Folder(url))
