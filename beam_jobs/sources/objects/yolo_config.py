"""A YOLO dataset's YAML: its classes, its keypoints, and where its splits lie."""

import posixpath
import re
from dataclasses import dataclass, field
from typing import Any

from beam_jobs.errors import BuildError
from beam_jobs.sources.finder import is_absolute, join
from beam_jobs.sources.names import as_utf8, is_junk, quoted_list, split_name
from beam_jobs.sources.objects.layout import head_text, tail
from beam_jobs.sources.objects.shapes import class_name
from beam_jobs.sources.parts import Part
from beam_jobs.sources.tables.table import Hints, unreadable
from beam_jobs.sources.tables.text import read_lines

YAML_ENDINGS = (".yaml", ".yml")

_KEY = re.compile(r"""(?:^|[{,\r])[ \t]*["']?(?:names|nc)["']?\s*:""", re.MULTILINE)
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_NULLS = ("", "~", "null", "Null", "NULL", "None")
_USUAL = ("data.yaml", "dataset.yaml")
_MAX_FILES = 50
_MAX_BYTES = 4 << 20
_MAX_COUNT = 100_000


@dataclass
class Config:
    path: str = ""
    base: str = ""
    """Its key `path`."""
    names: dict[int, str] = field(default_factory=dict)
    splits: list[tuple[str, str]] = field(default_factory=list)
    """Each split with a folder or list of its images, as written."""
    keypoint_names: list[str] = field(default_factory=list)
    keypoint_width: int = 0
    """How many numbers a keypoint has."""
    flip: list[int] = field(default_factory=list)

    def locate(self, written: str, part: Part) -> str | None:
        """The paths are often another machine's, so what lies beside the YAML comes first."""
        here, written = posixpath.dirname(self.path), written.replace("\\", "/")
        base = self.base.replace("\\", "/").rstrip("/") or "."
        # Roboflow writes "../train/images" for a folder beside the YAML.
        inside = re.sub(r"^(?:\.\./)+", "", written)
        own = [join(here, inside), join(join(here, base), written)]
        tried = own if part.file is None or base == "." else own[::-1]
        tried += [join(here, f"{tail(base, n)}/{inside}") for n in range(1, base.count("/") + 1)]
        if is_absolute(written) or inside != written:
            tried += [join(here, tail(inside, n)) for n in range(1, inside.count("/") + 1)]
        return next((path for path in tried if part.files.stat(path)), None)


def configs_in(part: Part, names: list[str]) -> list[str]:
    """Of the files of a folder, the YAML files that describe a dataset."""
    names = [name for name in sorted(names) if name.lower().endswith(YAML_ENDINGS)]
    heads = {n: head_text(part, f"{part.root}/{n}") for n in names[:_MAX_FILES] if not is_junk(n)}
    # A model's YAML counts its classes too.
    found = [name for name, head in heads.items() if _KEY.search(head) and "backbone" not in head]
    return [f"{part.root}/{name}" for name in [n for n in found if n in _USUAL] or found]


def find_config(part: Part, names: list[str]) -> str | None:
    found = configs_in(part, names) or [f"{part.root}/{n}" for n in _USUAL if n in names]
    if len(found) > 1:
        several = quoted_list(path.removeprefix(f"{part.root}/") for path in found)
        raise BuildError(
            f"{as_utf8(part.root)} has several YAML files of a dataset: {several}. Give one as "
            "the source."
        )
    return found[0] if found else None


def read_config(path: str, hints: Hints) -> Config:
    import yaml

    if hints.files.file(path, "").size_bytes > _MAX_BYTES:
        raise unreadable(path, f"it is over {_MAX_BYTES >> 20} MB", "Give a YOLO dataset's YAML")
    try:
        # All stays text, or the classes "no" and "007" would become False and 7.
        keys = yaml.load("".join(read_lines(path, hints, [])), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "in").split())[:300]
        raise unreadable(path, f"it is not valid YAML ({cause})", "Repair it there") from None
    keys = {k: v for k, v in keys.items() if v not in _NULLS} if isinstance(keys, dict) else {}
    if not keys.keys() & {"names", "nc", *_SPLIT_KEYS}:
        cause = "it has none of the keys train, val and names"
        raise unreadable(path, cause, "Give a YOLO dataset's YAML, or its folder")
    config, key = Config(path), ""
    try:
        config.base = "".join(_texts(keys.get(key := "path", [])))
        for key in _SPLIT_KEYS:
            config.splits += [(split_name(key) or key, t) for t in _texts(keys.get(key, []))]
        if (key := "names") in keys:
            config.names = _names(keys[key])
        elif (key := "nc") in keys:
            config.names = dict(enumerate(_numerals(keys[key])))
        if (key := "kpt_shape") in keys:
            count, width = _texts(keys[key])
            config.keypoint_names, config.keypoint_width = _numerals(count), {"2": 2, "3": 3}[width]
            config.flip = list(map(int, _texts(keys.get(key := "flip_idx", []))))
            named = keys.get(key := "kpt_names", [])
            named = _texts(next(iter(named.values()), []) if isinstance(named, dict) else named)
            if len(set(named)) == len(config.keypoint_names):
                config.keypoint_names = named
    except (ValueError, TypeError, KeyError):
        remedy = "Write it as Ultralytics does, such as names: [cat, dog] or kpt_shape: [17, 3]"
        raise unreadable(path, f"its key {key} is not understood", remedy) from None
    return config


def _texts(value: Any) -> list[str]:
    texts = [value] if isinstance(value, str) else value
    if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
        raise TypeError
    return texts


def _numerals(count: Any) -> list[str]:
    if not 0 < int(count) <= _MAX_COUNT:
        raise ValueError
    return list(map(str, range(int(count))))


def _names(value: Any) -> dict[int, str]:
    if isinstance(value, str):
        raise TypeError
    ids = map(int, value) if isinstance(value, dict) else range(len(value))
    names = _texts(list(value.values()) if isinstance(value, dict) else value)
    return {id_: class_name(name) or str(id_) for id_, name in sorted(zip(ids, names, strict=True))}
