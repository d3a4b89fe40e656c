"""Both stores, against real servers, checked through each maker's own client."""

import os
import random

import pytest

from beam_jobs import BuildError, UsageError, storage
from beam_jobs.storage import clients, remote
from tests import servers
from tests.readers.conftest import scheme as scheme
from tests.readers.conftest import url as url
from tests.readers.stores import STORES

LARGE = random.Random(0).randbytes(remote.SMALL_BYTES + 4_000_000)


@pytest.fixture
def proxy(scheme, monkeypatch):
    monkeypatch.setattr(clients, "WAITS_S", (0.001,) * len(clients.WAITS_S))
    with servers.proxied(STORES[scheme].variable) as proxy:
        yield proxy


def fetch_independently(url):
    scheme, bucket, key = clients.split(url)
    if scheme == "s3":
        import boto3

        return boto3.Session().client("s3").get_object(Bucket=bucket, Key=key)["Body"].read()
    from google.cloud.storage import Client

    return Client.create_anonymous_client().bucket(bucket).blob(key).download_as_bytes()


def test_names_are_taken_literally_and_nothing_is_decompressed(url):
    names = ["s[1].wav", "s1.wav", "a b+c%20#?.gz", "zażółć/*.wav", "empty"]
    contents = {name: name.encode() * (name != "empty") for name in names}
    for name, data in contents.items():
        storage.write_bytes(f"{url}/{name}", data)
    assert {e.name: e.size_bytes for e in storage.list_tree(url)} == {
        name: len(data) for name, data in contents.items()
    }
    for name, data in contents.items():
        assert storage.read_bytes(f"{url}/{name}") == data
        assert fetch_independently(f"{url}/{name}") == data


def test_prefixes_look_like_folders(url):
    for name in ("a/1", "a/b/2", "ab", "c"):
        storage.write_bytes(f"{url}/{name}", b"x")
    assert storage.list_names(url) == (["a"], ["ab", "c"])
    assert storage.stat(f"{url}/a").is_folder
    assert storage.stat(url.rpartition("/")[0]).is_folder
    assert storage.stat(f"{url}/d") is None
    assert storage.stat(f"{url}/c").version == storage.list_folder(url)[-1].version != ""
    storage.move(f"{url}/c", f"{url}/d/e")
    storage.remove(f"{url}/never there")
    storage.remove_tree(f"{url}/a")
    assert sorted(entry.name for entry in storage.list_tree(url)) == ["ab", "d/e"]
    for attempt in (storage.read_bytes, lambda p: storage.move(p, f"{p}2")):
        with pytest.raises(FileNotFoundError):
            attempt(f"{url}/c")


def test_a_write_that_fails_leaves_no_object(url):
    with pytest.raises(KeyError), storage.open_write(f"{url}/half") as file:
        file.write(b"half")
        raise KeyError
    assert storage.stat(f"{url}/half") is None


def test_a_listing_goes_on_page_after_page(url, proxy, monkeypatch):
    names = [f"{number:02d}" for number in range(23)]
    storage.in_parallel(lambda name: storage.write_bytes(f"{url}/{name}", b"x"), names)
    monkeypatch.setattr(remote, "PAGE_SIZE", 5)
    assert [entry.name for entry in storage.list_tree(url)] == names
    assert proxy.count("GET") == 5


def test_a_file_of_any_size_takes_one_request_and_connections_are_reused(url, proxy):
    storage.write_bytes(f"{url}/small", b"0123456789")
    storage.write_bytes(f"{url}/large", LARGE)
    proxy.seen.clear()
    connections = proxy.connections
    for _ in range(5):
        with storage.open_read(f"{url}/small") as file:
            assert (file.seek(-3, os.SEEK_END), file.read()) == (7, b"789")
    with storage.open_read(f"{url}/large") as file:
        assert b"".join(iter(lambda: file.read(70_001), b"")) == LARGE
    assert len(proxy.seen) == 6
    assert proxy.connections == connections


