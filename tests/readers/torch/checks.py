"""Tests of `torch_loader` in one process. test_loader.py runs them in PyTorch's environment."""

import io
import itertools
import json
import os
import pickle
import threading
import time

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from readers import OptionError, open_dataset
from tests.docs.pages import fenced, sections

DATA = {name: open_dataset(root) for name, root in json.loads(os.environ["DATASETS"]).items()}
CROPS = {"image_size": 8, "crop": "random_resized", "flip": True}


def plain(batches):
    return [{name: value.tolist() for name, value in batch.items()} for batch in batches]


def photos(batch_size=2, **options):
    return DATA["photos"].torch_loader("train", batch_size, **CROPS | options)


def saved(loader):
    file = io.BytesIO()
    torch.save(loader.state_dict(), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("photos", CROPS | {"batch_size": 5, "epochs": 2, "seed": 3}),
        ("photos", CROPS | {"batch_size": 5, "host": (1, 2), "remainder": "pad"}),
        ("photos", CROPS | {"batch_size": 3, "balance": "uniform", "cache": True}),
        ("photos", CROPS | {"batch_size": 5, "epochs": None, "start_step": 4}),
        ("clips", {"batch_size": 5, "buckets": True, "weights": "balanced"}),
        ("clips", {"batch_seconds": 0.3, "host": (2, 3)}),
        ("clips", {"batch_size": 6, "ops": [{"op": "noise"}, {"op": "mixup"}], "balance": 0.5}),
        ("clips", {"batch_size": 7, "augment": lambda b, seed: b | {"seed": seed[::-1]}}),
    ],
)
def test_it_gives_what_batches_gives_epoch_after_epoch(name, options):
    loader = DATA[name].torch_loader("train", **options)
    batches = DATA[name].batches("train", channels_first=True, **options)
    for _ in range(1 if "start_step" in options else 2):
        found = list(itertools.islice(loader, 50))
        assert all(isinstance(value, torch.Tensor) for value in found[0].values())
        assert plain(found) == plain(itertools.islice(batches, 50))
        assert "start_step" in options or len(loader) == len(found)


def test_strings_stay_lists_and_masks_suit_cross_entropy():
    options = {"supervised": (["image", "source"], "mask"), "image_size": (8, 6)}
    x, mask = next(iter(DATA["masks"].torch_loader("train", 4, **options)))
    assert [type(source) for source in x["source"]] == [str] * 4
    assert type(x["source"]) is list
    loss = torch.nn.functional.cross_entropy(torch.zeros(4, 3, 8, 6), mask, ignore_index=255)
    assert loss.item() == pytest.approx(np.log(3))


def test_imagenet_images_are_nchw_and_scaled_as_torchvision_scales_them():
    stored = next(iter(photos(4, image_size=(8, 6), channels_first=False)))["image"]
    images = next(iter(photos(4, image_size=(8, 6), normalize="imagenet")))["image"]
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    torch.testing.assert_close(images, ((stored / 255 - mean) / std).permute(0, 3, 1, 2))
    assert images.is_contiguous()


def test_boxes_and_masks_lie_on_their_objects():
    """Each object is a rectangle in the colour of its class."""
    colours = 255 * torch.tensor([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1], [1, 1, 1]])
    found = 0
    for batch in DATA["scenes"].torch_loader("train", 4, crop="pad", flip=True, image_size=96):
        for row, n in (batch["box_labels"] >= 0).nonzero():
            label, (x, y) = batch["box_labels"][row, n], batch["boxes"][row, n].view(2, 2).mean(0)
            at = ..., int(y), int(x)
            assert batch["image"][row][at].tolist() == colours[label].tolist()
            assert (batch["mask"][row][at], batch["instances"][row, n][at]) == (label, True)
            found += 1
    assert found == 2 * sum(range(7))


def test_a_pair_suits_pixel_shuffle():
    """Each target is its input with every pixel repeated."""
    options = {"supervised": True, "crop": "random", "flip": True, "image_size": (7, 8)}
    ((x, y),) = DATA["pairs"].torch_loader("train", 4, **options)
    assert torch.equal(torch.nn.functional.pixel_shuffle(x.repeat_interleave(4, dim=1), 2), y)


def test_a_fold_in_batches_by_duration_resumes_on_more_ranks():
    train, _ = DATA["clips"].fold(4, 0)

    def loader(**options):
        return train.torch_loader("train", batch_seconds=0.2, **options)

    seen = [next(iter(first := loader()))]
    ranks = [loader(host=(n, 3)) for n in range(3)]
    for rank in ranks:
        rank.load_state_dict(saved(first))
    seen += itertools.chain.from_iterable(zip(*ranks, strict=True))
    assert all(batch["audio"].numel() <= 0.2 * 16000 for batch in seen)
    expected = [example["n"] for example in train.examples("train")]
    assert sorted(n for batch in plain(seen) for n in batch["n"]) == sorted(expected)


