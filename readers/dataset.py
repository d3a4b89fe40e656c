"""`open_dataset`, and the handle that it returns. NumPy and TensorFlow load on first use."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from .format.manifest import Manifest, read_manifest
from .io import Folder
from .metadata import Metadata
from .options import Names
from .tensors.gcs import shrink_buffers

if TYPE_CHECKING:
    from .arrays.batches import Batches
    from .arrays.examples import Examples


def open_dataset(
    path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> "Dataset":
    """Reads the manifest of a local, `gs://` or `s3://` folder, and nothing else.

    `storage_options` go to fsspec's file system for the store, such as `{"anon": True}` for S3.
    """
    folder = Folder(path, storage_options)
    shrink_buffers(folder)
    return Dataset(folder.root, read_manifest(folder), storage_options)


class Dataset(Metadata):
    """A built dataset. Wherever a split is asked for, a list of splits will do."""

    def __init__(
        self, root: str, manifest: Manifest, storage_options: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(Folder(root, storage_options), manifest)

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}: {self.num_examples(name):,}" for name in self.splits)
        return f"<Dataset {self.root}: {self.kind}, {len(self.classes):,} classes; {counts}>"

    def tf_dataset(self, split: Names, batch_size: int, **options: Any) -> Any:
        """A `tf.data.Dataset` of batches. docs/reader.md lists the options.

        With `remainder="pad"`, give Keras its metrics as `compile(weighted_metrics=...)`.
        Under `metrics=` it counts the padding as examples, as it always does in its `loss`.
        """
        from .tensors.pipeline import make_dataset

        return make_dataset(self, split, batch_size, options)

    def distribute(self, strategy: Any, split: Names, batch_size: int, **options: Any) -> Any:
        """A distributed dataset for a `tf.distribute` strategy; `batch_size` is the global one.

        The train split repeats for ever. Any other is read once and padded, so give Keras its
        metrics as `compile(weighted_metrics=...)`.
        """
        from .tensors.distribute import distribute

        return distribute(self, strategy, split, batch_size, options)

    def batches(self, split: Names, batch_size: int, **options: Any) -> "Batches":
        """Batches of NumPy arrays in indexed order, read and decoded ahead by threads."""
        from .arrays.batches import Batches

        return Batches(self, split, batch_size, options)

    def examples(self, split: Names, **options: Any) -> "Examples":
        """Examples by `len()` and `[i]`: a PyTorch Dataset and a Grain source."""
        from .arrays.examples import Examples

        return Examples(self, split, options)

    def write_dali_index(self, folder: str | os.PathLike[str]) -> dict[str, dict[str, list[str]]]:
        """Writes an index for NVIDIA DALI of every shard into a local folder.

        Returns, for each split, the `path` and `index_path` that `fn.readers.tfrecord` takes.
        """
        from .format.dali import write_dali_index

        return write_dali_index(self._folder, self.manifest, os.fspath(folder))

    def transform(self) -> Callable[[dict[str, Any]], dict[str, Any]]:
        """The fitted transform, as a function of a batch of tensors."""
        from .tensors.transform import TensorTransform

        return TensorTransform(self._folder, self.manifest)

    def log_mel(self) -> Callable[..., Any]:
        """The front end that made `log_mel`, as a TensorFlow function of audio."""
        from .tensors.serving import front_end

        return front_end(self.manifest)

    def export_model(
        self,
        model: Any,
        folder: str | os.PathLike[str],
        *,
        features: Names | None = None,
        normalize: bool = True,
    ) -> None:
        """Saves a Keras model for serving, behind the front end and the fitted transform."""
        from .tensors.serving import export_model

        export_model(
            self._folder, self.manifest, model, folder, features=features, normalize=normalize
        )
