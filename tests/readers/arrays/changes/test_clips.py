"""`duration_s`, and a log-mel that follows the waveform."""

import functools
from pathlib import Path

import numpy as np
import pytest

from tests.readers import samples
from tests.readers.annotated import EACH_FACE, assert_same, read_in, write

RATE_HZ = 1000


@functools.cache
def recordings():
    """Silent but for its events, whose level tells their class. The pair is its negative."""
    audio = {"type": "audio", "encoding": "pcm16", "channels": 1, "sample_rate_hz": RATE_HZ}
    features = {"audio": audio, "pair": audio, "labels": {"type": "labels"}}
    features["events"] = {"type": "events", "max_count": 4, "min_overlap": 0.5}
    features["event_labels"] = {"type": "event_labels"}
    examples = []
    for number in range(10):
        labels = (np.arange(1 + number % 4) + number) % 6
        track, starts = np.zeros(300 * len(labels), "<i2"), 300 * np.arange(len(labels)) + 50
        for start, label in zip(starts, labels, strict=True):
            track[start : start + 200] = 1024 * (label + 1)
        events = np.stack([starts, starts + 200], 1) / RATE_HZ
        tracks = {"audio": track.tobytes(), "pair": (-track).tobytes()}
        examples.append(tracks | {"events": events, "event_labels": labels, "labels": labels})
    return write(features, examples)


@EACH_FACE
def test_pairs_events_and_labels_follow_a_crop_and_a_shift(face):
    options = {"duration_s": 0.5, "crop": "random", "ops": [{"op": "shift", "ms": [-40, 40]}]}
    (batch,) = read_in(face, recordings(), 10, **options)
    assert batch["audio"].shape == (10, 500) and np.array_equal(batch["pair"], -batch["audio"])
    levels = np.rint(batch["audio"] * 32) - 1
    for row, count in enumerate(batch["events_length"]):
        labels = batch["event_labels"][row, :count]
        for (start, end), label in zip(batch["events"][row], labels, strict=False):
            heard = np.flatnonzero(levels[row] == label)
            assert [heard[0], heard[-1] + 1] == pytest.approx([start * 1000, end * 1000], abs=0.01)
        assert set(labels) == set(np.flatnonzero(batch["labels"][row]))
        assert set(labels) >= {n for n in range(6) if (levels[row] == n).sum() > 140}
        assert set(labels) <= {n for n in range(6) if (levels[row] == n).sum() >= 50}
    (alone,) = read_in("numpy", recordings(), 10, features="labels", **options)
    assert np.array_equal(alone["labels"], batch["labels"])


def test_a_random_crop_reaches_every_start():
    data, starts = samples.clips(), set()
    for batch in data.batches("train", 40, duration_s=60 / 16000, crop="random"):
        for number, clip in zip(batch["n"], batch["audio"] * 32768, strict=True):
            whole = samples.samples_of(number, 64)[:, 0]
            starts |= {next(at for at in range(5) if np.array_equal(whole[at : at + 60], clip))}
    assert starts == set(range(5))


@pytest.mark.parametrize("face", ["numpy", "interleave"])
def test_a_cut_or_padded_clip_equals_its_prepared_file(face):
    data, options = samples.columns(), {"duration_s": 0.04, "normalize": True}
    (batch,) = read_in(face, data, 12, **options)
    for row, number in enumerate(batch["n"]):
        prepared = data.prepare(Path(data.root).parent / f"{number}.wav", **options)
        assert_same({name: batch[name][row] for name in prepared}, prepared)


def test_shapes_are_static_with_duration_s():
    options = {"duration_s": 0.1, "remainder": "drop", "supervised": True}
    x, _ = samples.columns().tf_dataset("train", 4, **options).element_spec
    assert x.shape == (4, 8, 8)


def halve_in_place(batch, seed):
    batch["audio"] *= 0.5
    return batch


@pytest.mark.parametrize("face", ["numpy", "interleave"])
def test_the_log_mel_follows_the_users_change_of_the_audio(face):
    data = samples.columns()
    ((x, _),) = read_in(
        face, data, 12, augment=halve_in_place, supervised=True, channels_first=True, buckets=[9]
    )
    (plain,) = read_in("numpy", data, 12, features="log_mel", buckets=[9])
    real = np.arange(x.shape[1]) < plain["log_mel_length"][:, None]
    np.testing.assert_allclose(x, (plain["log_mel"] + np.log(0.25)) * real[..., None], atol=0.01)


@pytest.mark.parametrize("face", ["numpy", "interleave"])
def test_a_shortened_normalised_clip_gets_a_normalised_log_mel(face):
    def shorten(batch, seed):
        return batch | {"audio": batch["audio"][:, :600]}

    data, options = samples.columns(), {"normalize": True, "features": ["audio", "log_mel"]}
    (batch,), (plain,) = (
        read_in(face, data, 12, augment=shorten, **options),
        read_in("numpy", data, 12, **options),
    )
    assert np.array_equal(batch["log_mel_length"], plain["log_mel_length"].clip(max=2))
    np.testing.assert_allclose(batch["log_mel"], plain["log_mel"][:, :2], atol=0.03)


@pytest.mark.parametrize("face", ["numpy", "interleave"])
def test_a_log_mel_that_the_user_sets_is_kept(face):
    def own(batch, seed):
        return batch | {"audio": -batch["audio"], "log_mel": batch["log_mel"] * 0 + 7}

    assert (read_in(face, samples.columns(), 12, augment=own)[0]["log_mel"] == 7).all()
