"""Both stores, against real servers, checked through each maker's own client."""

import gzip
import itertools
import os
import random
from unittest import mock

import pytest

from readers import io
from readers.errors import StoreError, UnusableUrl
from readers.io import remote, s3
from tests import servers
from tests.readers.stores import only_on

LARGE = random.Random(0).randbytes(remote.SMALL_BYTES + 4_000_000)


def fetch_independently(url):
    scheme, bucket, key = remote.split(url)
    if scheme == "s3":
        import boto3

        return boto3.Session().client("s3").get_object(Bucket=bucket, Key=key)["Body"].read()
    from google.cloud.storage import Client

    return Client.create_anonymous_client().bucket(bucket).blob(key).download_as_bytes()


def test_names_are_taken_literally_and_nothing_is_decompressed(url):
    names = ["s[1].wav", "s1.wav", "a b+c%20#?.gz", "zażółć/*.wav", "empty"]
    names += ["v?versionId=1", "g#12", "q?generation=1"]
    contents = {name: name.encode() * (name != "empty") for name in names}
    for name, data in contents.items():
        io.write_bytes(f"{url}/{name}", data)
    assert {e.name: e.size_bytes for e in io.list_tree(url)} == {
        name: len(data) for name, data in contents.items()
    }
    for name, data in contents.items():
        assert io.read_bytes(f"{url}/{name}") == data
        assert fetch_independently(f"{url}/{name}") == data


def test_prefixes_look_like_folders(url):
    for name in ("a/1", "a/b/2", "ab", "c"):
        io.write_bytes(f"{url}/{name}", b"x")
    assert io.list_names(url) == (["a"], ["ab", "c"])
    assert io.stat(f"{url}/a").is_folder
    assert io.stat(url.rpartition("/")[0]).is_folder
    assert io.stat(f"{url}/d") is None
    assert io.stat(f"{url}/c").version == io.list_folder(url)[-1].version != ""
    io.move(f"{url}/c", f"{url}/d/e")
    io.remove(f"{url}/never there")
    io.remove_tree(f"{url}/a")
    assert sorted(entry.name for entry in io.list_tree(url)) == ["ab", "d/e"]
    for attempt in (io.read_bytes, lambda p: io.move(p, f"{p}2")):
        with pytest.raises(FileNotFoundError):
            attempt(f"{url}/c")


def test_a_write_that_fails_leaves_no_object(url):
    with pytest.raises(KeyError), io.open_write(f"{url}/half") as file:
        file.write(b"half")
        raise KeyError
    assert io.stat(f"{url}/half") is None


def test_a_listing_goes_on_page_after_page(url, proxy, monkeypatch):
    names = [f"{number:02d}" for number in range(23)]
    io.in_parallel(lambda name: io.write_bytes(f"{url}/{name}", b"x"), names)
    monkeypatch.setattr(remote, "PAGE_SIZE", 5)
    assert [entry.name for entry in io.list_tree(url)] == names
    assert proxy.count("GET") == 5


def test_a_file_of_any_size_takes_one_request_and_connections_are_reused(url, proxy):
    io.write_bytes(f"{url}/small", b"0123456789")
    io.write_bytes(f"{url}/large", LARGE)
    proxy.seen.clear()
    connections = proxy.connections
    for _ in range(5):
        with io.open_read(f"{url}/small") as file:
            assert (file.seek(-3, os.SEEK_END), file.read()) == (7, b"789")
    with io.open_read(f"{url}/large") as file:
        assert b"".join(iter(lambda: file.read(70_001), b"")) == LARGE
    assert len(proxy.seen) == 6
    assert proxy.connections == connections


def test_seeks_in_a_large_file_read_what_a_disk_would(url):
    io.write_bytes(f"{url}/large", LARGE)
    with io.open_read(f"{url}/large") as file:
        for offset in (9_000_000, 5, 1_500_000, len(LARGE) - 7, len(LARGE), len(LARGE) + 9, 0):
            file.seek(offset)
            assert file.read(1000) == LARGE[offset : offset + 1000]


def test_files_are_read_ahead_many_at_a_time_and_only_once(url, proxy):
    paths = [f"{url}/{number}" for number in range(40)]
    io.in_parallel(lambda path: io.write_bytes(path, path.encode()), paths, threads=2)
    proxy.delay_s = 0.5
    for path in io.read_ahead(paths, lambda path: [path, None]):
        assert io.read_bytes(path) == path.encode()
    assert proxy.count("GET") == 40
    assert proxy.most_waiting >= 8


@pytest.mark.parametrize("fault", servers.Proxy.FAULTS)
def test_every_request_survives_a_passing_fault(url, proxy, fault):
    proxy.fault_for = lambda _: fault if len(proxy.seen) % 2 else None
    io.write_bytes(f"{url}/large", LARGE)
    io.write_bytes(f"{url}/small", b"small")
    io.move(f"{url}/small", f"{url}/moved")
    assert io.read_bytes(f"{url}/moved") == b"small"
    assert io.read_bytes(f"{url}/large") == LARGE
    assert [entry.name for entry in io.list_tree(url)] == ["large", "moved"]
    assert len(proxy.faults) >= 5


