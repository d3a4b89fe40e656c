"""Measures how fast a dataset is read on this machine. Needs TensorFlow, and not the builder."""
