"""Makes all the copies of one stored example from a single decoding."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import xxhash

from beam_jobs.augment.op_list import read_steps
from beam_jobs.augment.user_op import UserOp
from beam_jobs.errors import BuildError
from beam_jobs.media.medium import medium_of
from beam_jobs.model import Example
from beam_jobs.recipe import Recipe
from readers.errors import StoreError
from readers.ops.op import BadResult, Rng
from readers.ops.table import Step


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

    last_draw = None
    for draw, mirrored in wanted:
        if not (mirrored and draw == last_draw):  # A copy and its mirror image come together.
            rng, last_draw = _generator(recipe.seed, source, draw), draw
            drawn = _apply(on_media if draw else [], original, rng, source, model)
        media = drawn.mirrored() if mirrored else drawn
        features: dict[str, Any] = example.features
        if media is not original:  # Encoding it again could only lose.
            features = medium.encode(media, features, recipe)
        if draw and on_log_mel and recipe.audio.log_mel:
            log_mel = np.frombuffer(features["log_mel"], ("<f2", (recipe.audio.log_mel.bins,)))
            features = features | {"log_mel": _apply(on_log_mel, log_mel, rng, source).tobytes()}
        yield Example(source, example.kind, features, example.kept)


def _generator(seed: int, source: str, draw: int) -> Rng:
    name = f"{seed}/{draw}/{source}".encode(errors="surrogatepass")
    return np.random.Generator(np.random.PCG64(xxhash.xxh3_128_intdigest(name)))


def _apply(steps: Sequence[Step], media: Any, rng: Rng, source: str, model: Any = None) -> Any:
    """Each result gets the size of `model`, if any. Returns `media` itself if no step comes up."""
    for step in steps:
        if rng.random() >= step.op.p:
            continue
        try:
            media = step.op(media, rng)
            media = media.sized_as(model) if model else media
        except (BuildError, StoreError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            raise BuildError(_failure(step, source, error)) from error
    return media


def _failure(step: Step, source: str, error: BaseException) -> str:
    start = f"{source}: the operation {step.name} (recipe key {step.key}) failed"
    if isinstance(error, BadResult):
        return f"{start}: {error}."
    cause = f"{type(error).__name__}: {str(error).strip()}"
    if isinstance(step.op, UserOp):
        return f"{start}{step.op.locate(error)} ({cause}). Fix that function and build again."
    return f"{start} ({cause}). Exclude this file with source.exclude, or drop the operation."
