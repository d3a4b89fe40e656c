"""Fits the transform with TensorFlow Transform. Only `checks` is light: see `process`."""

RESULT_FILE = "result.json"
"""What the process leaves in its work folder."""
