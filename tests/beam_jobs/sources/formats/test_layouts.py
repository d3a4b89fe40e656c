"""Well-known layouts are read rightly with no recipe."""

import gzip
import json
import shutil

import pytest

from beam_jobs import BuildError, UsageError
from beam_jobs.errors import Rejected
from beam_jobs.sources.commands import file_of_command
from tests.beam_jobs.sources.listed import lay_out, listed
from tests.building import quick_build
from tests.files import manifest_of, shard_hashes, write_clip


def put(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = "".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


@pytest.fixture
def commands(tmp_path):
    names = [f"{word}/{speaker}_nohash_0.wav" for word in ("no", "up") for speaker in "abc"]
    lay_out(tmp_path, *names, "_background_noise_/pink.wav", "LICENSE")
    put(tmp_path / "validation_list.txt", *names[1::3])
    put(tmp_path / "testing_list.txt", *names[2::3])
    return tmp_path


def test_speech_commands(commands):
    found = listed(commands)
    assert list(found.kept("label", "group", "split").values()) == [
        (word, *rest)
        for word in ("no", "up")
        for rest in (("a", "train"), ("b", "validation"), ("c", "test"))
    ]
    assert "no class" in found.reasons("ignored")["_background_noise_/pink.wav"]
    assert len(found.inputs) == 10
    assert "Speech Commands" in found.said("note") and "source.format" in found.said("note")


def test_speech_commands_with_its_words_within_audio(commands):
    expected = list(listed(commands).kept("label", "group", "split").values())
    (commands / "audio").mkdir()
    for word in ("no", "up", "_background_noise_"):
        (commands / word).rename(commands / "audio" / word)
    found = listed(commands)
    assert list(found.kept("label", "group", "split").values()) == expected
    assert not found.said("warning")
    for name in ("validation_list.txt", "testing_list.txt"):
        put(commands / name, "other/a.wav")
    assert "nothing is held out" in listed(commands).said("warning")


def test_the_recipe_wins_over_a_format(commands):
    plain = listed(commands, source={"format": "folders"})
    assert "_background_noise_" in plain.kept("label").values()
    found = listed(
        commands, source={"pattern": "{_}/{label}_nohash_0.wav"}, columns={"split": False}
    )
    assert set(found.kept("label", "split").values()) == {(name, None) for name in "abc"}
    with pytest.raises(UsageError, match="Did you mean kaldi"):
        listed(commands, source={"format": "kaldy"})


def test_where_two_formats_fit_both_are_named(commands):
    put(commands / "wav.scp", "a no/a_nohash_0.wav")
    with pytest.raises(UsageError, match=r'source\.format to "speech_commands" or "kaldi"'):
        listed(commands)
    assert list(listed(commands, source={"format": "kaldi"}).kept()) == ["no/a_nohash_0.wav"]


def test_librispeech(tmp_path):
    for subset, speaker in (("train-clean-100", 19), ("dev-clean", 84)):
        chapter = tmp_path / f"LibriSpeech/{subset}/{speaker}/7"
        lay_out(chapter, f"{speaker}-7-0000.flac", f"{speaker}-7-0001.flac")
        put(chapter / f"{speaker}-7.trans.txt", f"{speaker}-7-0000 IT'S {speaker}")
    found = listed(tmp_path)
    assert list(found.kept("label", "group", "split", "kept").values()) == [
        (None, "84", "validation", {"text": "IT'S 84"}),
        (None, "19", "train", {"text": "IT'S 19"}),
    ]
    assert all("no line in" in reason for reason in found.reasons("rejected").values())
    one = listed(tmp_path / "LibriSpeech/dev-clean", columns={"label": "speaker", "keep": {}})
    assert list(one.kept("label", "group", "split", "kept").values()) == [("84", None, None, None)]


def test_tiny_imagenet(tmp_path):
    lay_out(
        tmp_path,
        "train/n1/images/a.jpg",
        "val/images/v.jpg",
        "val/images/w.jpg",
        "test/images/t.jpg",
    )
    put(tmp_path / "val/val_annotations.txt", "v.jpg\tn1\t0\t32\t44\t62")
    found = listed(tmp_path)
    assert list(found.kept("split", "label").values()) == [
        ("test", None),
        ("train", "n1"),
        ("validation", "n1"),
    ]
    assert list(found.reasons("rejected")) == ["val/images/w.jpg"]


@pytest.mark.parametrize(
    ("last", "role", "value"), [("0, 1", "label", "dog"), ("1, 1", "labels", ("cat", "dog"))]
)
def test_roboflow(tmp_path, last, role, value):
    names = ["train/a_jpg.rf.1.jpg", "train/a_jpg.rf.2.jpg", "valid/b_jpg.rf.3.jpg"]
    lay_out(tmp_path, *names)
    put(
        tmp_path / "train/_classes.csv",
        "filename, cat, dog",
        *(f"{n[6:]}, 1, 0" for n in names[:2]),
    )
    put(tmp_path / "valid/_classes.csv", "filename, cat, dog", f"{names[2][6:]}, {last}")
    found = listed(tmp_path)
    assert list(found.kept("group").values()) == ["a_jpg", "a_jpg", "b_jpg"]
    assert found.kept("split", role)[names[2]] == ("validation", value)


def test_roboflow_by_folders(tmp_path):
    lay_out(tmp_path, "train/cat/a_jpg.rf.1.jpg", "test/dog/b_jpg.rf.2.jpg", "README.roboflow.txt")
    found = listed(tmp_path).kept("split", "label", "group")
    assert list(found.values()) == [("test", "dog", "b_jpg"), ("train", "cat", "a_jpg")]


def test_nemo(tmp_path):
    lay_out(tmp_path, "wav/a.wav", "wav/b.wav")
    rows = [
        {"audio_filepath": "/old/wav/a.wav", "duration": 9, "text": "one", "speaker": 4},
        {"audio_filepath": "/old/wav/b.wav", "duration": 0.2, "offset": 0.1, "text": "two"},
    ]
    manifest = put(tmp_path / "dev_manifest.json", *rows)
    for source, split in ((manifest, None), (tmp_path, "validation")):
        assert listed(source).kept("group", "kept", "label", "split") == {
            "wav/a.wav": ("4", {"text": "one"}, None, split),
            "wav/b.wav#t=0.1,0.3": (None, {"text": "two"}, None, split),
        }


def test_nemo_with_times_as_text(tmp_path):
    lay_out(tmp_path, "a.wav")
    times = [("0.1", "0.2"), ("0.2", None), ("soon", 1), (0, "long")]
    rows = [{"audio_filepath": "a.wav", "offset": a, "duration": b, "text": "x"} for a, b in times]
    found = listed(put(tmp_path / "CLIPS.JSON", *rows))
    assert set(found.kept("kept")) == {"a.wav#t=0.1,0.3", "a.wav#t=0.2"}
    assert [item.status for item in found.inputs].count("rejected") == 2


def test_kaldi_folders_by_split(tmp_path):
    lay_out(tmp_path, "audio/a.wav", "audio/b c.flac")
    put(tmp_path / "data/train/wav.scp", "r1 audio/a.wav", f"r2 touch {tmp_path}/ran |")
    put(tmp_path / "data/train/segments", "u1 r1 0.5 -1", "u2 r2 0 1", "u3 r9 0 1")
    put(tmp_path / "data/train/utt2spk", "u1 jo")
    put(tmp_path / "data/test/wav.scp", "u4 flac -cds 'audio/b c.flac' |")
    put(tmp_path / "data/test/text", "u4 Hello  there")
    for source in (tmp_path, tmp_path / "data"):
        found = listed(source)
        assert found.kept("split", "group", "kept") == {
            "audio/b c.flac": ("test", None, {"text": "Hello  there"}),
            "audio/a.wav#t=0.5": ("train", "jo", {"text": None}),
        }
    assert "never run" in found.reasons("rejected")["train/u2"]
    assert "r9 is not in wav.scp" in found.reasons("rejected")["train/u3"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "command",
    [
        "flac -c -d -s a.x |",
        "/usr/bin/sox a.x -t wav -r 16000 -b16 - |",
        "ffmpeg -v 8 -i a.x -f wav -ar 16000 -acodec pcm_s16le - |",
    ],
)
def test_a_plain_command_names_its_file(command):
    assert file_of_command(command) == "a.x"


@pytest.mark.parametrize(
    "command",
    [
        *(
            "sox a.x -t wav - speed 0.9 |",
            "sox a.x -t wav - remix 1 |",
            "sox -m a.x b.x -t wav - |",
        ),
        *(
            "ffmpeg -ss 3 -i a.x -f wav - |",
            "flac -cd a.x | sox - -t wav - |",
            "flac -cd a.x; ls |",
        ),
        *("flac -cd $HOME/a.x |", "sph2pipe -f wav a.x |", "flac -cd 'a.x |", "|"),
    ],
)
def test_any_other_command_is_rejected(command):
    with pytest.raises(Rejected, match="never run"):
        file_of_command(command)


def test_lhotse_cuts_and_channels(tmp_path):
    lay_out(tmp_path, "a.wav")
    recording = {"id": "r", "sources": [{"type": "file", "channels": [0, 1], "source": "a.wav"}]}
    said = [
        {"id": "both", "start": 1, "duration": 2, "channel": [0, 1], "text": "hi"},
        {"id": "left", "start": 1, "duration": 2, "channel": 0},
    ]
    cut = {"id": "c", "start": 10, "duration": 5, "supervisions": said, "recording": recording}
    found = listed(put(tmp_path / "cuts.jsonl.gz", cut))
    assert found.kept("kept") == {"a.wav#t=11,13": {"text": "hi"}}
    assert "channels [0]" in found.reasons("rejected")["left"]


def test_the_real_kaldi_and_lhotse_manifests_give_the_same_38_segments(shared_data, tmp_path):
    """Their commands make up sounds, so they are refused, and files then stand in for those."""
    kaldi = shutil.copytree(shared_data / "manifests/kaldi", tmp_path / "kaldi")
    for source in (kaldi, kaldi / "lhotse"):
        with pytest.raises(BuildError, match="never run"):
            listed(source)
    path = kaldi / "lhotse/recordings.jsonl.gz"
    recordings = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    for number, recording in enumerate(recordings):
        write_clip(tmp_path / f"{recording['id']}.wav", number, recording["num_samples"])
        recording["sources"][0]["source"] = f"sox {recording['id']}.wav -t wav -"
    put(path, *recordings)
    put(kaldi / "wav.scp", *(f"{r['id']} {r['sources'][0]['source']} |" for r in recordings))
    data = quick_build(kaldi, tmp_path / "of_kaldi")
    quick_build(kaldi / "lhotse", tmp_path / "of_lhotse")
    assert sum(map(data.num_examples, data.splits)) == 38 and not data.classes
    assert data.examples("train", features=["text"])[0]["text"].isupper()
    assert shard_hashes(tmp_path / "of_kaldi") == shard_hashes(tmp_path / "of_lhotse")
    first = manifest_of(tmp_path / "of_kaldi")
    quick_build(kaldi, tmp_path / "of_kaldi", update=True)
    assert manifest_of(tmp_path / "of_kaldi") == first
