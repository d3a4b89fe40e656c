"""The keyword options of reading, and the checks that need no manifest."""

import operator
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, Literal, get_args

from .errors import OptionError, unknown
from .format.boxes import BoxFormat
from .format.features import MAX_CLIP_S
from .validation import field_types, members, plain

Names = str | Sequence[str]
Crop = Literal["center", "random", "random_resized", "pad", "none"]
Order = Literal["interleave", "indexed"]
Target = str | float | Mapping[str, float]


@dataclass(frozen=True)
class Options:
    """The first paragraph under each option is its row in docs/reader.md."""

    epochs: int | None = 1
    """`None` repeats for ever. Iterating a dataset again goes on to the next epoch's order.

    No batch spans two epochs. A finite dataset knows its length, except on a `device`. One made in
    a `tf.function` or `tf.Graph` starts from the first epoch at each call or iterator.
    """
    shuffle: bool | None = None
    """Unset, only `"train"` is shuffled."""
    seed: int = 0
    """The same options give the same batches in every process.

    And the same records, crops and flips in every release. TensorFlow's seed plays no part.
    """
    start_step: int = 0
    """With `epochs=None`, goes on from that global step, with the same crops.

    For Keras, make `steps_per_epoch` a multiple of `steps_per_execution`. On a finite dataset it
    opens spare iterators, so its epochs get fresh orders, but not consecutive ones.
    """
    order: Order = "interleave"
    """How `tf_dataset` reads the shards."""
    host: tuple[int, int] = (0, 1)
    """This host's index and the number of hosts. `batch_size` is for each host.

    A finite, shuffled dataset must be iterated equally often on every host.
    """
    remainder: Literal["keep", "drop", "pad"] = "keep"
    """With `"pad"`, padding has `valid` false and `weight` 0."""
    balance: Target | None = None
    """Gives each class its share of every batch: `"uniform"`, a power of its count, or shares by
    name. Several labels or boxes use repeat factors.

    All of a class's examples are used before one repeats. Unlabelled examples are left out, or with
    repeat factors have the factor 1. An epoch has the usual steps, and full batches.
    """
    weights: str | None = None
    """Class weights as `weight`: `"balanced"`, `"sqrt"` or `"effective_number"`; for masks
    `"median_frequency"`; for several labels `"positive"`.

    It is [batch], [batch, height, width] for masks, [batch, n] for boxes and [batch, classes] for
    several labels. It is 0 where there is no label, and 1 for a negative.
    """
    buckets: bool | Sequence[int] | None = None
    """Batches examples of like length. A list of lengths also pads to the next of them, which gives
    XLA few shapes.

    Lengths count samples of `audio`, or else frames of `log_mel` or items of a kept list. Past the
    last, its multiples are used.
    """
    features: Names | None = None
    """The names to deliver. Unset, all but strings such as `"source"`."""
    supervised: bool | tuple[Names, Names | None] = False
    """Tuples for Keras: `(x, y)` by name or list of names, and any weight. `True` picks the media
    (`log_mel` if stored) and its target.

    A list arrives as a dict, and `y` may be None. The target is the pair, mask, boxes, labels or
    label. KerasHub's detectors ignore a sample weight, so validate them without padding.
    """
    image_size: tuple[int, int] | None = None
    """`(height, width)` or one number. Unset, the train split's size if uniform, else 224.

    With pairs it is the input's, and a multiple of the factor by which a pair is smaller.
    """
    crop: Crop | None = None
    """How `image_size` is reached. `"none"` resizes the whole image, and `"pad"` keeps its shape
    too. Unset, `"center"`, or with masks or boxes `"none"`.

    "center" and "random" first enlarge a smaller image, and otherwise copy pixels unchanged.
    "random_resized" takes 8 to 100% of the area at a ratio of 3:4 to 4:3. "pad" fills with black,
    and a mask with `ignore_index` or 0.
    """
    flip: bool = False
    """Mirrors half of the images, with their targets."""
    normalize: bool | str | tuple[Any, Any] = False
    """Applies the fitted transform. `"imagenet"` or `(mean, std)` replace the media's fitted
    numbers.

    Those are of the image on a scale of 0 to 1, or of `log_mel`, or else of `audio`. A pair is
    scaled as its input is. Padding stays 0, and a NaN pixel becomes 0.
    """
    augment: Callable[[dict[str, Any], Any], dict[str, Any]] | None = None
    """Your `function(batch, seed) -> batch`, run after `normalize`.

    `seed` is two int64 values that follow from the step, for `tf.random.stateless_*` or
    `np.random.default_rng`. If it moves a mask, it must move `weight` too. If it changes `audio`
    and leaves `log_mel`, that is computed anew, without the masks of `spec_augment`.
    """
    cache: bool | str | None = None
    """Keeps decoded records in memory, or in a local folder that processes can share and you must
    empty.

    The batches are the same without it. A shard is decoded whole when first needed. Under a
    `DataLoader` with workers use a folder, since each would fill a memory cache of its own.
    """
    device: str | None = None
    """Prefetches to it. In tf.data, add no step after it."""
    memory_mb: float = 512
    """The budget for all buffers.

    Outside it are the libraries, a memory cache, one batch being made and one prefetched, and the
    index: 16 bytes a record, 8 more with `balance` and 16 more with `cache`. In interleave order
    the allocator keeps freed memory for each thread, which MALLOC_ARENA_MAX=2 curbs.
    """
    box_format: BoxFormat | None = None
    """As in Keras, in pixels of the delivered image. Unset, `"xyxy"`, or `"yxyx"` with
    `supervised=True`.
    """
    batch_seconds: float | None = None
    """In place of `batch_size`: as many clips of like length as fit, padding included.

    It is for each host. `start_step` resumes exactly on the same number of hosts.
    """
    channels_first: bool = False
    """Of images, pairs and audio that is not mono. True in `torch_loader`."""
    ops: Sequence[dict[str, Any]] | None = None
    """Operations, drawn afresh each epoch."""
    duration_s: float | None = None
    """Cuts audio to this by `crop`, or pads its end with silence.

    `audio_length` counts that silence. Pairs, events and `log_mel` follow.
    """


