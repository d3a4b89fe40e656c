"""`mixup` and `cutmix`: the label says exactly what the media is made of."""

import functools

import numpy as np
import pytest
from PIL import Image

from beam_jobs.augment.op_list import check_ops
from beam_jobs.errors import UsageError
from readers import OptionError
from readers.log_mel import LogMel
from tests.beam_jobs.augment.trials import recipe_with
from tests.readers import annotated, samples
from tests.readers.annotated import assert_same, read_in

MIXUP, CUTMIX = {"op": "mixup", "alpha": 2}, {"op": "cutmix"}


@functools.cache
def colours():
    """Red, green or blue by class, and one that is white and has no label."""

    def rows(folder):
        for n in range(11):
            colour = (200,) * 3 if n == 10 else tuple(200 * (n % 5 % 3 == c) for c in range(3))
            Image.new("RGB", (20 + n, 20), colour).save(folder / f"{n}.png")
        return [{"path": f"{n}.png", "n": n, "label": "abcab"[n % 5] * (n < 10)} for n in range(11)]

    recipe = {"columns": {"keep": {"n": "int"}}, "split": samples.ALL_TRAIN}
    return samples.build_rows("colours", rows, recipe)


@pytest.mark.parametrize("ops", [[MIXUP], [CUTMIX], [MIXUP, CUTMIX, {"op": "flip"}]])
@pytest.mark.parametrize("channels_first", [False, True])
def test_labels_and_weights_are_the_shares_of_the_colours(ops, channels_first):
    data, options = colours(), {"image_size": (12, 16), "remainder": "pad", "weights": "balanced"}
    (batch,) = data.batches("train", 14, ops=ops, channels_first=channels_first, **options)
    labels, shares = batch["label"], batch["image"].mean((2, 3) if channels_first else (1, 2)) / 200
    real = batch["valid"] & (batch["n"] < 10)
    assert labels.dtype == np.float32 and batch["image"].dtype == np.uint8
    np.testing.assert_allclose(labels[real], shares[real], atol=0.003)
    assert (labels[real].max(1) < 1).sum() >= 3
    assert not labels[batch["n"] == 10].any() and (shares[batch["n"] == 10] == 1).all()
    weights = labels @ [*data.class_weights("balanced").values()] * batch["valid"]
    np.testing.assert_allclose(batch["weight"], weights, rtol=1e-6)
    (unpadded,) = data.batches("train", 11, ops=ops, image_size=(12, 16))
    assert np.array_equal(unpadded["label"], labels[:11])


@pytest.mark.parametrize("face", ["interleave", "indexed"])
def test_tensorflow_mixes_alike(face):
    options = {"ops": [MIXUP, CUTMIX], "remainder": "pad", "weights": "sqrt", "supervised": True}
    options |= {"normalize": "imagenet", "channels_first": True, "image_size": 8}
    found, expected = (read_in(f, colours(), 4, **options) for f in (face, "numpy"))
    assert_same([b[:2] for b in found[:2]], [b[:2] for b in expected[:2]])
    assert_same([b[2] for b in found], [b[2] for b in expected], **{"": 1e-6})


def test_clips_are_mixed_before_their_log_mel():
    data = samples.columns()
    (plain,), (mixed,) = read_in("numpy", data, 12), read_in("numpy", data, 12, ops=[MIXUP])
    front_end = LogMel.of(data.features["log_mel"])
    for row, other in enumerate(np.roll(np.arange(12), -1)):
        step = plain["audio"][other] - plain["audio"][row]
        share = ((mixed["audio"][row] - plain["audio"][row]) * step).sum() / (step * step).sum()
        assert 0.001 < share < 0.999
        for name in ("audio", "labels"):
            expected = (1 - share) * plain[name][row] + share * plain[name][other]
            np.testing.assert_allclose(mixed[name][row], expected, atol=1e-4)
        assert mixed["audio_length"][row] == plain["audio_length"][[row, other]].max()
        log_mel = front_end.numpy(mixed["audio"][row, : mixed["audio_length"][row]])
        assert np.array_equal(mixed["log_mel"][row, : len(log_mel)], log_mel.astype(np.float16))


def test_where_mixing_makes_no_sense_it_is_refused():
    for data, options, message in [
        (annotated.scenes(), {}, "has boxes, which cannot be blended"),
        (samples.pictures(masks=True), {}, "has masks"),
        (samples.clips(), {"ops": [CUTMIX]}, "cutmix is for images"),
        (samples.clips(), {"features": ["audio", "n"]}, "not both read"),
        (samples.clips(), {"ops": [{"op": "mixup", "alpha": 0}]}, "alpha of mixup must be above 0"),
    ]:
        with pytest.raises(OptionError, match=message):
            data.batches("train", 4, **{"ops": [MIXUP]} | options)
    with pytest.raises(OptionError, match="Use batches"):
        samples.clips().examples("train", ops=[MIXUP])
    with pytest.raises(UsageError, match="Give it to the reader"):
        check_ops(recipe_with(MIXUP), "audio")
