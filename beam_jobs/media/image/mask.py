"""From a mask file to class ids. Its values are names, so none is ever scaled or blended."""

import re
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from beam_jobs.errors import BuildError, Rejected
from beam_jobs.media.image import png
from beam_jobs.media.image.blended import nearest_ids
from beam_jobs.media.image.decoders import as_in_file, is_lossy, loaded
from beam_jobs.media.image.deep import array_of_ids
from beam_jobs.media.image.picture import turn_upright, upright_size
from beam_jobs.media.image.stored import mask_bits
from beam_jobs.media.limits import check_image_file
from beam_jobs.media.sniff import KIND_OF_FORMAT, NPY_START, sniff_format
from beam_jobs.model import Input
from beam_jobs.recipe import Recipe

_PNM_TOP = re.compile(rb"P[2356](?:(?:\s|#[^\r\n]*[\r\n])++(\d++)){3}")
_SHOWN = 5

# For each value in a file, the keys of `mask.values` that may stand for it, the closest first.
_Names = dict[int, tuple[str, ...]]


class Mask(NamedTuple):
    ids: np.ndarray
    """Upright, [h, w]."""
    moved: int
    """How many pixels took the nearest of `mask.values`."""
    is_guessed: bool
    """It was turned like its image, although it would fit unturned too."""


def read_mask(item: Input, image_px: tuple[int, int], orientation: int, recipe: Recipe) -> Mask:
    """For an image whose file has this size and orientation.

    Raises:
        Rejected: The mask is missing, damaged, of another size, or holds an unknown value.
        BuildError: It holds 255, which may mean a class or no class, and the recipe does not say.
    """
    path = item.mask_path or ""
    try:
        data = read_beside(item.open_mask, "columns.mask")
        values, names, own_orientation, lossy = _decode(data, recipe)
        ids, moved = _to_ids(values, names, lossy, path, recipe)
    except Rejected as error:
        raise Rejected(f"its mask {path}: {error}") from None
    # A mask without an orientation of its own lies as its image's file does, if it can.
    said, (height, width) = recipe.mask.orientation, upright_size(image_px, orientation)
    follows_image = own_orientation == 1 and ids.shape == image_px and said != "upright"
    is_guessed = follows_image and orientation != 1 and not said and image_px == (height, width)
    ids = turn_upright(ids, orientation if follows_image else own_orientation)
    if ids.shape != (height, width):
        raise Rejected(
            f"its mask {path}: size mismatch: it is {ids.shape[1]} x {ids.shape[0]} pixels, "
            f"and the image is {width} x {height}"
        )
    return Mask(ids, moved, is_guessed)


def count_values(values: np.ndarray) -> tuple[list[int], list[int]]:
    """The values that occur, ascending, and how often. Masks have long runs, so it counts those."""
    flat = values.ravel()
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    found, which = np.unique(flat[starts], return_inverse=True)
    counts = np.bincount(which, np.diff(starts, append=len(flat)))
    return found.tolist(), counts.astype(np.int64).tolist()


def read_beside(open_file: Callable[[], BinaryIO], key: str) -> bytes:
    """The bytes of a mask or a pair, which the recipe's `key` names."""
    try:
        with open_file() as file:
            check_image_file(file.seek(0, 2))
            file.seek(0)
            return file.read()
    except FileNotFoundError:
        raise Rejected(f"missing: no such file. Check {key}") from None
    except OSError as error:
        raise Rejected(f"cannot be read: {error.strerror or error}") from None


def _decode(data: bytes, recipe: Recipe) -> tuple[np.ndarray, _Names, int, bool]:
    if data.startswith(NPY_START):
        values = array_of_ids(data)
        return values, {value: (str(value),) for value in count_values(values)[0]}, 1, False
    file_format = sniff_format(data)
    if KIND_OF_FORMAT.get(file_format) != "image":
        raise Rejected("not an image in any known format" if data else "empty: it has no bytes")
    if file_format == "png":
        data, _ = png.strip(data)
    with loaded(data, file_format) as (image, orientation):
        if (lossy := is_lossy(image, data, file_format)) and not recipe.mask.values:
            raise Rejected(
                f"lossy {file_format} has altered its values. Save masks as PNG, or list the true "
                "ones, as in mask.values = { 0 = 0, 255 = 1 }, and each pixel takes the nearest"
            )
        values, names = _values(image, data, file_format)
        if image.mode in ("P", "PA"):
            names = _as_greys(names, recipe.mask.values or {}) or names
    return as_in_file(values, file_format, orientation), names, orientation, lossy


def _values(image: Any, data: bytes, file_format: str) -> tuple[np.ndarray, _Names]:
    """The numbers that the file holds. A colour is packed into one."""
    if image.mode == "1":
        values = np.asarray(image.convert("L")) & 1
        return values, _named(values, {0: ("0", "#000000"), 1: ("1", "255", "#ffffff")})
    if image.mode in ("P", "PA"):
        values = np.asarray(image.getchannel(0))
        palette = bytes(image.getpalette("RGB") or ()).ljust(768, b"\0")
        colours: _Names = {
            at: (str(at), "#" + palette[3 * at : 3 * at + 3].hex()) for at in range(256)
        }
        return values, _named(values, colours)
    if image.mode not in ("L", "LA", "RGB", "RGBA", "F") and image.mode[0] != "I":
        raise Rejected(f"unsupported: a mask is grey, palette or RGB, and this is {image.mode}")

    # Pillow keeps only the high byte of a deep colour PNG, and stretches shallow values.
    deep = file_format == "png" and data[24] == 16 and image.mode[0] != "I"
    values = png.decode_stored(data) if deep else np.asarray(image)
    top = _top_value(image, data, file_format)
    if top > 255 and not deep and values.dtype == np.uint8:
        raise Rejected(f"unsupported: 16-bit colour in {file_format}. Save masks as grey PNG")
    shown_top = 255 if top <= 255 else 65535
    if top != shown_top:
        values = np.rint(values * (top / shown_top)).astype(values.dtype)
    if values.ndim == 3:
        values, coloured = _merge_channels(values)
        if coloured:
            return values, {value: _colour_names(value) for value in count_values(values)[0]}
    if values.dtype.kind == "f" and not np.array_equal(values, np.rint(values)):
        raise Rejected("holds fractions or NaN, which are not class ids")
    if values.dtype != np.uint8:
        values = values.clip(np.int32(-(1 << 30)), np.int32(1 << 30)).astype(np.int32)
    return values, {value: _grey_names(value, top) for value in count_values(values)[0]}