def test_seeks_in_a_large_file_read_what_a_disk_would(url):
    storage.write_bytes(f"{url}/large", LARGE)
    with storage.open_read(f"{url}/large") as file:
        for offset in (9_000_000, 5, 1_500_000, len(LARGE) - 7, len(LARGE), len(LARGE) + 9, 0):
            file.seek(offset)
            assert file.read(1000) == LARGE[offset : offset + 1000]


def test_files_are_read_ahead_many_at_a_time_and_only_once(url, proxy):
    paths = [f"{url}/{number}" for number in range(40)]
    storage.in_parallel(lambda path: storage.write_bytes(path, path.encode()), paths, threads=2)
    proxy.delay_s = 0.5
    for path in storage.read_ahead(paths, lambda path: [path, None]):
        assert storage.read_bytes(path) == path.encode()
    assert proxy.count("GET") == 40
    assert proxy.most_waiting >= 8


@pytest.mark.parametrize("fault", servers.Proxy.FAULTS)
def test_every_request_survives_a_passing_fault(url, proxy, fault):
    proxy.fault_for = lambda _: fault if len(proxy.seen) % 2 else None
    storage.write_bytes(f"{url}/large", LARGE)
    storage.write_bytes(f"{url}/small", b"small")
    storage.move(f"{url}/small", f"{url}/moved")
    assert storage.read_bytes(f"{url}/moved") == b"small"
    assert storage.read_bytes(f"{url}/large") == LARGE
    assert [entry.name for entry in storage.list_tree(url)] == ["large", "moved"]
    assert len(proxy.faults) >= 5


@pytest.mark.parametrize(("fault", "requests"), [("503", 11), ("hang up", 11), ("403", 1)])
def test_a_store_that_keeps_failing_is_no_fault_of_the_file(url, proxy, fault, requests):
    storage.write_bytes(f"{url}/f", b"x")
    proxy.fault_for = lambda _: fault
    with pytest.raises(BuildError, match=f"^{url}/f: "):
        storage.read_bytes(f"{url}/f")
    assert proxy.count("GET") == requests


def test_a_failure_that_a_decoder_swallows_comes_back_on_closing(url, proxy):
    storage.write_bytes(f"{url}/large", LARGE)
    with pytest.raises(BuildError, match="times in a row"), storage.open_read(f"{url}/large") as f:
        proxy.fault_for = lambda _: "503"
        f.seek(9_000_000)
        with pytest.raises(BuildError):
            f.read(1)


def test_an_object_replaced_midway_is_not_spliced(url):
    storage.write_bytes(f"{url}/large", LARGE)
    replaced = pytest.raises(BuildError, match="replaced while being read")
    with replaced, storage.open_read(f"{url}/large") as file:
        storage.write_bytes(f"{url}/large", LARGE[::-1])
        file.seek(9_000_000)
        file.read(1)


def test_a_missing_bucket_is_named(scheme):
    with pytest.raises(UsageError, match="no bucket named no-such-bucket"):
        storage.stat(f"{scheme}://no-such-bucket/clips")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_opens_its_own_connections(url, proxy):
    storage.write_bytes(f"{url}/f", b"x")
    connections = proxy.connections
    if (child := os.fork()) == 0:
        try:
            os._exit(storage.read_bytes(f"{url}/f") != b"x")
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert proxy.connections == connections + 1


@pytest.mark.object_store
@pytest.mark.parametrize("scheme", ["s3"], indirect=True)
def test_s3_takes_a_large_file_in_parts(url, proxy, monkeypatch):
    from beam_jobs.storage import s3

    monkeypatch.setattr(s3, "_MULTIPART_BYTES", len(LARGE))
    storage.write_bytes(f"{url}/large", LARGE * 3)
    assert proxy.count("PUT", "partNumber") == 2
    assert fetch_independently(f"{url}/large") == LARGE * 3
