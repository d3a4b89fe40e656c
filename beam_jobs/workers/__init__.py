"""A worker's ties to the process that supervises it."""
