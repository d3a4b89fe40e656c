"""TensorFlow Transform, in a process of its own. Only `client` may be imported outside it."""

import importlib.util

RESULT_FILE = "result.json"
"""What the process leaves in its work folder."""


def transform_available() -> bool:
    return importlib.util.find_spec("tensorflow_transform") is not None
