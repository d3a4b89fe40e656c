"""The user's own operation, `op = "module:function"`."""

import contextlib
import copy
import inspect
import random
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from beam_jobs.recipe import Recipe
from beam_jobs.recipe.user_code import hash_module, load_function
from readers.ops.clip import Clip
from readers.ops.op import BadResult, Op, Rng
from readers.ops.picture import Picture
from readers.ops.table import Table, read_op
from readers.validation import Invalid

_ARGUMENTS = {"audio": ("samples", "sample_rate_hz"), "image": ("pixels", "mask")}
"""What a function gets first, and what it is offered by name."""
_global_generators = threading.Lock()


class UserOp(Op):
    name: str
    function: Callable[..., Any]
    parameters: Table
    takes_offered: bool = False
    """Whether the function has a parameter for the clip's rate, or for the image's mask."""

    @classmethod
    def read(cls, recipe: Recipe, name: str, table: Table, kind: str, key: str) -> Op:
        function = load_function(name, f"{key}.op", recipe)
        parameters = {k: v for k, v in table.items() if k != "p"}
        p = read_op(Op, name, {"p": table.get("p", 1)}, key).p
        op = cls(name=name, function=function, parameters=parameters, p=p)
        data, offered = _ARGUMENTS[kind]
        if offered in parameters:
            raise Invalid(f"{key}.{offered} is filled in by the build. Remove it.")
        try:
            signature = inspect.signature(function)
        except ValueError:  # Written in C: the first call will tell.
            return op
        takes_offered = offered in signature.parameters
        try:
            signature.bind(None, None, **parameters, **({offered: None} if takes_offered else {}))
        except TypeError as error:
            arguments = ", ".join([data, "rng", *(f"{k}=..." for k in parameters)])
            raise Invalid(
                f"{key}: {name} cannot be called with ({arguments}): {error}. "
                "Change its parameters, or those in the recipe."
            ) from None
        return replace(op, takes_offered=takes_offered)

    def fingerprint(self) -> str:
        """Of the module that is named, and of the one that defines the function, if another."""
        modules = self.name.partition(":")[0], getattr(self.function, "__module__", None)
        return ",".join(hash_module(name) for name in modules if name)

    def __call__(self, example: Clip | Picture, rng: Rng) -> Clip | Picture:
        # The function gets copies, so it may write to them: the original has more copies to give.
        if isinstance(example, Clip):
            result = self._call(example.samples.copy(), rng, sample_rate_hz=example.sample_rate_hz)
            return example.with_samples(_checked_samples(result, example.samples.shape[1]))
        mask = None if example.mask is None else example.mask.copy()
        result = self._call(example.pixels.copy(), rng, mask=mask)
        if isinstance(result, tuple) and len(result) == 2:
            result, mask = result
        pixels = _checked_pixels(result, example.pixels.shape[2])
        return example.with_pixels(pixels, _checked_mask(mask, pixels, example))

    def locate(self, error: BaseException) -> str:
        """Words for the line of the user's module that raised `error`, as no traceback is shown."""
        file = getattr(inspect.getmodule(self.function), "__file__", None)
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        return f" at {file}, line {lines[-1]}" if lines else ""

    def _call(self, data: np.ndarray, rng: Rng, **offered: Any) -> Any:
        with _seeded_globals(int(rng.integers(1 << 32))):
            extra = offered if self.takes_offered else {}
            # A function that shuffles a list from the recipe must not change its next call.
            return self.function(data, rng, **copy.deepcopy(self.parameters), **extra)


@contextlib.contextmanager
def _seeded_globals(seed: int) -> Iterator[None]:
    """Other libraries' operations draw from the global generators, and must repeat too."""
    with _global_generators:
        python_state, numpy_state = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def _checked_samples(result: Any, channels: int) -> np.ndarray:
    samples = _array(result)
    shaped = samples[:, None] if samples.ndim == 1 else samples
    if shaped.dtype.kind != "f" or shaped.shape[1:] != (channels,) or not shaped.size:
        raise BadResult(
            f"it returned {_describe(result)}. Return floats from -1 to 1, shaped "
            f"[frames, {channels}]"
        )
    samples = np.ascontiguousarray(shaped, np.float32)
    if not np.isfinite(samples).all():
        raise BadResult("it returned NaN or infinity. Look for a division by zero in silence")
    return samples


def _checked_pixels(result: Any, channels: int) -> np.ndarray:
    pixels = _array(result)
    shaped = pixels[..., None] if pixels.ndim == 2 else pixels
    if shaped.dtype.kind not in "iu" or shaped.shape[2:] != (channels,) or not shaped.size:
        # Floats may run to 1 or to 255, and a wrong guess would blacken every copy.
        raise BadResult(
            f"it returned {_describe(result)}. Return integers from 0 to 255, shaped "
            f"[height, width, {channels}]"
        )
    if shaped.dtype != np.uint8:
        shaped = np.clip(shaped.astype(np.int64), 0, 255)
    return np.ascontiguousarray(shaped, np.uint8)


def _checked_mask(result: Any, pixels: np.ndarray, before: Picture) -> np.ndarray | None:
    if before.mask is None:
        return None
    mask = _array(result)
    if mask.dtype.kind not in "iu" or mask.shape != pixels.shape[:2]:
        raise BadResult(
            f"it left pixels of shape {list(pixels.shape)} with {_describe(result)} as their "
            "mask. Take a parameter `mask`, move it with the pixels, and return (pixels, mask)"
        )
    if not np.array_equal(mask, before.mask):
        invented = set(np.unique(mask).tolist()) - set(np.unique(before.mask).tolist())
        invented.discard(before.ignore_index)
        if invented:
            raise BadResult(
                f"it put the value {min(invented)} into a mask that had none. Resize masks by "
                "nearest neighbour, and fill them with mask.ignore_index"
            )
    return np.ascontiguousarray(mask, before.mask.dtype)


def _array(result: Any) -> np.ndarray:
    """Also takes what converts itself: a tensor, a Pillow image."""
    converts = hasattr(result, "__array__") or hasattr(result, "__array_interface__")
    return np.asarray(result) if converts else np.empty(0, object)


def _describe(result: Any) -> str:
    array = _array(result)
    if array.dtype == object:
        return "None" if result is None else f"a {type(result).__name__}"
    return f"{array.dtype} of shape {list(array.shape)}"
