"""scripts/environment.sh, on a real environment whose pip only records its arguments."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.files import ROOT

SCRIPT = ROOT / "scripts" / "environment.sh"
RECORDING_PIP = """
import os, sys
if "--version" not in sys.argv:
    print(*sys.argv[1:], file=open("pip.log", "a"), flush=True)
    sys.exit(os.path.exists("offline"))
"""


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "my project"
    (root / "scripts").mkdir(parents=True)
    shutil.copy(SCRIPT, root / "scripts")
    (root / "pyproject.toml").write_text("one")
    (root / "constraints.txt").write_text("one")
    return root


def make_venv(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (next(folder.glob("lib/*/site-packages")) / "pip.py").write_text(RECORDING_PIP)


def source(project, extras="beam", **variables):
    command = 'set -euo pipefail; source "$0" "$1"; python -c "import sys; print(sys.prefix)"'
    return subprocess.run(
        ["bash", "-c", command, project / "scripts" / "environment.sh", extras],
        cwd=project.parent,
        env={"PATH": os.environ["PATH"]} | variables,
        capture_output=True,
        text=True,
    )


def installs(project):
    return (project / "pip.log").read_text().splitlines()


def test_installs_only_what_is_new(project):
    make_venv(project / ".venv")
    for extras in ("beam", "beam", "beam,dev", "beam"):
        assert source(project, extras).stdout.strip() == str(project / ".venv")
    assert [line.split()[-4:] for line in installs(project)] == [
        ["-c", "constraints.txt", "-e", ".[beam]"],
        ["-c", "constraints.txt", "-e", ".[beam,dev]"],
    ]
    for count, name in enumerate(["constraints.txt", "pyproject.toml"], 3):
        (project / name).write_text("two")
        source(project)
        assert len(installs(project)) == count


def test_a_failed_install_stops_the_caller_and_is_tried_again(project):
    make_venv(project / ".venv")
    (project / "offline").touch()
    failed = source(project)
    assert (failed.returncode, failed.stdout) == (1, "")
    (project / "offline").unlink()
    assert source(project).returncode == 0
    assert len(installs(project)) == 2


def test_another_environment_can_be_used_as_it_is(project):
    make_venv(project.parent / "else where")
    done = source(project, SHARDWRIGHT_VENV="else where", SHARDWRIGHT_SKIP_INSTALL="1")
    assert done.stdout.strip() == str(project.parent / "else where")
    assert not (project / "pip.log").exists()


def test_a_missing_interpreter_is_named(project):
    done = source(project, PYTHON="no-such-python")
    assert done.returncode == 1
    assert "no-such-python is missing, or not Python 3.11 to 3.13" in done.stderr


def test_a_folder_of_other_files_is_left_alone(project):
    done = source(project, SHARDWRIGHT_VENV=str(project / "scripts"))
    assert "is not a Python environment" in done.stderr
    assert os.listdir(project / "scripts") == ["environment.sh"]
