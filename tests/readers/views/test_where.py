import functools
import pickle

import numpy as np
import pytest
from PIL import Image

from readers import OptionError, open_dataset
from tests.building import quick_build
from tests.readers import samples
from tests.readers.samples import WAYS, joined, label_of, read


def numbers_in(view, split="train"):
    return sorted(joined(view.batches(split, 64, features="n")).tolist())


@pytest.mark.parametrize("way", WAYS)
def test_every_face_reads_just_the_view(way):
    view = samples.clips().where(label=["dog", "owl"]).where(lambda columns: columns["n"] > 6)
    view, wanted = pickle.loads(pickle.dumps(view)), [n for n in range(7, 40) if label_of(n)]
    batches = read(way, view, "train", 4)
    assert sorted(joined(batches)) == wanted
    assert (view.num_examples(), view.steps_per_epoch("train", 4)) == (len(wanted), len(batches))
    for batch in batches:
        np.testing.assert_array_equal(
            batch["audio"][0] * 32768, samples.samples_of(batch["n"][0], 64)[:, 0]
        )


def test_hosts_balance_and_examples_are_of_the_view():
    view = samples.clips().where(label=["cat", "owl"])
    wanted = [n for n in range(53) if label_of(n) != 1]
    parts = [view.batches(view.splits, 4, host=(h, 3), remainder="pad") for h in range(3)]
    assert sorted(n for part in parts for b in part for n in b["n"][b["valid"]]) == wanted
    for batch in view.batches("train", 6, balance="uniform"):
        assert np.bincount(batch["label"]).tolist() == [3, 0, 3]
    examples = view.examples(["test", "train"])
    assert sorted(example["n"] for example in examples) == wanted
    assert examples.labels.tolist() == [label_of(example["n"]) for example in examples]
    assert repr(examples) != repr(samples.clips().examples(["test", "train"]))


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ({"label": "owl"}, lambda row, n: "owl" in row["tags"]),
        ({"labels": [0, "dog"]}, lambda row, n: row["tags"] != ["owl"]),
        ({"year": 0}, lambda row, n: n == 0),
        ({"year": [None, -2]}, lambda row, n: row["year"] in (None, -2)),
        ({"age": 0.5}, lambda row, n: n == 1),
        ({"n": range(9, 99), "text": None}, lambda row, n: n == 10),
        ({"text": {"żółw 1", "żółw 2"}, "split": "train"}, lambda row, n: n in (1, 2)),
        ({"source": np.array(["3.wav"])}, lambda row, n: n == 3),
    ],
)
def test_keywords(condition, holds):
    wanted = [n for n in range(12) if holds(samples.columns_of(n), n)]
    assert numbers_in(samples.columns().where(**condition)) == wanted


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda data: data.where(yaer=1), "Did you mean 'year'"),
        (lambda data: data.where(lambda columns: columns["aeg"] > 1), "Did you mean 'age'"),
        (lambda data: data.where(label="cats"), "Did you mean 'cat'"),
        (lambda data: data.where(label=3), "no class id 3"),
        (lambda data: data.where(source=["1.wav", "11.wv"]), "Did you mean '11.wav'"),
        (lambda data: data.where(n=40), "nearest is 11"),
        (lambda data: data.where(n="4"), "holds numbers"),
        (lambda data: data.where(text=4), "holds text"),
        (lambda data: data.where(tokens=1), "not one value"),
        (lambda data: data.where("cat"), "takes a function"),
        (lambda data: data.where(lambda columns: columns["n"]), "12 bools"),
        (lambda data: data.where(n=1).where(n=2), "None of the 1 records"),
        (lambda data: data.where(n=1).write_dali_index("unused"), "whole shards"),
        (lambda data: data.normalized_like(samples.clips()), "same dataset"),
    ],
)
def test_a_mistake_is_explained(make, message):
    with pytest.raises(OptionError, match=message):
        make(samples.columns())


def test_a_number_that_is_both_a_name_and_another_id_is_refused():
    def rows(folder):
        return [row | {"label": row["n"] + 1} for row in samples._clip_rows(folder, 3, 64)]

    data = samples.build_rows("numbered", rows, {"split": samples.ALL_TRAIN})
    assert data.where(label="1").class_counts() == [1, 0, 0]
    with pytest.raises(OptionError, match="Write '1' for the name, or '2' for that id"):
        data.where(label=1)


def test_compressed_shards_need_a_cache():
    view = samples.clips(64, "gzip").where(label="owl")
    with pytest.raises(OptionError, match="Pass cache"):
        view.batches("train", 4)
    assert sorted(joined(view.batches("train", 4, cache=True))) == [7, 15, 23, 31, 39]
    assert (
        view.manifest["normalization"]
        == samples.clips().where(label="owl").manifest["normalization"]
    )


def test_a_split_may_be_left_empty():
    data = samples.clips()
    view = data.where(split="test")
    assert (view.num_examples("train"), view.class_counts("train")) == (0, [0, 0, 0])
    assert view.manifest["normalization"] == data.manifest["normalization"]
    with pytest.warns(UserWarning, match="has 0 examples"):
        assert list(view.batches("train", 4)) == []


