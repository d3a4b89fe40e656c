import importlib
import re
import sys

import pytest
from apache_beam.runners.portability.fn_api_runner import worker_handlers

from beam_jobs.beam.compat import known_flags
from tests.files import ROOT


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (worker_handlers, "DATA_BUFFER_TIME_LIMIT_MS"),
        (worker_handlers.GrpcWorkerHandler, "host_from_worker"),
    ],
)
def test_a_name_that_beam_has_dropped_fails_the_import(monkeypatch, owner, name):
    monkeypatch.delattr(owner, name)
    monkeypatch.delitem(sys.modules, "beam_jobs.beam.compat")
    with pytest.raises(ImportError, match=f"has no .*{name}.*pip install"):
        importlib.import_module("beam_jobs.beam.compat")


def test_no_other_module_imports_beams_insides():
    insides = re.compile(r"from apache_beam(\.(runners|portability|internal)|\S* import .*\b_)")
    reaching = [
        path.name for path in ROOT.glob("beam_jobs/**/*.py") if insides.search(path.read_text())
    ]
    assert reaching == ["compat.py"]


def test_it_knows_which_flags_take_a_value():
    assert (known_flags()["--runner"], known_flags()["--streaming"]) == (True, False)
