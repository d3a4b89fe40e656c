"""tf.data pipelines as TensorFlow's and TFDS's guides write them: parallel, and prefetched.

`any_size` is for the user's own photos, which may be smaller than the crop. The test costs time.
"""

import glob
import os
from collections.abc import Callable

import tensorflow as tf

from .convert import SAMPLE_RATE_HZ, SHORT_SIDE_PX, list_sources
from .epochs import BATCH_SIZE, CROP_AREAS, CROP_PX, CROP_RATIOS, SHUFFLE_BUFFER, Epoch, media_of

AUTOTUNE = tf.data.AUTOTUNE
Pair = tuple[tf.Tensor, tf.Tensor]


def raw_files(folder: str, work: str, workers: int) -> Epoch:
    def load(path: tf.Tensor, label: tf.Tensor) -> Pair:
        data = tf.io.read_file(path)
        if work == "clips":
            return tf.audio.decode_wav(data, 1, SAMPLE_RATE_HZ).audio[:, 0], label
        return _crop(_to_short_side(tf.io.decode_jpeg(data, channels=3))), label

    sources, labels = zip(*list_sources(folder), strict=True)
    paths = [os.path.join(folder, source) for source in sources]
    files = tf.data.Dataset.from_tensor_slices((paths, list(labels)))
    return _prefetched(files.shuffle(len(paths)).map(load, AUTOTUNE).batch(BATCH_SIZE))


def usual(folder: str, work: str, workers: int, any_size: bool = False) -> Epoch:
    """Parses and decodes one whole example at a time, from shardwright's own shards."""
    decode = {
        "clips": _decode_samples,
        "imagenet": _decode_then_resized_crop,
        "crop": _decode_then_crop_any_size if any_size else _decode_then_crop,
    }[work]
    examples = _records(folder).map(_parser(tf.io.parse_single_example, work, decode), AUTOTUNE)
    return _prefetched(examples.batch(BATCH_SIZE))


def tuned(folder: str, work: str, workers: int, any_size: bool = False) -> Epoch:
    """Decodes only the crop, and takes examples in whatever order they are ready."""
    decode = {
        "imagenet": _decode_resized_crop,
        "crop": _decode_crop_any_size if any_size else _decode_crop,
    }[work]
    parse = _parser(tf.io.parse_single_example, work, decode)
    examples = _records(folder, deterministic=False).map(parse, AUTOTUNE, deterministic=False)
    return _prefetched(examples.batch(BATCH_SIZE))


def batch_first(folder: str, work: str, workers: int) -> Epoch:
    """Parses and decodes whole batches, which clips of one length allow."""
    parse = _parser(tf.io.parse_example, work, _decode_samples)
    batches = _records(folder, deterministic=False).batch(BATCH_SIZE)
    return _prefetched(batches.map(parse, AUTOTUNE, deterministic=False))


def tfds_reader(folder: str, work: str, workers: int) -> Epoch:
    """With TFDS's tips: shuffle before decoding, decode only the crop, and scale whole batches."""
    from .build_tfds import tfds

    media = media_of(work)
    builder = tfds.builder_from_directory(os.path.join(folder, "files", "1.0.0"))
    skip = {"image": tfds.decode.SkipDecoding()} if media == "image" else None
    decoders = tfds.decode.PartialDecoding({media: True, "label": True}, decoders=skip)
    examples = builder.as_dataset("train", shuffle_files=True, decoders=decoders)
    examples = examples.shuffle(SHUFFLE_BUFFER)
    if media == "audio":
        batches = examples.batch(BATCH_SIZE).map(
            lambda batch: (_to_float(batch[media]), batch["label"]), AUTOTUNE
        )
    else:
        batches = examples.map(
            lambda example: (_decode_crop(example[media]), example["label"]), AUTOTUNE
        ).batch(BATCH_SIZE)
    return _prefetched(batches)