def _clip(folder, n):
    samples.write_wav(folder / f"{n}.wav", samples.samples_of(n, None, 2) // (1 + n))
    return {"path": f"{n}.wav", "n": n}


def _picture(folder, n):
    Image.fromarray(samples.pixels_of(n)).save(folder / f"{n}.jpg")
    Image.fromarray(samples.mask_of(n)).save(folder / f"{n}_mask.png")
    return {"path": f"{n}.jpg", "n": n}


def _boxes(n):
    labels = [samples.CLASSES[label_of(n + k)] for k in range(n % 4)]
    boxes = [[k, k, k + 8, k + 8] for k in range(n % 4)]
    return {"boxes": str(boxes), "names": str(labels).replace("'", '"')}


KINDS = {
    "label": (
        lambda folder, n: _clip(folder, n) | {"label": samples.CLASSES[label_of(n)]},
        {"audio": {"channels": 2, "log_mel": {"bins": 8}}}
        | {"augment": {"copies": 1, "ops": [{"op": "gain", "db": [-9, -6]}]}},
    ),
    "labels": (
        lambda folder, n: _clip(folder, n) | {"tags": ",".join(samples.columns_of(n)["tags"])},
        {"columns": {"labels": "tags"}},
    ),
    "mask": (_picture, {"columns": {"mask": "{stem}_mask.png"}, "mask": {"ignore_index": 255}}),
    "boxes": (
        lambda folder, n: _picture(folder, n) | _boxes(n),
        {"columns": {"boxes": "boxes", "box_labels": "names"}, "boxes": {"format": "xyxy"}},
    ),
}


@functools.cache
def built(kind, count):
    row, recipe = KINDS[kind]
    recipe = recipe | {"split": samples.ALL_TRAIN, "source": {"classes": samples.CLASSES}}
    recipe["columns"] = recipe.get("columns", {}) | {"keep": {"n": "int"}}
    return samples.build_rows(kind, lambda folder: [row(folder, n) for n in range(count)], recipe)


@pytest.mark.parametrize("kind", KINDS)
def test_a_view_has_the_figures_of_a_build_of_its_inputs(kind):
    view, rebuilt = built(kind, 12).where(n=range(8)), built(kind, 8)
    expected = rebuilt.statistics()
    figures = view.statistics()
    assert {"class_counts", "source_class_counts", "class_weights", "log_priors"} < set(figures)
    assert figures == {key: expected[key] for key in figures}
    assert view.manifest["normalization"].keys() == rebuilt.manifest["normalization"].keys()
    for name, fitted in rebuilt.manifest["normalization"].items():
        for key, values in fitted.items():
            assert view.manifest["normalization"][name][key] == pytest.approx(values, rel=1e-5)


@pytest.mark.parametrize("way", WAYS)
def test_a_held_out_view_takes_the_statistics_of_its_training_view(way):
    data = built("labels", 12)
    train = data.where(n=range(6, 12))
    held = data.where(n=range(6)).normalized_like(train).where(n=1)
    raw = np.concatenate([example["audio"] for example in train.examples("train")])
    (batch,) = read(way, held, "train", 1, normalize=True)
    expected = (held.examples("train")[0]["audio"] - raw.mean()) / raw.std()
    np.testing.assert_allclose(batch["audio"][0], expected, atol=1e-4)


@pytest.mark.slow
def test_z_scores_and_the_export_are_fitted_on_the_view(tmp_path):
    import keras
    import tensorflow as tf

    rows = [f'{_clip(tmp_path, n)["path"]},{n},{n or ""},"[{n}, 1]"' for n in range(8)]
    (tmp_path / "table.csv").write_text("\n".join(["path,n,age,point", *rows]))
    recipe = {
        "columns": {"keep": {"n": "int", "age": "float", "point": "list[float]"}},
        "transform": {"z_score": ["age", "point"]},
        "split": samples.ALL_TRAIN,
    }
    quick_build(tmp_path / "table.csv", tmp_path / "out", recipe, transform=True)
    view = open_dataset(tmp_path / "out").where(n=range(4))
    for way in WAYS:
        (batch,) = read(way, view, "train", 4, normalize=True)
        assert sorted(batch["age"]) == pytest.approx([-(1.5**0.5), 0, 0, 1.5**0.5])
        assert (batch["point"].mean(), batch["point"].std()) == pytest.approx((0, 1), abs=1e-6)
    assert view.transform()({"age": [3.0]})["age"].numpy() == pytest.approx([1.5**0.5])

    raw, normal = (view.examples("train", normalize=on)[0]["audio"][None] for on in (False, True))
    view.export_model(
        keras.Sequential([keras.Input((None,)), keras.layers.Identity()]), tmp_path / "m"
    )
    served = tf.saved_model.load(str(tmp_path / "m")).serve({"audio": raw})
    np.testing.assert_allclose(served, normal, atol=1e-5)
