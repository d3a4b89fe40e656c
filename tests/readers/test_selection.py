"""Options that would be passed over in silence, given what is read."""

import numpy as np
import pytest

from readers import OptionError
from readers.views import fitting
from tests.readers import samples


@pytest.mark.parametrize("y", ["n", ["label", "n"]])
def test_a_target_that_mixup_does_not_blend_is_refused(y):
    options = {"ops": [{"op": "mixup"}], "weights": "balanced"}
    with pytest.raises(OptionError, match="blends the media and label, but not n,"):
        samples.clips().batches("train", 4, supervised=("audio", y), **options)


def test_numbers_for_the_log_mel_are_refused_where_only_audio_is_read():
    data = samples.columns()
    with pytest.raises(OptionError, match="only audio is used"):
        data.examples("train", features="audio", normalize=(0, 0.1))
    raw, scaled = (data.examples("train", normalize=n)[0]["log_mel"] for n in (False, (-4, 2)))
    assert scaled == pytest.approx((raw + 4) / 2)


def test_a_mean_in_levels_of_255_is_refused():
    with pytest.raises(OptionError, match="Divide them by 255"):
        samples.pictures().examples("train", normalize=([124, 116, 104], [58, 57, 57]))


def test_given_numbers_spare_a_view_its_fit(monkeypatch):
    monkeypatch.setattr(fitting, "derived", lambda *_: pytest.fail("the view was fitted"))
    view = samples.pictures().where(n=range(5))
    raw, scaled = (view.examples("train", normalize=n)[0]["image"] for n in (False, (0.5, 0.5)))
    assert scaled == pytest.approx(raw / 127.5 - 1, abs=0.005)


def test_spec_augment_without_the_log_mel_is_refused():
    with pytest.raises(OptionError, match="changes log_mel, which is not read"):
        samples.columns().batches("train", 4, features="audio", ops=[{"op": "spec_augment"}])


@pytest.mark.parametrize("way", ["numpy", "interleave"])
def test_augment_may_not_undo_spec_augment(way):
    def read(augment):
        options = {"ops": [{"op": "spec_augment"}], "features": ["audio", "log_mel"]}
        return samples.read(way, samples.columns(), "train", 12, augment=augment, **options)[0]

    np.testing.assert_equal(read(lambda batch, _: batch), read(None))
    with pytest.raises(Exception, match="would lose the masks"):
        read(lambda batch, _: batch | {"audio": batch["audio"] / 2})


def by_rng(samples, rng):
    return samples + rng.standard_normal(samples.shape, np.float32) / 100


def by_itself(samples, rng):
    return by_rng(samples, np.random.default_rng())


def test_an_operation_that_ignores_rng_is_warned_of(recwarn):
    def read(name):
        examples = samples.clips().examples("train", ops=[{"op": f"{__name__}:{name}"}])
        return [examples[0]["audio"] for _ in range(12)]

    first, *later = read("by_rng")
    assert all(np.array_equal(first, audio) for audio in later) and not recwarn
    with pytest.warns(UserWarning, match="by_itself gives different results for the same rng"):
        read("by_itself")
