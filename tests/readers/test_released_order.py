"""A seed gives the records, crops and flips that it gave in the release of format 1.

This file, run as a program with that release's `readers` first on the path,
wrote the expected values.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from readers import open_dataset

FOLDER = Path(__file__).parents[1] / "format_1"
EXPECTED = Path(__file__).with_name("released_order.json")
WAYS = ["interleave", "indexed", "batches", "examples"]
CASES = {
    "random": ("image", {"crop": "random", "flip": True, "image_size": 7}),
    "resized": ("image", {"crop": "random_resized", "flip": True, "image_size": (16, 18)}),
    "resumed": ("image", {"crop": "random", "image_size": 5, "epochs": None, "start_step": 9}),
    "hosts": ("image", {"crop": "random", "image_size": 5, "host": (1, 2), "remainder": "pad"}),
    "balanced": ("image", {"crop": "random", "image_size": 5, "balance": {"a": 1, "b": 3}}),
    "buckets": ("audio", {"buckets": True}),
}
PAIRS = [(way, case) for way in WAYS for case in list(CASES)[: 2 if way == "examples" else None]]


def delivered(way, case):
    """The ids of two passes, and four pixels of each picture, which are noise."""
    kind, options = CASES[case]
    data, options = open_dataset(FOLDER / kind), options | {"seed": 5}
    if way == "examples":
        examples = data.examples("train", **options)
        examples.set_epoch(3)
        batches = [examples.collate(list(examples))]
    else:
        if way == "batches":
            made = data.batches("train", 2, **options)
        else:
            made = data.tf_dataset("train", 2, order=way, **options)
        batches = [batch for _ in range(2) for batch, _ in zip(made, range(4), strict=False)]
    ids = np.concatenate([batch["id"] for batch in batches]) % 1000
    if kind == "audio":
        return ids.tolist(), []
    pixels = np.concatenate([batch["image"] for batch in batches])
    return ids.tolist(), pixels[:, [1, 2, -3, -2], [1, -2, 2, -2], 0].ravel().tolist()


@pytest.mark.parametrize(("way", "case"), PAIRS)
def test_a_run_can_resume_across_the_upgrade(way, case):
    ids, pixels = delivered(way, case)
    expected_ids, expected_pixels = json.loads(EXPECTED.read_text())[f"{way} {case}"]
    assert ids == expected_ids
    np.testing.assert_allclose(pixels, expected_pixels, atol=case == "resized")


if __name__ == "__main__":
    lines = (f'"{way} {case}": {json.dumps(delivered(way, case))}' for way, case in PAIRS)
    EXPECTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
