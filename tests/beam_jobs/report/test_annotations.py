"""The figures of boxes and events, in the report and in the summary."""

import dataclasses
import re

from beam_jobs.cli import summary
from beam_jobs.dataset.statistics import describe
from beam_jobs.plan import plan_dataset
from beam_jobs.recipe import Recipe
from beam_jobs.report.writing import write_report
from tests.beam_jobs.plan.made_rows import BOXES, EVENTS, TRAIN_ONLY, boxed, recording, table
from tests.beam_jobs.report.datasets import section


def shown(rows, **keys):
    """The report, and what `inspect` prints."""
    recipe = Recipe(**keys)
    plan = plan_dataset(rows, recipe)
    manifest = describe(rows, plan, recipe)
    for name, split in manifest["splits"].items():
        split["shards"] = [
            {"file": name, "examples": s.examples, "bytes": 1}
            for s in plan.shards
            if s.split == name
        ]
    manifest |= {
        "kind": plan.kind,
        "classes": plan.classes,
        "features": {},
        "compression": "none",
        "recipe": recipe.to_dict(),
        "inputs": plan.counts,
        "notices": list(map(dataclasses.asdict, plan.notices)),
    }
    return write_report(manifest, None, None, recipe).decode(), summary.in_full(manifest, "out")


def words_of(markup):
    return " ".join(re.sub("<[^>]*>", " ", markup).split())


def test_images_boxes_and_backgrounds_are_counted_before_and_after():
    rows = [*(boxed(str(i), "aaa") for i in range(8)), boxed("b", "abb"), boxed("none", "")]
    balance = {"strategy": "oversample", "target": 0.5}
    page, text = shown(table(rows), split=TRAIN_ONLY, balance=balance, **BOXES)
    classes, text = words_of(section(page, "classes")), " ".join(text.split())
    assert "Split Boxes Backgrounds train 27 → 33 1" in classes
    assert "b 1 3 2 6" in classes
    assert "Aspect ratio of a box" in section(page, "media")
    assert "12 image examples, 33 boxes, 2 classes" in text
    assert "images train a 9 -> 11 b 1 -> 3 backgrounds 1" in text
    assert "boxes train a 25 -> 27 b 2 -> 6 all 27 -> 33" in text


def test_hours_are_given_in_all_and_for_each_class():
    rows = [
        row
        | {"fragment": f"#t={i * 1800},{i * 1800 + 3600}", "source_duration_s": 3600}
        | {"event_durations_s": [900] * len(row["annotation_labels"])}
        for i, row in enumerate(recording("1", ["aab", "aaa", ""]))
    ]
    page, text = shown(table(rows), split=TRAIN_ONLY, **EVENTS)
    for figure in ["3.00 h", "1.25 h", "15.0 min", "They cover 2.00 h of recordings"]:
        assert figure in section(page, "classes")
        assert figure in text
