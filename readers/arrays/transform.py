"""The fitted transform of kept columns, in NumPy. The engine normalises media as it decodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import OptionError
from ..format.transform import (
    Batch,
    Fitted,
    bucket_feature,
    check_fitted,
    read_vocabulary,
    transform_outputs,
)
from ..io import Folder


class ArrayTransform:
    """What `TensorTransform` does to columns, for a batch or one example. It can be pickled."""

    def __init__(self, folder: Folder, manifest: Mapping[str, Any]) -> None:
        self._root, self._manifest = folder.root, manifest
        self._fitted = fitted = Fitted.of(manifest)
        self._ids = {
            name: {value: index for index, value in enumerate(read_vocabulary(folder, entry))}
            for name, entry in fitted.vocabulary.items()
        }
        needs = transform_outputs(manifest)
        self._custom = {name: set(needs[name]) for name in fitted.preprocessing_fn}

    def __call__(self, batch: Batch) -> Batch:
        self._check(batch)
        fitted, result = self._fitted, dict(batch)
        for name in fitted.z_score.keys() & batch.keys():
            mean, factor = fitted.column_scaling(name)
            scores = (np.asarray(batch[name], np.float64) - mean) * factor
            scores = np.where(_known(name, batch), scores, 0).astype(np.float32)
            result[name] = _unpad(scores, name, batch)
        for name in self._ids.keys() & batch.keys():
            result[name] = _unpad(self._look_up(name, batch), name, batch)
        for name, boundaries in fitted.buckets.items():
            if name in batch:
                values = np.asarray(batch[name], np.float32)
                ids = np.searchsorted(np.array(boundaries, np.float32), values, side="right")
                ids = np.where(_known(name, batch), ids, len(boundaries) + 1).astype(np.int64)
                result[bucket_feature(name)] = _unpad(ids, name, batch)
        return result

    def _check(self, batch: Batch) -> None:
        check_fitted(self._root, self._manifest, batch)
        for output, inputs in self._custom.items():
            if inputs and inputs <= batch.keys():
                raise OptionError(
                    f"{self._root}: the dataset's preprocessing_fn makes {output} from "
                    f"{', '.join(sorted(inputs))}, and only TensorFlow can run it. Use tf_dataset, "
                    "leave those out of `features`, or read with normalize=False."
                )

    def _look_up(self, name: str, batch: Batch) -> np.ndarray:
        ids, values = self._ids[name], np.asarray(batch[name], object)
        found = [
            ids.get(value if isinstance(value, bytes) else str(value).encode(), len(ids))
            for value in values.flat
        ]
        present = batch.get(f"{name}_present", True)
        return np.where(present, np.array(found, np.int64).reshape(values.shape), len(ids))


def _known(name: str, batch: Batch) -> np.ndarray:
    return np.isfinite(batch[name]) & batch.get(f"{name}_present", True)


def _unpad(values: np.ndarray, name: str, batch: Batch) -> np.ndarray:
    """Puts the padding of a fresh array back to 0, in place."""
    lengths = batch.get(f"{name}_length")
    if lengths is not None and np.ndim(lengths) < values.ndim:
        for index, length in np.ndenumerate(lengths):
            values[index][length:] = 0
    return values
