"""Indexed order for any face: an engine, and the schedule that says what it reads at each step."""

import numpy as np

from ..errors import require_kind
from ..metadata import Metadata
from ..options import Options
from ..order.budget import EngineBudget, plan_engine
from ..order.durations import DurationSchedule
from ..order.repeats import factors_for
from ..order.schedule import Schedule
from ..request import Request
from .engine import Engine
from .tables import Columns, class_column


def clip_lengths(data: Metadata, splits: tuple[str, ...], asked_by: str) -> np.ndarray:
    require_kind(asked_by, "audio", data.kind)
    columns = Columns(data, data._parts_of(splits))
    frames = data.features["audio"].get("frames")
    return np.full(columns.size, frames) if frames else columns["audio_length"].astype(np.int64)


def by_duration(
    data: Metadata, splits: tuple[str, ...], options: Options, members: np.ndarray | None = None
) -> DurationSchedule:
    lengths = clip_lengths(data, splits, "batch_seconds")
    return DurationSchedule(options, lengths, data.features["audio"]["sample_rate_hz"], members)


def _repeat_factors(data: Metadata, request: Request) -> np.ndarray | None:
    name, target = class_column(data.manifest), request.options.balance
    if target is None or name not in ("labels", "box_labels"):
        return None
    columns = Columns(data, data._parts_of(request.splits))
    return factors_for(target, data.classes, *columns.lists(name), columns.size)


def by_count(data: Metadata, request: Request, batch_size: int, engine: Engine) -> Schedule:
    return Schedule(request, batch_size, engine.source.index, _repeat_factors(data, request))


def open_indexed(
    data: Metadata, request: Request, batch_size: int | None
) -> tuple[Engine, Schedule | DurationSchedule, EngineBudget]:
    """`batch_size` is None with `batch_seconds`."""
    if batch_size is None:
        durations = by_duration(data, request.splits, request.options, request.members)
        budget = plan_engine(request, durations.batch_size)
        return Engine(data, request, budget), durations, budget
    budget = plan_engine(request, batch_size)
    engine = Engine(data, request, budget)
    return engine, by_count(data, request, batch_size, engine), budget
