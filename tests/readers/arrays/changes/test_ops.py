"""`ops` at read time, against a build with the same draws, and in every face."""

import functools
import pickle
import sys

import numpy as np
import pytest

from beam_jobs.augment import copies
from beam_jobs.model import Example
from beam_jobs.recipe import Recipe
from readers import OptionError
from readers.arrays.changes.draws import Generator, Occasion
from readers.format.example import decode_example
from readers.format.shards import list_shards, stream_records
from readers.ops.table import OPS
from tests.beam_jobs.augment.trials import write_sound
from tests.readers import annotated, samples
from tests.readers.annotated import COLOURS, assert_same, read_in
from tests.readers.samples import by_id, read

ON_AUDIO = [{"op": "gain"}, {"op": "speed"}, {"op": "noise"}, {"op": "spec_augment"}]
ON_IMAGES = [{"op": "rotate"}, {"op": "random_resized_crop", "size_px": 32}, {"op": "flip"}]


def halved(x, rng, least):
    return (x * rng.uniform(least, 1)).astype(x.dtype)


def failing(x, rng):
    return x[0, 0, 0, 0]


def built_copies(data, ops, monkeypatch):
    """By id, the features that a build stores when it is given the reader's generator."""
    recipe = data.manifest["recipe"] | {"augment": {"copies": 1, "ops": ops}}
    recipe, made = Recipe.from_dict(recipe), {}
    for shard in list_shards(data._folder, data.manifest, ["train"]):
        for record in stream_records(shard):
            stored = decode_example(record)
            names = stored.keys() & {"audio", "log_mel", "image", "mask"}
            features = stored | {name: stored[name][0] for name in names}
            (key,) = Occasion(0, 1).keys("ops", 0, np.array(stored["id"]))
            monkeypatch.setattr(copies, "_generator", lambda *_, key=key: Generator(key))
            (copy,) = copies.make_copies(Example("", data.kind, features, {}), [(1, False)], recipe)
            made[stored["id"][0]] = copy.features
    return made


OWN = {"op": f"{__name__}:halved", "least": 0.2}


@pytest.mark.parametrize(
    "op",
    [{"op": name} for name in OPS["audio"]] + [{"op": "noise", "color": "pink"}, OWN],
    ids=lambda op: op["op"][-12:],
)
def test_each_audio_operation_equals_the_builds(op, monkeypatch, tmp_path):
    data = samples.columns()
    if op["op"] == "background":
        for number in range(3):
            write_sound(
                tmp_path / f"{number}.wav", samples.samples_of(number) / 32768, 8000 * (number + 1)
            )
        op = op | {"folder": str(tmp_path)}
    built, plain = built_copies(data, [op], monkeypatch), by_id(data.batches("train", 12))
    found = by_id(data.batches("train", 5, ops=[op]))
    for name, dtype, unit in (("audio", "<i2", 32768), ("log_mel", "<f2", 1)):
        for id_, example in found.items():
            values = example[name][: example[f"{name}_length"]].ravel()
            assert np.array_equal(values * unit, np.frombuffer(built[id_][name], dtype)), name
    name = "log_mel" if op["op"] == "spec_augment" else "audio"
    unpadded = [
        [examples[id_][name][: examples[id_][f"{name}_length"]].tobytes() for id_ in found]
        for examples in (found, plain)
    ]
    assert unpadded[0] != unpadded[1]


@pytest.mark.filterwarnings("ignore:.*enlarges images")
@pytest.mark.parametrize(
    "op", [{"op": n} for n in OPS["image"]] + [OWN], ids=lambda o: o["op"][-12:]
)
def test_each_image_operation_equals_the_builds(op, monkeypatch):
    """The build's copies are read as a dataset of their own, through the same crop."""
    data, op = samples.pictures(masks=True), op | ({"size_px": 24} if "crop" in op["op"] else {})
    built = built_copies(data, [op], monkeypatch)
    entries = {name: data.features[name] for name in ("image", "image_shape", "mask")}
    entries["image"] = entries["image"] | {"max_pixels": None}
    copied = annotated.write(entries, [{n: f[n] for n in entries} for f in built.values()])
    options = {"features": ["image", "mask"], "image_size": 24, "crop": "center"}
    found = read_in("numpy", data, 12, ops=[op], **options)
    assert_same(found, read_in("numpy", copied, 12, **options))
    assert not np.array_equal(found[0]["image"], read_in("numpy", data, 12, **options)[0]["image"])


