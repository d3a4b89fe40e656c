"""Makes all the copies of one stored example from a single decoding."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import xxhash

from beam_jobs.augment.audio_spectrum import SpecAugment
from beam_jobs.augment.audio_time import fit_frames
from beam_jobs.augment.examples import Clip, Picture
from beam_jobs.augment.image_geometry import RandomCrop, RandomResizedCrop, flip
from beam_jobs.augment.op import Rng
from beam_jobs.augment.op_list import Step, read_steps
from beam_jobs.augment.user_op import BadResult, UserOp
from beam_jobs.errors import BuildError
from beam_jobs.model import Features, Kind
from beam_jobs.recipe import Recipe
from readers.errors import StoreError


def make_copies(
    features: Features, source: str, wanted: Sequence[tuple[int, bool]], kind: Kind, recipe: Recipe
) -> Iterator[Features]:
    """One stored example for each (draw, mirrored) of `wanted`, in that order.

    Draw 0 applies no operation, and (k, True) is the mirror image of (k, False). A copy depends
    on the recipe, `source` and its draw alone: not on which others are wanted with it.

    Raises:
        BuildError: The user's operation failed, or a sound to mix in cannot be used.
    """
    make = _audio_copies if kind == "audio" else _image_copies
    return make(features, source, wanted, read_steps(recipe, kind), recipe)


def _audio_copies(
    features: Features,
    source: str,
    wanted: Sequence[tuple[int, bool]],
    steps: Sequence[Step],
    recipe: Recipe,
) -> Iterator[Features]:
    from beam_jobs.media.audio.stored import decode_audio, encode_audio

    original = Clip(decode_audio(features, recipe), recipe.audio.sample_rate_hz)
    on_samples = [step for step in steps if not isinstance(step.op, SpecAugment)]
    on_log_mel = [step for step in steps if isinstance(step.op, SpecAugment)]
    is_fixed = recipe.audio.duration_s is not None or recipe.audio.window_s is not None

    def keep_length(clip: Clip) -> Clip:
        return clip.with_samples(fit_frames(clip.samples, len(original.samples)))

    for draw, _ in wanted:
        if draw == 0:
            yield features
            continue
        rng = _generator(recipe.seed, source, draw)
        clip = _apply(on_samples, original, rng, source, keep_length if is_fixed else None)
        copy = features if clip is original else features | encode_audio(clip.samples, recipe)
        if on_log_mel:
            stored = copy["log_mel"]
            assert recipe.audio.log_mel and isinstance(stored, bytes)
            log_mel = np.frombuffer(stored, "<f2").reshape(-1, recipe.audio.log_mel.bins)
            copy = copy | {"log_mel": _apply(on_log_mel, log_mel, rng, source).tobytes()}
        yield copy


def _image_copies(
    features: Features,
    source: str,
    wanted: Sequence[tuple[int, bool]],
    steps: Sequence[Step],
    recipe: Recipe,
) -> Iterator[Features]:
    import cv2

    from beam_jobs.media.image.stored import decode_image, encode_image

    cv2.setNumThreads(1)
    pixels, mask, stored_format = decode_image(features, recipe)
    original = Picture(pixels, mask, recipe.mask.ignore_index)
    crops = any(isinstance(step.op, RandomCrop | RandomResizedCrop) for step in steps)
    fixed_px = None if crops else recipe.image.size_px

    def keep_size(picture: Picture) -> Picture:
        if picture.pixels.shape[:2] != fixed_px:
            raise BadResult(
                f"it returned an image of size {list(picture.pixels.shape[:2])}, which is not "
                "image.size_px. Keep the size, or follow it with the op random_resized_crop"
            )
        return picture

    @functools.lru_cache(maxsize=1)  # A copy and its mirror image come together.
    def drawn(draw: int) -> Picture:
        if draw == 0:
            return original
        rng = _generator(recipe.seed, source, draw)
        return _apply(steps, original, rng, source, keep_size if fixed_px else None)

    for draw, mirrored in wanted:
        picture = flip(drawn(draw), horizontal=True) if mirrored else drawn(draw)
        if picture is original:
            yield features  # Encoding it again could only lose.
        else:
            yield features | encode_image(picture.pixels, picture.mask, stored_format, recipe)


def _generator(seed: int, source: str, draw: int) -> Rng:
    name = f"{seed}/{draw}/{source}".encode(errors="surrogatepass")
    return np.random.Generator(np.random.PCG64(xxhash.xxh3_128_intdigest(name)))


def _apply(
    steps: Sequence[Step],
    example: Any,
    rng: Rng,
    source: str,
    after_each: Callable[[Any], Any] | None = None,
) -> Any:
    """Returns `example` itself if no operation comes up."""
    for step in steps:
        if rng.random() >= step.op.p:
            continue
        try:
            example = step.op(example, rng)
            example = after_each(example) if after_each else example
        except (BuildError, StoreError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            raise BuildError(_failure(step, source, error)) from error
    return example


def _failure(step: Step, source: str, error: BaseException) -> str:
    start = f"{source}: the operation {step.name} (recipe key {step.key}) failed"
    if isinstance(error, BadResult):
        return f"{start}: {error}."
    cause = f"{type(error).__name__}: {str(error).strip()}"
    if isinstance(step.op, UserOp):
        return f"{start}{step.op.locate(error)} ({cause}). Fix that function and build again."
    return f"{start} ({cause}). Exclude this file with source.exclude, or drop the operation."
