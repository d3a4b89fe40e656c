import re
import subprocess
import sys

import pytest

from tests.files import ROOT, environment


@pytest.mark.slow
def test_both_deployed_forms_agree_with_keras_on_the_files_of_new_speakers(shared_data, tmp_path):
    command = [sys.executable, "-m", "scripts.trainers.keyword_spotter"]
    command += [shared_data / "fsdd" / "recordings", tmp_path, "--augment"]
    done = subprocess.run(command, cwd=ROOT, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "is exported with" not in done.stderr
    print(done.stdout)
    # All 500 recordings of each of two speakers.
    assert re.search(r"^held out: \w+ \w+$", done.stdout, re.M)
    assert float(re.search(r"test accuracy ([\d.]+)", done.stdout)[1]) > 0.5
    forms = re.findall(r"^(\w+): (\d+) of 1000 labels .* at most ([\d.]+)", done.stdout, re.M)
    assert [form for form, *_ in forms] == ["SavedModel", "TFLite"]
    assert all(int(equal) >= 999 and float(gap) < 0.005 for _, equal, gap in forms)
