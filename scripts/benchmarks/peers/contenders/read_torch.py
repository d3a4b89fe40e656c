"""The readers that run on PyTorch's DataLoader, with one lasting worker a core.

The transforms are as torchvision advises for speed: v2, on uint8 tensors, and bilinear.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from .convert import convert_clip
from .decode import decode
from .epochs import BATCH_SIZE, CROP_AREAS, CROP_PX, CROP_RATIOS, SHUFFLE_BUFFER, Epoch


def raw_files(folder: str, work: str, workers: int) -> Epoch:
    from torchvision import datasets, io

    if work == "clips":
        files = datasets.DatasetFolder(folder, convert_clip, (".wav",), _transform(work))
    else:
        load = functools.partial(io.decode_image, mode="RGB")
        files = datasets.ImageFolder(folder, _transform(work), loader=load)
    return _as_arrays(DataLoader(files, BATCH_SIZE, shuffle=True, **_workers(workers)))


def litdata_chunks(folder: str, work: str, workers: int) -> Epoch:
    import litdata

    transform = functools.partial(_on_media, _transform(work))
    dataset = litdata.StreamingDataset(folder, shuffle=True, transform=transform)
    loader = litdata.StreamingDataLoader(dataset, batch_size=BATCH_SIZE, **_workers(workers))
    return _as_arrays(loader)


def webdataset_tars(folder: str, work: str, workers: int) -> Epoch:
    """The workers share out the shards, and each makes whole batches."""
    import webdataset

    shards = sorted(map(str, Path(folder).glob("*.tar")))
    dataset = (
        webdataset.WebDataset(shards, shardshuffle=len(shards), empty_check=False)
        .shuffle(SHUFFLE_BUFFER // workers)
        .map(functools.partial(_decode_sample, work=work))
    )
    return _as_arrays(DataLoader(dataset, BATCH_SIZE, **_workers(workers)))


def _workers(count: int) -> dict[str, Any]:
    return {"num_workers": count, "persistent_workers": True}


def _as_arrays(loader: Iterable[Any]) -> Epoch:
    def epoch() -> Iterator[tuple[Any, Any]]:
        for values, labels in loader:
            yield values.numpy(), labels.numpy()

    return epoch


def _transform(work: str) -> Callable[[Any], Any]:
    from torchvision.transforms import v2

    if work == "clips":
        return functools.partial(decode, work=work)
    # The other readers' bilinear resize filters no more than this.
    crop = v2.RandomResizedCrop(CROP_PX, CROP_AREAS, CROP_RATIOS, antialias=False)
    return v2.Compose([crop, v2.RandomHorizontalFlip(), _channels_last])


def _channels_last(pixels: torch.Tensor) -> torch.Tensor:
    """A view in the order that the decoder wrote, so that batching is a plain copy."""
    return pixels.permute(1, 2, 0)


def _on_media(transform: Callable[[Any], Any], sample: tuple[Any, int]) -> tuple[Any, int]:
    return transform(sample[0]), sample[1]


def _decode_sample(sample: dict[str, Any], work: str) -> tuple[Any, int]:
    return decode(sample["data"], work), int(sample["cls"])
