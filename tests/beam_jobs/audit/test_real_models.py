import shutil

import numpy as np
import pytest

from beam_jobs.audit import weights
from beam_jobs.audit.embedders import EMBEDDERS
from scripts.experiments.planted_audit import EDITS
from scripts.experiments.planted_copies import photos, plant
from tests.auditing import audit, read_findings
from tests.building import quick_build

pytestmark = pytest.mark.model

# Every 48th value that Transformers 5.27 gives for the same inputs.
DINOV2 = [0.369, 0.239, 0.727, -2.436, -0.150, 1.931, -7.083, 1.038]
WHISPER = [0.170, -0.459, 0.393, -0.053, 0.750, 0.006, 0.018, -0.580]


def embed(kind, prepared):
    return weights.load(EMBEDDERS[kind].default_model, kind).embed([prepared])[0]


def test_dinov2_gives_what_transformers_does():
    y, x, c = np.indices((168, 168, 3))
    pixels = ((x * x + y * (7 + 40 * c) * 3 + x * y) // 40 % 256).astype(np.uint8)
    np.testing.assert_allclose(embed("image", pixels)[::48], DINOV2, atol=0.01)


def test_whisper_gives_what_transformers_does():
    seconds = np.arange(16_000) / 16_000
    sweep = 0.5 * np.sin(2 * np.pi * (200 * seconds + 1500 * seconds**2))
    np.testing.assert_allclose(embed("audio", sweep.astype("f"))[::48], WHISPER, atol=0.01)


def test_crops_a_wrong_label_and_a_stranger_among_flowers(shared_data, tmp_path):
    flowers = [photos(shared_data / "flowers" / name)[:20] for name in ("daisy", "sunflowers")]
    truth = plant([*flowers[0][1:], *flowers[1]], tmp_path / "photos", EDITS, 5)
    shutil.copy(flowers[0][0], tmp_path / "photos/sunflowers/wrong.jpg")
    shutil.copy(photos(shared_data / "camvid")[0], tmp_path / "photos/daisy/road.png")
    quick_build(tmp_path / "photos", tmp_path / "out")
    findings = tmp_path / "findings.csv"
    assert audit(tmp_path / "out", findings, None) == 0

    pairs = {frozenset([r["source"], r["other"]]) for r in read_findings(findings) if r["other"]}
    planted = {frozenset([p.source, p.original]) for p in truth if p.kind != "clean"}
    assert pairs <= planted and len(pairs) >= 9
    labels = [(row["source"], row["label"]) for row in read_findings(findings, "label")]
    assert ("sunflowers/wrong.jpg", "daisy") in labels and len(labels) <= 3
    assert read_findings(findings, "outlier")[0]["source"] == "daisy/road.png"


def test_a_wrong_label_among_spoken_digits(shared_data, tmp_path):
    for clip in shared_data.glob("fsdd/recordings/[016]_*_[0-4].wav"):
        label = "6" if clip.name == "1_theo_0.wav" else clip.name[0]
        (tmp_path / "clips" / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(clip, tmp_path / "clips" / label)
    quick_build(tmp_path / "clips", tmp_path / "out")
    findings = tmp_path / "findings.csv"
    assert audit(tmp_path / "out", findings, None) == 0
    worst, *others = read_findings(findings, "label")
    assert (worst["source"], worst["label"]) == ("6/1_theo_0.wav", "1") and len(others) <= 2
    assert read_findings(findings, "near_duplicate") == []
