"""Prepares a new file as the build and then the reader would have. It needs no TensorFlow."""
