"""`Folder` and its `storage_options`, on real servers."""

import json
import os
import pickle
import random
import sys

import numpy as np
import pytest

from readers import DatasetError, OptionError, io, open_dataset
from readers.io import Folder
from scripts.benchmarks.reader_limits import write_clips
from tests import servers
from tests.files import manifest_of
from tests.readers.samples import WAYS, joined, read
from tests.readers.stores import STORES, only_on

LARGE = random.Random(0).randbytes(3_000_000)


def folder_with(url, **files):
    for name, data in files.items():
        io.write_bytes(f"{url}/{name}", data)
    return Folder(url)


def test_ranges_and_sizes_are_those_of_a_disk(url):
    folder = folder_with(url, **{"f": b"0123456789", "a/b": b""})
    spans = (2, 3), (8, 9), (3, 0), (10, 1), (99, 1)
    assert [folder.read_range("f", *span) for span in spans] == [b"234", b"89", b"", b"", b""]
    assert (folder.stat("f").size_bytes, folder.read_bytes("a/b")) == (10, b"")
    assert folder.stat("g") is folder.stat("a") is None
    for attempt in (folder.read_bytes, folder.open, lambda name: folder.read_range(name, 0, 1)):
        with pytest.raises(FileNotFoundError):
            attempt("g")


@pytest.mark.parametrize("name", ["s[1].wav", "a b+c%20#?.gz", "zażółć/*.wav"])
def test_names_are_taken_literally(url, name):
    with folder_with(url, **{name: b"abc", "s1.wav": b"other"}).open(name) as file:
        assert file.read() == b"abc"


@pytest.mark.parametrize("offset", [0, 1_500_001, len(LARGE) - 7, len(LARGE), len(LARGE) + 9])
def test_a_file_is_read_from_an_offset_and_each_byte_fetched_once(url, proxy, offset):
    folder = folder_with(url, large=LARGE)
    stat, proxy.answered_bytes = folder.stat("large"), 0
    with folder.open("large", stat, offset, buffer_bytes=1 << 20) as file:
        assert b"".join(iter(lambda: file.read(70_001), b"")) == LARGE[offset:]
    assert 0 <= proxy.answered_bytes - len(LARGE[offset:]) < 5000


@pytest.mark.parametrize("fault", servers.Proxy.FAULTS)
def test_every_request_survives_a_passing_fault(url, proxy, fault):
    folder, failed = folder_with(url, large=LARGE), set()

    def once(seen):
        request = seen.method, seen.path, seen.headers["Range"]
        return None if request in failed else failed.add(request) or fault

    proxy.fault_for = once
    assert folder.read_bytes("large") == LARGE
    with folder.open("large") as file:
        assert file.read() == LARGE
    assert len(proxy.faults) >= 3


def test_an_object_replaced_midway_is_not_spliced(url):
    folder = folder_with(url, large=LARGE)
    with folder.open("large", buffer_bytes=1 << 20) as file:
        assert file.read(10) == LARGE[:10]
        io.write_bytes(f"{url}/large", LARGE[::-1])
        with pytest.raises(DatasetError, match=f"^{url}/large: it was replaced while being read"):
            file.read()


def test_a_refusal_is_explained_and_not_tried_again(url, proxy):
    folder = folder_with(url, f=b"x")
    proxy.fault_for = lambda _: "403"
    with pytest.raises(DatasetError, match=f"^{url}/f: access was refused"):
        folder.read_range("f", 0, 1)
    assert len(proxy.faults) - proxy.count("GET", "list-type") == 1


def test_a_store_that_keeps_failing_is_not_taken_for_a_missing_file(url, proxy):
    folder = folder_with(url, f=b"x")
    proxy.fault_for = lambda _: "507"
    with pytest.raises(DatasetError, match=f"^{url}/f: the store keeps failing"):
        folder.read_range("f", 0, 1)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs.core", None)
    with pytest.raises(DatasetError, match=r"\[gcs\]"):
        open_dataset("gs://data/out")


@pytest.fixture
def fitted(url, tmp_path):
    """Six clips, whose ids a vocabulary in a file of its own turns around."""
    root = write_clips(tmp_path, np.zeros(6, int), 2, 100)
    (root / "ids").write_text("".join(f"{id_}\n" for id_ in range(5, -1, -1)))
    transform = {"normalization": {}, "vocabulary": {"id": {"file": "ids", "size": 6}}}
    (root / "manifest.json").write_text(json.dumps(manifest_of(root) | {"transform": transform}))
    return servers.upload(root, url)


