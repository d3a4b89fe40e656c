import base64
import io

import numpy as np
import pytest
import soundfile
from PIL import Image, ImageColor

from beam_jobs.media.medium import medium_of
from beam_jobs.media.palette import colour
from beam_jobs.recipe import Recipe
from tests.beam_jobs.media.making import tones


def content(url):
    return io.BytesIO(base64.b64decode(url.partition(",")[2]))


def drawn(seconds, events, ids):
    features = {"audio": tones(seconds).tobytes(), "events": np.float32(events).ravel()}
    recipe = Recipe.from_dict({"columns": {"events": "a.txt"}})
    return medium_of("audio").draw(features | {"event_labels": ids}, recipe)


def extent(figure, id_):
    """Of a class's colour, in shares of the picture's width."""
    pixels = np.asarray(Image.open(content(figure.picture)).convert("RGB"))
    columns = np.flatnonzero((pixels == ImageColor.getrgb(colour(id_))).all(axis=2).any(axis=0))
    return columns[[0, -1]] / pixels.shape[1]


def test_events_are_drawn_at_their_times_in_their_colours():
    figure = drawn(4, [(1, 2), (1.5, 4), (3, 3)], [7, 2, 300])
    assert figure.mask_ids == [2, 7, 300]
    for id_, shares in [(7, [0.25, 0.5]), (2, [0.375, 1]), (300, [0.75, 0.75])]:
        assert extent(figure, id_) == pytest.approx(shares, abs=0.01)
    assert drawn(1, [], []).shape.endswith("0 events")
    assert len(drawn(1, [(0, 1)] * 300, list(range(300))).mask_ids) == 300


def test_the_excerpt_of_a_long_clip_has_its_first_event():
    figure = drawn(20, [(11, 12), (18, 19)], [0, 1])
    assert figure.shape.startswith("10 to 15 of 20.0 s")
    assert figure.mask_ids == [0]
    assert extent(figure, 0) == pytest.approx([0.2, 0.4], abs=0.01)


def test_a_pair_is_shown_below_and_played():
    clean = tones(1) // 100
    features = {"audio": tones(1).tobytes(), "pair": clean.tobytes()}
    figure = medium_of("audio").draw(features, Recipe.from_dict({"columns": {"pair": "clean"}}))
    assert np.array_equal(soundfile.read(content(figure.pair_sound), dtype="int16")[0], clean[:, 0])
    levels = np.asarray(Image.open(content(figure.picture)))
    assert levels[:48].max() > levels[49:].max() > 0