@pytest.mark.parametrize(("fault", "requests"), [("503", 11), ("hang up", 11), ("403", 1)])
def test_a_store_that_keeps_failing_is_no_fault_of_the_file(url, proxy, fault, requests):
    io.write_bytes(f"{url}/f", b"x")
    proxy.fault_for = lambda _: fault
    with pytest.raises(StoreError, match=f"^{url}/f: "):
        io.read_bytes(f"{url}/f")
    # aiohttp itself repeats a read once, if its connection is closed before any answer.
    assert (
        requests
        <= proxy.count("GET") - proxy.count("GET", "list-type")
        <= requests * (2 if fault == "hang up" else 1)
    )


def test_a_failure_that_a_decoder_swallows_comes_back_on_closing(url, proxy):
    io.write_bytes(f"{url}/large", LARGE)
    with pytest.raises(StoreError, match="times in a row"), io.open_read(f"{url}/large") as f:
        proxy.fault_for = lambda _: "503"
        f.seek(9_000_000)
        with pytest.raises(StoreError):
            f.read(1)


def test_an_object_replaced_midway_is_not_spliced(url):
    io.write_bytes(f"{url}/large", LARGE)
    replaced = pytest.raises(StoreError, match="replaced while being read")
    with replaced, io.open_read(f"{url}/large") as file:
        io.write_bytes(f"{url}/large", LARGE[::-1])
        file.seek(9_000_000)
        file.read(1)


def test_a_missing_bucket_is_named(scheme):
    with pytest.raises(UnusableUrl, match="no bucket named no-such-bucket"):
        io.stat(f"{scheme}://no-such-bucket/clips")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_opens_its_own_connections(url, proxy):
    io.write_bytes(f"{url}/f", b"x")
    connections = proxy.connections
    if (child := os.fork()) == 0:
        try:
            os._exit(io.read_bytes(f"{url}/f") != b"x")
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert proxy.connections == connections + 1


@only_on("s3")
def test_s3_takes_a_large_file_in_parts(url, proxy, monkeypatch):
    monkeypatch.setattr(s3, "_MULTIPART_BYTES", len(LARGE))
    monkeypatch.setattr(s3, "_PART_BYTES", len(LARGE))
    io.write_bytes(f"{url}/large", LARGE * 3)
    assert proxy.count("PUT", "partNumber") == 3
    assert fetch_independently(f"{url}/large") == LARGE * 3


@only_on("s3")
def test_s3_copies_in_parts_what_one_request_may_not(url, proxy, monkeypatch):
    io.write_bytes(f"{url}/large", LARGE)
    monkeypatch.setattr(s3, "_MULTIPART_BYTES", len(LARGE))
    monkeypatch.setattr("s3fs.core.MANAGED_COPY_THRESHOLD", len(LARGE) - 1)
    proxy.fault_for = lambda _: None if proxy.faults else "400"
    io.copy(f"{url}/large", f"{url}/copy")
    assert proxy.count("PUT", "partNumber") == 1
    assert fetch_independently(f"{url}/copy") == LARGE


def test_each_operation_takes_one_request(url, proxy):
    io.write_bytes(f"{url}/a", LARGE)
    io.stat(f"{url}/a")
    io.copy(f"{url}/a", f"{url}/b")
    io.list_folder(url)
    io.remove(f"{url}/a")
    assert len(proxy.seen) == 5


def test_a_write_on_a_condition_replaces_only_the_version_that_it_names(url):
    path = f"{url}/f"
    first = io.write_if(path, b"first", "")
    assert io.write_if(path, b"also first", "") is None
    second = io.write_if(path, b"second", first)
    assert io.write_if(path, b"also second", first) is None
    assert io.read_with_version(path) == (b"second", second)
    io.remove(path)
    assert io.write_if(path, b"third", second) is io.stat(path) is None


def test_a_store_that_never_answered_is_given_up_sooner(url, proxy):
    proxy.fault_for = lambda _: "503"
    with pytest.raises(StoreError, match="7 times in a row"):
        io.read_bytes(f"{url}/f")
    assert len(proxy.seen) == 7


def test_a_bare_404_is_not_taken_for_a_missing_file(url, proxy):
    proxy.fault_for = lambda _: "404"
    with pytest.raises(StoreError, match="HTTP 404"):
        io.read_bytes(f"{url}/f")


def test_a_missing_local_file_is_not_blamed_on_the_store(url, tmp_path):
    with pytest.raises(FileNotFoundError) as missing:
        io.copy(f"{tmp_path}/absent", f"{url}/f")
    assert missing.value.filename == f"{tmp_path}/absent"


@only_on("gs")
def test_an_object_stored_with_gzip_encoding_is_read_unpacked(url):
    from google.cloud.storage import Client

    blob = Client.create_anonymous_client().bucket("data").blob(remote.split(url)[2])
    blob.content_encoding = "gzip"
    blob.upload_from_string(gzip.compress(b"abc" * 1000))
    assert io.read_bytes(url) == b"abc" * 1000


