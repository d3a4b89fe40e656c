"""Timed labels of recordings: their tables, and which recording each row is of."""
