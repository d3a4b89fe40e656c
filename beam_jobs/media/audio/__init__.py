"""Recordings: decoding, cutting, resampling and storing them."""