def test_tensors_that_are_kept_are_never_overwritten():
    def loader():
        return photos(6, image_size=256, epochs=8)

    kept = [batch["image"][1:] for batch in loader()]
    assert all(torch.equal(old, new["image"][1:]) for old, new in zip(kept, loader(), strict=True))


def test_ranks_take_equal_steps_and_count_each_example_once():
    view = DATA["clips"].where(lambda columns: columns["n"] < 25)
    ranks = [list(view.torch_loader("train", 4, host=(n, 3))) for n in range(3)]
    assert [len(batches) for batches in ranks] == [3, 3, 3]
    assert sorted(n for rank in ranks for batch in plain(rank) for n in batch["n"]) == [*range(25)]


@pytest.mark.parametrize("epochs", [1, 2, None])
def test_it_resumes_after_every_batch(epochs):
    def run(loader):
        return itertools.chain.from_iterable(itertools.repeat(loader))

    first = photos(5, epochs=epochs)
    states, expected = [saved(first)], []
    for batch in itertools.islice(run(first), 10):
        expected += plain([batch])
        states.append(saved(first))
    for step, state in enumerate(states):
        loader = photos(5, epochs=epochs, memory_mb=64)
        loader.load_state_dict(state)
        assert loader.epoch == step // 3 // (epochs or 1) or epochs is None
        assert plain(itertools.islice(run(loader), 10 - step)) == expected[step:]


@pytest.mark.parametrize(("batch_size", "ranks", "epochs"), [(4, 1, 2), (1, 4, 2), (3, 2, 1)])
def test_other_ranks_go_on_with_the_same_examples_and_crops(batch_size, ranks, epochs):
    def images(loaders):
        steps = zip(*loaders, strict=True)
        return [image for step in steps for batch in plain(step) for image in batch["image"]]

    unbroken = [photos(2, host=(n, 2)) for n in range(2)]
    expected = [image for _ in range(epochs) for image in images(unbroken)]
    next(iter(stopped := photos(2, host=(1, 2))))
    loaders = [photos(batch_size, host=(n, ranks)) for n in range(ranks)]
    for loader in loaders:
        loader.load_state_dict(saved(stopped))
    assert [image for _ in range(epochs) for image in images(loaders)] == expected[4:]


def test_ops_are_drawn_afresh_each_epoch_and_resume_on_other_ranks():
    def loader(batch_size, **options):
        options |= {"ops": [{"op": "shift"}, {"op": "noise"}], "duration_s": 0.03, "crop": "random"}
        return DATA["clips"].torch_loader("train", batch_size, shuffle=False, **options)

    unbroken = loader(8)
    first, second = (torch.cat([batch["audio"] for batch in unbroken]) for _ in range(2))
    assert first.shape == (40, 480)
    assert (first != second).any(dim=1).all()
    unbroken.set_epoch(1)
    next(iter(unbroken))
    ranks = [loader(4, host=(n, 2)) for n in range(2)]
    for rank in ranks:
        rank.load_state_dict(saved(unbroken))
    rest = [batch["audio"] for step in zip(*ranks, strict=True) for batch in step]
    assert torch.equal(torch.cat(rest), second[8:])


def test_mixed_labels_suit_cross_entropy():
    loader = photos(12, ops=[{"op": "cutmix"}], supervised=True, normalize="imagenet")
    ((_, labels),) = loader
    assert ((labels > 0) & (labels < 1)).any()
    loss = torch.nn.functional.cross_entropy(torch.zeros(12, 3), labels)
    assert loss.item() == pytest.approx(np.log(3))


def test_a_sampler_that_repeats_an_index_gets_new_draws_of_ops():
    examples = DATA["clips"].examples("train", ops=[{"op": "noise"}])
    loader = torch.utils.data.DataLoader(
        examples, 2, sampler=[3] * 4, num_workers=2, persistent_workers=True
    )
    clips = torch.cat([batch["audio"] for _ in range(2) for batch in loader])
    assert len(clips.unique(dim=0)) == 8


