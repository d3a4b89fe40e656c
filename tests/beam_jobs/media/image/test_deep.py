import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from beam_jobs.augment import check_for_kind
from beam_jobs.errors import UsageError
from beam_jobs.media.image import stored
from beam_jobs.model import Remark
from beam_jobs.recipe import Recipe
from readers.verify import verify
from tests.beam_jobs.augment.trials import copies_of, recipe_with
from tests.beam_jobs.media.making import converted, reason
from tests.building import quick_build


def bands(channels=13, dtype="uint16", size=(40, 48), seed=0):
    return (np.random.default_rng(seed).random((*size, channels)) * 65535).astype(dtype)


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, photometric="minisblack", **options)
    return file.getvalue()


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def png(values):
    Image.fromarray(values.squeeze()).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def deep(dtype="uint16", **image):
    return Recipe(image={"dtype": dtype, **image})


def pixels_of(data, recipe):
    return stored.decode_image(converted(data, recipe).features, recipe)[0]


WRITERS = {
    "chunky": lambda v: tiff(v, planarconfig="contig"),
    "planar": lambda v: tiff(np.moveaxis(v, 2, 0), planarconfig="separate"),
    "tiled": lambda v: tiff(v, planarconfig="contig", tile=(16, 16), compression="lzw"),
    "big-endian pages": lambda v: tiff(np.moveaxis(v, 2, 0), byteorder=">"),
    "an array, with no word of its axes": tiff,
    "an array, compressed": lambda v: tiff(v, compression="zlib"),
    "npy": npy,
    "npy, channels first": lambda v: npy(np.moveaxis(v, 2, 0)),
    "npy, by columns": lambda v: npy(np.asfortranarray(v)),
}


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize("writer", WRITERS)
def test_values_are_stored_exactly(writer, dtype):
    values = bands(dtype=dtype, size=(300, 272))
    found = pixels_of(data := WRITERS[writer](values), deep(dtype))
    assert found.dtype == dtype
    assert np.array_equal(found, values)
    assert np.array_equal(pixels_of(data, deep(dtype, bands=[7, 1])), values[..., [7, 1]])


@pytest.mark.parametrize(
    "values", [bands(1), bands(2, "uint8"), bands(4, "uint8"), bands(1) > 9999]
)
def test_a_png_keeps_its_own_values_and_channels(values):
    assert np.array_equal(pixels_of(png(values), deep()), values)


def test_an_array_saved_as_tiff_keeps_its_axes_or_the_user_is_told():
    tall = bands(5, size=(1200, 9))
    example = converted(tiff(tall), deep())
    assert np.array_equal(stored.decode_image(example.features, deep())[0], tall)
    assert example.measures.remarks == Remark.channels_last
    shown = Recipe(image={"bands": [4], "channels": 1, "short_side_px": 0})
    assert np.array_equal(pixels_of(tiff(tall), shown)[..., 0], np.rint(tall[..., 4] / 257))
    stack = bands(20, size=(40, 30))
    pages = pixels_of(tiff(stack, metadata={"axes": "CYX"}), deep())
    assert np.array_equal(pages, np.moveaxis(stack, 0, 2))
    one_page = converted(tiff(stack, imagej=True, truncate=True), deep())
    assert one_page.measures.remarks == Remark.more_pages


@pytest.mark.parametrize("no_data", ["-9999", "-3.4028234663852886e+38"])
def test_geotiffs_value_for_no_data_is_told_of_where_it_occurs(no_data):
    values, tags = bands(1, "float32")[..., 0], [(42113, "s", 0, no_data)]
    assert not converted(tiff(values, extratags=tags), deep("float32")).measures.remarks
    values[0] = float(no_data)
    example = converted(tiff(values, extratags=tags), deep("float32"))
    assert example.measures.remarks == Remark.no_data


@pytest.mark.parametrize("channels", [3, 4])
def test_a_16_bit_colour_png_keeps_the_order_of_its_channels(channels):
    values = bands(channels)
    assert np.array_equal(pixels_of(imagecodecs.png_encode(values), deep()), values)


def test_what_would_change_a_value_is_told():
    assert 'image.dtype = "float32"' in reason(npy(-bands(dtype="int32")), deep())
    rounded = converted(npy(bands(dtype="float64")), deep("float32"))
    assert Remark.rounded in Remark(rounded.measures.remarks)
    assert "cut short" in reason(npy(bands())[:-9], deep())
    assert "not an array of numbers" in reason(npy(np.array([[None]])), deep())
    assert "2 or 3 axes" in reason(npy(np.zeros(9)), deep())
    assert "image.dtype" in reason(npy(bands()))


def test_geometry_treats_every_band_alike():
    values = np.repeat(bands(1), 13, axis=2)
    ops = [{"op": "rotate"}, {"op": "random_resized_crop", "size_px": 9}, {"op": "blur"}]
    recipe = recipe_with(*ops, image={"dtype": "uint16", "short_side_px": 33})
    features = converted(npy(values), recipe).features
    for copy, size in zip(
        copies_of(features, "a", [(0, True), (1, False)], "image", recipe),
        [(33, 40), (9, 9)],
        strict=True,
    ):
        found = stored.decode_image(copy, recipe)[0]
        assert found.shape == (*size, 13)
        assert np.ptp(found, axis=2).max() <= 2 < 20_000 < found.mean()


def test_an_operation_on_colours_is_refused_before_the_job():
    with pytest.raises(UsageError, match="color_jitter needs 8-bit colour"):
        check_for_kind(recipe_with({"op": "color_jitter"}, image={"dtype": "uint16"}), "image")


@pytest.mark.slow
def test_nan_is_counted_and_left_out_of_the_fitted_transform(tmp_path):
    (tmp_path / "in").mkdir()
    tiles = [bands(5, "float32", seed=seed) for seed in range(6)]
    tiles[0][:10] = np.nan
    for number, tile in enumerate(tiles):
        (tmp_path / f"in/{number}.tif").write_bytes(tiff(tile, planarconfig="contig"))
    recipe = {"image": {"dtype": "float32"}, "split": {"validation": 0, "test": 0}}
    data = quick_build(tmp_path / "in", tmp_path / "out", recipe, transform=True)
    for fitted in (data.manifest, data.manifest["transform"]):
        mean = fitted["normalization"]["image"]["mean"]
        assert np.allclose(mean, np.nanmean(tiles, axis=(0, 1, 2), dtype=float), rtol=1e-6)
    assert any("2,400" in notice["message"] for notice in data.manifest["notices"])
    assert verify(data.root) == []
    [batch] = data.tf_dataset("train", 6, normalize=True)
    assert abs(np.nanmean(batch["image"])) < 1e-3
    assert "stretched" in (tmp_path / "out/report.html").read_text()
