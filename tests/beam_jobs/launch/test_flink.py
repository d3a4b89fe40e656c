"""Builds on a real Flink cluster, each compared with the local runner's."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil
import pytest

from tests import servers
from tests.auditing import tiny_model
from tests.files import (
    COMMAND,
    ROOT,
    class_folders,
    environment,
    hashes,
    manifest_of,
    shard_hashes,
    shardwright,
)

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


# As sitecustomize.py: a real segmentation fault in whichever process decodes such a file.
CRASHES = """
import ctypes, sys

def patch(event, arguments):
    if event == "import" and arguments[0] == "beam_jobs.steps.ingest":
        from beam_jobs.media import convert

        def crashing(inputs, recipe, usual=convert.convert_file):
            return ctypes.string_at(0) if "crash" in inputs[0].source else usual(inputs, recipe)

        convert.convert_file = crashing

sys.addaudithook(patch)
"""

# A user's pipeline, which reads the archive itself. Without Beam's flags, the local build.
OWN_PIPELINE = """
import json, sys, tarfile
import apache_beam as beam
from beam_jobs import Recipe, WriteDataset, build

def rows_of(path):
    with tarfile.open(path) as archive:
        coco = json.load(archive.extractfile("./annotations/instances_train.json"))
        for image in coco["images"]:
            found = [each for each in coco["annotations"] if each["image_id"] == image["id"]]
            yield {
                "path": image["file_name"],
                "data": archive.extractfile(f"./train/{image['file_name']}").read(),
                "bbox": [each["bbox"] for each in found],
                "names": [f"class {each['category_id']}" for each in found],
            }

archive, out, *flags = sys.argv[1:]
columns = {"boxes": "bbox", "box_labels": "names"}
recipe = Recipe.from_dict({"columns": columns, "boxes": {"format": "xywh"}})
if flags:
    with beam.Pipeline(argv=flags) as pipeline:
        rows = pipeline | beam.Create([archive]) | beam.FlatMap(rows_of)
        rows | WriteDataset(out, recipe, transform=False, shared_disk=True)
else:
    build(rows_of(archive), out, recipe, transform=False)
