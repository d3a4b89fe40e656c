"""Options that would be passed over in silence, given what is read."""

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
