"""Runs a job. `build.py` is the one way; `local.py` and `cluster.py` hold only what differs."""
