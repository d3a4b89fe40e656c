import functools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from readers import OptionError
from readers.order.repeats import RepeatSampler
from tests.readers import samples
from tests.readers.samples import joined, numbers, read


@given(st.lists(st.integers(0, 5), min_size=1).filter(any), st.integers(0, 10**9), st.booleans())
def test_a_round_has_each_record_its_factors_times(factors, step, shuffle):
    drawn = RepeatSampler(np.array(factors, float), sum(factors), 0, shuffle).batch(step)
    assert np.bincount(drawn, minlength=len(factors)).tolist() == factors


def test_fractions_even_out():
    factors = np.array([1, 1.25, 0, 2.5, 1.1])
    drawn = RepeatSampler(factors, 30_000, 0, True).batch(0)
    assert np.bincount(drawn) / 30_000 == pytest.approx(factors / factors.sum(), abs=0.005)


@functools.cache
def tagged(kind):
    """Of 18 examples 16 have a cat, the first of them also an owl, and two have nothing."""

    def rows(folder):
        table = []
        for n in range(18):
            names = ["cat", "owl"][: 2 if n == 0 else int(n < 16)]
            if kind == "boxes":
                names += names[:1]
                Image.fromarray(samples.pixels_of(n)).save(folder / f"{n}.png")
                boxes = [[k, k, 9, 9] for k in range(len(names))]
                row = {"path": f"{n}.png", "boxes": str(boxes)}
            else:
                samples.write_wav(folder / f"{n}.wav", samples.samples_of(n, 64))
                row = {"path": f"{n}.wav"}
            table.append(row | {"n": n, "names": json.dumps(names)})
        return table

    recipe = {"columns": {"labels": "names"}}
    if kind == "boxes":
        recipe = {"columns": {"boxes": "boxes", "box_labels": "names"}, "boxes": {"format": "xyxy"}}
    recipe["columns"]["keep"] = {"n": "int"}
    return samples.build_rows("tagged", rows, recipe | {"split": samples.ALL_TRAIN})


@pytest.mark.parametrize("kind", ["labels", "boxes"])
def test_the_example_with_a_rare_class_is_repeated(kind):
    # A power of a half gives the owl the factor sqrt(16 / 1), so a round has 21 places.
    (batch,) = tagged(kind).batches("train", 21, balance=0.5, features="n")
    assert np.bincount(batch["n"]).tolist() == [4] + [1] * 17
    assert tagged(kind).examples("train").labels.sum(axis=0).tolist() == [16, 1]


def test_a_view_has_factors_of_its_own():
    (batch,) = tagged("labels").where(n=range(4)).batches("train", 5, balance=0.5)
    assert np.bincount(batch["n"]).tolist() == [2, 1, 1, 1]


@pytest.mark.parametrize("way", samples.WAYS)
def test_hosts_share_the_global_batches_and_resume_exactly(way):
    data, options = tagged("labels"), {"balance": "uniform", "epochs": None, "remainder": "drop"}
    whole = numbers(read("numpy", data, "train", 6, 8, **options))
    parts = [read(way, data, "train", 3, 3, host=(h, 2), start_step=5, **options) for h in (0, 1)]
    assert [joined(pair).tolist() for pair in zip(*parts, strict=True)] == whole[5:]
    assert len(read(way, data, "train", 4, balance="uniform")) == data.steps_per_epoch("train", 4)


def test_a_wrong_class_is_refused():
    with pytest.raises(OptionError, match="Did you mean 'owl'"):
        tagged("labels").batches("train", 4, balance={"cat": 1, "owls": 1})
