"""Notices folders that hold inputs and their targets, and would be built as two classes."""

import contextlib
import re
from collections.abc import Iterator

from beam_jobs.errors import BuildError, UsageError
from beam_jobs.model import Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.files import kind_by_name
from beam_jobs.sources.names import as_utf8, is_junk, is_usual_split, quoted, stem_of
from beam_jobs.sources.parts import Part
from beam_jobs.sources.patterns import Exclusions
from beam_jobs.sources.walk import Names, first_folders, names_in

_INPUTS = {
    *("noisy", "blur", "blurred", "blurry", "lr", "lq", "lowres", "input", "inputs", "degraded"),
    *("hazy", "rainy", "reverberant", "mix", "mixture", "corrupted", "low"),
}
_TARGETS = {
    *("clean", "sharp", "hr", "hq", "highres", "target", "targets", "gt", "groundtruth", "clear"),
    *("anechoic", "high", "original", "reference"),
}
# Classes are called so too, and number their files alike.
_DOUBTFUL = {"low", "high", "clear", "rainy", "mix", "original", "reference"}
_SHARED_NAMES = 0.8
_MARKED = re.compile(
    rf"(.*/)?(.+?)([_-]?x\d|[_-](?:{'|'.join(sorted(_INPUTS | _TARGETS))}))?", re.IGNORECASE
)


def _words(folder: str) -> set[str]:
    return {*re.findall("[a-z]+", folder.lower()), re.sub("[^a-z]", "", folder.lower())}


def paired_folders(whole: Part, recipe: Recipe, inner: dict[str, Names]) -> Iterator[Notice]:
    """`inner` is what lies in each top folder. By those names most sources are passed over."""
    folders = {*inner, *(name for names in inner.values() for name in names.folders)}
    within = (f"{top}/{n}" for top, names in inner.items() for n in names.folders if not is_junk(n))
    # For train/SCENE/blur, one scene tells.
    with contextlib.suppress(BuildError, StopIteration):
        folders.update(names_in(f"{whole.root}/{next(within)}", whole.files).folders)
    words = set().union(*map(_words, folders))
    if not (words & _INPUTS and words & _TARGETS):
        return
    listed = dict(first_folders(whole, Exclusions(recipe.source.exclude)))
    files: dict[tuple[str, str], dict[str, str]] = {}
    for folder, names in listed.items():
        media = [
            name
            for name in names.files
            if kind_by_name(name, whole.has_arrays) and not is_junk(name)
        ]
        levels = folder.split("/")[:-1]
        for depth in range(min(len(levels), 3) if media else 0):
            below = "".join(f"{level}/" for level in levels[depth + 1 :])
            own = files.setdefault(("/".join(levels[:depth]), levels[depth]), {})
            own.update({below + stem_of(name): name for name in media})
    for above in dict.fromkeys(above for above, _ in files):
        beside = [name for outer, name in files if outer == above]
        targets = [
            name for name in beside if _words(name) & _TARGETS and not _words(name) & _INPUTS
        ]
        inputs = [name for name in beside if _words(name) & _INPUTS]
        # What was added to the clean speech often lies beside it.
        noises = [n for n in beside if "noise" in _words(n) and n not in inputs + targets]
        if not (inputs and targets) or len(inputs + targets + noises) < len(beside):
            continue
        for given, target in ((given, target) for given in inputs for target in targets):
            own, others = files[above, given], files[above, target]
            shared = sorted(own.keys() & others.keys())
            place = f"{above}/" * bool(above)
            if len(shared) >= _SHARED_NAMES * len(own):
                keys = _keys(above, target, shared[0], others[shared[0]], len(targets) > 1)
            elif not (keys := _marked_keys(f"{place}{given}/", own, f"{place}{target}/", others)):
                continue
            if noises:
                keys += f" and source.exclude = [{quoted(f'**/{noises[0]}/**')}]"
            message = (
                f"{as_utf8(whole.root)}: {quoted(place + given)} and {quoted(place + target)} hold "
                f"the same names, as inputs and their targets do. To pair them, set {keys}. If "
                'they are classes, set columns.label = "label".'
            )
            if not (noises or (_words(given) | _words(target)) & _DOUBTFUL):
                raise UsageError(message)
            yield Notice("warning", "layout", message)
            return


def _marked_keys(given: str, own: dict[str, str], target: str, others: dict[str, str]) -> str:
    """For names that differ by a mark, as X4/0001x4.png does from 0001.png, or a_noisy from a."""

    def by_template(folder: str, files: dict[str, str]) -> dict[str, set[str]]:
        ids: dict[str, set[str]] = {}
        for key, name in sorted(files.items()):
            if match := _MARKED.fullmatch(key):
                below, id_, mark = match.groups("")
                ending = name.rpartition(".")[2]
                ids.setdefault(f"{folder}{below}{{id}}{mark}.{ending}", set()).add(id_)
        return ids

    targets = by_template(target, others)
    for pattern, ids in by_template(given, own).items():
        for pair, target_ids in targets.items():
            if len(ids & target_ids) >= max(_SHARED_NAMES * len(ids), 2):
                return f"source.pattern = {quoted(pattern)} and columns.pair = {quoted(pair)}"
    return ""


def _keys(above: str, target: str, key: str, name: str, has_more: bool) -> str:
    """`key` is a file's path within `target`, without its extension."""
    fields = "".join(f"{{sub{number or ''}}}/" for number in range(key.count("/")))
    if not above and is_usual_split(key.partition("/")[0]):
        fields = fields.replace("{sub}", "{split}")
    file = f"{target}/{fields}{{stem}}.{name.rpartition('.')[2]}"
    more = " (for that one, leaving the others out with source.exclude)" * has_more
    if not fields:
        start = "{split}/" if is_usual_split(above) else "{folder}/../" if above else ""
        return f"columns.pair = {quoted(start + file)}{more}"
    levels = above.split("/") if above else []
    start = "".join(
        "{split}/" if is_usual_split(n) else f"{{top{at}}}/" for at, n in enumerate(levels)
    )
    pattern = quoted(f"{start}*/{fields}*")
    return f"source.pattern = {pattern} and columns.pair = {quoted(start + file)}{more}"
