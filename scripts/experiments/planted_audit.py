"""Plants copies, wrong labels and strangers among real data, and counts what an audit finds.

    python -m scripts.experiments.planted_audit ../shared/data WORK [--tuning] [--peers PYTHON]

The thresholds and models were chosen on the files that --tuning takes: COCO, YOLO, CamVid and three
of FSDD's speakers. Without it, the flowers and the other speakers are taken. Each file is built and
embedded once, by the audit's own steps, and WORK keeps the result. PYTHON runs audit_peers.py.
"""

import argparse
import json
import pickle
import shutil
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image, ImageEnhance, ImageOps

from beam_jobs.audit.embedders import EMBEDDERS
from beam_jobs.audit.findings import find_all
from beam_jobs.audit.job import Audit, checksum_of
from beam_jobs.audit.steps import cut_tasks, embed, gather
from readers import io as storage
from readers import open_dataset
from scripts.experiments.planted_copies import COPIES, Edit, Planted, photos, plant

_TUNING_SPEAKERS = ("george", "jackson", "lucas")
_WRONG_SHARE = 0.05
_STRANGERS = 5
_OTHER_MODELS = {
    "image": ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"],
    "audio": ["openai/whisper-base"],
}


class Embedded(NamedTuple):
    """The arguments of `find_all`."""

    rows: pa.Table
    vectors: np.ndarray
    thumbnails: np.ndarray
    manifest: Any

    @property
    def names(self) -> list[str]:
        return self.rows["name"].to_pylist()

    def only(self, names: Iterable[str]) -> "Embedded":
        """Without thumbnails, so that no time goes into crops."""
        rows = np.flatnonzero(np.isin(self.names, list(names)))
        return Embedded(
            self.rows.take(rows), self.vectors[rows], self.thumbnails[rows, :0], self.manifest
        )


