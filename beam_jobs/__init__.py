"""Builds shardwright datasets. The names below are public; every module is private."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beam_jobs.api import build
    from beam_jobs.errors import BuildError, UsageError
    from beam_jobs.launch.write_dataset import WriteDataset
    from beam_jobs.recipe import Recipe

__all__ = ["BuildError", "Recipe", "UsageError", "WriteDataset", "build"]

# Loaded on first use: `WriteDataset` imports Beam, and `--help` should not wait for it.
_HOMES = {
    "BuildError": "errors",
    "Recipe": "recipe",
    "UsageError": "errors",
    "WriteDataset": "launch.write_dataset",
    "build": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
