"""The whole job, translated for Dataflow in a network namespace that has no network."""

import json
import shlex
import subprocess
import sys
import zipfile

import pytest

from tests.beam_jobs.workers.test_keys import SECRET_FLAGS, unpacked
from tests.docs.pages import fenced, sections
from tests.files import ROOT, class_folders, environment

pytestmark = pytest.mark.slow

# Runs the real command, and keeps what Beam would have submitted.
TRANSLATE = """
import json, shutil, socket, sys
from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner
from google.protobuf.json_format import MessageToDict
from beam_jobs.cli import main

assert "eth0" not in dict(socket.if_nameindex()).values()
connections = []
sys.addaudithook(lambda event, args: event == "socket.connect" and connections.append(str(args)))
run = DataflowRunner.run_pipeline

def run_and_keep(self, pipeline, options, *more):
    result = run(self, pipeline, options, *more)
    chosen = options.get_all_options()
    shutil.copy(chosen["extra_packages"][0], "shipped.whl")
    open("graph.pb", "wb").write(result.job.proto_pipeline.SerializeToString())
    job = {"graph": MessageToDict(result.job.proto_pipeline), "options": chosen}
    job |= {"connections": connections, "modules": list(sys.modules)}
    json.dump(job, open("job.json", "w"), default=str)
    return result

DataflowRunner.run_pipeline = run_and_keep
sys.exit(main())
"""
GROUP = "beam:transform:group_by_key:v1"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    offline = ["unshare", "--map-root-user", "--net"]
    if sys.platform != "linux" or subprocess.run([*offline, "true"]).returncode:
        pytest.skip("needs a network namespace")
    home = tmp_path_factory.mktemp("dataflow")
    class_folders(home / "clips", {"a": 3, "b": 3})
    (home / "mine.py").write_text("def fix(row):\n    return row\n")
    # The guide's command, with a source that needs no network.
    (written,) = fenced(sections("guide.md")["Go to a cluster"], "sh")
    command = [
        *shlex.split(written.replace("gs://bucket/clips", "clips"))[1:],
        *("--shared-disk", "--verbose", *SECRET_FLAGS),
        *("--set", "source.rows_fn=mine:fix", "--set", "transform.preprocessing_fn=mine:fix"),
    ]
    env = environment(STORAGE_EMULATOR_HOST="http://127.0.0.1:9", NO_GCE_CHECK="true")
    done = subprocess.run(
        [*offline, sys.executable, "-c", TRANSLATE, *command],
        cwd=home,
        env=env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "translated and not run" in done.stderr
    (home / "log").write_text(done.stdout + done.stderr)
    return home


@pytest.fixture(scope="module")
def job(home):
    return json.loads((home / "job.json").read_text())


@pytest.fixture(scope="module")
def steps(job):
    transforms = job["graph"]["components"]["transforms"].values()
    return [step for step in transforms if not step.get("subtransforms")]


def named(steps, function):
    (step,) = [step for step in steps if step["uniqueName"].endswith(f"ParDo({function})")]
    return step


def feeding(steps, step):
    """The step that makes `step`'s main input."""
    (main,) = [name for tag, name in step["inputs"].items() if "side" not in tag]
    (maker,) = [other for other in steps if main in other.get("outputs", {}).values()]
    return maker


def test_translating_needs_no_network_and_no_tensorflow(job):
    assert job["connections"] == []
    assert "tensorflow" not in job["modules"]


def test_every_step_is_in_one_bounded_graph(job, steps):
    for function in ("list_part", "ingest", "plan", "augment", "assemble", "analyze", "publish"):
        assert named(steps, function)["spec"]["urn"] == "beam:transform:pardo:v1"
    components = job["graph"]["components"]
    assert {found["isBounded"] for found in components["pcollections"].values()} == {"BOUNDED"}
    assert {found["urn"] for found in components["environments"].values()} == {"beam:env:docker:v1"}


@pytest.mark.parametrize("function", ["list_part", "ingest", "augment", "assemble"])
def test_a_shuffle_parts_each_heavy_step_from_the_fan_out_before_it(steps, function):
    step = feeding(steps, named(steps, function))
    while step["uniqueName"].endswith("Ungroup"):
        step = feeding(steps, step)
    assert step["spec"]["urn"] == GROUP


def test_there_is_no_other_shuffle_and_no_combining(steps):
    assert sum(step["spec"]["urn"] == GROUP for step in steps) == 4
    assert not any("combine" in step["spec"]["urn"] for step in steps)


def test_side_inputs_carry_only_what_a_batch_or_a_shard_reports(steps):
    sides = {name for s in steps for tag, name in s.get("inputs", {}).items() if "side" in tag}
    makers = {s["uniqueName"] for s in steps if sides & set(s.get("outputs", {}).values())}
    reporters = ("list_part", "ingest", "plan", "assemble", "analyze")
    assert makers
    assert all(any(f"ParDo({name})" in maker for name in reporters) for maker in makers)


def test_workers_get_the_package_its_libraries_and_the_users_module(home, job):
    (worker,) = job["graph"]["components"]["environments"].values()
    assert len(worker["dependencies"]) >= 2
    with zipfile.ZipFile(home / "shipped.whl") as wheel:
        assert {"mine.py", "beam_jobs/pipeline.py", "readers/io/remote.py"} <= set(wheel.namelist())
        (metadata,) = [name for name in wheel.namelist() if name.endswith("METADATA")]
        assert b"Requires-Dist: tensorflow-transform==" in wheel.read(metadata)


def test_keys_are_in_the_staged_wheel_and_nowhere_else(home, job):
    graph = unpacked((home / "graph.pb").read_bytes())
    assert b"s3_secret_access_key" in graph and b"hunter2" not in graph
    assert "hunter2" not in json.dumps(job["options"]) + (home / "log").read_text()
    with zipfile.ZipFile(home / "shipped.whl") as wheel:
        (name,) = [name for name in wheel.namelist() if b"hunter2" in wheel.read(name)]
    assert name.encode() in graph


def test_an_audit_is_translated_too(home, tmp_path):
    command = [
        *("audit", ROOT / "tests/format_1/image", "findings.csv", "--shared-disk"),
        *("--runner=DataflowRunner", "--project=my-project", "--region=europe-west4"),
        *("--temp_location=gs://bucket/temp", "--dry_run=True"),
    ]
    env = environment(STORAGE_EMULATOR_HOST="http://127.0.0.1:9", NO_GCE_CHECK="true")
    offline = ["unshare", "--map-root-user", "--net", sys.executable, "-c", TRANSLATE]
    subprocess.run([*offline, *command], cwd=tmp_path, env=env, check=True)
    job = json.loads((tmp_path / "job.json").read_text())
    assert "ParDo(embed)" in str(job["graph"]) and job["connections"] == []
    assert not (tmp_path / "findings.csv").exists()
    with zipfile.ZipFile(tmp_path / "shipped.whl") as wheel:
        (metadata,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
        assert "Requires-Dist: faiss-cpu==" in wheel.read(metadata).decode()