@pytest.mark.parametrize(
    "face", ["interleave", pytest.param("indexed", marks=pytest.mark.slow), "examples"]
)
@pytest.mark.parametrize(
    ("make", "ops"), [(samples.columns, ON_AUDIO), (annotated.scenes, ON_IMAGES)]
)
def test_the_faces_agree_with_and_without_a_cache(face, make, ops):
    data, options = make(), {"ops": ops, "normalize": True, "seed": 3}
    expected = read_in("numpy", data, 4, **options)
    assert_same(read_in(face, data, 4, cache=face != "indexed", **options), expected)


def test_compressed_shards_are_changed_in_interleave_order():
    options = {"ops": [{"op": "gain"}], "epochs": 2, "shuffle": False}
    expected = read("numpy", samples.clips(), "train", 8, **options)
    assert_same(
        read("interleave", samples.clips(compression="gzip"), "train", 8, **options), expected
    )


def test_objects_and_masks_stay_on_their_pixels():
    ops = [{"op": "affine"}, {"op": "flip"}, {"op": "random_crop", "size_px": 40}]
    seen = 0
    for example in annotated.scenes(masks=True).examples("train", ops=ops):
        assert example["image"].shape == (40, 40, 3)
        for box, label, instance in zip(
            *map(example.get, ["boxes", "box_labels", "instances"]), strict=True
        ):
            (ys, xs), seen = instance.nonzero(), seen + 1
            assert box.tolist() == [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
            assert np.array_equal(
                np.median(example["image"][instance], 0) > 127, COLOURS[label] > 0
            )
            assert np.mean(example["mask"][instance] == label) > 0.95
        for x, y, _ in filter(np.any, example["keypoints"].reshape(-1, 3)):
            assert example["image"][min(int(y), 39), min(int(x), 39)].any()
    assert seen > 15


def test_a_smaller_pair_stays_aligned():
    pixels = [np.random.default_rng(n).integers(0, 256, (20, 30, 3)) for n in range(3)]
    entry = {"type": "image", "formats": ["png"], "channels": 3}
    larger = [p.repeat(2, 0).repeat(2, 1) for p in pixels]
    data = annotated.write(
        {"image": entry, "pair": entry | {"scale": [1, 2]}, "image_shape": {"type": "shape"}},
        [
            {"image": annotated.png(image), "pair": annotated.png(pair), "image_shape": image.shape}
            for image, pair in zip(larger, pixels, strict=True)
        ],
    )
    ops = [{"op": "random_crop"}, {"op": "flip"}]
    ((x, y),) = data.batches("train", 3, ops=ops, image_size=16, supervised=True)
    assert y.shape == (3, 8, 8, 3) and np.array_equal(x[:, ::2, ::2], y)


def test_a_crop_of_images_that_share_a_size_keeps_it_and_pads():
    entry = {"type": "image", "formats": ["png"], "channels": 3, "size_px": [32, 32]}
    white = {"image": annotated.png(np.full((32, 32, 3), 255)), "image_shape": [32, 32, 3]}
    data = annotated.write({"image": entry, "image_shape": {"type": "shape"}}, [white] * 20)
    (batch,) = data.batches("train", 20, ops=[{"op": "random_crop"}])
    assert batch["image"].shape == (20, 32, 32, 3)
    assert batch["image"][:, 4:-4, 4:-4].all() and not batch["image"].all()


def audio_by_step(data, steps, batch_size, hosts=1, **options):
    options = {"ops": [{"op": "noise"}], "epochs": None, "remainder": "drop"} | options
    shares = [
        read("numpy", data, "train", batch_size, steps, host=(host, hosts), **options)
        for host in range(hosts)
    ]
    return [samples.joined(step, "audio") for step in zip(*shares, strict=True)]


@pytest.mark.parametrize("balance", [None, "uniform"])
def test_a_run_resumes_exactly_on_other_hosts_and_threads(balance):
    whole = audio_by_step(samples.clips(), 8, 12, balance=balance)
    resumed = audio_by_step(samples.clips(), 6, 4, 3, start_step=2, balance=balance, memory_mb=0.01)
    assert_same(resumed, whole[2:])
    rows = np.concatenate(whole)
    assert len(np.unique(rows, axis=0)) == len(rows)  # Of 40 records, so many are repeats.


def test_draws_follow_the_record_and_not_its_place():
    read_with = functools.partial(samples.clips().batches, "train", ops=[{"op": "noise"}])
    first, reordered = by_id(read_with(7)), by_id(read_with(3, shuffle=False))
    assert_same(first, reordered)
    assert not np.array_equal(*(b[min(b)]["audio"] for b in (first, by_id(read_with(7, seed=1)))))


@pytest.mark.parametrize(
    "options", [{"ops": [{"op": "gain"}]}, {"duration_s": 0.01, "crop": "random"}]
)
def test_examples_draw_anew_for_each_epoch_and_repeat(options):
    examples = pickle.loads(pickle.dumps(samples.columns().examples("train", **options)))
    drawn = [example["audio"] for example in examples.__getitems__([0, 0])]
    assert np.array_equal(drawn[0], examples[0]["audio"])
    examples.set_epoch(1)
    assert len(np.unique([*drawn, examples[0]["audio"]], axis=0)) == 3


def test_the_readers_noise_is_white_and_normal():
    from scipy import stats

    values = Generator(5).standard_normal((50_000, 2), np.float32)
    assert stats.kstest(values.ravel(), "norm").pvalue > 0.01
    assert abs(np.corrcoef(values.T)[0, 1]) < 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"op": []}, "Did you mean 'ops'"),
        ({"ops": {"op": "gain"}}, "list of dicts"),
        ({"ops": [{"op": "gian"}]}, r"ops\[0\].*Did you mean gain"),
        ({"ops": [{"op": "mix_up"}]}, "Did you mean mixup"),
        ({"ops": [{"op": "noise", "snr": 3}]}, "Did you mean snr_db"),
        ({"ops": [{"op": "flip"}]}, "flip is for images"),
        ({"ops": [{"op": "spec_augment"}]}, "log-mel"),
        ({"ops": [{"op": "background", "folder": "nowhere"}]}, "no folder .*nowhere"),
        ({"ops": [{"op": "nowhere:f"}]}, "cannot import nowhere:f"),
        ({"ops": [{"op": "gian"}], "features": "n"}, "Did you mean gain"),
        ({"duration_s": 0}, "at most 1800 seconds"),
        ({"duration_s": 1, "buckets": True}, "one length"),
        ({"duration_s": 1, "crop": "random_resized"}, "Did you mean 'random'"),
        ({"crop": "random"}, "Add duration_s"),
    ],
)
def test_a_wrong_option_is_refused_at_once(options, message):
    for face in (samples.clips().batches, samples.clips().tf_dataset):
        with pytest.raises(OptionError, match=message):
            face("train", 4, **options)


@pytest.mark.parametrize("kind", OPS)
def test_an_operation_runs_on_the_base_install_or_names_the_extra_at_once(kind, monkeypatch):
    from readers.ops import libraries

    data, refused = samples.columns() if kind == "audio" else samples.pictures(), set()
    for library in (libraries.cv2, libraries.fft, libraries.signal, libraries.soxr):
        monkeypatch.setitem(sys.modules, library._name, None)
        monkeypatch.setattr(
            library, "__dict__", {k: vars(library)[k] for k in ("_name", "_package")}
        )
    for name in OPS[kind].keys() - {"background"}:
        try:
            batches = data.batches("train", 12, ops=[{"op": name}])
        except OptionError as error:
            assert f"{name} needs" in str(error) and "shardwright[ops]" in str(error)
            refused.add(name)
        else:
            next(batches)
    assert refused and not refused & {"gain", "shift", "cutout"}


def test_a_failing_function_is_named_with_its_line():
    batches = samples.clips().batches("train", 4, ops=[{"op": f"{__name__}:failing"}])
    with pytest.raises(OptionError, match=r"ops\[0\].*test_ops.py, line \d+ \(IndexError"):
        next(batches)
