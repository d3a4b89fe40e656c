"""A build on this machine: Beam's local runner in child processes, under a supervisor.

    caller (launch.py, supervisor.py): lists the inputs, shows progress, restarts after a death
    └── driver (driver.py): imports Beam once, forks the workers, runs the pipeline
        ├── a worker for each core
        └── TensorFlow Transform

The caller imports neither Beam nor TensorFlow, and no child outlives it.
"""
