import csv
import subprocess
import sys

import numpy as np
import pytest

from readers import OptionError
from tests.beam_jobs.media.making import by_ffmpeg, by_libsndfile, tones
from tests.building import quick_build
from tests.files import ROOT
from tests.readers.deploying import assert_like_pixels, built, stored
from tests.readers.samples import ALL_TRAIN


@pytest.mark.parametrize("name", ["clips", "fixed", "windows"])
@pytest.mark.parametrize("normalize", [False, True])
def test_audio_is_what_examples_gives(name, normalize):
    data, files = built(name)
    for file, examples in zip(files, stored(data, normalize=normalize), strict=True):
        made = data.prepare(file, normalize=normalize)
        assert made.keys() == examples[0].keys()
        for key, values in made.items():
            expected = np.array([example[key] for example in examples])
            expected = expected if name == "windows" else expected[0]
            np.testing.assert_allclose(values, expected, atol=2e-4, strict=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("short_side", {"image_size": 24}),
        ("short_side", {"image_size": (16, 20), "crop": "none"}),
        ("short_side", {"image_size": 48, "crop": "pad"}),
        ("crop", {}),
        ("pad", {}),
        ("stretch", {}),
    ],
)
def test_an_image_is_what_examples_gives(name, options):
    data, files = built(name)
    for file, (example,) in zip(files, stored(data, **options), strict=True):
        assert_like_pixels(data.prepare(file, **options)["image"], example["image"], file)


def test_imagenets_numbers_are_on_a_scale_of_0_to_1(tmp_path):
    data, files = built("crop")
    (tmp_path / "new.png").write_bytes(files[1])
    made = data.prepare(tmp_path / "new.png", normalize="imagenet", channels_first=True)["image"]
    scaled = data.prepare(files[1])["image"] / 255
    expected = (scaled - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(made, expected.transpose(2, 0, 1), atol=1e-5)
    halved = data.prepare(files[1], normalize=(0.5, 0.5))["image"]
    np.testing.assert_allclose(halved, 2 * scaled - 1, atol=1e-5)


def test_duration_s_takes_the_centre_or_pads_the_end():
    data, files = built("clips")
    whole = tones(0.21)[:, 0] / 32768
    assert np.array_equal(data.prepare(files[0], duration_s=0.01)["audio"], whole[1600:1760])
    assert np.array_equal(data.prepare(files[0], duration_s=0.25)["audio"], np.pad(whole, (0, 640)))


def test_lossless_formats_give_the_same_samples():
    data, files = built("clips")
    samples = tones(0.21)
    for file in (by_libsndfile(samples, 16000, "AIFF"), by_ffmpeg(samples, 16000, "flac", "flac")):
        assert np.array_equal(data.prepare(file)["audio"], data.prepare(files[0])["audio"])


def test_the_base_install_prepares_a_wav_of_another_rate(tmp_path):
    data, files = built("clips")
    (tmp_path / "new.wav").write_bytes(files[2])
    (tmp_path / "new.aiff").write_bytes(by_libsndfile(tones(0.1), 16000, "AIFF"))
    script = f"""
import sys
sys.modules |= dict.fromkeys("soxr soundfile av cv2 scipy tensorflow beam_jobs".split())
import numpy, readers
data = readers.open_dataset({data.root!r})
numpy.save("{tmp_path}/made.npy", data.prepare("{tmp_path}/new.wav")["audio"])
data.prepare("{tmp_path}/new.aiff")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert "needs soundfile" in done.stderr and "shardwright[ops]" in done.stderr
    expected = stored(data)[2][0]["audio"]
    np.testing.assert_allclose(np.load(tmp_path / "made.npy"), expected, atol=2e-4)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("crop", {"normalise": True}, "Did you mean 'normalize'"),
        ("crop", {"normalize": "imagnet"}, "Did you mean 'imagenet'"),
        ("crop", {"normalize": ([0.5, 0.5], 1)}, "one or 3 numbers"),
        ("crop", {"crop": "random"}, "for training"),
        ("crop", {"duration_s": 1}, "applies to audio"),
        ("clips", {"duration_s": 0}, "at most 1800 seconds"),
        ("clips", {"image_size": 8}, "applies to images"),
        ("clips", {"normalize": "imagenet"}, "for RGB images"),
        ("crop", {"normalize": 5}, "normalize should be True"),
        ("crop", {"channels_first": "no"}, "channels_first should be True or False"),
    ],
)
def test_a_wrong_option_is_refused_before_the_file_is_read(name, options, message):
    with pytest.raises(OptionError, match=message):
        built(name)[0].prepare("absent", **options)


def test_a_file_that_cannot_be_prepared_is_named_with_the_cause(tmp_path):
    (audio, clips), (images, pictures) = built("clips"), built("crop")
    for data, content, message in [
        (audio, clips[0][:-100], "cut short"),
        (audio, b"", "not audio"),
        (audio, pictures[0], "is an image"),
        (audio, by_libsndfile(tones(0.1).astype("f4"), subtype="FLOAT"), "beyond ±1"),
        (images, pictures[0][:-200], "truncated"),
        (images, clips[0], "is not a whole JPEG"),
    ]:
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(OptionError, match=f"bad: .*{message}"):
            data.prepare(tmp_path / "bad")


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "taken"), [("audio", (78, 35)), ("image", (114, 66))])
def test_every_public_format_is_prepared_as_built_or_refused(shared_data, tmp_path, kind, taken):
    import keras
    import tensorflow as tf

    folder = shared_data / "formats" / kind
    recipe = {"source": {"duplicates": "keep", "exclude": ["*.csv"]}, "split": ALL_TRAIN}
    data = quick_build(folder, tmp_path / "out", recipe)
    shape = (224, 224, 3) if kind == "image" else (8000,)
    model = keras.Sequential([keras.Input(shape), keras.layers.Identity()])
    data.export_model(model, tmp_path / "served", normalize=False)
    served = tf.saved_model.load(tmp_path / "served")
    examples = data.examples("train", features=[kind, "source"])
    with open(folder / "expected.csv") as file:
        assert len(examples) == len(list(csv.DictReader(file)))

    counts, limit = [0, 0], 1.5 if kind == "image" else 1e-5
    for example in map(examples.__getitem__, range(len(examples))):
        path, expected = folder / example["source"], example[kind].astype(float)
        try:
            assert np.abs(data.prepare(path)[kind] - expected).mean() < limit, path
            counts[0] += 1
        except OptionError as error:
            assert "Convert it" in str(error)
        if kind == "audio":
            expected = expected[max(0, len(expected) - 8000) // 2 :][:8000]
            expected = np.pad(expected, (0, 8000 - len(expected)))
        try:
            made = served.serve_file([path.read_bytes()])["scores"][0].numpy()
            assert np.abs(made - expected).mean() < limit, path
            counts[1] += 1
        except tf.errors.InvalidArgumentError as error:
            assert "serve_file: files[0] " in error.message
    assert counts[0] >= taken[0] and counts[1] >= taken[1], counts
