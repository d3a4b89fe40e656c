"""`torch_loader` on a GPU. It needs neither the builder nor pytest:

python -m unittest -v tests/readers/torch/test_cuda.py
"""

import importlib.util
import itertools
import tempfile
import time
import unittest
from pathlib import Path

from readers import open_dataset

if not importlib.util.find_spec("torch"):
    raise unittest.SkipTest("needs PyTorch")

import torch

from readers.torch.upload import _side_stream
from scripts.benchmarks.accelerator.generated import generate

OPTIONS = {"crop": "random_resized", "flip": True, "image_size": 224, "epochs": 10}
BUSY_CYCLES = 50_000_000  # Tens of milliseconds.
SEEDS = itertools.count()


@unittest.skipUnless(torch.cuda.is_available(), "needs CUDA")
class OnCuda(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.data = open_dataset(generate("image", 200, folder)[0])

    def assert_same_as_on_the_cpu(self, before_step):
        """Each batch is read by a queued kernel, and let go of before that has run."""
        # Another seed each time, or memory that an earlier test left would hold the right values.
        copies, options = [], OPTIONS | {"seed": next(SEEDS)}
        for batch in self.data.torch_loader("train", 64, device="cuda", **options):
            self.assertTrue(all(tensor.is_cuda for tensor in batch.values()))
            before_step()
            copies.append({name: tensor.clone() for name, tensor in batch.items()})
            del batch
        expected = self.data.torch_loader("train", 64, **options)
        for copy, batch in zip(copies, expected, strict=True):
            self.assertEqual(copy.keys(), batch.keys())
            for name, tensor in batch.items():
                self.assertTrue(torch.equal(copy[name].cpu(), tensor), name)

    def test_a_quick_step_waits_for_its_copy(self):
        self.assert_same_as_on_the_cpu(lambda: None)

    def test_a_slow_trainer_gets_the_same_batches(self):
        self.assert_same_as_on_the_cpu(lambda: time.sleep(0.05))

    def test_a_slow_device_reads_no_memory_that_a_later_copy_has_taken(self):
        self.assert_same_as_on_the_cpu(lambda: torch.cuda._sleep(BUSY_CYCLES))

    def test_a_slow_copy_keeps_its_pinned_memory_and_holds_the_step_back(self):
        def delay_copies():
            with torch.cuda.stream(_side_stream(torch.cuda.current_device())):
                torch.cuda._sleep(BUSY_CYCLES)

        self.assert_same_as_on_the_cpu(delay_copies)

    def test_a_trainer_on_a_stream_of_its_own(self):
        with torch.cuda.stream(torch.cuda.Stream()):
            self.assert_same_as_on_the_cpu(lambda: torch.cuda._sleep(BUSY_CYCLES))

    @unittest.skipUnless(importlib.util.find_spec("lightning"), "needs Lightning")
    def test_lightning_trains_from_the_device(self):
        import lightning

        class Classifier(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer, self.seen = torch.nn.Linear(16 * 16 * 3, 10), 0

            def training_step(self, batch):
                images, labels = batch
                self.seen += len(labels)
                logits = self.layer(images.flatten(1) / 255)
                return torch.nn.functional.cross_entropy(logits, labels)

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.01)

        loader = self.data.torch_loader("train", 64, supervised=True, image_size=16, device="cuda")
        options = {"logger": False, "enable_checkpointing": False, "max_epochs": 2}
        trainer = lightning.Trainer(accelerator="cuda", devices=1, **options)
        trainer.fit(model := Classifier(), loader)
        self.assertEqual(model.seen, 400)