def _cropped(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Anywhere. A third keep 70% of both sides, and the others 70 to 95% of each."""
    size = np.multiply(image.size, 0.7 if rng.random() < 1 / 3 else rng.uniform(0.7, 0.95, 2))
    corner = (image.size - size) * rng.random(2)
    return image.crop(tuple(np.append(corner, corner + size).round().tolist()))


def _recoloured(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Grey, sepia, red for blue, another hue, or more saturated and with another contrast."""
    match rng.integers(5):
        case 0:
            return image.convert("L")
        case 1:
            return ImageOps.colorize(image.convert("L"), "#20100a", "#ffe8c0")
        case 2:
            return Image.merge("RGB", image.split()[::-1])
        case 3:
            (hue, *others), turn = image.convert("HSV").split(), int(rng.integers(20, 236))
            turned = hue.point(lambda value: (value + turn) % 256)
            return Image.merge("HSV", (turned, *others)).convert("RGB")
    saturated = ImageEnhance.Color(image).enhance(rng.uniform(1.5, 2.5))
    return ImageEnhance.Contrast(saturated).enhance(rng.uniform(0.6, 1.5))


EDITS: dict[str, Edit] = {"cropped": _cropped, "recoloured": _recoloured}


def embedded(source: Path, model: str = "") -> Embedded:
    out = source.with_suffix(".out")
    if not out.exists():
        command = [sys.executable, "-m", "beam_jobs", "build", str(source), str(out)]
        subprocess.run([*command, "--no-transform"], check=True, capture_output=True)
    manifest = open_dataset(out).manifest
    model = model or EMBEDDERS[manifest["kind"]].default_model
    work = source.with_suffix(f".{model.partition('/')[2]}")
    audit = Audit(str(out), str(work), checksum_of(manifest), model, storage.Settings(), 1)
    if not (file := work / "pieces.pickle").exists():
        started = time.process_time()
        pieces = [piece for _, task in cut_tasks(b"", audit) for piece in embed(task, audit)]
        each_ms = 1000 * (time.process_time() - started) / sum(piece.rows for piece in pieces)
        print(f"{model}: {each_ms:.0f} ms of CPU time for each of the {source.name}")
        file.write_bytes(pickle.dumps(pieces))
    return Embedded(*gather(pickle.loads(file.read_bytes()), audit), manifest)


def ask_peers(python: str | None, task: str, question: Any, answer: Path) -> Any:
    if python and not answer.exists():
        command = [python, str(Path(__file__).with_name("audit_peers.py")), task, str(answer)]
        subprocess.run(command, input=json.dumps(question), text=True, check=True)
    return json.loads(answer.read_text()) if python else {}


def with_other_model(data: Embedded, source: Path, model: str, peers: str) -> Embedded:
    if "whisper" in model:
        return embedded(source, model)
    question = {"model": model, "files": [str(source / name) for name in data.names]}
    answer = source.with_suffix(f".{model.partition('/')[2]}.json")
    return data._replace(vectors=np.array(ask_peers(peers, "embed", question, answer), "f"))


def pairs_in(data: Embedded) -> list[tuple[str, str]]:
    names, found = data.names, find_all(*data).by_kind["near_duplicate"]
    return [(names[finding.row], names[finding.evidence[0]]) for finding in found]


def report_copies(tool: str, pairs: Iterable[Sequence[str]], truth: Sequence[Planted]) -> None:
    by_source = {planted.source: planted for planted in truth}
    both = {tuple(by_source[source] for source in sorted(pair)) for pair in pairs}
    found = Counter(
        a.kind for pair in both for a, b in (pair, pair[::-1]) if a.original == b.source
    )
    totals = Counter(planted.kind for planted in truth if planted.kind != "clean")
    others = [tuple(sorted((a.original, b.original))) for a, b in both if a.original != b.original]
    shares = ", ".join(f"{kind} {found[kind]}/{total}" for kind, total in totals.items())
    print(f"{tool}: {shares}; {len(others)} other pairs among {len(truth):,} photos")
    for (one, two), count in Counter(others).most_common(5):
        print(f"  {count} of {one} and {two}")


def mislabel(labels: np.ndarray, seed: int) -> np.ndarray:
    """5% of them, drawn evenly, each become any other class."""
    rng, given = np.random.default_rng(seed), labels.copy()
    for row in rng.choice(len(labels), round(_WRONG_SHARE * len(labels)), replace=False):
        given[row] = rng.choice(np.setdiff1d(labels, labels[row]))
    return given


def try_labels(name: str, data: Embedded, rounds: int, peers: str | None, answer: Path) -> None:
    labels, classes = data.rows["class"].to_numpy(), data.manifest["classes"]
    given = [mislabel(labels, seed) for seed in range(rounds)]
    ours = []
    for wrong in given:
        rows = data.rows.drop_columns("class").append_column("class", pa.array(wrong))
        found = find_all(*data._replace(rows=rows)).by_kind["label"]
        ours.append([(finding.row, classes.index(finding.label)) for finding in found])
    vectors = EMBEDDERS[data.manifest["kind"]].comparable(data.vectors)
    question = {"vectors": vectors.tolist(), "labels": np.array(given).tolist()}
    for tool, answers in ({"audit": ours} | ask_peers(peers, "labels", question, answer)).items():
        findings = [
            (w[row] != labels[row], labels[row] == likelier)
            for w, some in zip(given, answers, strict=True)
            for row, likelier in some
        ]
        hits, mended = sum(hit for hit, _ in findings), sum(map(all, findings))
        planted = np.count_nonzero(given != labels)
        print(
            f"{tool}: {name}, {hits}/{planted} wrong labels found ({hits / planted:.1%}), "
            f"{mended} with the right class; {len(findings) - hits}/{len(findings)} findings are "
            f"false ({1 - hits / len(findings):.1%})"
        )


def try_outliers(name: str, data: Embedded, strangers: Embedded, rounds: int) -> None:
    hits = others = 0
    for seed in range(rounds):
        some = strangers.only(
            np.random.default_rng(seed).choice(strangers.names, _STRANGERS, False)
        )
        rows = pa.concat_tables([data.rows, some.rows])
        rows = rows.drop_columns("class").append_column("class", pa.repeat(0, len(rows)))
        vectors = np.concatenate([data.vectors, some.vectors])
        found = find_all(rows, vectors, np.empty((len(rows), 0)), data.manifest).by_kind["outlier"]
        hits += sum(finding.row >= len(data.rows) for finding in found)
        others += sum(finding.row < len(data.rows) for finding in found)
    print(
        f"audit: {name}, {hits}/{_STRANGERS * rounds} strangers are outliers, and "
        f"{others / rounds / len(data.rows):.1%} of the rest"
    )


def lay_out(folder: Path, files: Iterable[Path]) -> Path:
    """In class folders, by the first character of their names."""
    for file in files:
        (folder / file.name[0]).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file.name[0] / file.name)
    return folder


