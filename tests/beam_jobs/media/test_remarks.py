"""Files that are easily stored wrongly: each is stored rightly, or the user is told."""

import io
import struct

import av
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw

from beam_jobs import Recipe
from beam_jobs.media.audio.stored import decode_audio
from beam_jobs.media.image.stored import decode_image
from beam_jobs.model import Remark
from tests.beam_jobs.media.making import (
    by_ffmpeg,
    by_libsndfile,
    by_pillow,
    converted,
    opened,
    reason,
    scene,
    tones,
)
from tests.building import quick_build
from tests.files import manifest_of

SCENE = scene()
TWELVE_BITS = np.round(SCENE / 255 * 4095).astype(np.uint16)


def heard(file):
    example = converted(file)
    return decode_audio(example.features, Recipe()), Remark(example.measures.remarks)


def seen(file, **image):
    example = converted(file, recipe := Recipe(image=image))
    return decode_image(example.features, recipe)[0], Remark(example.measures.remarks)


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def told(tmp_path, files, recipe=None):
    """The notices of a build of these files, by topic."""
    for name, data in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(data)
    quick_build(
        tmp_path / "in", tmp_path / "out", {"split": {"validation": 0, "test": 0}} | (recipe or {})
    )
    notices = manifest_of(tmp_path / "out")["notices"]
    return {notice["topic"]: f"{notice['level']}: {notice['message']}" for notice in notices}


@pytest.mark.parametrize("container", ["WAV", "AIFF", "CAF"])
@pytest.mark.parametrize("level", [1, 0.0005])
def test_floats_on_the_scale_of_integers_are_scaled_down(container, level):
    whole = np.rint(tones() * level)
    samples, remarks = heard(by_libsndfile(whole, 16000, container, "FLOAT"))
    assert np.array_equal(samples * 32768, whole) and remarks == Remark.rescaled


def test_other_floats_beyond_full_scale_are_not_taken_for_those():
    spiked = tones() / 32768
    spiked[9] = 20_000
    samples, remarks = heard(by_libsndfile(spiked, subtype="FLOAT"))
    assert np.array_equal(samples[10:], spiked[10:]) and not remarks
    assert heard(by_libsndfile(tones() / 4000, subtype="FLOAT"))[1] == Remark.overloud
    assert "32,768" in reason(by_libsndfile(tones() * 65536.0, subtype="FLOAT"))


@pytest.mark.parametrize("rate_hz", [16000, 44100])
def test_channels_in_opposite_phase_do_not_cancel(rate_hz):
    one = tones(rate_hz=rate_hz)
    samples, remarks = heard(by_libsndfile(one * np.int16([1, -1]), rate_hz))
    np.testing.assert_allclose(samples, heard(by_libsndfile(one, rate_hz))[0], atol=1e-4)
    assert remarks == Remark.opposite_phase
    assert not heard(by_libsndfile(tones(rate_hz=rate_hz, channels=2), rate_hz))[1]


@pytest.mark.parametrize("excess", [8, 36, 44])
def test_a_wav_that_counts_its_header_as_data_is_whole(excess):
    file = bytearray(by_libsndfile(tones()))
    struct.pack_into("<I", file, 40, 32000 + excess)
    samples, remarks = heard(bytes(file))
    assert np.array_equal(samples * 32768, tones()) and remarks == Remark.short_end
    assert reason(bytes(file[:-500])).startswith("cut short")


def test_an_mp3_keeps_its_whole_frames_unless_it_states_more():
    plain = by_ffmpeg(tones(3), 16000, "mp3", "libmp3lame", options={"write_xing": "0"})
    whole, (samples, remarks) = heard(plain)[0], heard(plain[:-20])
    assert np.array_equal(samples, whole[:-576]) and remarks == Remark.short_end
    stating = by_ffmpeg(tones(3), 16000, "mp3", "libmp3lame")
    assert heard(stating[:-20])[1] == Remark.short_end
    assert reason(stating[:-901]).startswith("cut short")


