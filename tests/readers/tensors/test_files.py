"""`serve_file`, held to what the builder stored of the same files."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from readers import OptionError
from readers.prepare.settings import audio_settings, image_settings
from readers.tensors.files.audio import prepare_audio
from readers.tensors.files.endpoint import _interpreter, file_endpoint
from readers.tensors.files.fields import File
from readers.tensors.files.images import prepare_image
from readers.tensors.served_model import ServedModel
from tests.beam_jobs.media.making import by_libsndfile, by_pillow, scene, tones
from tests.readers import samples
from tests.readers.deploying import assert_like_pixels, built, stored

layers = keras.layers


@functools.cache
def graph(name, **options):
    manifest = built(name)[0].manifest
    is_audio = manifest["kind"] == "audio"
    settings = (audio_settings if is_audio else image_settings)(manifest, options)
    prepare = prepare_audio if is_audio else prepare_image
    return tf.function(
        lambda data: prepare(File(data, tf.constant(0)), settings),
        [tf.TensorSpec([], tf.string)],
        autograph=False,
    )


def endpoint(data, model, normalize=True, features=None, **options):
    served = ServedModel(data._folder, data.manifest, model, features, normalize)
    signature = [tf.TensorSpec([None], tf.string)]
    return tf.function(file_endpoint(served, served.settle(options)), signature)


def classifier(shape, outputs=3, activation=None):
    pooling = layers.GlobalAveragePooling1D if len(shape) == 2 else layers.GlobalAveragePooling2D
    return keras.Sequential([keras.Input(shape), pooling(), layers.Dense(outputs, activation)])


@pytest.mark.parametrize("name", ["clips", "fixed", "windows"])
def test_a_wav_becomes_the_stored_clips(name):
    data, files = built(name)
    for file, examples in zip(files, stored(data), strict=True):
        expected = np.array([example["audio"] for example in examples])
        np.testing.assert_allclose(graph(name)(file), expected, atol=2e-4, strict=True)


@pytest.mark.parametrize("subtype", ["ULAW", "ALAW"])
def test_telephone_codecs_give_libsndfiles_samples(subtype):
    file = by_libsndfile(np.arange(-32768, 32768, 7, dtype=np.int16), subtype=subtype)
    assert np.array_equal(graph("clips")(file)[0], built("clips")[0].prepare(file)["audio"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("short_side", {"image_size": 24, "crop": "pad"}),
        ("crop", {}),
        *(pytest.param(name, {}, marks=pytest.mark.slow) for name in ("pad", "stretch")),
    ],
)
def test_a_jpeg_or_png_becomes_the_delivered_image(name, options):
    data, files = built(name)
    for file, (example,) in zip(files, stored(data, **options), strict=True):
        assert_like_pixels(graph(name, **options)(file)[0].numpy(), example["image"], file)


def test_what_cannot_be_taken_is_refused_with_its_cause():
    wav, jpeg, png = built("clips")[1][0], *built("crop")[1][:2]
    huge = png[:16] + (20000).to_bytes(4) * 2 + png[24:]
    for name, file, message in [
        ("clips", b"", "is not a WAV"),
        ("clips", b"clips/yes.wav", "is not a WAV. Send its bytes"),
        ("clips", by_libsndfile(tones(0.1), container="FLAC"), "is not a WAV"),
        ("clips", by_libsndfile(tones(0.1), subtype="IMA_ADPCM"), "is a compressed WAV"),
        ("clips", wav[:30], "is cut short or damaged within its header"),
        ("clips", wav[:-100], "is cut short"),
        ("clips", wav + wav, "is several WAVs"),
        ("clips", wav[:22] + b"\0\0" + wav[24:], "is damaged: its header"),
        ("clips", by_libsndfile(tones(0.1)[:0]), "holds no samples"),
        ("clips", by_libsndfile(np.full(9, np.nan), subtype="FLOAT"), "holds NaN"),
        ("clips", by_libsndfile(tones(0.1).astype("f4"), subtype="FLOAT"), "has float samples"),
        ("clips", by_libsndfile(np.zeros(200_000, "i2"), 100), "lasts over 1,800 s"),
        ("crop", wav, "is not a JPEG or PNG"),
        ("crop", by_pillow(scene(), "WEBP"), "is not a JPEG or PNG"),
        ("crop", by_pillow(Image.fromarray(scene()).convert("CMYK"), "JPEG"), "is a CMYK"),
        ("crop", jpeg[:100], "is a JPEG that is cut short"),
        ("crop", png[:-100], "is a PNG that is cut short"),
        ("crop", huge, "has over 150,000,000 pixels"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=rf"files\[0\] {message}"):
            graph(name)(file)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Invalid JPEG"):
        graph("crop")(jpeg[:-100])


def test_a_saved_model_answers_each_clip_as_keras_does_alone(tmp_path):
    (data, files), model = built("clips"), classifier((None, 8))
    data.export_model(model, tmp_path)
    saved = tf.saved_model.load(tmp_path)
    expected = np.array([model(e["log_mel"][None])[0] for (e,) in stored(data, normalize=True)])
    for answers in (saved.serve_file(files), saved.signatures["serve_file"](tf.constant(files))):
        np.testing.assert_allclose(answers["scores"], expected, atol=2e-3)
        names = [name.decode() for name in answers["label"].numpy()]
        assert names == [data.classes[best] for best in expected.argmax(axis=1)]
    assert saved.classes().numpy().tolist() == [b"cat", b"dog", b"owl"]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"files\[1\] is not a WAV"):
        saved.serve_file([files[0], b"text"])
    with pytest.raises(tf.errors.InvalidArgumentError, match="files is empty"):
        saved.serve_file([])


@pytest.mark.slow
def test_every_endpoint_has_a_folds_numbers_and_duration_s(tmp_path):
    (data, files), model = built("clips"), classifier((None, 8))
    train, _ = data.fold(2, 0)
    train.export_model(model, tmp_path, duration_s=0.125)
    saved, whole = tf.saved_model.load(tmp_path), [e["audio"] for (e,) in stored(data)]
    expected, as_built = (
        model(np.array([e["log_mel"] for (e,) in stored(view, normalize=True, duration_s=0.125)]))
        for view in (data.normalized_like(train), data)
    )
    assert np.abs(expected - as_built).max() > 0.02
    lengths = np.array([*map(len, whole)], np.int32)
    padded = np.array([np.pad(a, (0, lengths.max() - len(a)), constant_values=1) for a in whole])
    for scores in (
        saved.serve_file(files)["scores"],
        [saved.serve({"audio": clip[None]})[0] for clip in whole],
        saved.serve_padded({"audio": padded, "audio_length": lengths}),
    ):
        np.testing.assert_allclose(scores, expected, atol=5e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shape", "given"),
    [
        ("crop", (3, 40, 56), {}),
        ("crop", (3, None, None), {"channels_first": True}),
        ("fixed", (2, 1600), {}),
    ],
)
def test_a_model_with_its_channels_first_gets_them_so(name, shape, given, tmp_path):
    data, files = built(name)
    model = keras.Sequential([keras.Input(shape), layers.Identity()])
    for target in ("served", "model.tflite"):
        data.export_model(model, tmp_path / target, **given)
    ((raw,), *_), ((read,), *_) = stored(data), stored(data, normalize=True, channels_first=True)
    saved, sent = tf.saved_model.load(tmp_path / "served"), {data.kind: raw[data.kind][None]}
    lite = tf.lite.Interpreter(str(tmp_path / "model.tflite")).get_signature_runner()
    for scores in (saved.serve(sent), lite(**sent)["scores"]):
        np.testing.assert_allclose(scores[0], read[data.kind], atol=1e-4, strict=True)
    assert np.abs(saved.serve_file(files[:1])["scores"][0] - read[data.kind]).mean() < 0.05


def test_options_that_do_not_fit_the_model_are_refused(tmp_path):
    with pytest.raises(OptionError, match="channels_first gives image its 3 channels"):
        built("crop")[0].export_model(classifier((40, 56, 3)), tmp_path, channels_first=True)
    with pytest.raises(OptionError, match="only audio is used"):
        built("clips")[0].export_model(
            classifier((None, 1)), tmp_path, features="audio", normalize=[0, 0.1]
        )


@pytest.mark.slow
def test_a_saved_model_takes_its_size_from_the_model_and_imagenets_numbers(tmp_path):
    data, files = built("short_side")
    model = keras.Sequential([keras.Input((20, 28, 3)), layers.Identity()])
    data.export_model(model, tmp_path, normalize="imagenet", crop="none")
    answers = tf.saved_model.load(tmp_path).serve_file(files[1:8:2])
    pixels = np.array([e["image"] for (e,) in stored(data, image_size=(20, 28), crop="none")])
    expected = (pixels[1:8:2] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert answers.keys() == {"scores"}
    np.testing.assert_allclose(answers["scores"], expected, atol=0.02)


@pytest.mark.slow
def test_the_scores_of_a_recordings_windows_are_averaged():
    data, files = built("windows")
    model = keras.Sequential([keras.Input((640,)), layers.Dense(3)])
    windows = [np.array([e["audio"] for e in each]) for each in stored(data, normalize=True)]
    expected = [np.mean(model(clips), axis=0) for clips in windows]
    np.testing.assert_allclose(endpoint(data, model)(files)["scores"], expected, atol=5e-3)


def test_a_model_of_one_length_gets_that_much_of_each_clip():
    data, files = built("clips")
    model = keras.Model(inputs := keras.Input((160,)), layers.Identity()(inputs))
    scores = endpoint(data, model, False, "audio")(files[:1])["scores"]
    assert np.array_equal(scores[0], tones(0.21)[1600:1760, 0] / 32768)
    model = keras.Sequential([keras.Input((160,)), layers.Identity()])
    assert endpoint(data, model, False, "audio")(files[:1])["scores"].shape == (1, 160)
    model = keras.Model(inputs, layers.Dense(1)(inputs))
    with pytest.raises(OptionError, match=r"takes 0\.01 s of audio, but duration_s is 1"):
        endpoint(data, model, False, "audio", duration_s=1)


def test_scores_are_read_by_what_the_dataset_and_the_model_show():
    def read(model, target, classes, scores, is_planar=False):
        served = type("Served", (), {"model": model, "manifest": {"classes": classes}})
        interpret = _interpreter(served, target, scores := tf.constant(scores), is_planar)
        return interpret and {k: v.numpy().tolist() for k, v in interpret(scores).items()}

    two, linear = ["no", "yes"], classifier((4, 2), 1)
    assert read(linear, "label", two, [[0.2]]) is None
    assert read(linear, None, [], [[0.2]]) is None
    assert read(classifier((4, 2), 1, "sigmoid"), "label", two, [[0.2]]) == {"label": [b"no"]}
    linear.compile(loss=keras.losses.BinaryCrossentropy(from_logits=True))
    assert read(linear, "label", two, [[0.2], [-0.1]]) == {"label": [b"yes", b"no"]}
    assert read(linear, "labels", two, [[0.7, 0.9]]) == {"label": [b"yes"]}
    assert read(linear, "mask", two, [[[[0.0, 1], [1, 0]]]]) == {"mask": [[[1, 0]]]}
    assert read(linear, "mask", two, [[[[0.0, 3]], [[1, 2]]]], True) == {"mask": [[[1, 0]]]}


def test_a_model_that_a_file_cannot_answer_is_exported_with_a_warning(tmp_path):
    inputs = {"age": keras.Input((1,), name="age")}
    model = keras.Model(inputs, layers.Dense(1)(inputs["age"]))
    with pytest.warns(UserWarning, match="no serve_file.*needs age, which a file does not hold"):
        samples.columns().export_model(model, tmp_path)
    assert not hasattr(tf.saved_model.load(tmp_path), "serve_file")
    by_frame = keras.Sequential([keras.Input((None, 8)), layers.Dense(3)])
    with pytest.raises(OptionError, match="output varies in length"):
        endpoint(built("clips")[0], by_frame)
