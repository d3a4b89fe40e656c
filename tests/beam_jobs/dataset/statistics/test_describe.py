import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.utils.class_weight import compute_class_weight

from beam_jobs.dataset.statistics import describe
from beam_jobs.dataset.statistics.media import histogram
from beam_jobs.recipe import Recipe
from tests.beam_jobs.plan.made_rows import (
    TRAIN_ONLY,
    classes_of,
    clip,
    photo,
    plan,
    skipped,
    table,
    told,
    windows,
)


def described(rows, **recipe):
    recipe = {"split": TRAIN_ONLY} | recipe
    result = describe(table(rows), plan(rows, **recipe), Recipe(**recipe))
    json.dumps({**result, "notices": None}, allow_nan=False)
    return result


def test_weights_and_priors_follow_their_definitions():
    counts = np.array([10_000, 1000, 100, 10])
    train = described(classes_of(**dict(zip("abcd", counts, strict=True))))["splits"]["train"]
    weights = train["class_weights"]
    labels = np.repeat(np.arange(4), counts)
    expected = compute_class_weight("balanced", classes=np.arange(4), y=labels)
    assert weights["balanced"] == pytest.approx(expected, rel=1e-12)
    effective = [sum(0.999**i for i in range(count)) for count in counts]
    assert train["effective_samples"] == pytest.approx(effective)
    for scheme, size in [("sqrt", counts**0.5), ("effective_number", np.array(effective))]:
        assert np.ptp(weights[scheme] * size) < 1e-9
        assert np.mean(np.array(weights[scheme])[labels]) == pytest.approx(1)
    assert np.exp(train["log_priors"]) == pytest.approx(counts / counts.sum())
    assert train["entropy_bits"] == pytest.approx(entropy(counts, base=2))
    assert train["imbalance_ratio"] == 1000


def test_weights_describe_the_records_as_stored_and_an_absent_class_gets_none():
    rows = [*classes_of(a=8, b=2), clip("bare")]
    recipe = {"balance": {"strategy": "oversample"}, "source": {"classes": ["a", "b", "c"]}}
    train = described(rows, **recipe)["splits"]["train"]
    assert (train["source_class_counts"], train["class_counts"]) == ([8, 2, 0], [8, 8, 0])
    assert (train["source_imbalance_ratio"], train["imbalance_ratio"]) == (4, 1)
    assert (train["source_examples"], train["examples"], train["unlabelled"]) == (11, 17, 1)
    assert all(w == pytest.approx([1, 1, 0]) for w in train["class_weights"].values())


def test_counts_before_include_what_is_undersampled():
    train = described(classes_of(a=8, b=2), balance={"strategy": "undersample"})["splits"]["train"]
    assert (train["source_class_counts"], train["class_counts"]) == ([8, 2], [2, 2])


def test_several_labels_get_positive_weights_and_log_odds():
    labels = [["a", "b"], ["a"], ["a"], [], []]
    train = described([clip(f"{i}", labels=own) for i, own in enumerate(labels)])["splits"]["train"]
    assert train["class_counts"] == [3, 1]
    assert train["class_weights"] == {"positive": pytest.approx([2 / 3, 4])}
    assert 1 / (1 + np.exp(-np.array(train["log_priors"]))) == pytest.approx([0.6, 0.2])


def test_masks_get_pixel_counts_and_median_frequency_weights():
    rows = [
        photo("1", mask_ids=[0, 1, 255], mask_pixels=[60, 20, 20]),
        photo("2", mask_ids=[0, 1, 2], mask_pixels=[30, 60, 10]),
    ]
    train = described(rows, columns={"mask": "m"}, mask={"ignore_index": 255})["splits"]["train"]
    assert (train["pixel_counts"], train["class_counts"]) == ([90, 80, 10], [2, 2, 1])
    frequency = np.array([90 / 180, 80 / 180, 10 / 100])
    assert train["class_weights"]["median_frequency"] == pytest.approx(frequency[1] / frequency)


