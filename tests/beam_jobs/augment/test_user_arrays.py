import numpy as np
import pytest

from beam_jobs.augment.op_list import read_steps
from readers.ops.clip import Clip
from readers.ops.op import BadResult
from readers.ops.picture import Picture
from readers.ops.picture_objects import Objects
from tests.beam_jobs.augment.trials import hiss, recipe_with, speckle

MODULE = """
def right_half(pixels, rng, boxes):
    return pixels[:, 32:], {"boxes": boxes - [32, 0, 32, 0]}

def first_only(pixels, rng, boxes, box_labels):
    return pixels, {"boxes": boxes[:1], "box_labels": box_labels[:1]}

def careless(data, rng):
    return data[8:]

def late(samples, rng, events, pair):
    return samples[8000:], {"events": events - 0.5, "pair": pair[8000:]}
"""


@pytest.fixture
def apply(tmp_path, monkeypatch):
    (tmp_path / "target_ops.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)

    def run(name, example, **columns):
        recipe = recipe_with({"op": f"target_ops:{name}"}, columns=columns)
        [step] = read_steps(recipe, "audio" if isinstance(example, Clip) else "image")
        return step.op(example, np.random.default_rng(0))

    return run


def photo(**more):
    boxes = np.array([[0, 0, 10, 10], [30, 5, 50, 20]], np.float32)
    return Picture(speckle(), objects=Objects(boxes, np.array([4, 7]), np.zeros(2, bool), **more))


def test_returned_boxes_are_clipped_and_dropped_like_any_others(apply):
    objects = apply("right_half", photo(), boxes="boxes").objects
    assert (objects.boxes.tolist(), objects.labels.tolist()) == ([[0, 5, 18, 20]], [7])
    assert apply("first_only", photo(), boxes="boxes").objects.labels.tolist() == [4]


def test_events_and_a_pair_come_back(apply):
    clip = Clip(hiss(), 16000, np.array([[0.1, 0.2], [0.6, 0.8]]), np.array([1, 2]), hiss())
    clip = apply("late", clip, events="events", pair="pair")
    assert np.allclose(clip.events, [[0.1, 0.3]])
    assert clip.event_labels.tolist() == [2]
    assert np.array_equal(clip.pair, hiss()[8000:])


@pytest.mark.parametrize(
    ("name", "example", "target"),
    [
        ("careless", photo(), "boxes"),
        ("right_half", photo(keypoints=np.ones((2, 1, 3))), "keypoints"),
        ("careless", Picture(speckle(), pair=speckle()), "pair"),
        ("careless", Clip(hiss(), 16000, np.array([[0, 1.0]]), np.array([0])), "events"),
    ],
)
def test_a_target_that_is_left_behind_is_an_error(apply, name, example, target):
    with pytest.raises(BadResult, match=f"Take a parameter `{target}`"):
        apply(name, example, **{target.replace("keypoints", "boxes"): "x"})
