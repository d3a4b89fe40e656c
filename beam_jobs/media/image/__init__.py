"""Pictures and their masks: decoding, resizing and storing them."""
