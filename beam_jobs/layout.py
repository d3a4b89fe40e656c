"""The names in OUT that the published dataset and a running build must agree on."""

WORK_FOLDER = ".work"
LOCK_FILE = "shardwright.lock"
"""Within the work folder, which it also marks as ours."""
LISTINGS_FOLDER = "listings"
"""Within the work folder: the inputs of the build that is running, and of no other."""