def cut_out_objects(coco: Path, folder: Path) -> Path:
    """Labelled pictures that are not the flowers: COCO's larger and commoner objects."""
    notes = json.loads(next(coco.glob("annotations/instances*")).read_text())
    files = {image["id"]: image["file_name"] for image in notes["images"]}
    by_class = defaultdict(list)
    for note in notes["annotations"]:
        if min(note["bbox"][2:]) >= 32 and not note["iscrowd"]:
            by_class[note["category_id"]].append(note)
    for class_, some in by_class.items():
        for note in some if len(some) >= 8 else ():
            (x, y, width, height), path = note["bbox"], folder / f"{class_}/{note['id']}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            with Image.open(coco / "train2017" / files[note["image_id"]]) as image:
                image.convert("RGB").crop((x, y, x + width, y + height)).save(path)
    return folder


def try_photos(data: Path, work: Path, tuning: bool, rounds: int, peers: str | None) -> None:
    originals = photos(*(data / n for n in (["coco", "yolo", "camvid"] if tuning else ["flowers"])))
    truth = plant(originals, source := work / "photos", EDITS, len(originals))
    truth += plant(originals, source, COPIES, len(originals) // 6, seed=1)
    truth, ours = list(dict.fromkeys(truth)), embedded(source)
    report_copies("audit", pairs_in(ours), truth)
    if not tuning:
        question = {"folder": str(source)}
        for tool, pairs in ask_peers(peers, "copies", question, work / "copies.json").items():
            report_copies(tool, pairs, truth)
        clean = ours.only(planted.source for planted in truth if planted.kind == "clean")
        try_labels("flowers", clean, rounds, peers, work / "flowers.json")
        strangers = embedded(lay_out(work / "strangers", photos(data / "coco")))
        try_outliers("flowers", clean, strangers, rounds)
        return
    objects = embedded(folder := cut_out_objects(data / "coco", work / "objects"))
    try_labels("objects", objects.only(objects.names), rounds, None, work)
    for model in _OTHER_MODELS["image"] if peers else ():
        report_copies(model, pairs_in(with_other_model(ours, source, model, str(peers))), truth)
        theirs = with_other_model(objects, folder, model, str(peers))
        try_labels(f"objects, {model}", theirs.only(theirs.names), rounds, None, work)


def try_clips(data: Path, work: Path, tuning: bool, rounds: int, peers: str | None) -> None:
    clips = sorted(data.glob(f"fsdd/recordings/*_{'[1-2]?' if tuning else '*'}.wav"))
    clips = [clip for clip in clips if (clip.name.split("_")[1] in _TUNING_SPEAKERS) == tuning]
    ours = embedded(source := lay_out(work / "clips", clips))
    print(f"audit: {len(pairs_in(ours))} pairs among {len(clips):,} clips")
    try_labels("FSDD", ours, rounds, None if tuning else peers, work / "fsdd.json")
    sounds = sorted(data.glob(f"esc10/audio/{'[1-2]' if tuning else '[3-5]'}*"))
    try_outliers("FSDD", ours, embedded(lay_out(work / "sounds", sounds)), rounds)
    for model in _OTHER_MODELS["audio"] if peers and tuning else ():
        theirs = with_other_model(ours, source, model, str(peers))
        try_labels(f"FSDD, {model}", theirs, rounds, None, work)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="for the planted files and their embeddings")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=10, help="of wrong labels and strangers")
    arguments = parser.parse_args()
    work = arguments.work.resolve() / ("tuning" if arguments.tuning else "reported")
    for trial in (try_photos, try_clips):
        trial(arguments.data, work, arguments.tuning, arguments.rounds, arguments.peers)


if __name__ == "__main__":
    main()
