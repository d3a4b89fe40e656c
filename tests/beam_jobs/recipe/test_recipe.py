import codecs
import pickle
import re

import pytest

from beam_jobs import Recipe, UsageError
from beam_jobs.augment import check_for_kind
from beam_jobs.recipe import load_recipe
from beam_jobs.recipe.checks import changed_keys, idle_keys

TEXT = """\
seed = 3
[source]
classes = ["café", "dog"]
[audio]
sample_rate_hz = 8000
log_mel = { bins = 40 }
[split]
test = 0.25
"""
EXPECTED = Recipe(
    seed=3,
    source={"classes": ["café", "dog"]},
    audio={"sample_rate_hz": 8000, "log_mel": {"bins": 40}},
    split={"test": 0.25},
)


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.encode("utf-32"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace(" = ", "\u00a0=\u00a0").encode(),
        TEXT.encode() + b"\x1a",
    ],
)
def test_a_recipe_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "r.toml").write_bytes(data)
    assert Recipe.from_toml(tmp_path / "r.toml") == EXPECTED


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("source.root = “audio”", "straight quotes"),
        ("source.root = audio", "between quotes"),
        (r'source.root = "C:\Users\x"', "Write a path with /"),
        (r'source.root = "audio\train"', "control character"),
        ("split.test = 0,2", "with a point"),
        ("augment.mirror = True", "lower case"),
        ("seed: 1", "key = value"),
    ],
)
def test_a_mistyped_line_is_quoted_with_its_remedy(tmp_path, line, words):
    (tmp_path / "r.toml").write_text(f"# a recipe\n{line}\n")
    with pytest.raises(UsageError, match=words) as raised:
        Recipe.from_toml(tmp_path / "r.toml")
    assert "r.toml" in str(raised.value)


def test_settings_are_toml_or_else_text_and_follow_the_file(tmp_path):
    (tmp_path / "r.toml").write_text(TEXT)
    recipe = load_recipe(
        str(tmp_path / "r.toml"),
        [
            "source.pattern={label}_{take}.wav",
            "source.root=2024-01-31",
            "audio.log_mel.hop_ms=20",
            "columns.label=false",
            "columns.group=0",
            "source.exclude=old/*",
        ],
    )
    assert recipe.source.pattern == "{label}_{take}.wav"
    assert recipe.source.root == "2024-01-31"
    assert recipe.source.exclude == ("old/*",)
    assert (recipe.audio.log_mel.bins, recipe.audio.log_mel.hop_ms) == (40, 20)
    assert (recipe.columns.label, recipe.columns.group) == (False, "0")


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("audio.sample_rate=8000", "Did you mean audio.sample_rate_hz?"),
        ("sample_rate_hz=8000", "Did you mean audio.sample_rate_hz?"),
        ("shard.count=3", "Did you mean shards?"),
        ("split.val=0.2", "Did you mean split.validation?"),
        ("audio.log_mel.bin=3", "Did you mean audio.log_mel.bins?"),
        ("image.zzz=1", "The keys there are short_side_px"),
        ("balance.strategy=oversampling", "Did you mean oversample?"),
        ("audio.channels=true", "audio.channels must be a whole number, not true"),
        ("audio.channels=1.5", "audio.channels must be a whole number"),
        ("audio.duration_s=nan", "audio.duration_s must be a number"),
        ("image.size_px=[224]", "image.size_px must be a list of 2"),
        ("split.test=20", "such as 0.1 for 10%"),
        ("split={test=0.6,validation=0.4}", "nothing for train"),
        ("shards.count=0", "shards.count must be from 1"),
        ("columns.keep.age=number", 'columns.keep.age must be "int" or "float"'),
        ("audio.hop_s=0.5", "Set audio.window_s too"),
        ("balance.target=0.5", "Set balance.strategy"),
        ('augment.ops=[{op="gain"}]', "none would be made"),
        ("augment.keep_original=false", "would leave train empty"),
        ("transform.z_score=age", "not a kept column"),
        ("seed", "KEY=VALUE"),
        ("=3", "KEY=VALUE"),
    ],
)
def test_a_wrong_key_or_value_is_named(setting, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        load_recipe(None, [setting])


def test_a_recipe_survives_plain_data_and_pickling():
    assert Recipe.from_dict(EXPECTED.to_dict()) == EXPECTED
    with_tuple = Recipe(augment={"copies": 1, "ops": [{"op": "gain", "db": (-6, 6)}]})
    assert Recipe.from_dict(with_tuple.to_dict()) == with_tuple
    assert pickle.loads(pickle.dumps(EXPECTED)) == EXPECTED
    assert changed_keys(EXPECTED) == [
        "seed",
        "source.classes",
        "audio.sample_rate_hz",
        "audio.log_mel",
        "split.test",
    ]


def test_a_changed_key_is_never_silently_ignored():
    with pytest.raises(UsageError, match=r"audio\.sample_rate_hz is for audio files"):
        check_for_kind(EXPECTED, "image")
    recipe = Recipe(image={"encoding": "png", "quality": 50}, shards={"count": 2, "size_mb": 5})
    messages = [notice.message for notice in idle_keys(recipe, True)]
    assert [message.split()[2] for message in messages] == ["image.quality", "shards.size_mb"]
