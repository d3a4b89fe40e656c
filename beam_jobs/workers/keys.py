"""A store's keys reach the workers in a file of their own, and the job's graph only names it."""

import dataclasses
import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from readers import io as storage

_KEY_NAME = re.compile("(s3|aws)_(access_key_id|secret_access_key|session_token)")
_ENDPOINT_NAME = re.compile("(s3|aws)_endpoint_url|gcs_emulator")
_SECRETS_IN_ENDPOINT = re.compile(r"(?<=://).*@|^[^/]*@|\?.*", re.DOTALL)


def without_secret(name: str, value: Any) -> Any:
    """What anyone may see of a setting, or of Beam's option of that name."""
    if value and _ENDPOINT_NAME.fullmatch(name):
        return _SECRETS_IN_ENDPOINT.sub("", value)
    return None if _KEY_NAME.fullmatch(name) else value


def secrets_in(values: dict[str, Any]) -> dict[str, str]:
    return {name: value for name, value in values.items() if without_secret(name, value) != value}


@dataclass(frozen=True)
class FiledSettings(storage.Settings):
    """Pickled without its secrets, which it reads again from `file`."""

    file: str = ""
    """A path, or the name of a file that is installed with this package."""

    def __reduce__(self) -> tuple[Any, ...]:
        values = dataclasses.asdict(self).items()
        return _read, ({name: without_secret(name, value) for name, value in values},)


def _read(values: dict[str, Any]) -> FiledSettings:
    """A worker that does not have the file is left with its environment's credentials."""
    for folder in sys.path:
        if os.path.isfile(path := Path(folder, values["file"])):
            return FiledSettings(**values | json.loads(path.read_bytes()))
    return FiledSettings(**values)
