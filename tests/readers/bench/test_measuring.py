import itertools
import json
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

from beam_jobs.cli import main
from readers import open_dataset
from readers.bench.marks import Marks
from readers.bench.measuring import Settings, measure, reader_options
from readers.bench.naive import Naive
from readers.bench.results import STAGES, STEP
from readers.bench.tuned import Tuned
from tests.beam_jobs.report import datasets
from tests.building import quick_build
from tests.files import class_folders, environment, write_clip


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    """The command hides the GPUs from its process."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    root = tmp_path_factory.mktemp("bench")
    quick_build(class_folders(root / "in", {"a": 30, "b": 30}), root / "out")
    return root / "out"


def uneven_clips(root):
    for number in range(12):
        write_clip(root / f"{number}.wav", number, frames=500 + 100 * number)
    return [{"path": str(p), "labels": ["x", "y"][: n % 3]} for n, p in enumerate(root.iterdir())]


CASES = {
    "stereo": lambda root: (uneven_clips(root), {"audio": {"channels": 2}}),
    "log-mel": lambda root: (
        class_folders(root, {"a": 12}),
        {"audio": {"log_mel": {}}, "shards": {"compression": "gzip"}},
    ),
    "photos": lambda root: (datasets.photos(root), {"split": {"validation": 0, "test": 0}}),
    "masks": datasets.masked,
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_readers_that_are_compared_deliver_the_same(tmp_path, case):
    source, recipe = case(tmp_path / "in")
    data = quick_build(source, tmp_path / "out", recipe)
    size = data.num_examples("train")
    tuned = Tuned(data, "train", size, reader_options(data) | {"shuffle": False})
    naive, real = Naive(tuned.request, size), next(iter(tuned.dataset()))
    for dataset in (naive.dataset(), naive.marked(Marks()), tuned.marked(Marks())):
        batch = next(iter(dataset))
        for name in reader_options(data)["features"]:
            assert (batch[name].shape, batch[name].dtype) == (real[name].shape, real[name].dtype)
            # The two enlarge and crop in a different order.
            error = np.abs(batch[name].numpy() * 1.0 - real[name].numpy()).mean()
            assert error <= (8 if name == "image" else 0)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_kind_of_dataset_can_be_measured(tmp_path, case):
    source, recipe = case(tmp_path / "in")
    data = quick_build(source, tmp_path / "out", recipe)
    results = measure(data, Settings("train", 4, None, 0.05), print)
    for measured in (results.naive, results.tuned):
        assert min(measured.stages[stage] for stage in STAGES) > 0
        assert measured.wait_fraction is None


def test_the_naive_reader_never_works_during_the_step(clips):
    results = measure(open_dataset(clips), Settings("train", 8, 40, 0.05, timeline=True), print)
    spans = results.naive.spans
    assert {span.stage for span in spans} == {*STAGES, STEP}
    steps = [span for span in spans if span.stage == STEP]
    pairs = itertools.product(steps, [span for span in spans if span.stage != STEP])
    assert not any(a.start_s < b.end_s and b.start_s < a.end_s for a, b in pairs)
    assert results.naive.wait_fraction > 0
    assert STEP in {span.stage for span in results.tuned.spans}


def test_our_reader_works_ahead_unasked(clips):
    """The step lasts until the reader has worked, however busy the machine is."""
    data, marks = open_dataset(clips), Marks()
    batches = iter(Tuned(data, "train", 8, reader_options(data)).marked(marks))
    next(batches)
    stages = []
    for _ in range(6000):
        stages += [span.stage for span in marks.spans()]
        if stages.count("decode") > 1:
            break
        time.sleep(0.05)
    assert stages.count("decode") > 1
    assert set(stages) == set(STAGES)


def test_a_far_shorter_step_makes_input_the_limit(clips, tmp_path, capsys):
    picture = tmp_path / "new/timeline.png"
    arguments = ["--step-ms", "0.001", "--seconds", "0.1", "--timeline", str(picture)]
    assert main(["bench", str(clips), *arguments]) == 0
    printed = capsys.readouterr()
    assert "Input is the limit." in printed.out
    assert "To read faster:" in printed.out
    assert "train has only 48 examples" in printed.err
    assert Image.open(picture).format == "PNG"


def test_json_is_all_that_is_printed(clips, capsys):
    assert main(["bench", str(clips), "--json", "--step-ms", "5", "--seconds", "0.05"]) == 0
    found = json.loads(capsys.readouterr().out)
    for reader in (found["naive"], found["tuned"]):
        assert 0 <= reader["wait_fraction"] <= 1
        assert 1600 < 1e6 * reader["mb_per_s"] / reader["examples_per_s"] < 1750
        rates = {name: stage["examples_per_s"] for name, stage in reader["stages"].items()}
        assert rates[reader["slowest_stage"]] == min(rates.values())


@pytest.mark.parametrize(
    "arguments",
    [
        ["--step-ms", "0"],
        ["--step-ms", "nan"],
        ["--batch-size", "0"],
        ["--timeline", "manifest.json"],
        ["--split", "trian"],
    ],
)
def test_a_wrong_argument_is_named(clips, capsys, arguments):
    assert main(["bench", str(clips), *arguments]) == 2
    assert arguments[1] in capsys.readouterr().err


def test_a_damaged_shard_is_an_error_and_no_traceback(tmp_path, capsys):
    quick_build(class_folders(tmp_path / "in", {"a": 20}), tmp_path / "out")
    shard = min((tmp_path / "out").glob("train-*"))
    shard.write_bytes(bytes(shard.stat().st_size))
    assert main(["bench", str(tmp_path / "out"), "--seconds", "0.05"]) == 1
    assert shard.name in capsys.readouterr().err


def test_without_tensorflow_or_the_builder_it_says_what_to_install(clips):
    code = (
        "import sys; sys.modules |= dict.fromkeys(['tensorflow', 'pyarrow', 'xxhash', 'jinja2']); "
        "from beam_jobs.cli import main; sys.exit(main())"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "bench", clips], env=environment(), capture_output=True
    )
    assert done.returncode == 2
    assert b"pip install tensorflow" in done.stderr