def requests_of_every_read(url, proxy, storage_options):
    proxy.seen.clear()
    data = pickle.loads(pickle.dumps(open_dataset(url, storage_options)))
    for way in WAYS:
        batches = read(way, data, "train", 6, shuffle=False, normalize=True, features="id")
        assert sorted(joined(batches, "id")) == list(range(6))
    assert pickle.loads(pickle.dumps(data.examples("train")))[4]["id"] == 4
    assert data.transform()({"id": [0]})["id"] == [5]
    assert all(proxy.count("GET", part) for part in ("manifest", "/ids", "index/", ".tfrecord"))
    return proxy.seen


def test_an_endpoint_gets_every_request(scheme, fitted, proxy):
    with servers.environment({STORES[scheme].variable: "http://127.0.0.1:9"}):
        assert requests_of_every_read(fitted, proxy, {"endpoint_url": proxy.url})


def test_the_requester_pays_for_every_request(scheme, fitted, proxy):
    options = {"requester_pays": True if scheme == "s3" else "payer"}
    for seen in requests_of_every_read(fitted, proxy, options):
        assert seen.headers["x-amz-request-payer"] or "userProject=payer" in seen.path


@only_on("s3")
def test_a_public_bucket_on_s3_is_read_without_signing(fitted, proxy):
    import boto3

    with pytest.raises(DatasetError, match="access was refused"):
        open_dataset(fitted, {"anon": True})
    objects = f"arn:aws:s3:::{fitted.removeprefix('s3://')}/*"
    rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": objects}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    boto3.Session().client("s3").put_bucket_policy(Bucket="data", Policy=policy)
    requests = requests_of_every_read(fitted, proxy, {"anon": True})
    assert {seen.headers["Authorization"] for seen in requests} == {None}


@only_on("gs")
def test_a_token_on_cloud_storage_overrides_the_configured_one(fitted, proxy, monkeypatch):
    import fsspec.config
    from google.oauth2.credentials import Credentials

    monkeypatch.setitem(fsspec.config.conf, "gs", {"token": Credentials("configured")})
    for token, header in (("anon", None), (Credentials("given"), "Bearer given")):
        requests = requests_of_every_read(fitted, proxy, {"token": token})
        assert {seen.headers["Authorization"] for seen in requests} == {header}


def test_a_misspelt_option_is_refused_before_any_request(url, proxy):
    with pytest.raises(OptionError, match=r"'requester_pay'\. Did you mean 'requester_pays'"):
        open_dataset(url, {"requester_pay": True})
    with pytest.raises(OptionError, match="should be a dict"):
        open_dataset(url, "anon")
    assert not proxy.seen


def told_by(error):
    """All that a traceback shows of an error and of those behind it."""
    behind = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return repr(error) + (told_by(behind) if behind else "")


@only_on("s3")
@pytest.mark.parametrize(
    "options",
    [
        {"key": "hunter2-id", "secret": "hunter2"},
        {"client_kwargs": {"aws_access_key_id": "hunter2-id", "aws_secret_access_key": "hunter2"}},
        {"endpoint_url": "http://me:hunter2@127.0.0.1:no-port"},
        {"secrett": "hunter2"},
    ],
)
def test_an_error_holds_no_secret(url, proxy, options):
    with pytest.raises(DatasetError) as refusal:
        open_dataset(url, options)
    assert "hunter2" not in told_by(refusal.value)


@only_on("gs")
def test_broken_credentials_are_explained_without_their_secret(url):
    with pytest.raises(DatasetError, match="gs:// cannot be opened") as refusal:
        open_dataset(url, {"token": {"private_key": "hunter2"}})
    assert "hunter2" not in told_by(refusal.value)


@only_on("s3")
def test_a_repr_holds_no_secret(fitted):
    key, secret = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    data = open_dataset(fitted, {"key": key, "secret": secret})
    handles = [data, data.batches("train", 2), data.examples("train")]
    shown = repr([handles, [vars(handle) for handle in handles]])
    assert fitted in shown and key not in shown and secret not in shown