def _records(folder: str, deterministic: bool = True) -> tf.data.Dataset:
    paths = glob.glob("*.tfrecord", root_dir=folder)
    files = tf.data.Dataset.from_tensor_slices([os.path.join(folder, path) for path in paths])
    records = files.shuffle(len(paths)).interleave(
        tf.data.TFRecordDataset, num_parallel_calls=AUTOTUNE, deterministic=deterministic
    )
    return records.shuffle(SHUFFLE_BUFFER)


def _parser(
    parse: Callable[..., dict[str, tf.Tensor]], work: str, decode: Callable[[tf.Tensor], tf.Tensor]
) -> Callable[[tf.Tensor], Pair]:
    media = media_of(work)
    features = {
        media: tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }

    def parse_and_decode(record: tf.Tensor) -> Pair:
        example = parse(record, features)
        return decode(example[media]), example["label"]

    return parse_and_decode


def _prefetched(batches: tf.data.Dataset) -> Epoch:
    dataset = batches.prefetch(AUTOTUNE)
    return lambda: dataset


def _decode_samples(data: tf.Tensor) -> tf.Tensor:
    return _to_float(tf.io.decode_raw(data, tf.int16))


def _to_float(samples: tf.Tensor) -> tf.Tensor:
    return tf.cast(samples, tf.float32) * (1 / 32768)


def _to_short_side(pixels: tf.Tensor) -> tf.Tensor:
    size = tf.shape(pixels)[:2]
    return tf.image.resize(pixels, size * SHORT_SIDE_PX // tf.reduce_min(size))


def _crop(pixels: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.image.random_crop(pixels, [CROP_PX, CROP_PX, 3]), tf.uint8)


def _decode_then_crop(jpeg: tf.Tensor) -> tf.Tensor:
    return _crop(tf.io.decode_jpeg(jpeg, channels=3))


def _decode_then_crop_any_size(jpeg: tf.Tensor) -> tf.Tensor:
    pixels = tf.io.decode_jpeg(jpeg, channels=3)
    if tf.reduce_min(tf.shape(pixels)[:2]) < CROP_PX:
        pixels = tf.cast(_to_short_side(pixels), tf.uint8)
    return _crop(pixels)


def _decode_crop(jpeg: tf.Tensor) -> tf.Tensor:
    room = tf.io.extract_jpeg_shape(jpeg)[:2] - CROP_PX + 1
    corner = tf.random.uniform([2], 0, 1 << 30, tf.int32) % room
    window = tf.concat([corner, [CROP_PX, CROP_PX]], 0)
    return tf.io.decode_and_crop_jpeg(jpeg, window, channels=3)


def _decode_crop_any_size(jpeg: tf.Tensor) -> tf.Tensor:
    small = tf.reduce_min(tf.io.extract_jpeg_shape(jpeg)[:2]) < CROP_PX
    return tf.cond(small, lambda: _decode_then_crop_any_size(jpeg), lambda: _decode_crop(jpeg))


def _decode_then_resized_crop(jpeg: tf.Tensor) -> tf.Tensor:
    pixels = tf.io.decode_jpeg(jpeg, channels=3)
    box = tf.slice(pixels, *_random_box(tf.shape(pixels)))
    return _resize_and_flip(tf.ensure_shape(box, [None, None, 3]))


def _decode_resized_crop(jpeg: tf.Tensor) -> tf.Tensor:
    corner, size = _random_box(tf.io.extract_jpeg_shape(jpeg))
    window = tf.concat([corner[:2], size[:2]], 0)
    return _resize_and_flip(tf.io.decode_and_crop_jpeg(jpeg, window, channels=3))


def _random_box(shape: tf.Tensor) -> Pair:
    corner, size, _ = tf.image.sample_distorted_bounding_box(
        shape,
        tf.zeros([1, 0, 4]),
        min_object_covered=0,
        aspect_ratio_range=CROP_RATIOS,
        area_range=CROP_AREAS,
        use_image_if_no_bounding_boxes=True,
    )
    return corner, size


def _resize_and_flip(pixels: tf.Tensor) -> tf.Tensor:
    resized = tf.image.resize(pixels, [CROP_PX, CROP_PX], "bilinear")
    return tf.image.random_flip_left_right(tf.cast(resized, tf.uint8))