def test_an_iteration_that_is_left_ends_its_epoch_and_its_threads():
    loader = photos()
    epochs = [plain(loader), plain(loader)]
    assert epochs[0] != epochs[1]
    loader.set_epoch(0)
    assert plain([next(iter(loader))]) == epochs[0][:1]
    assert plain(pickle.loads(pickle.dumps(loader))) == plain(loader) == epochs[1]
    deadline = time.monotonic() + 30
    while any(thread.name.startswith("shardwright-batches") for thread in threading.enumerate()):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_data_loaders_option_is_answered_with_what_takes_its_place():
    with pytest.raises(OptionError, match=r'drop_last is a DataLoader.*remainder="drop"'):
        photos(drop_last=True)


def test_a_state_of_something_else_is_refused():
    state, view = photos().state_dict(), DATA["photos"].where(label=["0", "1"])
    for loader, message in [
        (DATA["masks"].torch_loader("train", 2, **CROPS), "is not the dataset"),
        (view.torch_loader("train", 2, **CROPS), r"train \(12 examples.* reads train \(11 ex"),
        (photos(seed=1, image_size=9), r"image_size was \[8, 8\] and is \[9, 9\]; seed was the"),
    ]:
        with pytest.raises(OptionError, match=message):
            loader.load_state_dict(state)
    with pytest.raises(OptionError, match="takes what"):
        photos().load_state_dict({"loader": state})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"devise": "cpu"}, "Did you mean 'device'"),
        ({"device": "/gpu:0"}, "one of PyTorch's"),
        ({"device": "cuda:99"}, "PyTorch finds"),
        ({"host": (2, 2)}, "index"),
        ({"batch_size": 1, "host": (0, 5)}, "equal steps"),
    ],
)
def test_wrong_options_are_refused_at_once(options, message):
    with pytest.raises(OptionError, match=message):
        photos(**options)


def test_tensors_go_to_the_device():
    assert next(iter(photos(device=torch.device("meta"))))["image"].is_meta


def test_the_manuals_snippets_run():
    snippets = fenced(sections("reader.md")["PyTorch"], "py")
    exec("\n".join(snippets), names := {"torch": torch, "data": DATA["photos"], "device": "cpu"})
    assert names["images"].shape == next(iter(names["loader"]))["image"].shape == (12, 3, 224, 224)
    (batch,) = DATA["scenes"].torch_loader("train", 14, crop="pad", image_size=64)
    images, targets = names["for_torchvision"](batch)
    assert [image.shape for image in images] == [(3, 64, 64)] * 14
    # The last class has only crowds.
    assert set(torch.cat([target["labels"] for target in targets]).tolist()) == {1, 2, 3, 4, 5}
    assert all(target["boxes"].shape == (len(target["labels"]), 4) for target in targets)


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.trained, self.validated = [], []

    def train_dataloader(self):
        return photos(3)

    def val_dataloader(self):
        return DATA["clips"].torch_loader("test", 4, supervised=("audio", "n"))

    def training_step(self, batch):
        self.trained += plain([batch])
        return self.weight * batch["label"].sum()

    def validation_step(self, batch):
        _, numbers = batch
        self.validated += [] if self.trainer.sanity_checking else numbers.tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.parametrize(
    ("saving", "options"),
    [
        ({"every_n_train_steps": 1}, {}),
        ({"every_n_train_steps": 1}, {"limit_val_batches": 0}),
        ({}, {"limit_train_batches": 3}),
        ({}, {"val_check_interval": 2}),
        ({}, {"reload_dataloaders_every_n_epochs": 1}),
    ],
)
def test_lightning_resumes_from_each_of_its_checkpoints(saving, options, tmp_path):
    def fit(folder, checkpoint=None):
        saver = ModelCheckpoint(tmp_path / folder, "{step}", save_top_k=-1, **saving)
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=3, callbacks=saver, **quiet, **options
        )
        trainer.fit(model := Recorder(), ckpt_path=checkpoint)
        return model

    unbroken, loader = fit("first"), photos(3)
    steps = options.get("limit_train_batches", 4)
    assert unbroken.trained == [batch for _ in range(3) for batch in plain(loader)[:steps]]
    if "limit_val_batches" not in options:
        assert sorted(unbroken.validated[:13]) == list(range(40, 53))
    checkpoints = list((tmp_path / "first").iterdir())
    assert len(checkpoints) >= 3
    for checkpoint in checkpoints:
        step = int(checkpoint.stem.removeprefix("step="))
        assert fit(f"from {step}", checkpoint).trained == unbroken.trained[step:], step


def test_lightning_with_an_endless_loader_is_refused():
    trainer = lightning.Trainer(accelerator="cpu", max_steps=1, limit_val_batches=0, barebones=True)
    model = Recorder()
    model.train_dataloader = lambda: photos(epochs=None)
    with pytest.raises(OptionError, match="leave epochs out"):
        trainer.fit(model)
