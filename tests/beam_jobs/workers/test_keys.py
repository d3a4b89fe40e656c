"""Searches the job, as a runner is given it, for the store's keys."""

import base64
import bz2
import pickle
import re
import zipfile

import apache_beam as beam
import pyarrow.parquet as pq
import pytest
from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions
from apache_beam.runners.portability.portable_runner import PortableRunner

from beam_jobs import BuildError, Recipe, WriteDataset, build
from beam_jobs.launch import shipping
from beam_jobs.workdir.job import Job
from readers import io as storage
from tests.building import quick_build
from tests.files import class_folders, write_clip

SECRET_FLAGS = [
    *("--s3_access_key_id", "hunter2-id", "--s3_secret_access_key=hunter2"),
    *("--s3_session_token=hunter2-token", "--aws_secret_access_key", "hunter2-aws"),
    *("--s3_endpoint_url", "http://me:hunter2-url@127.0.0.1:9"),
]
PORTABLE = ["--runner=PortableRunner", "--job_endpoint=127.0.0.1:9"]


def unpacked(serialised):
    """With the content of each of Beam's pickles, which are bzip2 in base64."""
    pickles = re.findall(rb"Qlpo[A-Za-z0-9+/]+", serialised)
    streams = (base64.b64decode(each + b"A" * (-len(each) % 4)) for each in pickles)
    return serialised + b"".join(bz2.BZ2Decompressor().decompress(each) for each in streams)


@pytest.mark.parametrize("runner", [PORTABLE, [*PORTABLE, "--environment_type=LOOPBACK"]])
def test_a_builds_graph_and_options_hold_no_key(tmp_path, monkeypatch, runner):
    sent = []

    def keep(self, pipeline, options):
        sent.append(pipeline.to_runner_api().SerializeToString())
        sent.append(repr(options.get_all_options(retain_unknown_options=True)).encode())
        raise BuildError("Kept.")

    monkeypatch.setattr(PortableRunner, "run_pipeline", keep)
    clips = class_folders(tmp_path / "clips", {"a": 2})
    rows = ["path", "a/00000.wav", "a/00001.wav", "https://me:hunter2@example.invalid/a.wav"]
    (clips / "table.csv").write_text("\n".join(rows))
    options = {"beam_flags": runner + SECRET_FLAGS, "shared_disk": True, "quiet": True}
    with pytest.raises(BuildError, match="Kept"):
        build(clips / "table.csv", tmp_path / "out", **options)
    job = unpacked(b"\n".join(sent))
    assert b"http://127.0.0.1:9" in job and b"hunter2" not in job


def test_a_users_own_options_are_left_alone_with_a_warning(tmp_path):
    pipeline = beam.Pipeline(options=PipelineOptions(PORTABLE + SECRET_FLAGS))
    with pytest.warns(UserWarning, match="s3_secret_access_key"):
        _ = pipeline | beam.Create([]) | WriteDataset(tmp_path / "out", shared_disk=True)
    graph = unpacked(pipeline.to_runner_api().SerializeToString())
    assert b"http://127.0.0.1:9" in graph and b"hunter2" not in graph
    assert pipeline.options.get_all_options()["s3_secret_access_key"] == "hunter2"


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_worker_gets_the_keys_back_from_their_file(tmp_path, monkeypatch, is_remote):
    settings, options = storage.Settings.from_flags(SECRET_FLAGS), PipelineOptions([])
    job = Job(Recipe(), "s3://b/out", "s3://b/out/.work", settings=settings)
    pickled = pickle.dumps(shipping.ship(options, job, is_remote))
    if is_remote:
        assert pickle.loads(pickled).settings.s3_secret_access_key is None
        # A second WriteDataset replaces the wheel.
        shipping.ship(options, job, is_remote)
        with zipfile.ZipFile(*options.view_as(SetupOptions).extra_packages) as wheel:
            wheel.extractall(tmp_path, [name for name in wheel.namelist() if "/" not in name])
        monkeypatch.syspath_prepend(tmp_path)
    assert pickle.loads(pickled).settings.storage_options("s3") == settings.storage_options("s3")


def test_a_signed_url_that_names_a_rows_data_loses_only_its_secrets(tmp_path):
    names = {
        "https://me:hunter2@h/a@2x.wav": "https://h/a@2x.wav",
        "https://h/b.wav?X-Amz-Credential=hunter2&X-Amz-Signature=hunter2": "https://h/b.wav",
        "https://h/get?token=hunter2&key=c.wav&sig=hunter2": "https://h/get?key=c.wav",
        "https://h/get?id=4&tokens=2": "https://h/get?id=4&tokens=2",
    }
    rows = []
    for seed, url in enumerate(names):
        write_clip(clip := tmp_path / "clip.wav", seed)
        rows.append({"path": url, "data": clip.read_bytes()})
    quick_build(rows, out := tmp_path / "out")
    assert set(pq.read_table(out / "inputs.parquet")["source"].to_pylist()) == set(names.values())
    assert not [path for path in out.rglob("*.*") if b"hunter2" in path.read_bytes()]
