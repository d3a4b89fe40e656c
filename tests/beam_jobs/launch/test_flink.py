"""Builds on a real Flink cluster, each compared with the local runner's."""

import json
import shlex
import urllib.request
from pathlib import Path

import psutil
import pytest

from tests import servers
from tests.auditing import tiny_model
from tests.files import class_folders, hashes, manifest_of, shard_hashes, shardwright

pytestmark = pytest.mark.flink

RECIPE = """
[source]
pattern = "{label}_{group}_{take}.wav"
exclude = ["0_*_1*", "0_*_2*", "1_*_3*"]
rows_fn = "own_code:name_digit"
[columns]
group = "{group}{take}"
[balance]
strategy = "oversample"
[augment]
copies = 1
ops = [{ op = "gain", db = [-6, 6] }, { op = "own_code:reverse", p = 0.5, notes = "NOTES" }]
"""

# Each process notes where its code came from. If asked to, one kills itself midway.
OWN_CODE = """
import os, pathlib, signal
import beam_jobs
from own_names import NAMES

calls = 0

def name_digit(row):
    return row | {"label": NAMES[int(row["label"])]}

def reverse(samples, rng, notes):
    global calls
    calls += 1
    if calls == 1:
        pathlib.Path(notes, str(os.getpid())).write_text(f"{__file__}\\n{beam_jobs.__file__}")
    if calls == 300:
        try:
            os.rename(f"{notes}/../kill", f"{notes}/../killed")
        except FileNotFoundError:
            pass
        else:
            os.kill(os.getpid(), signal.SIGKILL)
    return samples[::-1]
"""


@pytest.fixture(scope="module")
def cluster():
    # The store comes first, so that the workers inherit its credentials.
    with servers.running("object_store"), servers.running("flink") as flink:
        yield flink


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "notes").mkdir()
    (home / "recipe.toml").write_text(RECIPE.replace("NOTES", str(home / "notes")))
    (home / "own_code.py").write_text(OWN_CODE)
    (home / "own_names.py").write_text("NAMES = 'zero one two three four 5 6 7 8 9'.split()")
    return home


@pytest.fixture(scope="module")
def local(shared_data, home):
    out = home / "local"
    source = shared_data / "fsdd/recordings"
    done = shardwright("build", source, out, "--recipe", home / "recipe.toml", timeout=1200)
    assert done.returncode == 0, done.stderr
    for note in (home / "notes").iterdir():
        note.unlink()
    return out


def on_flink(cluster, *arguments):
    return shardwright("build", *arguments, *shlex.split(cluster["FLINK_FLAGS"]), timeout=1200)


def ask_flink(cluster, route):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return json.load(opener.open(f"http://{cluster['FLINK_MASTER']}/{route}"))


def latest_job(cluster):
    return max(ask_flink(cluster, "jobs/overview")["jobs"], key=lambda job: job["start-time"])


def test_fsdd_on_flink_has_the_local_bytes(cluster, shared_data, home, local):
    out, source = home / "flink", shared_data / "fsdd/recordings"
    jobs_before = len(ask_flink(cluster, "jobs")["jobs"])
    done = on_flink(cluster, source, out, "--recipe", home / "recipe.toml", "--shared-disk")
    assert done.returncode == 0, done.stderr
    assert len(ask_flink(cluster, "jobs")["jobs"]) == jobs_before + 1

    assert shard_hashes(out) == shard_hashes(local) != {}
    manifest, expected = manifest_of(out), manifest_of(local)
    train = manifest["splits"]["train"]
    assert len(set(train["class_counts"])) == 1 < len(set(train["source_class_counts"]))
    assert manifest["transform"] == expected["transform"]
    assert (out / "transform_fn/saved_model.pb").is_file()
    assert not (out / ".work").exists()

    # Several Python processes did the work, with the code that was shipped to them.
    notes = [note.read_text().splitlines() for note in (home / "notes").iterdir()]
    assert len(notes) >= 2
    assert all(path.startswith(cluster["STATE_DIR"]) for note in notes for path in note)


def test_s3_to_s3_has_the_local_bytes_though_a_worker_is_killed(cluster, shared_data, home, local):
    source, out = servers.upload(shared_data / "fsdd/recordings", servers.new_url()), home / "s3"
    url = servers.new_url()
    (home / "kill").touch()
    done = on_flink(cluster, source, url, "--recipe", home / "recipe.toml", "--no-transform")
    assert done.returncode == 0, done.stderr
    assert (home / "killed").exists()
    failures = ask_flink(cluster, f"jobs/{latest_job(cluster)['jid']}/exceptions")
    assert failures["exceptionHistory"]["entries"]
    assert shard_hashes(servers.download(url, out)) == shard_hashes(local)
    assert not (out / ".work").exists()


def test_a_workers_error_reaches_the_user_in_plain_words(cluster, tmp_path):
    clips = class_folders(tmp_path / "clips", {"a": 3, "b": 3})
    (clips / "a/broken.wav").write_bytes(b"RIFF")
    secret = "a-secret-that-must-not-be-logged"
    done = on_flink(
        cluster,
        *(clips, tmp_path / "out", "--shared-disk", "--no-transform"),
        *("--set", "source.max_rejected_fraction=0", "--number_of_execution_retries=0"),
        *("--s3_access_key_id", "id", "--s3_secret_access_key", secret),
    )
    assert done.returncode == 1
    assert "broken.wav" in done.stderr and "max_rejected_fraction" in done.stderr
    assert "Traceback" not in done.stderr and "java" not in done.stderr
    assert not (tmp_path / "out/manifest.json").exists()
    logs = [path.read_text() for path in Path(cluster["STATE_DIR"]).glob("*.log")]
    assert "max_rejected_fraction" in "".join(logs) and secret not in "".join(logs)


def test_the_servers_listen_on_loopback_alone(cluster):
    pids = [int(path.read_text()) for path in Path(cluster["STATE_DIR"]).glob("*.pid")]
    processes = [psutil.Process(pid) for pid in pids]
    processes += [child for process in processes for child in process.children(recursive=True)]
    sockets = [found for process in processes for found in process.net_connections()]
    assert {found.laddr.ip for found in sockets if found.status == "LISTEN"} == {"127.0.0.1"}


def test_an_audit_in_s3_has_the_local_findings(cluster, tmp_path):
    source = class_folders(tmp_path / "clips", {"a": 30, "b": 30}, frames=8000)
    out = tmp_path / "out"
    assert shardwright("build", source, out, "--no-transform").returncode == 0
    model, flags = tiny_model("audio"), shlex.split(cluster["FLINK_FLAGS"])
    assert shardwright("audit", out, tmp_path / "local/found.csv", "--model", model).returncode == 0
    out, model, url = (
        *(servers.upload(f, servers.new_url()) for f in (out, model)),
        servers.new_url(),
    )
    done = shardwright("audit", out, f"{url}/found.csv", "--model", model, *flags, timeout=1200)
    assert done.returncode == 0, done.stderr
    assert hashes(servers.download(url, tmp_path / "flink")) == hashes(tmp_path / "local")
