import gzip
import tarfile

import numpy as np
import pytest

from beam_jobs.media.convert import convert_file
from beam_jobs.media.sniff import kind_of_name, sniff_kind
from beam_jobs.members import Member
from beam_jobs.model import Input
from beam_jobs.recipe import Recipe
from beam_jobs.sources.files import DISK
from tests.beam_jobs.media.making import (
    by_ffmpeg,
    by_libsndfile,
    by_pillow,
    converted,
    outcomes,
    scene,
    tones,
)
from tests.files import class_folders


@pytest.mark.parametrize(
    ("name", "data", "status", "words"),
    [
        ("LICENSE.txt", b"Some words.", "ignored", "not audio"),
        ("empty", b"", "ignored", "empty"),
        ("empty.WAV", b"", "rejected", "empty"),
        ("a.jpg", b"<!DOCTYPE html><title>404</title>", "rejected", "web page"),
        ("a.flac", b"version https://git-lfs.github.com/spec/v1\n", "rejected", "git lfs pull"),
        ("a.png", b"only some words, and no picture", "rejected", "known format"),
        ("a.gz", gzip.compress(b"words"), "ignored", "archive"),
    ],
)
def test_what_is_not_media_is_rejected_only_if_it_should_be(name, data, status, words, tmp_path):
    (tmp_path / name).write_bytes(data)
    (skipped,) = outcomes(tmp_path / name)
    assert skipped.status == status and words in skipped.reason
    assert outcomes(tmp_path / name, named=True)[0].status == "rejected"


def test_content_decides_the_kind(tmp_path):
    (tmp_path / "a.wav").write_bytes(by_pillow(scene()))
    (tmp_path / "b.txt").write_bytes(by_libsndfile(tones()))
    assert [outcomes(path)[0].kind for path in sorted(tmp_path.iterdir())] == ["image", "audio"]
    only_audio = Recipe(source={"kind": "audio"})
    assert outcomes(tmp_path / "a.wav", only_audio)[0].status == "ignored"
    assert outcomes(tmp_path / "a.wav", only_audio, named=True)[0].status == "rejected"


def test_every_row_of_an_unreadable_file_is_rejected(tmp_path):
    for path, words in ((tmp_path / "gone.wav", "missing"), (tmp_path, "cannot be read")):
        found = dict(convert_file([Input("a", str(path))] * 2, Recipe()))
        assert [found[index].reason.startswith(words) for index in (0, 1)] == [True, True]


def test_text_and_noise_are_not_taken_for_media():
    rng = np.random.default_rng(0)
    texts = ["BMW,Audi\n" * 99, "P1 was here", "ID3 tags", "path,label\na.wav,ÿû\n" * 200]
    heads = [text.encode(code) for text in texts for code in ("utf-8", "utf-16", "cp1252")]
    heads += [rng.bytes(4096) for _ in range(500)] + [b"\xff" * 4096, bytes(4096)]
    assert {sniff_kind(head) for head in heads} == {None}


def test_names_promise_a_kind():
    names = ["a.JPG", "b.c.Opus", "d.tar.gz", "wav", "e.wav/f"]
    assert [kind_of_name(name) for name in names] == ["image", "audio", "archive", None, None]


def test_quicktime_is_audio_only_where_it_is_asked_for(tmp_path):
    data = by_ffmpeg(tones(), 16000, "mov", "pcm_s16le")
    for name in ("memo.m4a", "film.mov"):
        (tmp_path / name).write_bytes(data)
    for file in (data, tmp_path / "memo.m4a"):
        assert converted(file).features["audio"] == tones().tobytes()
    assert outcomes(tmp_path / "film.mov")[0].status == "ignored"


@pytest.mark.parametrize("name", ["a.wav", "a.jpg"])
def test_a_file_a_member_of_a_tar_and_bytes_in_a_row_give_one_example(tmp_path, name):
    (path,) = class_folders(tmp_path / "in", {"a": 1}, name[1:]).glob("a/*")
    with tarfile.open(tmp_path / "all.tar", "w") as archive:
        archive.add(path, "first")
        archive.add(path, name)
    with tarfile.open(tmp_path / "all.tar") as archive:
        member = archive.getmember(name)
    inputs = [
        Input(name, str(path)),
        Input(
            name,
            name,
            member=Member(DISK.file(archive.name, "").place(), member.offset_data, member.size),
        ),
        Input(name, data=path.read_bytes()),
    ]
    made = [list(convert_file([item], Recipe())) for item in inputs]
    assert made[0][0][1].features
    assert made[0] == made[1] == made[2]
