"""Installs the project as its users do, into clean environments outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.building import quick_build
from tests.files import ROOT, class_folders

pytestmark = pytest.mark.packaging

CONSTRAINTS = ROOT / "constraints.txt"
READ_ARRAYS = """
from readers import open_dataset
for folder, name, shape in [("audio", "audio", (4, 800)), ("images", "image", (4, 40, 48, 3))]:
    batches = list(open_dataset(folder).batches("train", 4))
    assert [batch[name].shape for batch in batches] == [shape] * 4
"""
READ_TENSORS = """
import numpy as np
from readers import open_dataset
for folder, name in [("audio", "audio"), ("images", "image")]:
    data = open_dataset(folder)
    arrays = {e["id"]: e[name] for e in (data.examples("train")[i] for i in range(16))}
    for order in ("interleave", "indexed"):
        batches = list(data.tf_dataset("train", 4, order=order).as_numpy_iterator())
        tensors = {i: x for batch in batches for i, x in zip(batch["id"], batch[name])}
        assert tensors.keys() == arrays.keys()
        assert all(np.array_equal(tensors[i], arrays[i]) for i in arrays)
    values = np.concatenate([b[name] for b in data.tf_dataset("train", 4, normalize=True)])
    assert abs(values.mean()) < 0.02 and abs(values.std() - 1) < 0.02
"""


def run(*command, cwd=None, check=True):
    env = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def install(folder, *arguments, python=sys.executable):
    """Returns the new environment's folder of programs."""
    run(python, "-m", "venv", folder)
    run(folder / "bin" / "python", "-m", "pip", "install", "--no-compile", *arguments)
    return folder / "bin"


def size_mb(folder):
    """Of its files: what a folder's own entry takes depends on the file system."""
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return sum(path.stat().st_size for path in files) / 1e6


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed to a repository of its own."""
    copy = tmp_path_factory.mktemp("repository")
    for name in ("beam_jobs", "readers"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        run("git", *arguments, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, repository)
    return next(folder.glob("shardwright-*.whl"))


@pytest.fixture
def place(tmp_path):
    """A folder with a space in its path, and sources in it. Environments are large, so it goes."""
    folder = tmp_path / "my work"
    class_folders(folder / "clips", {"a": 10, "b": 10})
    class_folders(folder / "photos", {"a": 10, "b": 10}, ".png")
    yield folder
    shutil.rmtree(folder)


def build_here(place):
    quick_build(place / "clips", place / "audio")
    quick_build(place / "photos", place / "images")


def test_the_base_install_is_small_and_reads_into_numpy(wheel, place):
    programs = install(place / "env", "-c", CONSTRAINTS, wheel)
    build_here(place)
    run(programs / "python", "-c", READ_ARRAYS, cwd=place)
    run(programs / "shardwright", "verify", "images", cwd=place)
    refused = run(programs / "shardwright", "build", "clips", "new", cwd=place, check=False)
    assert (refused.returncode, "[beam]" in refused.stderr) == (2, True)

    installed = run(programs / "python", "-m", "pip", "list").stdout.lower()
    assert "beam" not in installed
    assert "tensorflow" not in installed
    assert "fsspec" not in installed
    packages = next((place / "env").glob("lib/*/site-packages"))
    assert all((packages / name / "py.typed").exists() for name in ("readers", "beam_jobs"))
    run(sys.executable, "-m", "venv", place / "empty")
    added_mb = size_mb(place / "env") - size_mb(place / "empty")
    print(f"the base install adds {added_mb:.0f} MB")
    assert added_mb < 300


@pytest.mark.parametrize("version", ["3.11", "3.13"], ids=["oldest", "newest"])
def test_the_builder_installs_from_git_and_from_the_wheel(repository, wheel, place, version):
    python = os.environ.get(name := f"SHARDWRIGHT_PYTHON_{version.replace('.', '_')}")
    if not python and not sys.version.startswith(f"{version}."):
        pytest.skip(f"needs Python {version} in {name}")
    # An older pip takes a URL with no host for a path.
    url = f"shardwright[beam] @ git+file://localhost{repository}"
    programs = install(place / "env", "-c", CONSTRAINTS, url, python=python or sys.executable)
    run(programs / "shardwright", "build", "clips", "audio", cwd=place)
    assert (place / "audio" / "transform_fn" / "saved_model.pb").exists()
    run(programs / "python", "-m", "pip", "uninstall", "--yes", "shardwright")
    run(programs / "python", "-m", "pip", "install", "-c", CONSTRAINTS, f"{wheel}[beam]")
    run(programs / "shardwright", "build", "photos", "images", "--no-transform", cwd=place)
    assert (place / "images" / "report.html").exists()
    run(programs / "python", "-c", READ_ARRAYS + READ_TENSORS, cwd=place)


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="TensorFlow 2.16 has no wheel for it")
def test_the_reader_works_on_tensorflow_2_16(repository, place):
    programs = install(place / "env", f"git+{repository.as_uri()}", "tensorflow==2.16.*")
    build_here(place)
    shutil.copytree(ROOT / "tests" / "format_1" / "audio", place / "fitted")
    fitted = 'assert list(open_dataset("fitted").tf_dataset("train", 4, normalize=True))'
    run(programs / "python", "-c", READ_ARRAYS + READ_TENSORS + fitted, cwd=place)
