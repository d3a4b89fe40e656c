"""What needs no store."""

import pickle
import sys

import pytest

from readers import io
from readers.errors import UnusableUrl
from tests.readers.stores import run_program


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("s3://b/meta/../audio/", "s3://b/audio"),
        ("gs://b/", "gs://b"),
        ("gs://b/a/./.hidden", "gs://b/a/.hidden"),
        ("file:///data/x/", "/data/x"),
        ("/data/http://x", "/data/http:/x"),
    ],
)
def test_a_path_gets_one_spelling(given, meant):
    assert io.absolute(given) == meant


@pytest.mark.parametrize("url", ["s3://id:hunter2@b/x", "ftp://b/x?signature=hunter2", "gs:///x"])
def test_a_url_that_cannot_be_used_is_refused_without_being_repeated(url):
    with pytest.raises(UnusableUrl) as refusal:
        io.absolute(url)
    assert "hunter2" not in str(refusal.value)


def test_settings_take_beams_flags_and_leave_the_environments_credentials(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:9")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "my-token")
    flags = ["--runner", "x", "--s3_secret_access_key", "hunter2", "--s3_disable_ssl"]
    settings = io.Settings.from_flags(flags)
    assert (settings.s3_secret_access_key, settings.s3_disable_ssl) == ("hunter2", True)
    assert settings.s3_endpoint_url == "http://127.0.0.1:9"
    assert "hunter2" not in repr(settings) and b"my-token" not in pickle.dumps(settings)


def test_a_tree_is_listed_through_links_but_not_round_a_loop(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/f").write_text("abc")
    (tmp_path / "a/up").symlink_to(tmp_path)
    (tmp_path / "link").symlink_to("a/b")
    found = [(entry.name, entry.size_bytes) for entry in io.list_tree(str(tmp_path))]
    assert found == [("a/b/f", 3), ("link/f", 3)]
    assert list(io.list_tree(str(tmp_path / "absent"))) == []


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(UnusableUrl, match=r"\[beam,s3\]"):
        io.read_bytes("s3://b/a.wav")


def test_local_files_import_no_stores_library(tmp_path):
    code = """
import json, sys
from readers import io
io.write_bytes(sys.argv[1], b"x"), io.read_bytes(sys.argv[1])
print(json.dumps([name for name in ("fsspec", "s3fs", "gcsfs") if name in sys.modules]))
"""
    assert run_program(code, tmp_path / "f")[0] == []
