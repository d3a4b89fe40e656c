"""What a source says is in a file, and where: the objects of an image, the events of a recording.

Values are as the source gives them. They are checked where the file is decoded.
"""

from typing import NamedTuple

# How a correction ends whose cause is the recipe, and not the annotation.
CUT_OFF = "has less than boxes.min_visible left in image.size_px"
UNUSED = "no example has enough of it"


class Rle(NamedTuple):
    """A mask as COCO writes it: runs down the columns, starting with a run of zeros."""

    size_px: tuple[int, int]
    """Height and width."""
    counts: str | tuple[int, ...]
    """The runs' lengths, or COCO's compressed text of them."""


class Instance(NamedTuple):
    """One object. The first pixel spans (0, 0) to (1, 1)."""

    label: str
    box: tuple[float, float, float, float]
    """Left, top, right, bottom."""
    is_crowd: bool = False
    """It is no ordinary object, and scores ignore it: a COCO crowd, or one VOC calls difficult."""
    keypoints: tuple[float, ...] = ()
    """x, y and visibility (0 unlabelled, 1 hidden, 2 visible) of each, or none."""
    outline: tuple[tuple[float, ...], ...] | Rle = ()
    """Polygons, each as x, y, x, y and so on; or a mask."""
    place: str = ""
    """For messages: "line 3", "annotation 1768"."""


class Objects(NamedTuple):
    """All those of one image. With none it is a background."""

    instances: tuple[Instance, ...]
    is_relative: bool = False
    """Coordinates are shares of the upright picture's sides, and not pixels."""
    size_px: tuple[int, int] | None = None
    """The height and width of the picture that they were drawn on, where the source states it."""


class Event(NamedTuple):
    """Times count from the start of the file. A point has equal ones."""

    label: str
    start_s: float
    end_s: float
    place: str = ""
    """For messages: "owl.txt, line 3"."""
