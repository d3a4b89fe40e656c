"""The cluster's job, on runners in this process."""

from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

from beam_jobs import Recipe, UsageError, WriteDataset, build
from tests.building import quick_build
from tests.files import class_folders, hashes, manifest_of, shard_hashes, write_clip

RECIPE = Recipe.from_dict(
    {"balance": {"strategy": "oversample"}, "augment": {"ops": [{"op": "gain"}]}}
)


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(class_folders(tmp_path / "clips", {"a": 14, "b": 6}))
    paths = sorted((tmp_path / "clips").glob("*/*"))
    rows = [
        {"path": f"{path.parent.name}/{path.name}", "label": path.parent.name} for path in paths
    ]
    return [*rows[1:], rows[0] | {"data": paths[0].read_bytes()}]


def write(rows, out, bundle_repeat=0, recipe=RECIPE, **options):
    with beam.Pipeline(FnApiRunner(bundle_repeat=bundle_repeat), argv=[]) as pipeline:
        written = (
            pipeline | beam.Create(rows) | WriteDataset(out, recipe, transform=False, **options)
        )
        assert_that(written, equal_to([str(out)]))


def test_rows_give_the_local_bytes_and_a_second_run_changes_nothing(rows, tmp_path):
    quick_build(rows, tmp_path / "local", RECIPE)
    write(rows, out := tmp_path / "out")
    assert shard_hashes(out) == shard_hashes(tmp_path / "local") != {}
    assert not (out / ".work").exists()

    before = hashes(out), (out / "manifest.json").stat().st_mtime_ns
    write(rows[::-1], out)
    with pytest.raises(Exception, match="already holds a dataset"):
        write(rows[1:], out)
    assert (hashes(out), (out / "manifest.json").stat().st_mtime_ns) == before
    assert not list(out.glob(".work/*"))

    write(rows[1:], out, update=True)
    assert manifest_of(out)["parent"] == manifest_of(tmp_path / "local")["fingerprint"]
    assert manifest_of(out)["inputs"]["found"] == 19


def test_every_bundle_may_run_twice(rows, tmp_path):
    quick_build(rows, tmp_path / "local", RECIPE)
    write(rows, tmp_path / "out", bundle_repeat=1)
    assert shard_hashes(tmp_path / "out") == shard_hashes(tmp_path / "local")


def test_every_way_to_launch_gives_the_same_bytes(rows, tmp_path):
    build(rows, tmp_path / "local", RECIPE, transform=False, quiet=True)
    quick_build(rows, tmp_path / "cluster", RECIPE)
    write(rows, tmp_path / "own")
    assert hashes(tmp_path / "cluster") == hashes(tmp_path / "own") == hashes(tmp_path / "local")


@pytest.mark.slow
def test_a_decoders_crash_or_stall_gives_the_local_dataset(rows, tmp_path, monkeypatch):
    for seed, name in enumerate(["a/crash.wav", "b/stall.wav"]):
        write_clip(tmp_path / "clips" / name, seed)
        rows.append({"path": name, "label": name[0]})
    monkeypatch.syspath_prepend(Path(__file__).with_name("hooks"))
    monkeypatch.setenv("FAULTS_LOG", str(tmp_path / "log"))
    monkeypatch.setenv("FAULTS_DECODER", "1")
    monkeypatch.setenv("SHARDWRIGHT_STALL_S", "2")
    recipe = Recipe.from_dict({"source": {"max_rejected_fraction": 0.2}})
    build(rows, tmp_path / "local", recipe, transform=False, quiet=True)
    write(rows, tmp_path / "own", recipe=recipe)
    assert (tmp_path / "own/skipped.csv").read_text().count("its decoder") == 2
    assert hashes(tmp_path / "own") == hashes(tmp_path / "local")


def test_a_local_out_is_refused_where_workers_may_be_elsewhere(tmp_path):
    options = PipelineOptions(["--runner=PortableRunner", "--job_endpoint=127.0.0.1:9"])
    with pytest.raises(UsageError, match="shared_disk=True"):
        _ = beam.Pipeline(options=options) | beam.Create([]) | WriteDataset(tmp_path / "out")
