"""All the changes of one batch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ...errors import DatasetError, OptionError, StoreError
from ...format.transform import Batch
from ...ops.mixes import MIXES, Blends, blend_rows, draw_blends
from ...ops.op import Rng
from ...ops.table import Step, apply_steps, explain
from ...request import Request
from ..columns import Misfit, Spans, require
from ..images import DECODER_ERRORS
from .clips import Clips
from .draws import Generator, Occasion
from .pictures import from_picture, to_picture
from .steps import read_steps
from .values import Values, spans_of, values_of

Share = Callable[[Callable[[range], None], int], None]
"""Runs a function over so many rows, in parts."""


@dataclass(frozen=True)
class Changed:
    spans: dict[str, Spans]
    """Of the features that changed. Pictures are raw."""
    rows: list[Values]
    """Their memory."""
    blends: Blends


def _failure(id_: int) -> Callable[[Step, BaseException], BaseException]:
    def failure(step: Step, error: BaseException) -> BaseException:
        if isinstance(error, DatasetError | StoreError | MemoryError):
            return error
        start = f"{step.key}: {step.name} failed on the record with the id {id_}"
        return OptionError(f"{start}{explain(step, error)}.")

    return failure


class Changes:
    def __init__(self, request: Request) -> None:
        """Checks the operations."""
        self._request, self._kind = request, request.manifest["kind"]
        steps = read_steps(request)
        self._mixes = [step.op for step in steps if step.name in MIXES[self._kind]]
        steps = tuple(step for step in steps if step.name not in MIXES[self._kind])
        self._on_media = [step for step in steps if not step.op.takes_log_mel]
        self._on_log_mel = [step for step in steps if step.op.takes_log_mel]
        self._clips = Clips(request) if "audio" in request.sources else None
        self.decodes_pictures = "image" in request.sources and bool(self._on_media)

    def change(self, spans: Mapping[str, Spans], occasion: Occasion, share: Share) -> Changed:
        request, ids = self._request, spans["id"].ints(1)[0][:, 0]
        blends = self._blends(spans, occasion, ids) if self._mixes else {}
        if not (self._clips or self.decodes_pictures):
            return Changed({}, [], blends)
        rows = values_of(request.sources, spans)
        keys = occasion.keys("ops", request.options.seed, ids)
        rngs = [*map(Generator, keys)] if self._on_media or self._on_log_mel else []
        if self._clips:
            require(spans["audio"].sizes > 0, "audio is empty")
            cuts = occasion.keys("cut", request.options.seed, ids)
            self._change_clips(self._clips, rows, ids.tolist(), cuts, rngs, blends, share)
        else:
            self._change_pictures(rows, ids.tolist(), rngs, share)
        wanted = {
            n: f for n, f in request.sources.items() if n in {*request.features, "image_shape"}
        }
        return Changed({n: spans_of(n, f, rows) for n, f in wanted.items()}, rows, blends)

    def _blends(self, spans: Mapping[str, Spans], occasion: Occasion, ids: np.ndarray) -> Blends:
        """Padding and unlabelled examples neither take nor give."""
        request, takes_part = self._request, np.arange(len(ids)) < occasion.valid
        if request.mixed_target == "label":
            takes_part &= spans["label"].ints(1, -1)[0][:, 0] >= 0
        keys = occasion.keys("mix", request.options.seed, ids)
        rngs: dict[int, Rng] = {r: Generator(keys[r]) for r in np.flatnonzero(takes_part).tolist()}
        return draw_blends(self._mixes, rngs, request.image_size)

    def _change_pictures(
        self, rows: list[Values], ids: list[int], rngs: list[Generator], share: Share
    ) -> None:
        def change(some: range) -> None:
            for row in some:
                try:
                    picture = to_picture(self._request, rows[row])
                except DECODER_ERRORS as error:
                    raise Misfit(row, repr(error)) from error
                picture = apply_steps(self._on_media, picture, rngs[row], _failure(ids[row]))
                rows[row] = from_picture(picture)

        share(change, len(rows))

    def _change_clips(
        self,
        clips: Clips,
        rows: list[Values],
        ids: list[int],
        cuts: list[int],
        rngs: list[Generator],
        blends: Blends,
        share: Share,
    ) -> None:
        def change(row: int) -> None:
            steps, failure = self._on_media, _failure(ids[row])
            clips.cut(rows[row], cuts[row])
            if steps:
                clips.change(rows[row], lambda c, to: apply_steps(steps, c, rngs[row], failure, to))

        def finish(row: int) -> None:
            values, steps = rows[row], self._on_log_mel
            if row in blends:
                other, blend = blends[row]
                clips.blend(values, unmixed[other], blend.share)
            clips.add_log_mel(values)
            if steps and "log_mel" in values:
                log_mel = values["log_mel"]
                values["log_mel"] = apply_steps(steps, log_mel, rngs[row], _failure(ids[row]))

        def for_each(work: Callable[[int], None]) -> None:
            def in_part(some: range) -> None:
                for row in some:
                    work(row)

            share(in_part, len(rows))

        for_each(change)
        unmixed = [values["audio"] for values in rows]
        for_each(finish)

    def blend(self, batch: Batch, blends: Blends, is_planar: bool) -> None:
        """In place, once the pictures have one size. Clips are blended already."""
        if not (target := self._request.mixed_target):
            return
        if target == "label":
            classes = np.arange(len(self._request.manifest["classes"]))
            batch["label"] = (batch["label"][:, None] == classes).astype(np.float32)
        blend_rows(batch[target], blends)
        if self._kind == "image":
            image = batch["image"]
            blend_rows(np.moveaxis(image, 1, -1) if is_planar else image, blends, by_box=True)
