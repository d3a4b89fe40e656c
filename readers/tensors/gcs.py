"""TensorFlow's own file system for gs://: when it can read a dataset, and what memory it takes.

It takes no token, endpoint or requester-pays option, and sends whatever credentials it finds. Nor
can it pin a generation. An object that is replaced while open fails the checksum of the record that
lies across two requests, unless the cut falls between records or before their first difference.

Importing this does not load TensorFlow.
"""

import os
import sys
import warnings

from ..format.manifest import MANIFEST_FILE
from ..io import Folder

_BLOCK_VARIABLE = "GCS_READ_CACHE_BLOCK_SIZE_MB"
_USERS_SETTINGS = (
    _BLOCK_VARIABLE,
    "GCS_READAHEAD_BUFFER_SIZE_BYTES",
    "GCS_READ_CACHE_MAX_SIZE_MB",
)
_DEFAULT_BLOCK_MB = 64
_TOLERATED_SHARE = 0.25


def tensorflow_reads(folder: Folder) -> bool:
    """Whether TensorFlow's own file system reaches the files that fsspec does."""
    if not folder.is_remote:
        return True
    if folder.scheme != "gs" or not folder.is_plain_gcs():
        return False
    import tensorflow as tf

    try:
        # It knows fewer kinds of credentials than gcsfs does, and some builds lack gs://.
        tf.io.gfile.stat(folder.path(MANIFEST_FILE))
    except tf.errors.OpError as error:
        warnings.warn(
            f"{folder.root}: TensorFlow's own file system cannot read it ({type(error).__name__}), "
            "so it is read through Python, which cannot feed a TPU pod or the tf.data service. "
            "TensorFlow needs a service account's key, gcloud's login or the machine's account.",
            stacklevel=2,
        )
        return False
    return True


def _has_default_buffers() -> bool:
    return not any(map(os.getenv, _USERS_SETTINGS))


def shrink_buffers(folder: Folder) -> None:
    """TensorFlow sizes its buffer for each open file once, as it is imported.

    A read that is larger than the buffer passes it by, so the reader can still ask for more.
    """
    if folder.scheme == "gs" and "tensorflow" not in sys.modules and _has_default_buffers():
        os.environ[_BLOCK_VARIABLE] = "1"


def warn_of_buffers(open_files: int, memory_mb: float) -> None:
    buffers_mb = open_files * _DEFAULT_BLOCK_MB
    if _has_default_buffers() and buffers_mb > _TOLERATED_SHARE * memory_mb:
        warnings.warn(
            f"TensorFlow buffers {_DEFAULT_BLOCK_MB} MB for each open file on gs://, here up to "
            f"{buffers_mb:,} MB on top of memory_mb={memory_mb:g}. To stay within it, set "
            f"{_BLOCK_VARIABLE}=1 in the environment before TensorFlow is imported.",
            stacklevel=2,
        )
