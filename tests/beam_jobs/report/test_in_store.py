import json

import pytest

from beam_jobs import Recipe
from beam_jobs.cli import main
from readers import io as storage
from tests import servers
from tests.beam_jobs.report.datasets import GAIN, figures
from tests.building import quick_build
from tests.files import class_folders


@pytest.mark.object_store
def test_a_work_folder_in_a_store_gives_the_local_report_and_can_be_measured(tmp_path, capsys):
    clips, recipe = class_folders(tmp_path / "in", {"a": 20, "b": 10}), Recipe(augment=GAIN)
    quick_build(clips, tmp_path / "local", recipe)
    with servers.running("object_store"):
        source, out = servers.upload(clips, servers.new_url()), servers.new_url()
        quick_build(source, out, recipe)
        page = storage.read_bytes(f"{out}/report.html").decode()
        assert main(["bench", out, "--json", "--step-ms", "10", "--seconds", "0.1"]) == 0
    assert page == (tmp_path / "local/report.html").read_text("utf-8")
    assert len(figures(page)) == 21
    assert json.loads(capsys.readouterr().out)["tuned"]["examples_per_s"] > 0
