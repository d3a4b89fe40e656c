"""One benchmark run: its settings, its inputs, and how a contender's process is started."""

import json
import math
import os
import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from . import inputs
from .inputs import InputSet
from .processes import ROOT, BenchmarkError, Run, measure
from .resident import Resident

# Share of the machine's memory at which a contender is stopped, before the kernel picks a victim.
_MEMORY_SHARE = 0.7
# Three splits need a few examples each.
FEWEST_INPUTS = 10
_LIBRARIES = {
    "": "apache_beam, beam_jobs.pipeline, cv2, pyarrow.parquet",
    "tfds": "apache_beam, cv2, tensorflow, tensorflow_datasets",
    "img2dataset": "img2dataset",
    "loaders": "audiomentations, cv2, grain, litdata, torchvision, webdataset",
    "dali": "nvidia.dali",
}


@dataclass(frozen=True)
class Contender:
    """A "peer" can be the one to beat. A "reference" is shown, but no ratio goal names it."""

    name: str
    title: str
    role: str
    program: str = ""  # MODULE:FUNCTION under contenders/
    environment: str = ""  # a file under requirements/; else this Python


@dataclass
class Bench:
    cache: Path
    work: Path
    logs: Path
    environments: Path
    counts: dict[str, int]
    own_files: dict[str, list[Path]]
    contenders: set[str]
    workers: int
    repeats: int
    peer_repeats: int
    time_limit_s: float
    thorough: bool
    closed_port: int
    epochs: int
    # Rows share measurements: (contender, inputs, workers) is timed once in a run.
    builds: dict[tuple[str, str, int], Any] = field(default_factory=dict)
    reads: list[Any] = field(default_factory=list)
    _sets: dict[tuple[str, int], InputSet] = field(default_factory=dict)

    def inputs(self, kind: str, count: int) -> InputSet:
        own = self.own_files.get(kind)
        count = min(max(count, FEWEST_INPUTS), len(own) if own else sys.maxsize)
        if (kind, count) not in self._sets:
            self._sets[kind, count] = (
                inputs.borrow(kind, own[:count], self.work / f"{kind}-{count}")
                if own
                else inputs.generate(kind, count, self.cache)
            )
        return self._sets[kind, count]

    def python(self, environment: str) -> Path:
        if not environment:
            return Path(sys.executable)
        python = self.environments / environment / "bin" / "python"
        if not python.exists():
            raise BenchmarkError(
                f"{python}: not found. Run scripts/benchmark.sh, which makes the peers' "
                "environments, or leave those peers out with --contenders."
            )
        return python

    def warm_environment(self, environment: str) -> None:
        """Loads a contender's libraries once, so that its first timed run finds them in memory."""
        command = [str(self.python(environment)), "-c", f"import {_LIBRARIES[environment]}"]
        if problem := self.run(f"warm-{environment or 'ours'}", command)[1]:
            raise BenchmarkError(f"Importing {_LIBRARIES[environment]} {problem}")

    def call(self, program: str, environment: str = "", /, **keywords: object) -> list[str]:
        """The command that calls MODULE:FUNCTION of contenders/ in a fresh process."""
        python, arguments = self.python(environment), json.dumps(keywords, default=str)
        return [str(python), "-m", f"{__package__}.contenders", program, arguments]

    def shardwright(self, *arguments: object) -> list[str]:
        return [str(Path(sys.executable).with_name("shardwright")), *map(str, arguments)]

    def run(
        self, name: str, command: list[str], limit_s: float = math.inf, exit_status: int = 0
    ) -> tuple[Run, str]:
        """The measurements, and what went wrong or ""."""
        log, scratch = self.logs / f"{name}.log", self.work / "tmp"
        scratch.mkdir(exist_ok=True)
        # Writing back one contender's output must not slow the next.
        os.sync()
        limit_bytes = psutil.virtual_memory().total * _MEMORY_SHARE
        variables = self._variables(scratch, self.closed_port)
        run = measure(command, log, variables, min(limit_s, self.time_limit_s), limit_bytes)
        shutil.rmtree(scratch, ignore_errors=True)
        problem = ""
        if run.stopped_for:
            problem = f"stopped after {run.seconds:.0f} s"
            problem += ", short of memory" if run.stopped_for == "memory" else ""
        elif run.exit_status != exit_status:
            problem = f"failed with status {run.exit_status}; see {log}"
        print(f"  {name}: {problem or f'{run.seconds:.2f} s'}", file=sys.stderr, flush=True)
        return run, problem

    def start(self, name: str, command: list[str], s3_port: int = 0) -> Resident:
        """Starts a program that answers commands. The caller closes it."""
        log = self.logs / f"{'-'.join(re.findall(r'[a-z0-9_]+', name.lower()))}.log"
        variables = self._variables(self.work, s3_port or self.closed_port)
        return Resident(command, log, variables)

    def _variables(self, scratch: Path, s3_port: int) -> dict[str, str]:
        """Keeps every contender off the network, where a look-up would be timed with it."""
        nowhere = f"127.0.0.1:{self.closed_port}"
        return {
            **os.environ,
            "PYTHONPATH": str(ROOT),
            "TMPDIR": str(scratch),
            # Without cached bytecode, every process would be timed compiling its libraries.
            "PYTHONDONTWRITEBYTECODE": "",
            "CUDA_VISIBLE_DEVICES": "",
            "TF_CPP_MIN_LOG_LEVEL": "2",
            "NO_ALBUMENTATIONS_UPDATE": "1",
            "LITDATA_DISABLE_VERSION_CHECK": "1",
            "WANDB_MODE": "disabled",
            "WANDB_ERROR_REPORTING": "false",
            "NO_GCE_CHECK": "true",
            "GCE_METADATA_HOST": nowhere,
            "GCE_METADATA_IP": nowhere,
            "STORAGE_EMULATOR_HOST": f"http://{nowhere}",
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3_port}",
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{s3_port}",
            "no_proxy": "127.0.0.1",
            "AWS_ACCESS_KEY_ID": "none",
            "AWS_SECRET_ACCESS_KEY": "none",
        }