def _as_greys(names: _Names, mapping: Mapping[str, int]) -> _Names | None:
    """A palette's grey levels, where the recipe speaks of those and not of its indices.

    GIF writers and PNG optimisers turn a grey mask into a palette, in any order. A recipe that is
    about indices has the key 1, and covers them all.
    """
    greys: _Names = {}
    for index, (_, colour) in names.items():
        level = str(int(colour[1:3], 16))
        if colour[1:] != colour[1:3] * 3 or level not in mapping:
            return None
        greys[index] = (level, colour)
    return None if "1" in mapping and all(str(index) in mapping for index in names) else greys


def _named(values: np.ndarray, names: _Names) -> _Names:
    return {value: names[value] for value in count_values(values)[0]}


def _grey_names(value: int, top: int) -> tuple[str, ...]:
    shown = round(value * 255 / top) if top < 255 else value
    return str(value), str(shown), "#" + f"{shown:02x}" * 3


def _colour_names(value: int) -> tuple[str, ...]:
    grey = (str(value & 255),) if value == (value & 255) * 0x010101 else ()
    return f"#{value:06x}", *grey


def _top_value(image: Any, data: bytes, file_format: str) -> int:
    if file_format == "png":
        return (1 << data[24]) - 1
    if file_format == "pnm" and (header := _PNM_TOP.match(data)):
        return int(header[1])
    bits = getattr(image, "tag_v2", {}).get(258, (8,))[0]
    return (1 << bits) - 1 if bits <= 8 else 65535


def _merge_channels(values: np.ndarray) -> tuple[np.ndarray, bool]:
    """One number for each pixel, and whether those are colours and not greys."""
    if values.shape[2] in (2, 4):
        values, alpha = values[..., :-1], values[..., -1]
        if alpha.min() != alpha.max() and (values == values[0, 0]).all():
            raise Rejected("its shapes are drawn in transparency alone. Save them as grey values")
    if (values == values[..., :1]).all():
        return np.ascontiguousarray(values[..., 0]), False
    red, green, blue = (
        (values[..., at] >> 8 * (values.itemsize - 1)).astype(np.int32) for at in range(3)
    )
    return red << 16 | green << 8 | blue, True


def _to_ids(
    values: np.ndarray, names: _Names, lossy: bool, path: str, recipe: Recipe
) -> tuple[np.ndarray, int]:
    mapping = {key.lower(): value for key, value in (recipe.mask.values or {}).items()}
    ids = {value: _find_id(keys, mapping, recipe) for value, keys in names.items()}
    moved = 0
    if mapping and None in ids.values() and (lossy or ids.get(255, 0) is not None):
        colours = [next((key for key in keys if key[0] == "#"), "") for keys in names.values()]
        ignored = {} if (index := recipe.mask.ignore_index) is None else {str(index): index}
        if nearest := nearest_ids(values, ids, colours, ignored | mapping, lossy):
            ids, moved = nearest
    unknown = [names[value][0] for value, found in ids.items() if found is None]
    if "255" in unknown:
        raise BuildError(
            f"{path}: this mask holds the value 255, and the recipe does not say what it means. "
            "If it marks pixels without a class, set mask.ignore_index = 255. If it is a class, "
            "give its id, as in mask.values = { 0 = 0, 255 = 1 }."
        )
    if unknown:
        shown = ", ".join(unknown[:_SHOWN])
        more = f" and {len(unknown) - _SHOWN:,} more" if len(unknown) > _SHOWN else ""
        raise Rejected(f"unknown value {shown}{more}. {_remedy(unknown[0], recipe)}")
    dtype = f"u{mask_bits(recipe) // 8}"
    if all(value == found for value, found in ids.items()):
        return values.astype(dtype, copy=False), moved
    if values.dtype == np.uint8:
        table = np.zeros(256, dtype)
        table[list(ids)] = list(ids.values())
        return table[values], moved
    return np.array(list(ids.values()), dtype)[np.searchsorted(list(ids), values)], moved


def _find_id(keys: tuple[str, ...], mapping: dict[str, int], recipe: Recipe) -> int | None:
    for key in keys:
        if key in mapping:
            return mapping[key]
    if not keys[0].isdigit():
        return None
    value, classes = int(keys[0]), recipe.source.classes
    if value == recipe.mask.ignore_index:
        return value
    if mapping or (value == 255 and not classes):
        return None
    return value if value < (len(classes) if classes else 1 << mask_bits(recipe)) else None


def _remedy(name: str, recipe: Recipe) -> str:
    if recipe.mask.values:
        return "Add it to mask.values"
    if name.startswith("#"):
        return f'Give each colour its class id, as in mask.values = {{ "{name}" = 1 }}'
    if recipe.source.classes:
        last = len(recipe.source.classes) - 1
        return (
            f"source.classes names 0 to {last}. Add to it, or set mask.ignore_index or mask.values"
        )
    return (
        "For ids outside 0 to 254, set source.classes or mask.values, or mask.ignore_index = 65535"
    )
