"""`ops` and `duration_s`: each record's values become those that a build would have stored.

That happens between finding the values and filling the batch, so cropping, padding and
normalising take a changed record as they take any other.
"""
