import io
from fractions import Fraction

import numpy as np
import pytest
import soundfile

from beam_jobs.annotations import UNUSED, Event
from beam_jobs.media.convert import convert_file
from beam_jobs.media.medium import Converted
from beam_jobs.model import Input
from beam_jobs.recipe import Recipe
from tests.beam_jobs.media.making import by_ffmpeg, by_libsndfile, converted, outcomes, tones
from tests.building import quick_build

WAV = by_libsndfile(tones(10))
# A FLAC that was written to a pipe states no length.
STREAM = by_ffmpeg(tones(10), 16000, "flac", "flac", live=True)
either_file = pytest.mark.parametrize("file", [WAV, STREAM], ids=["wav", "unknown length"])


def recipe_with(min_overlap=0.5, **audio):
    events = {"min_overlap": min_overlap}
    return Recipe.from_dict({"columns": {"events": "{stem}.txt"}, "events": events, "audio": audio})


def table(*rows):
    return tuple(Event(*row, f"a.txt, line {line}") for line, row in enumerate(rows, 1))


def events_of(example):
    times = example.features["events"].astype(float).reshape(-1, 2).round(4).tolist()
    labels, durations_s = example.measures.annotation_labels, example.measures.event_durations_s
    assert durations_s == pytest.approx([end - start for start, end in times], abs=2e-4)
    return [(label, *span) for label, span in zip(labels, times, strict=True)]


def corrections_of(examples):
    return [text for example in examples for text in example.measures.corrections]


def computed(rows, fragment, min_overlap):
    """In exact arithmetic, with every event held against the window."""
    low, high = map(Fraction, fragment.removeprefix("#t=").split(","))
    found = []
    for label, start, end in rows:
        overlap = min(end, high) - max(start, low)
        if overlap > 0 and overlap >= Fraction(min_overlap) * min(end - start, high - low):
            times = max(start, low) - low, min(end, high) - low
            found.append((label, *(round(float(time), 4) for time in times)))
    return sorted(found)


def rttm_turns(folder, name):
    lines = map(str.split, (folder / "debug.development.rttm").read_text().splitlines())
    return [
        (cells[7], Fraction(cells[3]), Fraction(cells[3]) + Fraction(cells[4]))
        for cells in lines
        if cells[1] == name
    ]


@pytest.mark.parametrize(
    ("window_s", "hop_s", "min_overlap"), [(1, 1, 0.5), (2, 0.5, 0), (5, 2.5, 1), (0.1, 0.1, 0.25)]
)
def test_ami_windows_equal_a_direct_computation(shared_data, window_s, hop_s, min_overlap):
    recipe = recipe_with(min_overlap, window_s=window_s, hop_s=hop_s)
    for name in ("dev00", "dev01"):
        turns = rttm_turns(shared_data / "ami", name)
        events = table(*((label, float(start), float(end)) for label, start, end in turns))
        windows = outcomes(shared_data / "ami" / f"{name}.wav", recipe, events=events)
        assert len(windows) > (30 - window_s) / hop_s
        for window in windows:
            assert sorted(events_of(window)) == computed(turns, window.fragment, min_overlap)


def test_ami_is_built_with_the_labels_of_its_rttm(shared_data, tmp_path):
    recipe = {"audio": {"window_s": 2}, "split": {"validation": 0.0, "test": 0.0}}
    data = quick_build(shared_data / "ami", tmp_path / "out", recipe)
    (batch,) = data.batches("train", 64, features=["source", "events", "event_labels", "labels"])
    assert len(batch["source"]) == 30
    for at, source in enumerate(batch["source"]):
        name, _, fragment = (source.decode() if isinstance(source, bytes) else source).partition(
            ".wav"
        )
        expected = computed(rttm_turns(shared_data / "ami", name), fragment, 0.5)
        times = batch["events"][at].astype(float).round(4).tolist()
        events = zip(batch["event_labels"][at], times, strict=True)
        assert sorted((data.classes[id_], *span) for id_, span in events if id_ >= 0) == expected
        labels = {data.classes[id_] for id_ in np.flatnonzero(batch["labels"][at])}
        assert labels == {event[0] for event in expected}


@either_file
@pytest.mark.parametrize("seed", range(4))
def test_each_event_is_in_the_windows_it_should_be_or_else_listed(file, seed):
    rng = np.random.default_rng(seed)
    starts, lengths = rng.integers(0, 100, 40), rng.choice([1, 2, 5, 13, 60], 40)
    rows = [
        (f"e{at}", Fraction(int(start), 10), Fraction(int(start + length), 10))
        for at, (start, length) in enumerate(zip(starts, lengths, strict=True))
    ]
    audio = [{"hop_s": 0.4}, {"hop_s": 3}, {"max_windows": 3}, {"sample_rate_hz": 8000}][seed]
    events = table(*((label, float(start), float(end)) for label, start, end in rows))
    windows = outcomes(file, recipe_with(window_s=1.2, **audio), events=events)
    clipped = [(label, start, min(end, 10)) for label, start, end in rows]
    for window in windows:
        assert sorted(events_of(window)) == computed(clipped, window.fragment, 0.5)
    taken = {label for window in windows for label in window.measures.annotation_labels}
    missed = [text.split()[1] for text in corrections_of(windows) if text.endswith(UNUSED)]
    assert sorted([*taken, *missed]) == sorted(row[0] for row in rows)


