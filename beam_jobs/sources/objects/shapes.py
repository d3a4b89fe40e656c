"""From the numbers and pictures of annotation files to boxes and outlines."""

import cmath
import io
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from beam_jobs.annotations import Rle
from beam_jobs.errors import Rejected
from beam_jobs.sources.names import composed, quoted

if TYPE_CHECKING:
    import numpy as np


def numbers(values: Any, what: str) -> tuple[float, ...]:
    """Finite ones, from a list of numbers or of their text."""
    try:
        found = tuple(map(float, values))
        if math.isfinite(sum(found)) and not isinstance(values, str | dict):
            return found
    except (TypeError, ValueError, OverflowError):
        pass
    raise Rejected(f"{what} must be numbers, and is {quoted(values)}")


def class_name(value: Any) -> str:
    return "" if value is None else composed(str(value)).replace("\0", "").strip()


def stated_size(height: Any, width: Any) -> tuple[int, int] | None:
    """Tools write 0, or nothing, where they do not know it."""
    sides = numbers([height or 0, width or 0], "the image's height and width")
    return (round(sides[0]), round(sides[1])) if min(sides) > 0 else None


def bounds(polygons: Iterable[Sequence[float]]) -> tuple[float, float, float, float]:
    points = [value for polygon in polygons for value in polygon]
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def turned(box: Sequence[float], degrees: float) -> tuple[float, ...]:
    """The polygon of a box that CVAT has turned clockwise about its centre."""
    left, top, right, bottom = box
    centre, turn = complex(left + right, top + bottom) / 2, cmath.rect(1, math.radians(degrees))
    corners = (left, top), (right, top), (right, bottom), (left, bottom)
    points = (centre + (complex(*corner) - centre) * turn for corner in corners)
    return tuple(round(value, 6) for point in points for value in (point.real, point.imag))


def rle_of(mask: "np.ndarray") -> Rle:
    from readers.format.instances import encode_runs

    runs = encode_runs(mask.ravel("F") != 0)
    return Rle((mask.shape[0], mask.shape[1]), tuple(runs.tolist()))


def numbers_in_png(data: bytes) -> "np.ndarray":
    """[height, width]: its grey levels, or its places in the palette."""
    import numpy as np

    if (values := np.asarray(_png(data))).ndim != 2:
        raise Rejected("a mask of numbers must be grey or have a palette, and this has colours")
    return values


def rle_of_png(
    data: bytes, size_px: tuple[int, int] | None = None, corner: tuple[int, int] = (0, 0)
) -> Rle:
    """With `size_px`, the PNG is the piece of so large a mask whose left and top are `corner`."""
    import numpy as np
    from PIL import Image

    piece = _png(data).getchannel(0).convert("L")
    if size_px and size_px[0] * size_px[1] > (Image.MAX_IMAGE_PIXELS or math.inf):
        raise Rejected(f"a mask of {size_px[1]} x {size_px[0]} pixels is too large")
    whole = Image.new("L", size_px[::-1] if size_px else piece.size)
    whole.paste(piece, corner)
    return rle_of(np.asarray(whole))


def _png(data: bytes) -> Any:
    from PIL import Image

    try:
        (image := Image.open(io.BytesIO(data), formats=["PNG"])).load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise Rejected(f"a mask cannot be read as a PNG ({type(error).__name__})") from None
    return image
