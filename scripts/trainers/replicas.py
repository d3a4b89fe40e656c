"""Trains on every GPU, or on two logical CPUs: python -m scripts.trainers.replicas OUT"""

import argparse

import keras
import tensorflow as tf

from readers import open_dataset
from scripts.trainers.models import compile_classifier, small_classifier


def devices() -> list[str]:
    if not tf.config.list_physical_devices("GPU"):
        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 2
        )
    found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return [device.name for device in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=32, help="over all replicas")
    args = parser.parse_args()

    data, size = open_dataset(args.dataset), args.batch_size
    options = {"supervised": True, "normalize": True}
    strategy = tf.distribute.MirroredStrategy(devices())
    keras.utils.set_random_seed(0)
    with strategy.scope():
        model = small_classifier(data)
        compile_classifier(model)
    held_out = "validation" if "validation" in data.splits else "test"
    model.fit(
        data.distribute(strategy, "train", size, **options),
        epochs=args.epochs,
        steps_per_epoch=data.steps_per_epoch("train", size, remainder="drop"),
        validation_data=data.distribute(strategy, held_out, size, **options),
        validation_steps=data.steps_per_epoch(held_out, size, remainder="pad"),
        shuffle=False,
        verbose=2,
    )
    test = data.distribute(strategy, "test", size, **options)
    shared = model.evaluate(test, verbose=0, return_dict=True)
    print(f"test accuracy {shared['accuracy']:.6f} on {strategy.num_replicas_in_sync} replicas")
    print(f"test cross-entropy {shared['cross_entropy']:.6f}")

    single = small_classifier(data)
    single.set_weights(model.get_weights())
    compile_classifier(single)
    alone = single.evaluate(data.tf_dataset("test", size, **options), verbose=0, return_dict=True)
    print(f"test accuracy {alone['accuracy']:.6f} on one device")
    print(f"test cross-entropy {alone['loss']:.6f}")


if __name__ == "__main__":
    main()