OPTION_NAMES = tuple(field.name for field in fields(Options))


def whole_number(name: str, value: Any, low: int, high: int = 2**62) -> int:
    try:
        if not isinstance(value, bool) and low <= operator.index(value) <= high:
            return operator.index(value)
    except TypeError:
        pass
    span = f"of {low} or more" if high == 2**62 else f"from {low} to {high}"
    raise OptionError(f"{name} should be a whole number {span}, not {value!r}.")


def as_names(option: str, value: Any) -> tuple[str, ...]:
    names = (value,) if isinstance(value, str) else value
    if isinstance(names, Collection) and len(names) and all(isinstance(n, str) for n in names):
        return tuple(names)
    raise OptionError(f"{option} should be a name or a list of names, not {value!r}.")


def _pair(option: str, value: Any, meaning: str) -> tuple[Any, Any]:
    if isinstance(value, str) or not isinstance(value, Sequence) or len(value) != 2:
        raise OptionError(f"{option} should be a pair, {meaning}, not {value!r}.")
    return value[0], value[1]


def _check_choices(options: Options) -> None:
    for name in ("order", "remainder", "crop", "box_format"):
        choices, *optional = members(field_types(Options)[name])
        value = getattr(options, name)
        if value not in get_args(choices) and not (value is None and optional):
            raise unknown(name, value, get_args(choices))
    for name in ("shuffle", "flip", "channels_first"):
        if getattr(options, name) not in (True, False, None):
            raise OptionError(f"{name} should be True or False, not {getattr(options, name)!r}.")
    if options.augment is not None and not callable(options.augment):
        raise OptionError("augment should be a function of a batch and a seed.")
    if not isinstance(options.memory_mb, Real) or not 0 < options.memory_mb < 2**40:
        raise OptionError(f"memory_mb should be a number above 0, not {options.memory_mb!r}.")
    seconds = options.batch_seconds
    is_number = isinstance(seconds, Real) and not isinstance(seconds, bool)
    if seconds is not None and not (is_number and 0 < seconds < 2**31):
        raise OptionError(f"batch_seconds should be a number above 0, not {seconds!r}.")
    if not isinstance(options.device, str | None):
        raise OptionError(f'device should be a name such as "/gpu:0", not {options.device!r}.')


