"""Reads and draws the chosen examples, as many as the page has room for."""

import itertools
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from beam_jobs.media.figure import Figure
from beam_jobs.media.medium import medium_of
from beam_jobs.model import Example, Kind
from beam_jobs.recipe import Recipe
from beam_jobs.workdir.packs import Place, decode_features

Read = Callable[[list[Place]], Iterable[bytes]]

# The flaws, the pairs and the copies have their share, and the classes get what is left.
PAGE_BYTES = 3_600_000
_SHARE = 0.28
_FLAWS_SHARE = 0.2
_READ_BYTES = 300_000_000
_MOST_IN_LEGEND = 150


@dataclass
class Strip:
    """Figures that belong side by side."""

    title: str
    figures: list[Figure] = field(default_factory=list)
    note: str = ""


@dataclass
class Gallery:
    pairs: dict[str, list[Strip]] = field(default_factory=dict)
    flawed: dict[str, Strip] = field(default_factory=dict)
    augmented: list[Strip] = field(default_factory=list)
    examples: list[Strip] = field(default_factory=list)
    failures: int = 0


def copy_title(draw: int, mirrored: bool) -> str:
    return (f"copy {draw}" if draw else "original") + ", mirrored" * mirrored


def shown_mask_ids(strips: Iterable[Strip]) -> list[int]:
    """The classes for the legend of these strips' masks, boxes and events."""
    ids = {id_ for strip in strips for figure in strip.figures for id_ in figure.mask_ids}
    return sorted(ids)[:_MOST_IN_LEGEND]


def draw_gallery(
    chosen: dict[str, Any], read: Read, classes: list[str], kind: Kind, recipe: Recipe, room: int
) -> Gallery:
    """`room` is in bytes of the page."""
    by_topic = itertools.groupby(chosen["pairs"], lambda pair: pair["topic"])
    pairs = _in_turn([list(group) for _, group in by_topic])
    strips = [Strip("" if g["class"] is None else classes[g["class"]]) for g in chosen["examples"]]
    examples = _in_turn(
        [
            [(strip, item) for item in group["items"]]
            for strip, group in zip(strips, chosen["examples"], strict=True)
        ]
    )
    flawed = _in_turn(chosen.get("flawed", []))
    kinds = len({item["topic"] for item in flawed})
    items = [item for pair in pairs[:1] for item in pair["items"]] + chosen["augmented"][:1]
    items += [item for _, item in examples] + chosen["augmented"] + flawed
    items += [item for pair in pairs for item in pair["items"]]
    drawer, gallery = _Drawer(items, read, kind, recipe, room), Gallery()

    for item, figures in drawer.fill(flawed, drawer.flawed, room * _FLAWS_SHARE, kinds):
        strip = gallery.flawed.setdefault(item["topic"], Strip(item["topic"].capitalize()))
        strip.figures += figures
    for pair, figures in drawer.fill(pairs, drawer.pair, room * _SHARE):
        gallery.pairs.setdefault(pair["topic"], []).append(Strip("", figures))
    for item, figures in drawer.fill(chosen["augmented"], drawer.copies, room * _SHARE):
        gallery.augmented.append(Strip(item["source"], figures, item["label"]))
    for (strip, _), figures in drawer.fill(examples, drawer.example, room):
        strip.figures += figures
    gallery.examples = [strip for strip in strips if strip.figures]
    gallery.failures = drawer.failures
    return gallery


def _in_turn(groups: list[list[Any]]) -> list[Any]:
    """Every group's first, then every group's second: what is cut off is then missed least."""
    return [item for turn in itertools.zip_longest(*groups) for item in turn if item]


class _Drawer:
    def __init__(
        self, items: list[dict[str, Any]], read: Read, kind: Kind, recipe: Recipe, room: int
    ) -> None:
        self._kind, self._recipe, self._room = kind, recipe, room
        self.failures = 0
        places, left = [], _READ_BYTES
        for place in dict.fromkeys(tuple(item["place"]) for item in items):
            if place[2] <= left:
                places.append(place)
                left -= place[2]
        self._payloads = dict(zip(places, read(places), strict=True))

    def fill(
        self, subjects: list[Any], make: Callable[[Any], list[Figure]], share: float, least: int = 1
    ) -> list[tuple[Any, list[Figure]]]:
        """The first `least` subjects may pass the share, if the page has room."""
        filled: list[tuple[Any, list[Figure]]] = []
        for subject in subjects:
            try:
                figures = make(subject)
            except Exception:
                # The dataset is whole, and one picture is not worth failing it for.
                logging.getLogger(__name__).info("A figure was left out.", exc_info=True)
                self.failures += 1
                continue
            size = sum(figure.size_bytes for figure in figures)
            if size > self._room or (len(filled) >= least and size > share):
                break
            self._room, share = self._room - size, share - size
            filled.append((subject, figures))
        return filled

    def example(self, subject: tuple[Strip, dict[str, Any]]) -> list[Figure]:
        item = subject[1]
        return [self._figure(self._features(item), item["source"], item["split"])]

    def flawed(self, item: dict[str, Any]) -> list[Figure]:
        return [self._figure(self._features(item), item["source"], item["label"], item["split"])]

    def pair(self, pair: dict[str, Any]) -> list[Figure]:
        return [
            self._figure(
                self._features(item),
                item["source"],
                item["label"],
                f"kept in {item['split']}" if item["split"] else "left out",
            )
            for item in pair["items"]
        ]

    def copies(self, item: dict[str, Any]) -> list[Figure]:
        from beam_jobs.augment.copies import make_copies

        wanted = [(0, False), *map(tuple, item["copies"])]
        # A figure shows no kept column.
        example = Example(item["source"], self._kind, self._features(item), kept={})
        return [
            self._figure(made.features, copy_title(*copy))
            for copy, made in zip(wanted, make_copies(example, wanted, self._recipe), strict=True)
        ]

    def _features(self, item: dict[str, Any]) -> dict[str, Any]:
        features = decode_features(self._payloads[tuple(item["place"])])
        return medium_of(self._kind).labelled(features, item.get("annotation_ids"))

    def _figure(self, features: dict[str, Any], title: str, *notes: str) -> Figure:
        figure = medium_of(self._kind).draw(features, self._recipe)
        figure.title, figure.note = title, " · ".join(filter(None, notes))
        return figure