@either_file
def test_a_point_is_in_one_window_even_on_a_border_or_at_the_end(file):
    events = table(("a", 0, 0), ("b", 2, 2), ("c", 5.5, 5.5), ("d", 10, 10))
    windows = outcomes(file, recipe_with(window_s=2), events=events)
    expected = [[("a", 0, 0)], [("b", 0, 0)], [("c", 1.5, 1.5)], [], [("d", 2, 2)]]
    assert [events_of(window) for window in windows] == expected
    assert not corrections_of(windows)


@either_file
@pytest.mark.parametrize("audio", [{}, {"window_s": 1, "hop_s": 0.25}])
def test_each_faulty_event_is_listed_once_with_its_line(file, audio):
    events = table(
        *[("owl", 3, 2), ("owl", -1, 1), ("owl", 8, 14), ("owl", 10, 11), ("owl", -2, -1)],
        *[("jay", 4, 5), ("jay", 4, 5), ("owl", 4, 5), ("jay", 1, float("nan"))],
        *[("wind", -1, 99), ("jay", 9, 10.0004)],
    )
    examples = outcomes(file, recipe_with(**audio), events=events)
    assert sorted(corrections_of(examples)) == [
        "clipped: owl from -1 to 1 s (a.txt, line 2), it starts before 0",
        "clipped: owl from 8 to 14 s (a.txt, line 3), the recording lasts 10 s",
        "clipped: wind from -1 to 99 s (a.txt, line 10), it starts before 0 and the recording "
        "lasts 10 s",
        "dropped: jay from 1 to nan s (a.txt, line 9), its times are not finite",
        "dropped: jay from 4 to 5 s (a.txt, line 7), it repeats a.txt, line 6",
        "dropped: owl from -2 to -1 s (a.txt, line 5), it ends before the recording starts",
        "dropped: owl from 10 to 11 s (a.txt, line 4), the recording lasts 10 s",
        "dropped: owl from 3 to 2 s (a.txt, line 1), it ends before it starts",
    ]
    if not audio:
        assert sorted(events_of(examples[0])) == [
            *[("jay", 4, 5), ("jay", 9, 10), ("owl", 0, 1)],
            *[("owl", 4, 5), ("owl", 8, 10), ("wind", 0, 10)],
        ]


@either_file
def test_segments_get_all_their_events_and_list_a_fault_once(file):
    events = table(("a", 0, 1.00003), ("b", 1.00003, 3.1), ("c", 6, 7), ("d", 9, 12), ("e", 2, 1))
    spans = [(0, 1.00003), (1.00003, 3), (3, 5), (8, None), (9, 11)]
    inputs = [Input("a", data=file, start_s=a, end_s=b, events=events) for a, b in spans]
    found = dict(convert_file(inputs, recipe_with()))
    assert "segment ends at 11 s" in found.pop(4).reason
    expected = [[("a", 0, 1)], [("b", 0, 2)], [("b", 0, 0.1)], [("d", 1, 2)]]
    assert [events_of(found[index]) for index in range(4)] == expected
    assert sorted(text[:10] for text in corrections_of(found.values())) == [
        "clipped: d",
        "dropped: e",
    ]


def test_corrections_outlive_a_segment_that_the_end_of_a_stream_rejects():
    events = table(("a", 2, 1))
    file = by_ffmpeg(tones(40), 16000, "flac", "flac", live=True)
    inputs = [
        Input("a", data=file, start_s=a, end_s=b, events=events) for a, b in [(0, 4), (2, 50)]
    ]
    found = list(convert_file(inputs, recipe_with(window_s=2)))
    kept = [outcome for index, outcome in found if index == 0]
    assert [window.fragment for window in kept] == ["#t=0,2", "#t=2,4"]
    assert not isinstance([outcome for index, outcome in found if index == 1][-1], Converted)
    assert len(corrections_of(kept)) == 1


def test_events_follow_the_centre_crop_and_stay_put_in_padding():
    samples = np.zeros(160_000, np.int16)
    samples[72_000:80_000] = 1000
    events = table(("gone", 0, 3.5), ("half", 2, 4), ("step", 4.5, 5), ("all", 0, 10))
    example = converted(by_libsndfile(samples), recipe_with(duration_s=4), events=events)
    assert events_of(example) == [("half", 0, 1), ("all", 0, 4), ("step", 1.5, 2)]
    sound = np.flatnonzero(np.frombuffer(example.features["audio"], "<i2"))
    assert (sound[0], sound[-1] + 1) == (24_000, 32_000)
    assert corrections_of([example]) == [f"dropped: gone from 0 to 3.5 s (a.txt, line 1), {UNUSED}"]
    padded = converted(WAV, recipe_with(duration_s=12), events=table(("a", 9, 11)))
    assert events_of(padded) == [("a", 9, 10)]


def test_the_hash_of_the_target_follows_the_events_and_not_their_order():
    def hashed(*rows):
        return converted(WAV, recipe_with(), events=table(*rows)).measures.mask_hash

    a, b = ("a", 1, 2), ("b", 1, 3)
    assert hashed(a, b) == hashed(b, a)
    assert len({hashed(), hashed(a), hashed(a, b), hashed(("b", 1, 2)), hashed(("a", 1, 3))}) == 5


def test_events_change_nothing_of_the_audio():
    plain, annotated = converted(WAV), converted(WAV, recipe_with(), events=())
    assert annotated.features["audio"] == soundfile.read(io.BytesIO(WAV), dtype="<i2")[0].tobytes()
    assert annotated.measures.content_low == plain.measures.content_low
    assert events_of(annotated) == []