def _check_together(options: Options) -> None:
    if options.start_step and options.epochs is not None:
        raise OptionError("start_step counts the steps of an endless dataset: pass epochs=None.")
    if options.host[1] > 1 and options.remainder == "keep" and not options.batch_seconds:
        raise OptionError(
            'Several hosts must take equal steps: pass remainder="drop" to train, '
            'or remainder="pad" to count every example.'
        )
    if options.balance is not None and options.weights is not None:
        raise OptionError("balance and weights together correct the imbalance twice. Pass one.")
    if options.balance is not None and options.buckets:
        raise OptionError("buckets would sort the classes out of balanced batches. Pass one.")
    if options.duration_s and (options.batch_seconds or options.buckets):
        raise OptionError(
            "duration_s gives all clips one length, so batch_seconds and buckets have none to "
            "tell apart. Leave those out, and pass batch_size."
        )
    if options.batch_seconds and (options.balance is not None or options.buckets):
        raise OptionError(
            "batch_seconds chooses each batch's clips by their length, so it cannot go with "
            "balance or buckets. Pass one."
        )


def _image_size(value: Any) -> tuple[int, int] | None:
    if value is None:
        return None
    sides = (value, value) if isinstance(value, int) else value
    height, width = _pair("image_size", sides, "(height, width)")
    return whole_number("image_size", height, 1, 65535), whole_number("image_size", width, 1, 65535)


def _buckets(value: Any) -> bool | tuple[int, ...]:
    if value is None or isinstance(value, bool):
        return bool(value)
    if not isinstance(value, Collection) or not len(value):
        raise OptionError(f"buckets should be True or a list of lengths, not {value!r}.")
    return tuple(sorted({whole_number("Each of buckets", n, 1, 2**31 - 1) for n in value}))


def _cache(value: Any) -> bool | str:
    if value is None or isinstance(value, bool):
        return bool(value)
    folder = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(folder, str) or not folder or "://" in folder:
        raise OptionError(f"cache should be True or a local folder, not {value!r}.")
    return os.path.abspath(os.path.expanduser(folder))


def _supervised(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return bool(value)
    x, y = _pair("supervised", value, "(x, y), or True")
    as_names("x of supervised", x)
    if y is not None:
        as_names("y of supervised", y)
    return x, y


def _normalize(value: Any) -> Any:
    """As plain values. `normalized_by` checks them."""
    if isinstance(value, str):
        return value
    if isinstance(value := plain(value), list) and len(value) == 2:
        return tuple(value)
    if value not in (True, False, None):
        raise OptionError(
            f'normalize should be True, False, "imagenet" or (mean, std), not {value!r}.'
        )
    return value


def _ops(value: Any) -> tuple[dict[str, Any], ...] | None:
    """As plain values. The engine checks each operation."""
    if value is None:
        return None
    if not (isinstance(value, list | tuple) and all(isinstance(op, Mapping) for op in value)):
        raise OptionError(
            f'ops should be a list of dicts, such as [{{"op": "noise", "p": 0.5}}], not {value!r}.'
        )
    return tuple(plain(value)) or None


def _duration_s(value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= MAX_CLIP_S:
        raise OptionError(
            f"duration_s should be above 0 and at most {MAX_CLIP_S} seconds, not {value!r}."
        )
    return float(value)


def parse_options(given: Mapping[str, Any], allowed: Collection[str] = OPTION_NAMES) -> Options:
    for name in given:
        if name not in OPTION_NAMES:
            raise unknown("option", name, allowed)
        if name not in allowed:
            raise OptionError(
                f"The option {name} does not apply here. These do: {', '.join(allowed)}."
            )
    options = Options(**given)
    _check_choices(options)
    index, count = _pair("host", options.host, "(this host's index, the number of hosts)")
    count = whole_number("The number of hosts", count, 1)
    needs_index = options.balance is not None or options.batch_seconds
    options = replace(
        options,
        epochs=None if options.epochs is None else whole_number("epochs", options.epochs, 1),
        seed=whole_number("seed", options.seed, -(2**63), 2**64 - 1),
        start_step=whole_number("start_step", options.start_step, 0),
        host=(whole_number("The host's index", index, 0, count - 1), count),
        order="indexed" if needs_index else options.order,
        buckets=_buckets(options.buckets),
        features=None if options.features is None else as_names("features", options.features),
        supervised=_supervised(options.supervised),
        image_size=_image_size(options.image_size),
        cache=_cache(options.cache),
        normalize=_normalize(options.normalize),
        ops=_ops(options.ops),
        duration_s=_duration_s(options.duration_s),
    )
    _check_together(options)
    return options


def count_steps(examples: int, batch_size: int, options: Options) -> int:
    """The steps of one epoch, which are the same on every host."""
    whole, rest = divmod(examples, whole_number("batch_size", batch_size, 1) * options.host[1])
    return whole + (rest > 0 and options.remainder != "drop")
