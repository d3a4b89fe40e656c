import dataclasses

import numpy as np
import pytest

from beam_jobs.augment import sound_folder
from beam_jobs.augment.op_list import check_ops, ops_fingerprint
from beam_jobs.augment.sound_folder import SoundFolder
from beam_jobs.errors import BuildError, UsageError
from beam_jobs.recipe import Recipe
from readers.ops.op import pick
from tests.beam_jobs.augment.trials import hiss, recipe_with, write_sound


def mixing(folder):
    return recipe_with({"op": "background", "folder": str(folder)})


@pytest.mark.parametrize(
    ("name", "words"),
    [("absent", "there is no folder"), ("notes.txt", "is a file"), (".", "holds no audio files")],
)
def test_a_wrong_folder_is_refused_before_the_job(tmp_path, name, words):
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(UsageError, match=rf"ops\[0\]\.folder.*{words}"):
        check_ops(mixing(tmp_path / name), None)


@pytest.mark.parametrize("fault", ["empty", "text", "silent", "broken link"])
def test_an_unusable_sound_is_named_before_the_job(tmp_path, fault):
    write_sound(tmp_path / "good.wav", hiss())
    bad = tmp_path / "bad.wav"
    if fault == "silent":
        write_sound(bad, np.zeros(100))
    elif fault == "broken link":
        bad.symlink_to(tmp_path / "gone")
    else:
        bad.write_text("" if fault == "empty" else "<html>Not found</html>")
    with pytest.raises(BuildError, match=r"bad\.wav.*cannot be used.*take it out"):
        check_ops(mixing(tmp_path), "audio")


def test_a_relative_folder_starts_beside_the_recipe(tmp_path):
    write_sound(tmp_path / "street" / "a.wav", hiss())
    recipe = dataclasses.replace(Recipe(), _folder=str(tmp_path))
    assert SoundFolder(recipe, "street", "key").path == str(tmp_path / "street")


def test_the_fingerprint_follows_the_sounds_alone(tmp_path):
    write_sound(tmp_path / "a.wav", hiss())
    recipe = mixing(tmp_path)
    first = ops_fingerprint(recipe)
    (tmp_path / "notes.txt").write_text("hello")
    assert ops_fingerprint(recipe) == first
    write_sound(tmp_path / "a.wav", hiss(100))
    assert ops_fingerprint(recipe) != first


def test_sounds_are_decoded_once_until_the_cache_is_full(tmp_path, monkeypatch):
    for index in range(3):
        write_sound(tmp_path / f"{index}.wav", hiss(seed=index))
    folder = SoundFolder(Recipe(), str(tmp_path), "key")

    def decodings():
        sound_folder._cache.clear()
        rng = np.random.default_rng(0)
        sounds = [pick(folder, rng) for _ in range(40)]
        return len(set(map(id, sounds)))

    assert decodings() == 3
    half = sound_folder._CACHE_BYTES // 2
    monkeypatch.setattr(sound_folder._cache, "getsizeof", lambda sound: half)
    assert 3 < decodings() < 30
