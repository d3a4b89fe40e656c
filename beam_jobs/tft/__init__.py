"""The fitted transform, as TensorFlow Transform (TFT) exports it.

A recipe with a `[transform]` key needs TFT itself, which `client` runs in a process of its own.
Only that process may import `pipelines`, `graphs`, `shapes` and `repeatable`. For any other recipe,
`default` writes the same files without TensorFlow.
"""

import importlib.util

from beam_jobs.recipe import Recipe

RESULT_FILE = "result.json"
"""What the process leaves in its work folder."""


def transform_available() -> bool:
    return importlib.util.find_spec("tensorflow_transform") is not None


def needs_tft(recipe: Recipe) -> bool:
    """Whether it has a `[transform]` key, and so a graph of its own to trace."""
    return any(vars(recipe.transform).values())
