"""Makes all the copies of one stored example from a single decoding."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import xxhash

from beam_jobs.augment.op_list import read_steps
from beam_jobs.errors import BuildError
from beam_jobs.media.medium import medium_of
from beam_jobs.model import Example
from beam_jobs.recipe import Recipe
from readers.errors import StoreError
from readers.ops.op import BadResult, Rng
from readers.ops.table import Step, apply_steps, explain
from readers.ops.user_op import UserOp


def make_copies(
    example: Example, wanted: Iterable[tuple[int, bool]], recipe: Recipe
) -> Iterator[Example]:
    """One stored example for each (draw, mirrored) of `wanted`, in that order.

    Draw 0 applies no operation, and (k, True) is the mirror image of (k, False). A copy depends
    on the recipe, the example and its draw alone: not on which others are wanted with it.

    Raises:
        BuildError: The user's operation failed, or a sound to mix in cannot be used.
    """
    source, medium = example.source, medium_of(example.kind)
    steps = read_steps(recipe, example.kind)
    on_media = [step for step in steps if not step.op.takes_log_mel]
    on_log_mel = [step for step in steps if step.op.takes_log_mel]
    original = medium.decode(example.features, recipe)
    is_fixed = recipe.audio.duration_s or recipe.audio.window_s or recipe.image.size_px
    model = original if is_fixed and not any(step.op.sets_size for step in steps) else None

    last_draw, failure = None, partial(_failure, source)
    for draw, mirrored in wanted:
        if not (mirrored and draw == last_draw):  # A copy and its mirror image come together.
            rng, last_draw = _generator(recipe.seed, source, draw), draw
            drawn = apply_steps(on_media if draw else [], original, rng, failure, model)
        media = drawn.mirrored() if mirrored else drawn
        features: dict[str, Any] = example.features
        if media is not original:  # Encoding it again could only lose.
            features = medium.encode(media, features, recipe)
        if draw and on_log_mel and recipe.audio.log_mel:
            log_mel = np.frombuffer(features["log_mel"], ("<f2", (recipe.audio.log_mel.bins,)))
            log_mel = apply_steps(on_log_mel, log_mel, rng, failure)
            features = features | {"log_mel": log_mel.tobytes()}
        yield Example(source, example.kind, features, example.kept)


def _generator(seed: int, source: str, draw: int) -> Rng:
    name = f"{seed}/{draw}/{source}".encode(errors="surrogatepass")
    return np.random.Generator(np.random.PCG64(xxhash.xxh3_128_intdigest(name)))


def _failure(source: str, step: Step, error: BaseException) -> BaseException:
    if isinstance(error, BuildError | StoreError | MemoryError):
        return error
    remedy = " Exclude this file with source.exclude, or drop the operation."
    if isinstance(error, BadResult):
        remedy = ""
    elif isinstance(step.op, UserOp):
        remedy = " Fix that function and build again."
    start = f"{source}: the operation {step.name} (recipe key {step.key}) failed"
    return BuildError(f"{start}{explain(step, error)}.{remedy}")
