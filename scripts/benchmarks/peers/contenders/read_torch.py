"""The readers that run on PyTorch's DataLoader, with one lasting worker a core.

The transforms are as torchvision advises for speed: v2, on uint8 tensors, and bilinear.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from .convert import SAMPLE_RATE_HZ, convert_clip
from .decode import decode
from .epochs import AUDIO_OPS, BATCH_SIZE, CROP_AREAS, CROP_PX, CROP_RATIOS, SHUFFLE_BUFFER, Epoch

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def raw_files(folder: str, work: str, workers: int) -> Epoch:
    from torchvision import datasets, io

    if work == "clips":
        files = datasets.DatasetFolder(folder, convert_clip, (".wav",), _transform(work))
    else:
        load = functools.partial(io.decode_image, mode="RGB")
        files = datasets.ImageFolder(folder, _transform(work), loader=load)
    return _as_arrays(DataLoader(files, BATCH_SIZE, shuffle=True, **_workers(workers)))


def normalized_photos(folder: str, work: str, workers: int, normalize: str) -> Epoch:
    """Normalises each "example" in its worker, as torchvision's recipes do, or each "batch"."""
    from torchvision import datasets, io
    from torchvision.transforms import v2

    crop, flip, _ = _transform(work).transforms
    steps = [crop, flip, _channels_last]
    if normalize == "example":
        steps[2:] = v2.ToDtype(torch.float32, scale=True), v2.Normalize(_MEAN, _STD, inplace=True)
    load = functools.partial(io.decode_image, mode="RGB")
    files = datasets.ImageFolder(folder, v2.Compose(steps), loader=load)
    loader = DataLoader(files, BATCH_SIZE, shuffle=True, **_workers(workers))
    # Whole rows, which PyTorch's loops take far more quickly than three channels.
    mean, std = (255 * torch.tensor(values).repeat(CROP_PX, 1) for values in (_MEAN, _STD))

    def epoch() -> Iterator[tuple[Any, Any]]:
        for values, labels in loader:
            is_done = normalize == "example"
            values = values.movedim(1, -1) if is_done else values.float().sub_(mean).div_(std)
            yield values.numpy(), labels.numpy()

    return epoch


def augmented_clips(folder: str, work: str, workers: int, ops: str) -> Epoch:
    """Each operation by audiomentations' quickest method. Its shift is spared the fade."""
    import audiomentations as am
    from torchvision import datasets

    def peer(op: str, p: float = 1, **ranges: list[float]) -> Any:
        make = {
            "gain": am.Gain,
            "shift": functools.partial(am.Shift, rollover=False, fade_duration=0),
            "noise": am.AddGaussianSNR,
            "time_stretch": functools.partial(am.TimeStretch, method="signalsmith_stretch"),
            "pitch_shift": functools.partial(am.PitchShift, method="signalsmith_stretch"),
        }[op]
        ((low, high),) = ranges.values()
        return make(low, high, p=p)

    augment = am.Compose([peer(**op) for op in AUDIO_OPS[ops]])
    files = datasets.DatasetFolder(
        folder, convert_clip, (".wav",), lambda pcm: augment(decode(pcm, work), SAMPLE_RATE_HZ)
    )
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


def _transform(work: str) -> Any:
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
