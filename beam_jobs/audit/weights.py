"""Finds a pretrained model, in a folder or on the Hugging Face hub, and loads it."""

import functools
import json
import logging
import os
from typing import Any

import numpy as np

from beam_jobs.audit.embedders import EMBEDDERS, Embedder
from beam_jobs.errors import BuildError, UsageError
from readers import io as storage

_CONFIG_FILE, _WEIGHTS_FILE = "config.json", "model.safetensors"


def is_folder(model: str) -> bool:
    """Otherwise it is a name on the hub, which is OWNER/NAME."""
    is_name = model.count("/") == 1 and not model.startswith(("/", ".", "~"))
    return not is_name or os.path.isdir(model)


def locate(model: str, kind: str) -> str:
    """The folder of a model that suits `kind`. One from the hub is downloaded once."""
    folder = storage.absolute(model) if is_folder(model) else _from_hub(model, _CONFIG_FILE)
    wanted = EMBEDDERS[kind]
    if (found := _read_config(folder).get("model_type")) != wanted.model_type:
        raise UsageError(
            f"--model: {model} has the model_type {found!r}, and {kind} datasets need "
            f"{wanted.model_type!r}. Give one such as {wanted.default_model}, or leave --model out."
        )
    if not is_folder(model):
        return _from_hub(model, _WEIGHTS_FILE)
    if storage.stat(f"{folder}/{_WEIGHTS_FILE}") is None:
        raise _lacks(folder, _WEIGHTS_FILE)
    return folder


@functools.lru_cache(maxsize=1)
def load(model: str, kind: str) -> Embedder:
    # Several workers share a GPU, and JAX would give most of its memory to the first.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import safetensors

    folder = locate(model, kind)
    try:
        weights = _read_weights(storage.read_bytes(f"{folder}/{_WEIGHTS_FILE}"))
        return EMBEDDERS[kind](_read_config(folder), weights)
    except (safetensors.SafetensorError, KeyError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise BuildError(
            f"{folder}/{_WEIGHTS_FILE} cannot be loaded: {cause}. Download it again, or use "
            f"{EMBEDDERS[kind].default_model}."
        ) from None


def _read_weights(data: bytes) -> dict[str, np.ndarray]:
    """Those of floats. The library's own loader for NumPy refuses bfloat16."""
    import jax.numpy as jnp
    import safetensors

    types = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": jnp.bfloat16}
    return {
        name: np.frombuffer(tensor["data"], types[tensor["dtype"]])
        .reshape(tensor["shape"])
        .astype(np.float32, copy=False)
        for name, tensor in safetensors.deserialize(data)
        if tensor["dtype"] in types
    }


def _read_config(folder: str) -> dict[str, Any]:
    try:
        return dict(json.loads(storage.read_bytes(f"{folder}/{_CONFIG_FILE}")))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        raise _lacks(folder, _CONFIG_FILE) from None


def _lacks(folder: str, file: str) -> UsageError:
    return UsageError(
        f"--model: {folder} has no valid {file}. Give a folder with a model's {_CONFIG_FILE} and "
        f"{_WEIGHTS_FILE}, or its OWNER/NAME on the Hugging Face hub."
    )


def _from_hub(model: str, file: str) -> str:
    import huggingface_hub as hub

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        if not isinstance(path := hub.try_to_load_from_cache(model, file), str):
            # One request, since a download would retry for long where there is no network.
            hub.get_hf_file_metadata(hub.hf_hub_url(model, file))
            path = hub.hf_hub_download(model, file)
    except Exception as error:  # The errors of its HTTP client differ between releases.
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise BuildError(
            f"The model {model} is not on this machine, and cannot be fetched from the Hugging "
            f"Face hub ({cause}). Check its name and the network. Or, where there is one, run "
            f"`hf download {model} {_CONFIG_FILE} {_WEIGHTS_FILE} --local-dir FOLDER`, copy that "
            "folder here, and add --model FOLDER."
        ) from None
    return os.path.dirname(path)
