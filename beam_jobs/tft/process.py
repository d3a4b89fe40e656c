"""TensorFlow Transform in a process of its own: `python -m beam_jobs.tft.process`.

Importing TFT takes seconds and over 600 MB, and switches `tf.keras` to Keras 2, so no other process
does. This one imports it first, which lets a build start it early. It then reads one line of JSON:
`recipe`, `recipe_folder`, `kind`, `files`, `folder` and `work`. It writes `work/result.json`, with
`transform`, or with `error` and `exit_status`, and exits with status 0.

A line without `files` may come before. It has the user's `preprocessing_fn` traced at once, and
only a failure is answered.
"""

import dataclasses
import json
import logging
import os
import sys
from collections.abc import Iterable
from typing import Any

from beam_jobs.errors import BuildError
from beam_jobs.recipe import Recipe
from beam_jobs.tft import RESULT_FILE
from beam_jobs.workers.imports import quick_imports
from readers import io as storage

# TensorFlow and Beam import these if they are installed, which doubles the time that a small build
# spends waiting. A fit on local files needs none of them.
_UNUSED_MODULES = [
    *("jax", "scipy"),
    *("apache_beam.io.gcp.bigquery", "apache_beam.io.gcp.gcsfilesystem"),
    *("apache_beam.io.hadoopfilesystem", "google.api_core", "google.auth"),
    *("boto3", "botocore", "bson", "pymongo"),
    *("apitools", "google.cloud", "googleapiclient", "oauth2client"),
]


def answer(lines: Iterable[str]) -> None:
    broken = ""
    # TFT sets this too, but only after TensorFlow has imported Keras 3 for nothing.
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    logging.disable(logging.WARNING)
    try:
        with quick_imports(_UNUSED_MODULES):
            from beam_jobs.tft import pipelines
    except Exception as error:
        broken = f"{type(error).__name__}: {error}"
    logging.disable(logging.NOTSET)

    made = None
    for line in lines:
        request = json.loads(line)
        result: dict[str, Any]
        try:
            if broken:
                raise BuildError(
                    f"TensorFlow Transform cannot be imported ({broken}). Install it with "
                    'pip install "shardwright[beam]", or build with --no-transform.'
                )
            recipe = Recipe.from_dict(request["recipe"])
            recipe = dataclasses.replace(recipe, _folder=request.get("recipe_folder") or "")
            # Once, with or without an early line: each trace changes the exported graph's names.
            if made is None:
                made = pipelines.check_users_function(recipe, request["kind"])
            if "files" not in request:
                continue
            fitted = pipelines.fit_transform(
                request["files"], recipe, request["kind"], request["folder"], made
            )
            result = {"transform": fitted}
        except BuildError as error:
            result = {"error": str(error), "exit_status": error.exit_status}
        except Exception as error:
            logging.exception("TensorFlow Transform failed")
            cause = f"{type(error).__name__}: {str(error).strip()[:500]}"
            result = {
                "error": f"TensorFlow Transform failed ({cause}). --no-transform skips this step.",
                "exit_status": 1,
            }
        storage.write_bytes(f"{request['work']}/{RESULT_FILE}", json.dumps(result).encode())
        return


def main() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    answer(sys.stdin)
    sys.stdout.flush()
    sys.stderr.flush()
    # TensorFlow and Beam together can crash while the interpreter shuts down.
    os._exit(0)


if __name__ == "__main__":
    main()
