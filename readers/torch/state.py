"""A loader's saved state: plain values, the same on every rank."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np
import xxhash

from ..errors import OptionError
from ..options import Options
from ..order.ranks import Position
from ..request import Request

_MAY_CHANGE = {"epochs", "start_step", "order", "host", "augment", "cache", "device", "memory_mb"}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else str(value)


def _records(request: Request) -> str:
    files = json.dumps([shard.file for shard in request.shards]).encode()
    members = b"" if request.members is None else request.members.astype("<i8").tobytes()
    splits, digest = " + ".join(request.splits), xxhash.xxh3_64_hexdigest(files + members)
    return f"{splits} ({request.examples:,} examples, {digest})"


def _options(request: Request) -> dict[str, str]:
    """Without the defaults, so that a state outlives the arrival of a new option."""
    texts = [
        {
            field.name: json.dumps(getattr(options, field.name), default=_plain, sort_keys=True)
            for field in fields(Options)
            if field.name not in _MAY_CHANGE
        }
        for options in (request.options, Options())
    ]
    return {name: text for name, text in texts[0].items() if text != texts[1][name]}


def describe(request: Request) -> dict[str, Any]:
    """What must be the same for a position to mean the same."""
    dataset = request.manifest["fingerprint"]
    return {"dataset": dataset, "records": _records(request), "options": _options(request)}


def save(described: Mapping[str, Any], position: Position) -> dict[str, Any]:
    return {**described, "options": dict(described["options"]), **asdict(position)}


def load(described: Mapping[str, Any], state: Any, root: str) -> Position:
    model = save(described, Position())
    if not isinstance(state, Mapping) or any(
        not isinstance(state.get(key), type(value)) for key, value in model.items()
    ):
        raise OptionError("load_state_dict takes what a torch_loader's state_dict() returned.")
    afresh = "leave the state out and call set_epoch"
    if state["dataset"] != described["dataset"]:
        raise OptionError(
            f"{root}: is not the dataset that this state was saved with, or was rebuilt since. "
            f"Open that one, or {afresh}."
        )
    if state["records"] != described["records"]:
        raise OptionError(
            f"This state was saved while reading {state['records']}, and the loader reads "
            f"{described['records']}. Read the same split and view, or {afresh}."
        )
    then, now = state["options"], described["options"]
    if changed := sorted(name for name in {*then, *now} if then.get(name) != now.get(name)):
        changes = "; ".join(
            f"{name} was {then.get(name, 'the default')} and is {now.get(name, 'the default')}"
            for name in changed
        )
        raise OptionError(
            f"This state was saved with other options: {changes}. Pass the same, or {afresh}."
        )
    return Position(**{field.name: state[field.name] for field in fields(Position)})
