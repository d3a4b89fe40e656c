"""tf.data pipelines as TensorFlow's and TFDS's guides write them: parallel, and prefetched."""

import glob
import os

import tensorflow as tf

from .convert import SAMPLE_RATE_HZ, SHORT_SIDE_PX, list_sources
from .epochs import BATCH_SIZE, CROP_PX, SHUFFLE_BUFFER

AUTOTUNE = tf.data.AUTOTUNE


def raw_files(folder: str, media: str, workers: int, epochs: int) -> tf.data.Dataset:
    def load(path: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        data = tf.io.read_file(path)
        if media == "audio":
            return tf.audio.decode_wav(data, 1, SAMPLE_RATE_HZ).audio[:, 0], label
        return _crop(_resize(tf.io.decode_jpeg(data, channels=3))), label

    sources, labels = zip(*list_sources(folder), strict=True)
    paths = [os.path.join(folder, source) for source in sources]
    files = tf.data.Dataset.from_tensor_slices((paths, list(labels)))
    examples = files.shuffle(len(paths)).repeat(epochs).map(load, AUTOTUNE)
    return examples.batch(BATCH_SIZE).prefetch(AUTOTUNE)


def usual(
    folder: str, media: str, workers: int, epochs: int, enlarge: bool = False
) -> tf.data.Dataset:
    """Parses and decodes one example at a time, from shardwright's own shards."""
    features = {
        media: tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }

    def parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        example = tf.io.parse_single_example(record, features)
        if media == "audio":
            return _to_float(tf.io.decode_raw(example[media], tf.int16)), example["label"]
        pixels = tf.io.decode_jpeg(example[media], channels=3)
        if enlarge and tf.reduce_min(tf.shape(pixels)[:2]) < CROP_PX:
            pixels = tf.cast(_resize(pixels), tf.uint8)
        return _crop(pixels), example["label"]

    paths = glob.glob("*.tfrecord", root_dir=folder)
    files = tf.data.Dataset.from_tensor_slices([os.path.join(folder, path) for path in paths])
    records = files.shuffle(len(paths)).interleave(
        tf.data.TFRecordDataset, num_parallel_calls=AUTOTUNE
    )
    examples = records.shuffle(SHUFFLE_BUFFER).repeat(epochs).map(parse, AUTOTUNE)
    return examples.batch(BATCH_SIZE).prefetch(AUTOTUNE)


def usual_for_any_size(folder: str, media: str, workers: int, epochs: int) -> tf.data.Dataset:
    """For the user's own photos, which may be smaller than the crop. The test costs time."""
    return usual(folder, media, workers, epochs, enlarge=True)


def tfds_reader(folder: str, media: str, workers: int, epochs: int) -> tf.data.Dataset:
    """With TFDS's tips: shuffle before decoding, decode only the crop, and scale whole batches."""
    from .build_tfds import tfds

    builder = tfds.builder_from_directory(os.path.join(folder, "files", "1.0.0"))
    skip = {"image": tfds.decode.SkipDecoding()} if media == "image" else None
    decoders = tfds.decode.PartialDecoding({media: True, "label": True}, decoders=skip)
    examples = builder.as_dataset("train", shuffle_files=True, decoders=decoders)
    examples = examples.shuffle(SHUFFLE_BUFFER).repeat(epochs)
    if media == "audio":
        batches = examples.batch(BATCH_SIZE).map(
            lambda batch: (_to_float(batch[media]), batch["label"]), AUTOTUNE
        )
    else:
        batches = examples.map(
            lambda example: (_decode_crop(example[media]), example["label"]), AUTOTUNE
        ).batch(BATCH_SIZE)
    return batches.prefetch(AUTOTUNE)


def _to_float(samples: tf.Tensor) -> tf.Tensor:
    return tf.cast(samples, tf.float32) * (1 / 32768)


def _resize(pixels: tf.Tensor) -> tf.Tensor:
    size = tf.shape(pixels)[:2]
    return tf.image.resize(pixels, size * SHORT_SIDE_PX // tf.reduce_min(size))


def _crop(pixels: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.image.random_crop(pixels, [CROP_PX, CROP_PX, 3]), tf.uint8)


def _decode_crop(jpeg: tf.Tensor) -> tf.Tensor:
    room = tf.io.extract_jpeg_shape(jpeg)[:2] - CROP_PX + 1
    corner = tf.random.uniform([2], 0, 1 << 30, tf.int32) % room
    window = tf.concat([corner, [CROP_PX, CROP_PX]], 0)
    return tf.io.decode_and_crop_jpeg(jpeg, window, channels=3)
