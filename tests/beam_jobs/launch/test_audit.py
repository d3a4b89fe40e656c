"""What an audit refuses, and what it leaves alone."""

import shutil
import sys

import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from beam_jobs.audit import weights
from beam_jobs.launch.cluster import Cluster
from tests.auditing import audit, tiny_model
from tests.files import ROOT, environment, shardwright

OUT = ROOT / "tests/format_1/image"
HEADER = "source,finding,score,other,label,action\n"
MARKED = f"{HEADER}0.png,blank,1.000,,,drop\n"


@pytest.mark.parametrize(
    ("name", "existing", "advice"),
    [
        ("findings.txt", {}, "not a .csv file"),
        (OUT / "findings.csv", {}, "is in OUT"),
        ("findings.csv", {"findings.csv": MARKED}, "may have been edited"),
        ("labels.csv", {"labels.csv": "path,label\n"}, "not an earlier audit's"),
        ("index.csv", {"index.html": "<title>Mine</title>"}, "index.html exists"),
        ("file/findings.csv", {"file": "text"}, "cannot be written"),
    ],
)
def test_a_wrong_place_for_the_findings(name, existing, advice, tmp_path, capsys):
    for file, text in existing.items():
        (tmp_path / file).write_text(text)
    assert audit(OUT, tmp_path / name, tiny_model("image")) == 2
    assert advice in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == existing


def test_findings_are_replaced_unless_they_are_marked_meanwhile(tmp_path, monkeypatch, capsys):
    findings = tmp_path / "findings.csv"
    assert audit(OUT, findings, tiny_model("image")) == 0
    # No action is filled in yet, but a label is corrected.
    written = findings.read_bytes()
    findings.write_bytes(edited := written + b"0.png,label,0.900,,dog,\r\n")
    assert audit(OUT, findings, tiny_model("image")) == 2
    assert findings.read_bytes() == edited
    findings.write_bytes(written)

    run = Cluster.run_audit
    monkeypatch.setattr(Cluster, "run_audit", lambda *a: (run(*a), findings.write_text(MARKED)))
    assert audit(OUT, findings, tiny_model("image")) == 0
    assert findings.read_text() == MARKED
    (new,) = tmp_path.glob("findings-*.csv")
    assert f"Wrote {new}" in capsys.readouterr().out


def test_without_the_extra(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert audit(OUT, tmp_path / "findings.csv", None) == 2
    assert 'pip install "shardwright[audit]"' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "damage", "advice"),
    [
        ("audio", {}, "image datasets need 'dinov2'"),
        ("image", {"config.json": "{"}, "has no valid config.json"),
        ("image", {"model.safetensors": None}, "has no valid model.safetensors"),
        ("image", {"model.safetensors": "a pointer of Git LFS"}, "Download it again"),
    ],
)
def test_a_folder_without_a_fitting_model(kind, damage, advice, tmp_path, capsys):
    model = shutil.copytree(tiny_model(kind), tmp_path / "model")
    for name, text in damage.items():
        (model / name).write_text(text) if text else (model / name).unlink()
    assert audit(OUT, tmp_path / "findings.csv", model) != 0
    assert advice in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [model]


def test_a_fine_tuned_model_in_bfloat16_is_loaded(tmp_path):
    model = shutil.copytree(tiny_model("image"), tmp_path / "model")
    plain = safetensors.numpy.load_file(file := model / "model.safetensors")
    tuned = {f"dinov2.{name}": array.astype(jnp.bfloat16) for name, array in plain.items()}
    safetensors.numpy.save_file(tuned, file)
    pixels = [np.full((168, 168, 3), 200, np.uint8)]
    vectors = (weights.load(str(m), "image").embed(pixels) for m in (model, tiny_model("image")))
    np.testing.assert_allclose(*vectors, atol=0.05)


@pytest.mark.slow
def test_offline_it_says_how_to_bring_the_model(tmp_path):
    env = environment(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path / "cache"))
    done = shardwright("audit", OUT, tmp_path / "findings.csv", env=env)
    assert done.returncode == 1
    assert "hf download facebook/dinov2-small" in done.stderr and "Traceback" not in done.stderr
