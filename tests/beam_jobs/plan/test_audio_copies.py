import numpy as np
import pyarrow as pa
import soundfile

from beam_jobs.media.audio.fingerprint import fingerprint
from beam_jobs.plan.audio_copies import find_audio_copies
from tests.building import quick_build

RATE_HZ = 8000
SOUND, OTHER = np.random.default_rng(0).normal(0, 0.1, (2, 6 * RATE_HZ, 1)).astype(np.float32)


def cut(start_s, end_s, sound=SOUND):
    return fingerprint(sound[int(start_s * RATE_HZ) : int(end_s * RATE_HZ)], RATE_HZ)


def search(*rows):
    """Takes (owner, source, fingerprint), and says whether each pair is sure."""
    owners, sources, fingerprints = zip(*rows, strict=True)
    table = pa.table({"source": sources, "fingerprint": pa.array(fingerprints, pa.binary())})
    found = find_audio_copies(table, np.array(owners))
    pairs = list(zip(found.left.tolist(), found.right.tolist(), strict=True))
    assert len(set(pairs)) == len(pairs)
    return dict(zip(pairs, found.is_sure.tolist(), strict=True))


def test_a_clip_within_another_is_sure_and_one_that_overlaps_it_is_not():
    rows = (4, "a", cut(0, 2)), (2, "b", cut(0.2, 0.9)), (7, "c", cut(1, 3))
    assert search(*rows) == {(2, 4): True, (4, 7): False}


def test_rows_that_are_left_out_or_have_no_fingerprint_match_nothing():
    assert search((0, "a", cut(0, 1)), (-1, "b", cut(0, 1)), (1, "c", None), (2, "d", b"")) == {}
    assert search((0, "a", None)) == {}


def test_overlapping_segments_of_one_file_are_no_finding():
    assert search((0, "a#t=0,2", cut(0, 2)), (1, "a#t=0.5,2", cut(0.5, 2))) == {}


def test_recordings_in_windows_are_sure_only_if_nearly_all_windows_match():
    starts_s = np.arange(0, 5, 0.5)
    whole = [(0, "a", cut(at, at + 1)) for at in starts_s]
    shifted = [(1, "b", cut(at + 0.2, at + 1.2)) for at in starts_s]
    same_start = [(1, "b", cut(at, at + 1, OTHER if at else SOUND)) for at in starts_s]
    assert search(*whole) == {}
    assert search(*whole, *shifted) == {(0, 1): True}
    assert search(*whole, *same_start) == {(0, 1): False}


def test_a_build_seeks_copies_once_the_key_is_set(tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    (source / "rain").mkdir(parents=True)
    sounds = {"a.wav": SOUND, "b.wav": OTHER, "c.wav": OTHER[::-1], "copy.ogg": SOUND[900:-900]}
    for name, sound in sounds.items():
        soundfile.write(source / "rain" / name, sound, RATE_HZ)

    def build(update=False, **keys):
        recipe = {"audio": {"window_s": 1.0, "hop_s": 0.5}, "source": keys}
        return quick_build(source, out, recipe, update=update).manifest["statistics"]

    assert "near_duplicates" not in build()
    assert "rain/copy.ogg" in str(build(update=True, near_duplicates="report")["near_duplicates"])
    build(near_duplicates="drop")
    skipped = (out / "skipped.csv").read_text().splitlines()[1:]
    assert skipped == ["rain/copy.ogg,duplicate,near-duplicate of rain/a.wav"]
