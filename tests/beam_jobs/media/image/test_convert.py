import csv
import functools
import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageFile, ImageOps

from beam_jobs.media.image.convert import exact_hash
from beam_jobs.media.image.geometry import Geometry, scale_picture
from beam_jobs.media.image.picture import Picture
from beam_jobs.media.image.stored import decode_image, encode_image, format_of
from beam_jobs.media.medium import Skipped
from beam_jobs.model import Input
from beam_jobs.recipe import Recipe
from tests.beam_jobs.media.making import (
    by_pillow,
    content,
    converted,
    opened,
    outcomes,
    psnr_db,
    reason,
    scene,
)

PIXELS = scene()
LOSSLESS = {
    "png": ("PNG", {}),
    "bmp": ("BMP", {}),
    "ppm": ("PPM", {}),
    "tiff": ("TIFF", {}),
    "tiff-lzw": ("TIFF", {"compression": "tiff_lzw"}),
    "webp-lossless": ("WEBP", {"lossless": True}),
}
OTHERS = {
    "jpeg": ("JPEG", {"quality": 95}),
    "jpeg-progressive": ("JPEG", {"quality": 95, "progressive": True}),
    "jpeg-restarts": ("JPEG", {"quality": 95, "restart_marker_blocks": 2}),
    "jpeg-rgb": ("JPEG", {"quality": 95, "keep_rgb": True}),
    "tiff-jpeg": ("TIFF", {"compression": "jpeg", "quality": 95}),
    "webp": ("WEBP", {"quality": 95}),
    "avif": ("AVIF", {"quality": 95, "speed": 10}),
    "heic": ("HEIF", {"quality": 90}),
    "gif": ("GIF", {}),
    "gif-animated": ("GIF", {"save_all": True, "append_images": [Image.fromarray(scene(seed=1))]}),
}


@functools.cache
def made(name):
    file_format, options = (LOSSLESS | OTHERS)[name]
    return by_pillow(PIXELS, file_format, **options)


def image(**keys):
    return Recipe(image=keys)


def decoded(file, **keys):
    recipe = image(encoding="raw", **keys)
    return decode_image(converted(file, recipe).features, recipe)[0]


@pytest.fixture(scope="module")
def public(shared_data):
    folder = shared_data / "formats" / "image"
    rows = csv.DictReader((folder / "expected.csv").read_text().splitlines())
    return [(row, converted(folder / row["path"], image(short_side_px=0))) for row in rows]


def test_every_public_file_agrees_with_its_expected_row(public):
    assert len(public) == 121
    for row, example in public:
        pixels = opened(example.features["image"])
        assert pixels.shape == (int(row["height"]), int(row["width"]), 3), row
        assert example.features["image_shape"] == list(pixels.shape)
        if row["mean_r"]:
            means = [float(row[f"mean_{channel}"]) for channel in "rgb"]
            assert pixels.mean(axis=(0, 1)) == pytest.approx(means, abs=2), row
    scenes = [opened(each.features["image"]) for row, each in public if "Landscape" in row["path"]]
    assert all(psnr_db(other[::4, ::4], scenes[0][::4, ::4]) > 24 for other in scenes)


@pytest.mark.slow
def test_tensorflow_decodes_all_that_is_stored(public):
    import tensorflow as tf

    for row, example in public:
        data = example.features["image"]
        assert psnr_db(tf.io.decode_image(data).numpy(), opened(data)) > 35, row


def test_public_transparency_lies_on_white(public, shared_data):
    for row, example in public:
        path = shared_data / "formats" / "image" / row["path"]
        if not row["mean_r"] and path.suffix == ".png":
            found = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
            if found.ndim == 2:  # OpenCV drops the transparent key of a grey PNG.
                key = Image.open(path).info["transparency"]
                alpha = (found != key) * np.iinfo(found.dtype).max
                found = np.dstack([found] * 3 + [alpha.astype(found.dtype)])
            found = found / np.iinfo(found.dtype).max
            expected = 255 * (1 - (1 - found[..., 2::-1]) * found[..., 3:])
            assert np.abs(opened(example.features["image"]) - expected).max() < 2.5, row


