"""The readers, the works that they are timed on, and what each row compares."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .bench import Contender


@dataclass(frozen=True)
class Reader(Contender):
    """Several may share a `name`, by which --contenders chooses them together."""

    source: str = "shards"  # what it reads: a key of `read_sources.SOURCES`
    options: Mapping[str, Any] = field(default_factory=dict, compare=False)
    most_epochs: float = math.inf  # unless the run is --thorough
    warms_up: bool = False  # needs an epoch that does not count
    memory_share: float = 0  # if given, `memory_mb` is this share of the dataset's size


@dataclass(frozen=True)
class Ratio:
    """The rate of `reader` over the best of `others`, which are modes of one peer.

    Without a `test` it is only shown.
    """

    reader: Reader
    others: Sequence[Reader]
    test: str = ""
    bound: float = math.nan
    subject: str = ""  # in place of one made from the readers' titles


@dataclass(frozen=True)
class Row:
    work: str  # "clips", "imagenet" or "crop", which each reader's program knows how to do
    kind: str
    subject: str  # of its goals
    title: str
    ratios: Sequence[Ratio]

    @property
    def readers(self) -> list[Reader]:
        """Ours first."""
        named = dict.fromkeys(r for ratio in self.ratios for r in (ratio.reader, *ratio.others))
        return sorted(named, key=lambda reader: reader.role != "ours")

    @property
    def environments(self) -> list[str]:
        return [reader.environment for reader in self.readers if reader.environment]


def _ours(title: str, **options: Any) -> Reader:
    return Reader("ours", title, "ours", "read_ours:read", options=options)


def _variant(reader: Reader, name: str, words: str, source: str = "", **options: Any) -> Reader:
    title, options = f"{reader.title}, {words}", {**reader.options, **options}
    return replace(reader, name=name, title=title, source=source or reader.source, options=options)


def _peer(name: str, title: str, program: str, environment: str = "", **fields: Any) -> Reader:
    return Reader(name, title, "peer", program, environment, **fields)


TF_DATASET = _ours("`tf_dataset`", method="tf_dataset")
INDEXED = _ours('`tf_dataset(order="indexed")`', method="tf_dataset", order="indexed")
BATCHES = _ours("`batches`", method="batches")
FACES = (TF_DATASET, INDEXED, BATCHES)
CACHED = replace(_variant(BATCHES, "ours-decoded", "warm `cache`", cache=True), warms_up=True)
RAW_SHARDS = _variant(BATCHES, "ours-decoded", "raw shards", "raw-shards")

USUAL = _peer("by-hand", "`tf.data` by hand, usual", "read_tensorflow:usual")
TUNED = _peer("by-hand", "`tf.data` by hand, tuned", "read_tensorflow:tuned")
BATCH_FIRST = _peer("by-hand", "`tf.data` by hand, batch first", "read_tensorflow:batch_first")
DALI = _peer("dali", "DALI on the CPU", "read_dali:read", "dali", source="indexed-shards")
TFDS = _peer("tfds", "TFDS's reader", "read_tensorflow:tfds_reader", "tfds", source="tfds")
RAW_FILES = _peer(
    "raw", "Raw files in `tf.data`", "read_tensorflow:raw_files", source="files", most_epochs=3
)


def _loader(name: str, title: str, program: str, source: str, most_epochs: int) -> Reader:
    return _peer(name, title, program, "loaders", source=source, most_epochs=most_epochs)


WEBDATASET = _loader("webdataset", "WebDataset", "read_torch:webdataset_tars", "loaders", 3)
GRAIN = (
    _loader("grain", "Grain, threads", "read_grain:threads", "loaders", 3),
    _loader("grain", "Grain, processes", "read_grain:processes", "loaders", 3),
)
LITDATA = _loader("litdata", "LitData", "read_torch:litdata_chunks", "litdata", 2)
DATALOADER = _loader(
    "dataloader", "Raw files in a `DataLoader`", "read_torch:raw_files", "files", 2
)


def _in_torch(name: str, title: str, program: str, **options: Any) -> Reader:
    """These share one environment, and so one PyTorch."""
    role, source = ("ours", "shards") if name == "ours-torch" else ("peer", "files")
    return Reader(name, title, role, program, "loaders", source, options, warms_up=True)


def _torch_loader(words: str, **options: Any) -> Reader:
    return _in_torch("ours-torch", f"`torch_loader`, {words}", "read_ours:torch_loader", **options)


def _against_torchvision() -> list[Ratio]:
    title = "`DataLoader` with torchvision"
    plain = _in_torch("torchvision", f"{title}, uint8", "read_torch:raw_files")
    normalized = [
        _in_torch(
            "torchvision",
            f"{title}, normalised by {by}",
            "read_torch:normalized_photos",
            normalize=by,
        )
        for by in ("example", "batch")
    ]
    return [
        Ratio(_torch_loader("uint8"), [plain], "at least", 3),
        Ratio(_torch_loader("normalised", normalize="imagenet"), normalized, "at least", 3),
    ]


def _against_audiomentations(ops: str) -> Row:
    title = "`DataLoader` with audiomentations"
    peer = _in_torch("audiomentations", title, "read_torch:augmented_clips", ops=ops)
    goal = Ratio(_torch_loader("`ops`", ops=ops), [peer], "at least", 3)
    return Row("clips", "wavs", f"PyTorch, {ops} `ops`", f"in PyTorch, with {ops} `ops`", [goal])


def _at_least(others: Sequence[Reader], bounds: Mapping[Reader, float]) -> list[Ratio]:
    return [Ratio(reader, others, "at least", bound) for reader, bound in bounds.items()]


def _ahead_of_loaders(raw_files_bound: float) -> list[Ratio]:
    return [
        Ratio(TF_DATASET, [RAW_FILES], "at least", raw_files_bound),
        Ratio(TF_DATASET, [TFDS], "over", 1),
        Ratio(BATCHES, [WEBDATASET], "over", 1),
        Ratio(BATCHES, GRAIN, "over", 1),
    ]


# A ratio of rates is the inverse of the ratio of times, so the plain reader goes above the line.
_NORMALIZE = [
    Ratio(
        face,
        [_variant(face, "ours-normalize", "normalised", normalize=True)],
        "at most",
        1.25,
        f"{face.title}, time with `normalize` against without",
    )
    for face in FACES
]


def _from_bucket() -> list[Ratio]:
    goals, shown = [], []
    for face in FACES:
        local = _variant(face, "ours", "local", reopen=True)
        remote = _variant(face, "ours", "bucket", "bucket", reopen=True)
        short = _variant(remote, "ours-low-memory", "`memory_mb` a tenth of the data")
        goals.append(Ratio(remote, [local], "at least", 0.7))
        shown.append(Ratio(replace(short, memory_share=0.1, most_epochs=2), [local]))
    return goals + shown


BUCKET_DELAY_MS = 30
ROWS = {
    "read-clips": Row(
        "clips",
        "wavs",
        "Clips",
        "as float32",
        [
            *_at_least([USUAL], {TF_DATASET: 2, INDEXED: 3, BATCHES: 4}),
            *(Ratio(face, [BATCH_FIRST]) for face in FACES),
            *_NORMALIZE,
            *_ahead_of_loaders(raw_files_bound=2.5),
            *(Ratio(BATCHES, [peer]) for peer in (DALI, LITDATA, DATALOADER)),
        ],
    ),
    "read-imagenet": Row(
        "imagenet",
        "photos",
        "ImageNet recipe",
        "with the ImageNet recipe",
        [
            *_at_least([USUAL, TUNED], {TF_DATASET: 1.1, INDEXED: 1.5, BATCHES: 1.75}),
            *_at_least([USUAL, TUNED], {CACHED: 4, RAW_SHARDS: 4}),
            *_at_least([DALI], {BATCHES: 2}),
            *_NORMALIZE,
            *(Ratio(BATCHES, [peer]) for peer in (LITDATA, DATALOADER)),
        ],
    ),
    "read-crop": Row(
        "crop",
        "photos",
        "Fixed crop",
        "with a random 224 crop",
        [
            *_at_least([USUAL, TUNED], {TF_DATASET: 1.2, INDEXED: 1.6, BATCHES: 1.75}),
            *_at_least([USUAL, TUNED], {CACHED: 4, RAW_SHARDS: 4}),
            *_ahead_of_loaders(raw_files_bound=3.5),
        ],
    ),
    "read-bucket": Row(
        "imagenet",
        "photos",
        "Bucket",
        f"with the ImageNet recipe, from S3 with {BUCKET_DELAY_MS} ms added to each request",
        _from_bucket(),
    ),
    "torch-imagenet": Row(
        "imagenet",
        "photos",
        "PyTorch, ImageNet recipe",
        "in PyTorch, with the ImageNet recipe",
        _against_torchvision(),
    ),
    "torch-light-ops": _against_audiomentations("light"),
    "torch-heavy-ops": _against_audiomentations("heavy"),
}
READERS = list(dict.fromkeys(reader for row in ROWS.values() for reader in row.readers))
