import subprocess
import sys

import pytest

from tests.building import quick_build
from tests.files import ROOT


@pytest.mark.slow
def test_a_detector_learns_blood_cells_from_the_reader(shared_data, tmp_path):
    data = quick_build(shared_data / "bccd", tmp_path / "out")
    command = [sys.executable, "-m", "scripts.trainers.detector", data.root, "--epochs", "10"]
    printed = subprocess.run(
        command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    assert float(printed.split()[3]) > 0.5
