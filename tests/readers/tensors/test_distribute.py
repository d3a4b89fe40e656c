"""Two logical CPUs under a strategy. They must be set up first, so each test has a process."""

import json
import subprocess
import sys

import pytest

from tests.files import ROOT
from tests.readers.samples import clips, numbers, read

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("order", ["interleave", "indexed"])]

_PRELUDE = """
import json, sys, time
import tensorflow as tf
import readers

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
data, order = readers.open_dataset(sys.argv[1]), sys.argv[2]
"""


def printed_by(code, order):
    command = [sys.executable, "-X", "faulthandler", "-c", _PRELUDE + code, clips().root, order]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


def test_an_iterator_can_be_dropped_while_it_fetches(order):
    """Keras does so after each evaluation. The slow last step keeps a fetch under way."""
    code = """
def slowly(values):
    time.sleep(0.05)
    return values

dataset = data.tf_dataset("train", 4, order=order, epochs=None, remainder="drop").map(
    lambda batch: tf.ensure_shape(tf.numpy_function(slowly, [batch["n"]], tf.int64), [4])
)
shared = strategy.experimental_distribute_dataset(dataset)
print([strategy.gather(next(iter(shared)), 0).numpy().tolist() for _ in range(5)])
"""
    assert printed_by(code, order) == numbers(read(order, clips(), "train", 4, steps=1)) * 5


def test_replicas_share_the_batches_of_one_device_and_each_iteration_is_the_next_epoch(order):
    code = """
shared = data.distribute(strategy, "train", 8, order=order, epochs=1, remainder="drop")
print([strategy.gather(batch["n"], 0).numpy().tolist() for _ in range(3) for batch in shared])
"""
    assert printed_by(code, order) == numbers(read(order, clips(), "train", 8, epochs=3))


def test_replicas_get_the_operations_of_batches(order):
    options = {"ops": [{"op": "noise"}, {"op": "mixup"}], "duration_s": 0.002, "crop": "random"}
    options |= {"shuffle": False, "epochs": 1, "remainder": "drop"}
    code = f"""
shared = data.distribute(strategy, "train", 8, order=order, **{options})
print([[strategy.gather(b[n], 0).numpy().tolist() for n in ("audio", "label")] for b in shared])
"""
    batches = read("numpy", clips(), "train", 8, **options)
    assert printed_by(code, order) == [[b["audio"].tolist(), b["label"].tolist()] for b in batches]