"""


@pytest.fixture(scope="module")
def hooks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hooks")
    (folder / "sitecustomize.py").write_text(CRASHES)
    return folder


@pytest.fixture(scope="module")
def crashing(hooks):
    return environment(PYTHONPATH=f"{hooks}{os.pathsep}{ROOT}")


@pytest.fixture(scope="module")
def cluster(hooks):
    """The store refuses the workers' own credentials, so they need those of `flags_for`."""
    with servers.running("object_store"), contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AWS_SECRET_ACCESS_KEY", "refused")
            patch.setenv("PYTHONPATH", str(hooks))
            flink = stack.enter_context(servers.running("flink"))
        yield flink


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A COCO download of 30 photos, of which one crashes its decoder."""
    home = tmp_path_factory.mktemp("coco")
    photos = sorted(class_folders(home, {"train": 30}, ".jpg").glob("train/*"))
    photos[7] = photos[7].rename(home / "train/crash.jpg")
    coco = {
        "images": [
            {"id": n, "file_name": photo.name, "width": 48, "height": 40}
            for n, photo in enumerate(photos)
        ],
        "annotations": [
            {"id": n, "image_id": n % 30, "category_id": 1 + n % 2, "bbox": [n % 20, 3, 20, 30]}
            for n in range(45)
        ],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
    }
    (home / "annotations").mkdir()
    (home / "annotations/instances_train.json").write_text(json.dumps(coco))
    return Path(shutil.make_archive(tmp_path_factory.mktemp("download") / "coco", "gztar", home))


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


def flags_for(cluster, variable="FLINK_FLAGS"):
    keys = ["--s3_access_key_id", os.environ["AWS_ACCESS_KEY_ID"]]
    keys += [f"--s3_secret_access_key={os.environ['AWS_SECRET_ACCESS_KEY']}"]
    return [*keys, *shlex.split(cluster[variable])]


def on_flink(cluster, *arguments):
    return shardwright("build", *arguments, *flags_for(cluster), timeout=1200)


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


def assert_same_detection_set(cluster, out, local):
    assert shard_hashes(out) == shard_hashes(local) != {}
    assert manifest_of(out)["fingerprint"] == manifest_of(local)["fingerprint"]
    assert "boxes" in manifest_of(out)["features"]
    skipped = (out / "skipped.csv").read_text()
    assert skipped == (local / "skipped.csv").read_text()
    assert 'crash.jpg,rejected,"its decoder crashed (Segmentation fault), twice' in skipped
    failures = ask_flink(cluster, f"jobs/{latest_job(cluster)['jid']}/exceptions")
    assert failures["exceptionHistory"]["entries"] == []


def test_flink_runner_builds_a_detection_archive_as_locally(cluster, archive, crashing, tmp_path):
    done = shardwright("build", archive, tmp_path / "local", env=crashing)
    assert done.returncode == 0, done.stderr
    source, url = servers.upload(archive.parent, servers.new_url()), servers.new_url()
    flags = flags_for(cluster, "FLINK_RUNNER_FLAGS")
    done = shardwright("build", f"{source}/coco.tar.gz", url, "--verbose", *flags, timeout=1200)
    assert done.returncode == 0, done.stderr
    assert_same_detection_set(cluster, servers.download(url, tmp_path / "out"), tmp_path / "local")

    assert "staged file" in done.stderr
    files = [*Path(cluster["STATE_DIR"]).glob("*.log"), *(tmp_path / "out").rglob("*.*")]
    seen = [done.stdout.encode(), done.stderr.encode(), *(path.read_bytes() for path in files)]
    assert os.environ["AWS_SECRET_ACCESS_KEY"].encode() not in b"".join(seen)


def test_a_users_own_pipeline_writes_the_local_dataset(cluster, archive, crashing, tmp_path):
    for out, flags in {"local": "", "out": cluster["FLINK_FLAGS"]}.items():
        command = [sys.executable, "-c", OWN_PIPELINE, archive, out, *shlex.split(flags)]
        subprocess.run(command, cwd=tmp_path, env=crashing, check=True, timeout=1200)
    assert_same_detection_set(cluster, tmp_path / "out", tmp_path / "local")


def test_ctrl_c_cancels_flink_runners_job(cluster, archive, tmp_path):
    command = [*COMMAND, "build", archive, tmp_path / "out", "--shared-disk"]
    command += shlex.split(cluster["FLINK_RUNNER_FLAGS"])
    before = len(ask_flink(cluster, "jobs")["jobs"])
    options = {"env": environment(), "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, text=True, **options) as build:
        while len(ask_flink(cluster, "jobs")["jobs"]) == before:
            assert build.poll() is None, build.stderr.read()
            time.sleep(0.2)
        os.killpg(build.pid, signal.SIGINT)
        said = build.stderr.read()
    assert build.returncode == 130 and "Traceback" not in said
    while (job := latest_job(cluster))["end-time"] < 0:
        time.sleep(0.2)
    assert job["state"] == "CANCELED"


def test_a_workers_error_reaches_the_user_in_plain_words(cluster, tmp_path):
    clips = class_folders(tmp_path / "clips", {"a": 3, "b": 3})
    (clips / "a/broken.wav").write_bytes(b"RIFF")
    done = on_flink(
        cluster,
        *(clips, tmp_path / "out", "--shared-disk", "--no-transform"),
        *("--set", "source.max_rejected_fraction=0", "--number_of_execution_retries=0"),
    )
    assert done.returncode == 1
    assert "broken.wav" in done.stderr and "max_rejected_fraction" in done.stderr
    assert "Traceback" not in done.stderr and "java" not in done.stderr
    assert not (tmp_path / "out/manifest.json").exists()
    logs = [path.read_text() for path in Path(cluster["STATE_DIR"]).glob("*.log")]
    assert "max_rejected_fraction" in "".join(logs)
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in "".join(logs)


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
    model, flags = tiny_model("audio"), flags_for(cluster)
    assert shardwright("audit", out, tmp_path / "local/found.csv", "--model", model).returncode == 0
    out, model, url = (
        *(servers.upload(f, servers.new_url()) for f in (out, model)),
        servers.new_url(),
    )
    done = shardwright("audit", out, f"{url}/found.csv", "--model", model, *flags, timeout=1200)
    assert done.returncode == 0, done.stderr
    assert hashes(servers.download(url, tmp_path / "flink")) == hashes(tmp_path / "local")
