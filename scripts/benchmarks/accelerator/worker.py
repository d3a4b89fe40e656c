"""Measures one job: python -m scripts.benchmarks.accelerator.worker FRAMEWORK JOB_JSON RESULT_FILE

Each gets a process of its own, since JAX takes most of a GPU's memory and must not be forked,
and PyTorch may be in another environment.
"""

import importlib
import json
import pickle
import sys
from pathlib import Path

from readers import open_dataset

from .job import Job

if __name__ == "__main__":
    framework, fields, result_file = sys.argv[1:]
    job = Job(**json.loads(fields))
    training = importlib.import_module(f"{__package__}.{framework}_training")
    Path(result_file).write_bytes(pickle.dumps(training.measure(open_dataset(job.dataset), job)))