@pytest.mark.parametrize("name", LOSSLESS)
def test_lossless_files_become_png_with_one_hash(name):
    example = converted(made(name))
    assert example.measures.stored_format == "png"
    assert np.array_equal(opened(example.features["image"]), PIXELS)
    assert content(example) == content(converted(made("png")))
    assert example.measures.sums == tuple(PIXELS.sum(axis=(0, 1)))
    assert example.measures.squares == tuple((PIXELS.astype(int) ** 2).sum(axis=(0, 1)))


@pytest.mark.parametrize("name", OTHERS)
def test_other_files_keep_their_picture_despite_trailing_junk(name):
    for data in (made(name), made(name) + b"junk\xff\xd9" * 9):
        example = converted(data)
        assert example.measures.stored_format == ("png" if "gif" in name else "jpeg")
        assert psnr_db(opened(example.features["image"]), PIXELS) > 29


@pytest.mark.parametrize("name", LOSSLESS | OTHERS)
def test_a_file_cut_anywhere_is_rejected(name, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    data = made(name)
    for size in [3, 9, 17, 30, *range(50, len(data) - 20, len(data) // 23)]:
        assert isinstance(outcomes(data[:size])[-1], Skipped), f"{size} of {len(data)} bytes"
    assert "cut short" in reason(data[: len(data) * 3 // 4])


@pytest.mark.parametrize("name", LOSSLESS | OTHERS)
def test_scrambled_bytes_never_raise(name):
    rng = np.random.default_rng(1)
    for reach in (30, 30, 100, 100, 300, 300, len(made(name)), len(made(name))):
        data = np.frombuffer(made(name), np.uint8).copy()
        data[rng.integers(4, reach, 3)] = rng.integers(0, 256, 3)
        assert outcomes(data.tobytes())


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_cut_jpeg_that_was_given_an_end_marker_is_rejected(mode):
    data = by_pillow(Image.fromarray(scene(200, 200)).convert(mode), "JPEG")
    assert "cut short" in reason(data[: len(data) * 2 // 3] + b"\xff\xd9")


def test_harmless_flaws_of_a_jpeg_are_accepted():
    data, expected = made("jpeg"), opened(made("jpeg"))
    for flawed in (data[:-2], data[:-2] + bytes(40) + data[-2:], data[:20] + bytes(5) + data[20:]):
        assert np.array_equal(decoded(flawed), expected)


def test_a_jpeg_that_needs_no_change_is_kept_without_its_metadata():
    data = by_pillow(PIXELS, "JPEG", orientation=1, comment=b"private", quality=70) + b"private"
    kept = converted(data).features["image"]
    assert np.array_equal(opened(kept), opened(data))
    assert b"private" not in kept and b"Exif" not in kept
    assert len(converted(data, image(quality=20)).features["image"]) < len(kept)
    assert content(converted(data)) == content(converted(by_pillow(opened(data))))


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_every_orientation_is_turned_upright(file_format):
    for orientation in range(1, 9):
        tagged = Image.open(io.BytesIO(by_pillow(PIXELS, "PNG", orientation)))
        expected = np.asarray(ImageOps.exif_transpose(tagged))
        data = (
            by_pillow(PIXELS, file_format, orientation, quality=95)
            if file_format != "TIFF"
            else by_pillow(PIXELS, "TIFF", orientation)
        )
        assert psnr_db(decoded(data), expected) > 29, orientation


def test_deep_and_floating_point_grey_is_scaled_not_clipped():
    grey = PIXELS[..., 0]
    for data in (
        by_pillow(grey.astype(np.uint16) * 257, "PNG"),
        by_pillow(grey.astype(np.uint16) * 257, "TIFF"),
        by_pillow(grey.astype(np.uint16) * 257, "PPM"),
        by_pillow(grey.astype(np.float32) / 255, "TIFF"),
        by_pillow(grey.astype(np.int32), "TIFF"),
        by_pillow(np.dstack([grey] * 3)),
    ):
        assert np.array_equal(decoded(data, channels=1)[..., 0], grey)
        assert content(converted(data)) == content(converted(by_pillow(grey)))
    assert "no known scale" in reason(by_pillow(grey.astype(np.float32) * 40, "TIFF"))


def test_floating_point_colour_tiff_is_read():
    data = cv2.imencode(".tif", PIXELS[..., ::-1].astype(np.float32) / 255, [259, 1])[1].tobytes()
    assert np.array_equal(decoded(data), PIXELS)


def test_a_bmp_with_any_bit_fields_is_read():
    words = (PIXELS.astype("<u4") << [0, 24, 8]).sum(axis=2).astype("<u4")
    header = struct.pack(
        "<2sI4xIIiiHHI20x3I", b"BM", 0, 66, 40, 64, 48, 1, 32, 3, 255, 255 << 24, 255 << 8
    )
    assert np.array_equal(decoded(header + words[::-1].tobytes()), PIXELS)


@pytest.mark.parametrize("file_format", ["PNG", "JPEG", "TIFF"])
def test_a_colour_profile_is_applied_unless_it_is_srgb_or_broken(file_format):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    plain = decoded(by_pillow(PIXELS, file_format))
    for profile in (srgb, b"not a profile"):
        assert np.array_equal(decoded(by_pillow(PIXELS, file_format, icc_profile=profile)), plain)
    stored = converted(by_pillow(PIXELS, file_format, icc_profile=swapped)).features["image"]
    assert psnr_db(opened(stored), plain[..., ::-1]) > 29


def test_shrinking_averages_and_never_enlarges():
    checks = (np.indices((190, 380)).sum(axis=0) % 2 * 255).astype(np.uint8)
    small = decoded(by_pillow(checks), short_side_px=50)
    assert small.shape == (50, 100, 3) and small.std() < 8
    assert decoded(made("png")).shape == PIXELS.shape


def area_weights(before, after):
    edges = np.arange(after + 1)[:, None] * before / after
    return np.diff(np.clip(edges - np.arange(before), 0, 1), axis=0) * after / before


def test_each_shrunk_pixel_is_the_average_of_the_area_under_it():
    rng = np.random.default_rng(0)
    sizes = [((375, 500), (256, 341)), ((100, 150), (80, 120)), ((64, 90), (64, 46))]
    sizes += [((3, 2000), (2, 1999)), ((2, 2), (1, 2)), ((300, 400), (70, 390))]
    for _ in range(200):
        before = rng.integers(1, 120, 2)
        sizes.append((before, np.ceil(before * rng.uniform(0.4, 1, 2)).astype(int)))
    for before, after in sizes:
        pixels = rng.integers(0, 256, before, np.uint8)
        picture = Picture(pixels, pixels.shape, lossy=False)
        size_px = tuple(map(int, after))
        shrunk = scale_picture(picture, Geometry(pixels.shape, pixels.shape, size_px, size_px))
        exact = area_weights(before[0], after[0]) @ pixels @ area_weights(before[1], after[1]).T
        assert np.abs(shrunk - exact).max() < 1.5, (before, after)


@pytest.mark.parametrize("size", [(24, 24), (100, 50), (30, 90)])
@pytest.mark.parametrize("fit", ["crop", "pad", "stretch"])
def test_fits_agree_with_pillow(fit, size):
    resize = {"crop": ImageOps.fit, "pad": ImageOps.pad, "stretch": Image.Image.resize}[fit]
    expected = np.asarray(resize(Image.fromarray(PIXELS), size[::-1]))
    assert psnr_db(decoded(made("png"), size_px=size, fit=fit), expected) > 27


def test_a_thin_strip_fits_any_size():
    for fit in ("crop", "pad", "stretch"):
        strip = by_pillow(np.zeros((1, 70000), np.uint8))
        assert decoded(strip, size_px=(224, 224), fit=fit).shape == (224, 224, 3)


@pytest.mark.parametrize(
    ("size", "orientation"), [((1441, 1609), 1), ((733, 905), 6), ((401, 363), 3)]
)
def test_a_reduced_decode_stays_within_40_db_of_a_full_one(size, orientation, tmp_path):
    texture = np.random.default_rng(0).integers(0, 256, (25, 30, 3), np.uint8)
    path = tmp_path / "large.jpg"
    path.write_bytes(by_pillow(cv2.resize(texture, size[::-1]), "JPEG", orientation, quality=92))
    assert (
        psnr_db(decoded(path, short_side_px=64), decoded(path.read_bytes(), short_side_px=64)) > 40
    )
    reduced, full = (converted(file, image(short_side_px=64)) for file in (path, path.read_bytes()))
    assert reduced.measures.reduced and not full.measures.reduced
    assert exact_hash(Input("", str(path))) == content(full)


def test_too_many_pixels_are_refused_from_the_header():
    header = b"IHDR" + struct.pack(">II", 20000, 20000) + made("png")[24:29]
    png = made("png")[:12] + header + struct.pack(">I", zlib.crc32(header)) + made("png")[33:]
    at = made("jpeg").index(b"\xff\xc0") + 5
    jpeg = made("jpeg")[:at] + struct.pack(">HH", 20000, 20000) + made("jpeg")[at + 4 :]
    bmp = made("bmp")[:18] + struct.pack("<II", 13000, 13000) + made("bmp")[26:]
    for data in (png, jpeg, bmp, b"P5 60000 60000 255\n"):
        assert reason(data).startswith("too large")


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("encoding", ["jpeg", "png", "raw"])
def test_stored_images_decode_and_encode_again(encoding, channels):
    recipe = image(encoding=encoding, channels=channels)
    expected = np.atleast_3d(Image.fromarray(PIXELS).convert("RGB" if channels == 3 else "L"))
    features = converted(made("png"), recipe).features
    (pixels, mask), stored_format = decode_image(features, recipe), format_of(features, recipe)
    assert (mask, stored_format) == (None, encoding)
    mirrored = encode_image(pixels[:, ::-1], pixels[..., 0], stored_format, recipe)
    again, mask = decode_image(mirrored, recipe)
    assert psnr_db(again, expected[:, ::-1]) > 29 and np.array_equal(mask, pixels[..., 0])


def test_halved_and_recompressed_flowers_look_alike_and_others_do_not(shared_data):
    paths = sorted((shared_data / "flowers").glob("*/*.jpg"))[::3]
    phashes, found = [], 0
    for path in paths:
        photo = Image.open(path)
        phashes.append(converted(path).measures.phash)
        for copy in (by_pillow(photo.reduce(2), "JPEG"), by_pillow(photo, "JPEG", quality=40)):
            found += (converted(copy).measures.phash ^ phashes[-1]).bit_count() <= 4
    assert found >= 0.97 * 2 * len(paths)
    distinct = set(phashes)
    assert len(distinct) >= len(paths) - 1
    assert min((a ^ b).bit_count() for a in distinct for b in distinct if a != b) > 4


def test_a_plain_picture_looks_like_nothing():
    ramp = np.tile(np.arange(200, dtype=np.uint8), (100, 1))
    for pixels in (ramp, np.full((50, 50), 9, np.uint8)):
        assert converted(by_pillow(pixels)).measures.phash == 0


def test_fine_texture_is_decoded_at_a_larger_scale(tmp_path):
    texture = np.random.default_rng(0).integers(0, 2, (250, 330), np.uint8) * 255
    path = tmp_path / "gravel.jpg"
    path.write_bytes(by_pillow(cv2.resize(texture, (1000, 750)), "JPEG", quality=92))
    reduced, full = (decoded(file, short_side_px=64) for file in (path, path.read_bytes()))
    assert psnr_db(reduced, full) > 40


def test_real_photos_stay_within_40_db_where_the_headroom_is_least(shared_data):
    for path in sorted((shared_data / "flowers").glob("*/*.jpg"))[::2]:
        for reduction in (2, 4):
            side = int(min(Image.open(path).size) / reduction / 2.8)
            reduced, full = (decoded(f, short_side_px=side) for f in (path, path.read_bytes()))
            assert np.mean((reduced.astype(float) - full) ** 2) < 255**2 / 10**4, path
