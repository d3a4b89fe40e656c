"""Text from bytes, and the recipe key that names an encoding."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_jobs.encoding import STRAY_BYTE, without_stray_bytes
from beam_jobs.errors import UsageError
from beam_jobs.recipe import Recipe


@given(st.binary())
def test_any_bytes_become_text_and_none_is_lost(data):
    text = without_stray_bytes(data.decode("utf-8", "surrogateescape"))
    assert not STRAY_BYTE.search(text)
    assert text.encode() == data or len(text) == len(data)


@pytest.mark.parametrize("name", ["klingon", "", "base64", "rot13", "idna", "utf\0"])
def test_what_names_no_text_encoding_is_refused(name):
    with pytest.raises(UsageError, match=r"source\.encoding"):
        Recipe(source={"encoding": name})


def test_an_unset_encoding_leaves_a_stored_recipe_as_it_was():
    assert "encoding" not in Recipe().to_dict()["source"]
    assert Recipe(source={"encoding": "cp1251"}).to_dict()["source"]["encoding"] == "cp1251"


def test_a_damaged_recipe_is_named(tmp_path):
    (path := tmp_path / "r.toml").write_bytes("seed = 1\n".encode("utf-16")[:-1])
    with pytest.raises(UsageError, match=r"r\.toml: it is cut short"):
        Recipe.from_toml(path)
