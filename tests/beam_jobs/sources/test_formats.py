"""A new format is one class and one line in the table."""

import pickle
from pathlib import Path

import pytest

from beam_jobs.recipe import Recipe
from beam_jobs.sources import formats, list_part, sample, survey
from beam_jobs.sources.source import Source
from tests.beam_jobs.sources.listed import lay_out, listed


class Toy(Source):
    """A folder whose index.toy has a line "label speaker path" for each clip."""

    @staticmethod
    def recognises(whole, top):
        return "index.toy" in top.files

    def rows(self):
        for number, line in enumerate(Path(self.path, "index.toy").read_text().splitlines(), 1):
            label, group, path = line.split()
            yield f"line {number}", {"path": path, "label": label, "group": group}, ""


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.setitem(formats.FORMATS, "toy", Toy)
    folder = lay_out(tmp_path / "toy", "x/a.wav", "x/b.wav", "x/spare.wav")
    (folder / "index.toy").write_text("cat ann x/a.wav\ndog bob x/b.wav\ndog bob x/gone.wav\n")
    return folder


def test_a_format_gives_its_rows_and_every_file_is_accounted_for(toy):
    found = listed(toy)
    assert found.kind == "audio"
    assert found.kept("label", "group") == {"x/a.wav": ("cat", "ann"), "x/b.wav": ("dog", "bob")}
    assert "(toy, line 3)" in found.reasons("rejected")["x/gone.wav"]
    assert found.reasons("ignored") == {
        "index.toy": "not audio or an image",
        "x/spare.wav": "not in toy",
    }


def test_the_recipe_wins_over_a_format(toy):
    found = listed(f"test={toy}", source={"exclude": ["b.wav"]}, columns={"label": "group"})
    assert found.kept("label", "split") == {"x/a.wav": ("ann", "test")}


def test_other_sources_are_read_as_before_beside_it(toy, tmp_path):
    found = listed(toy, lay_out(tmp_path / "plain", "owl/c.wav"))
    assert found.kept("label") == {"0/x/a.wav": "cat", "0/x/b.wav": "dog", "1/owl/c.wav": "owl"}


def test_its_parts_travel_to_a_worker_and_can_be_sampled(toy):
    found = survey([str(toy)], Recipe(), "")
    (part,) = pickle.loads(pickle.dumps(found.parts))
    assert next(list_part(part, Recipe())).source == "x/a.wav"
    assert [item.label for item in sample(found, Recipe(), 5)] == ["cat", "dog"]