@only_on("s3")
def test_an_error_quotes_no_secret_of_the_flags_or_the_environment(url, monkeypatch):
    def refuse():
        raise PermissionError("bad hunter2, my-token")

    monkeypatch.setenv("AWS_SESSION_TOKEN", "my-token")
    settings = io.Settings.from_flags(["--s3_secret_access_key=hunter2"])
    with pytest.raises(StoreError, match=r"\(bad \*\*\*, \*\*\*\)"):
        s3.S3("s3", settings.storage_options("s3"), for_build=True).send(url, refuse)


@only_on("s3")
def test_s3_verify_names_the_certificate_to_trust(url, proxy, tmp_path):
    certificate = proxy.serve_tls(tmp_path)
    endpoint = f"--s3_endpoint_url={proxy.url.replace('http', 'https')}"
    for verify in (certificate, "false"):
        io.configure(io.Settings.from_flags([endpoint, f"--s3_verify={verify}"]))
        io.write_bytes(url, b"x")
    io.configure(io.Settings.from_flags([endpoint]))
    with pytest.raises(StoreError, match="certificate"):
        io.read_bytes(url)


@only_on("gs")
def test_a_build_sends_the_default_credentials_or_says_that_it_has_none(url, proxy, monkeypatch):
    from google.auth.exceptions import DefaultCredentialsError
    from google.oauth2.credentials import Credentials

    options = io.Settings().storage_options("gs") | {"endpoint_url": proxy.url}
    monkeypatch.setattr(io.Settings, "storage_options", lambda *_: options)
    default = mock.Mock(side_effect=[DefaultCredentialsError(), (Credentials("mine"), None)])
    monkeypatch.setattr("google.auth.default", default)
    with pytest.raises(StoreError, match="gcloud auth application-default login"):
        io.write_bytes(url, b"x")
    io.write_bytes(url, b"x")
    assert io.read_bytes(url) == b"x"
    assert [seen.headers["Authorization"] for seen in proxy.seen] == ["Bearer mine"] * 2


@only_on("s3")
def test_a_policy_for_one_prefix_does_not_turn_absence_into_refusal(url, proxy):
    key = remote.split(url)[2]
    for name in ("a", "secret"):
        io.write_bytes(f"{url}/{name}", b"x")

    def as_amazon_would(seen):
        if "list-type" in seen.path:
            return None if f"prefix={key}/" in seen.path else "403"
        return None if seen.path.endswith(f"{key}/a") else "403"

    proxy.fault_for = as_amazon_would
    assert io.stat(url).is_folder and io.stat(f"{url}/b") is None
    for attempt in (io.read_bytes, lambda path: io.copy(path, f"{url}/c")):
        with pytest.raises(FileNotFoundError):
            attempt(f"{url}/b")
    assert io.Folder(url).stat("b") is None
    for attempt in (io.read_bytes, io.stat):
        with pytest.raises(StoreError, match="refused"):
            attempt(f"{url}/secret")
    with pytest.raises(StoreError, match="refused"):
        io.stat("s3://data/elsewhere")


@only_on("s3")
def test_a_bulk_delete_carries_its_md5(url, proxy):
    for name in "ab":
        io.write_bytes(f"{url}/{name}", b"x")
    proxy.fault_for = lambda s: (
        "400" if s.method == "POST" and not s.headers["Content-MD5"] else None
    )
    io.remove_tree(url)
    assert proxy.count("POST", "delete") == 1 and io.stat(url) is None


def test_a_403_is_a_refusal_and_no_outage(url, proxy):
    proxy.fault_for = lambda _: "403"
    with pytest.raises(StoreError, match=r"refused \(HTTP 403.*Give every worker"):
        io.read_bytes(f"{url}/f")


@only_on("gs")
@pytest.mark.parametrize("failing", [(0, 1), (1, 2, 3)], ids=["at first", "later"])
def test_a_credentials_server_that_is_away_for_a_moment_revokes_nothing(
    url, proxy, monkeypatch, failing
):
    from google.auth import credentials, exceptions

    from readers.io.gcs import Gcs

    class Expiring(credentials.Credentials):
        refreshes = itertools.count()

        def refresh(self, request):
            # As on a Compute Engine machine.
            if next(self.refreshes) in failing:
                raise exceptions.RefreshError("no answer") from exceptions.TransportError("reset")
            self.token = "token"

        valid = False

    io.write_bytes(f"{url}/f", b"x")
    monkeypatch.setattr("google.auth.default", lambda **_: (Expiring(), None))
    options = io.Settings().storage_options("gs") | {"endpoint_url": proxy.url}
    store = Gcs("gs", options, for_build=True)
    for _ in range(2):  # Each request refreshes the token.
        assert store.send(url, lambda: store.head(f"{url}/f")).size_bytes == 1
    assert next(Expiring.refreshes) > max(failing)