def test_a_video_is_not_silently_taken_for_a_recording(tmp_path):
    with av.open(file := io.BytesIO(), "w", "mp4") as output:
        video, audio = output.add_stream("mpeg4", 5), output.add_stream("aac", 16000, layout="mono")
        video.height, video.width = SCENE.shape[:2]
        output.mux([*video.encode(av.VideoFrame.from_ndarray(SCENE)), *video.encode(None)])
        frame = av.AudioFrame.from_ndarray(tones().T, "s16", "mono")
        frame.sample_rate, frame.pts = 16000, 0
        output.mux([*audio.encode(frame), *audio.encode(None)])
    files = {"a.mp4": file.getvalue(), "b.m4a": by_ffmpeg(tones(2), 16000, "mp4", "aac")}
    assert told(tmp_path, files)["video"].startswith("warning: The source is a video for 1 of 2")
    assert "video" not in told(tmp_path, files, {"source": {"kind": "audio"}})


def test_dicom_among_photos_is_not_silently_ignored(tmp_path):
    notices = told(tmp_path, {"a.png": by_pillow(SCENE), "b": bytes(128) + b"DICM"})
    assert notices["unread_format"].startswith("warning") and "DICOM" in notices["unread_format"]


def deep_png(values):
    import cv2

    return cv2.imencode(".png", values[..., ::-1])[1].tobytes()


@pytest.mark.parametrize("save", [deep_png, tiff])
@pytest.mark.parametrize("channels", [1, 3])
def test_few_bits_in_a_deep_file_need_their_range(tmp_path, save, channels):
    file = save(TWELVE_BITS[..., :channels])
    assert "[0, 4095]" in told(tmp_path, {"a.png": file})["narrow"]
    pixels, remarks = seen(file, range=[0, 4095], channels=channels)
    assert np.array_equal(pixels, SCENE[..., :channels]) and not remarks
    assert seen(file, range=[0, 255])[1] == Remark.out_of_range
    assert not seen(save(SCENE[..., :channels] * np.uint16(257)))[1]


def test_a_range_takes_signed_values_and_leaves_8_bit_files_alone():
    signed = tiff(SCENE[..., 0] * np.int16(8) - 1000)
    assert "image.range" in reason(signed)
    assert np.array_equal(seen(signed, range=[-1000, 1040])[0][..., 0], SCENE[..., 0])
    assert np.array_equal(seen(by_pillow(SCENE), range=[0, 4095])[0], SCENE)


@pytest.mark.parametrize("file_format", ["TIFF", "PNG"])
def test_a_fourth_channel_of_data_is_not_silently_transparency(file_format):
    file = by_pillow(np.dstack([SCENE, scene(seed=1)[..., 0]]), file_format)
    assert seen(file)[1] == Remark.fourth_channel
    pixels, remarks = seen(file, bands=[0, 1, 2])
    assert np.array_equal(pixels, SCENE) and not remarks
    cut_out = np.dstack([SCENE, (SCENE[..., 0] > 99) * np.uint8(255)])
    assert seen(by_pillow(cut_out, file_format))[1] == Remark.transparent


