"""What the builder stores of boxes and deep images is what the readers give."""

import numpy as np
import pytest
import tifffile

from beam_jobs.annotations import Instance, Objects
from readers.verify import verify
from tests.building import quick_build
from tests.readers.annotated import png, read_in
from tests.readers.samples import ALL_TRAIN, by_id


def test_thirteen_bands_equal_their_tiffs(tmp_path):
    bands = np.random.default_rng(0).integers(0, 65536, (3, 20, 24, 13), np.uint16)
    for number, pixels in enumerate(bands):
        tifffile.imwrite(
            tmp_path / f"{number}.tif", pixels, photometric="minisblack", planarconfig="contig"
        )
    rows = [{"path": str(tmp_path / f"{n}.tif"), "n": n} for n in range(3)]
    recipe = {"image": {"dtype": "uint16"}, "columns": {"keep": {"n": "int"}}, "split": ALL_TRAIN}
    data = quick_build(rows, tmp_path / "out", recipe)
    for face in ("numpy", "interleave"):
        (batch,) = read_in(face, data, 3)
        assert batch["image"].dtype == np.uint16
        assert np.array_equal(batch["image"], bands[batch["n"]])


@pytest.mark.parametrize("keys", ["shardwright", "model_garden"])
def test_built_boxes_are_read_and_verified(tmp_path, keys):
    square = Instance("cat", (4, 6, 14, 16), outline=((4, 6, 14, 6, 14, 16, 4, 16),))
    rows = []
    for count in range(2):
        (tmp_path / f"{count}.png").write_bytes(png(np.full((20, 30, 3), 99 * count)))
        rows.append({"path": str(tmp_path / f"{count}.png"), "boxes": Objects((square,) * count)})
    recipe = {"columns": {"boxes": "boxes"}, "boxes": {"instances": True}, "split": ALL_TRAIN}
    data = quick_build(rows, tmp_path / "out", recipe | {"shards": {"keys": keys}})
    assert verify(data.root) == []
    for face in ("numpy", "interleave"):
        examples = by_id(read_in(face, data, 2)).values()
        empty, full = sorted(examples, key=lambda example: example["boxes_length"])
        assert (empty["box_labels"].tolist(), full["boxes"].tolist()) == ([-1], [[4, 6, 14, 16]])
        assert full["instances"].sum() == full["instances"][0, 6:16, 4:14].sum() == 100
        assert (full["image"] == 99).all()
    if keys == "model_garden":
        assert not (tmp_path / "out/features.json").exists()
        return
    import tensorflow_datasets as tfds

    stored = tfds.as_numpy(tfds.builder_from_directory(data.root).as_dataset(split="train"))
    assert sorted(example["boxes"].tolist() for example in stored) == [[], [[4, 6, 14, 16]]]
