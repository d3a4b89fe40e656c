"""Prepares the bytes of a file inside a TensorFlow graph, for `serve_file`."""