@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"tile": (16, 16)}])
@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("count", [3, 4, 13])
def test_planar_and_many_band_tiffs_are_read(count, planar, options):
    bands = np.dstack([scene(seed=seed) for seed in range(5)])[..., :count]
    values = (bands if planar == "contig" else bands.transpose(2, 0, 1)) * np.uint16(257)
    file = tiff(values, photometric="minisblack", planarconfig=planar, **options)
    pixels, remarks = seen(file)
    assert np.array_equal(pixels, bands[..., :3]) and remarks == Remark.more_bands * (count > 3)
    assert np.array_equal(seen(file, bands=[count - 1, 1, 0])[0], bands[..., [-1, 1, 0]])
    assert f"only the bands 0 to {count - 1}" in reason(file, Recipe(image={"bands": [13]}))
    assert "cut short" in reason(file[: len(file) // 2])


def test_further_pages_are_told_of_and_can_be_chosen(tmp_path):
    first, *others = map(Image.fromarray, SCENE.transpose(2, 0, 1))
    file = by_pillow(first, "TIFF", save_all=True, append_images=others)
    assert told(tmp_path, {"a.tif": file})["more_pages"].startswith("warning")
    assert np.array_equal(seen(file, bands=[0, 1, 2])[0], SCENE)
    for animated in ("GIF", "PNG", "WEBP"):
        file = by_pillow(first, animated, save_all=True, append_images=others)
        assert Remark.more_pages in seen(file)[1]


def disc(colour=255, smooth=1):
    image = Image.new("L" if colour == 255 else "RGB", (64 * smooth, 48 * smooth))
    ImageDraw.Draw(image).ellipse([side * smooth for side in (10, 8, 44, 40)], colour)
    return image.reduce(smooth)


def masked(tmp_path, mask, image=None, **keys):
    (tmp_path / "mask").write_bytes(mask)
    recipe = Recipe(columns={"mask": "m"}, mask=keys)
    return image or by_pillow(SCENE), recipe, {"mask_path": str(tmp_path / "mask")}


@pytest.mark.parametrize(("file_format", "smooth"), [("JPEG", 1), ("PNG", 4), ("PNG", 2)])
@pytest.mark.parametrize(("colour", "key"), [(255, "255"), ("#c02000", "#c02000")])
def test_a_blended_mask_takes_the_nearest_values(tmp_path, file_format, smooth, colour, key):
    mask = by_pillow(disc(colour, smooth), file_format)
    image, recipe, fields = masked(tmp_path, mask, values={"0": 0, key: 1})
    example = converted(image, recipe, **fields)
    assert (opened(example.features["mask"]) == (np.asarray(disc()) > 0)).mean() > 0.98
    exact = [[0], [255]] if colour == 255 else [[0, 0, 0], [192, 32, 0]]
    is_exact = (np.atleast_3d(opened(mask))[:, :, None] == exact).all(axis=3).any(axis=2)
    assert example.measures.mask_moved == (~is_exact).sum() > 0


@pytest.mark.parametrize(
    ("file_format", "area", "value"),
    [("JPEG", np.s_[:16, 48:], 128), ("PNG", np.s_[:9, 50:], 10), ("PNG", np.s_[2], 128)],
)
def test_a_class_that_the_recipe_lacks_is_no_blend(tmp_path, file_format, area, value):
    mask = np.array(disc())
    mask[area] = value
    image, recipe, fields = masked(tmp_path, by_pillow(mask, file_format), values={0: 0, 255: 1})
    assert "unknown value" in reason(image, recipe, **fields)


def test_the_pixels_that_moved_are_counted_aloud(tmp_path):
    files = {"img/a.png": by_pillow(SCENE), "masks/a.jpg": by_pillow(disc(), "JPEG")}
    recipe = {"columns": {"mask": "masks/{stem}.jpg"}, "mask": {"values": {0: 0, 255: 1}}}
    moved = np.isin(opened(files["masks/a.jpg"]), (0, 255), invert=True).sum()
    assert f"{moved:,} mask pixels" in told(tmp_path, files, recipe)["mask_moved"]


@pytest.mark.parametrize(("said", "turns"), [(None, 2), ("stored", 2), ("upright", 0)])
def test_a_mask_that_fits_its_photo_both_ways_up_needs_the_key(tmp_path, said, turns):
    mask, photo = np.asarray(disc()) // 255, by_pillow(SCENE, "JPEG", orientation=3)
    image, recipe, fields = masked(tmp_path, by_pillow(mask), photo, orientation=said)
    example = converted(image, recipe, **fields)
    assert np.array_equal(opened(example.features["mask"]), np.rot90(mask, turns))
    assert example.measures.remarks == Remark.mask_turned * (said is None)
