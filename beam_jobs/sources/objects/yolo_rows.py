"""The rows of a YOLO label file: a class, then a box, a box with keypoints, or a polygon."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from beam_jobs.annotations import Instance, Objects
from beam_jobs.errors import Rejected
from beam_jobs.sources.names import quoted
from beam_jobs.sources.objects.shapes import bounds, numbers

FIRST_ROW = re.compile(r"\s*\d+(?:\.0*(?:e\+0+)?)?(?:[ \t]+-?[\d.][\d.,e+-]*){4}", re.IGNORECASE)

_MAX_UNNAMED_ID = 99_999


@dataclass(frozen=True)
class RowForm:
    names: Mapping[int, str]
    """Empty where the ids are the only names."""
    keypoint_count: int
    keypoint_width: int
    with_keypoints: bool
    with_outlines: bool

    def objects(self, text: str) -> Objects:
        rows = enumerate(map(str.split, text.split("\n")), 1)
        instances = (self._instance(cells, f"line {number}") for number, cells in rows if cells)
        return Objects(tuple(instances), is_relative=True)

    def _instance(self, cells: list[str], place: str) -> Instance:
        try:
            id_, *values = numbers(cells, place)
        except Rejected:
            raise Rejected(
                f"{place} must be numbers, with spaces between them and decimal points, and is "
                f"{quoted(' '.join(cells))}"
            ) from None
        label, count = self._label(id_, place), len(values)
        pose_count = 4 + self.keypoint_count * self.keypoint_width
        if count in (4, pose_count):
            x, y, width, height = values[:4]
            box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            return Instance(label, box, False, self._keypoints(values[4:]), (), place)
        if self.keypoint_count:
            raise Rejected(f"{place} has {count + 1} numbers, and kpt_shape makes {pose_count + 1}")
        if count < 6 or count % 2:
            raise Rejected(
                f"{place} has {count + 1} numbers. After its class, a box has 4, and a polygon 6, "
                "8 or more. Keypoints need kpt_shape in the YAML"
            )
        outline = (tuple(values),) if self.with_outlines else ()
        return Instance(label, bounds([values]), False, (), outline, place)

    def _label(self, id_: float, place: str) -> str:
        is_known = id_ in self.names if self.names else 0 <= id_ <= _MAX_UNNAMED_ID
        if not (is_known and id_.is_integer()):
            known = (
                f"The names are for {min(self.names)} to {max(self.names)}" if self.names else ""
            )
            raise Rejected(f"{place} has the unknown class id {id_:g}. {known}".rstrip(". "))
        return self.names.get(int(id_)) or str(int(id_))

    def _keypoints(self, values: list[float]) -> tuple[float, ...]:
        if not self.with_keypoints:
            return ()
        if self.keypoint_width == 3:
            return tuple(values)
        # With no visibility, an unlabelled point is written as zeros or below.
        pairs = zip(values[::2], values[1::2], strict=True)
        each = ((x, y, 2.0) if min(x, y) >= 0 and x + y else (0.0, 0.0, 0.0) for x, y in pairs)
        return tuple(value for triple in each for value in triple)