@pytest.mark.parametrize("names", [("train", "test"), ("fold1", "fold2")])
def test_normalization_is_of_the_training_originals_or_else_of_all(names):
    rng = np.random.default_rng(0)
    clips = [rng.normal([i / 20, -0.1], 0.2, (50 + 30 * i, 2)) for i in range(6)]
    rows = [skipped("bad")]
    for i, samples in enumerate(clips):
        sums = {"count": len(samples), "sums": samples.sum(0), "squares": (samples**2).sum(0)}
        mel = {f"mel_{key}": value for key, value in sums.items()}
        rows.append(clip(f"{i}", "ab"[i == 0], split=names[i >= 4], **sums, **mel))
    recipe = {"balance": {"strategy": "oversample"}} if "train" in names else {}
    fitted = np.concatenate(clips[:4] if "train" in names else clips)
    expected = {"mean": pytest.approx(fitted.mean(0)), "std": pytest.approx(fitted.std(0))}
    assert described(rows, **recipe)["normalization"] == {"audio": expected, "log_mel": expected}


@given(
    st.lists(st.floats(-120, 1e5).map(lambda x: round(x, 5)), min_size=1)
    | st.lists(st.integers(1, 10**5), min_size=1)
)
def test_histograms_count_every_value_in_its_bin(values):
    found = histogram(np.array(values))
    assert found["counts"] == np.histogram(values, found["edges"])[0].tolist()
    assert sum(found["counts"]) == len(values)
    assert len(found["counts"]) <= 40


def test_silent_and_clipped_clips_are_counted():
    result = described([clip("a", silent=True), clip("b", clipped=True), clip("c", clipped=True)])
    assert (result["statistics"]["silent"], result["statistics"]["clipped"]) == (1, 2)
    assert "1 of 3 clips, such as a" in told(result["notices"], "silent")


@pytest.mark.parametrize(
    ("make", "odd", "words"),
    [
        (clip, {"source_rate_hz": 8000}, "sample rate"),
        (clip, {"source_channels": 2}, "channel count"),
        (photo, {"source_format": "png"}, "file format"),
        (photo, {"source_width_px": 640}, "640×100"),
    ],
)
def test_a_property_that_gives_one_class_away_is_a_warning(make, odd, words):
    def notices(is_odd):
        rows = [make(f"{i}", "abc"[i % 3], **(odd if is_odd(i) else {})) for i in range(30)]
        return told(described(rows)["notices"], "shortcut")

    assert words in notices(lambda i: i % 3 == 2)
    assert "100% of 'c'" in notices(lambda i: i % 3 == 2)
    assert not notices(lambda i: i % 2)


def test_chance_among_many_small_classes_is_no_shortcut():
    rates = np.random.default_rng(0).choice([8000, 16000, 44100], 2500).tolist()
    rows = [clip(f"{i}", str(i // 5), source_rate_hz=rate) for i, rate in enumerate(rates)]
    assert not told(described(rows)["notices"], "shortcut")


def test_only_a_default_that_loses_something_is_named():
    def lossy(rows, **recipe):
        return told(described(rows, **recipe)["notices"], "lossy_default")

    rich = [clip("a", source_rate_hz=44100, source_channels=2), clip("b")]
    assert "audio.sample_rate_hz = 16000 resamples 1 of 2 clips" in lossy(rich)
    assert "audio.channels = 1" in lossy(rich)
    assert not lossy(rich, audio={"sample_rate_hz": 22050, "channels": 2})
    large = [photo("a", source_height_px=300, source_width_px=400)]
    assert "image.short_side_px" in lossy(large)
    assert "image.fit" in lossy(large, image={"size_px": [64, 64]})
    assert not lossy([photo("a")])


def test_cutting_a_clip_with_a_transcript_is_a_warning():
    def warned(rows, **audio):
        result = described(rows, audio=audio, columns={"keep": {"text": "string"}})
        return told(result["notices"], "cut_transcript")

    assert "audio.duration_s" in warned([clip("a")], duration_s=0.5)
    assert not warned([clip("a")], duration_s=1)
    assert "audio.window_s" in warned(windows("a", [1, 2]), window_s=1)
    assert not warned(windows("a", [1]), window_s=1)
