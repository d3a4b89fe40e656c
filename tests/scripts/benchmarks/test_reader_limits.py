import re
import subprocess
import sys

import pytest

from scripts.benchmarks.reader_limits import VIEWS
from tests.files import ROOT, environment


@pytest.mark.slow
def test_each_view_is_timed():
    command = [sys.executable, "-m", "scripts.benchmarks.reader_limits", "views"]
    command += ["--view-records", "5000"]
    done = subprocess.run(command, cwd=ROOT, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert re.findall(r"5,000 records and its counts: (.+) \| [\d.]+ s;", done.stdout) == [*VIEWS]
