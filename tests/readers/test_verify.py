"""What `verify` names, and what it lets pass."""

import copy
import functools
import json
import operator
import shutil
from pathlib import Path

import google_crc32c
import pytest

from readers import DatasetError, open_dataset
from readers.format.edits import find_edit
from readers.format.manifest import HEAD_BYTES, parse_manifest
from readers.format.side_files import side_files
from readers.verify import verify
from tests.building import quick_build
from tests.files import ROOT, class_folders, manifest_of, shardwright
from tests.readers.damaging import DAMAGES, INDEX, SHARD, copy_of, flip
from tests.readers.samples import clips, columns, pictures

RELEASED = ROOT / "tests" / "format_1"
OTHER = "train-00003-of-00006.tfrecord"


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_verify_names_a_flipped_bit_anywhere(compression, tmp_path):
    root, seen = copy_of(clips(compression=compression), tmp_path), []
    assert verify(str(root), seen.append) == []
    assert sorted(seen) == sorted(path.name for path in root.glob("*.tfrecord"))
    for name in (SHARD, INDEX):
        size = (root / name).stat().st_size
        for at in {*range(0, size, 41), 4, 9, size - 1, size - 5}:
            flip(root / name, at)
            (problem,) = verify(str(root))
            assert name in problem
            flip(root / name, at)


@pytest.mark.parametrize("damage", DAMAGES)
def test_verify_names_a_damaged_shard(damage, tmp_path):
    root = copy_of(clips(), tmp_path)
    DAMAGES[damage](root / SHARD)
    assert [SHARD in problem for problem in verify(str(root))] == [True]


def test_verify_names_swapped_shards_and_wrong_counts(tmp_path):
    root = copy_of(clips(), tmp_path)
    first, second = (root / SHARD).read_bytes(), (root / OTHER).read_bytes()
    (root / SHARD).write_bytes(second)
    (root / OTHER).write_bytes(first)
    manifest = json.loads((root / "manifest.json").read_text())
    manifest["splits"]["test"]["class_counts"].reverse()
    (root / "manifest.json").write_text(json.dumps(manifest))
    names = sorted(Path(problem.split(":")[0]).name for problem in verify(str(root)))
    assert names == ["manifest.json", SHARD, OTHER]


def released(kind, tmp_path):
    return Path(shutil.copytree(RELEASED / kind, tmp_path / "out"))


def named(root):
    return [problem.removeprefix(f"{root}/").split(":")[0] for problem in verify(str(root))]


def write_manifest(root, manifest):
    (root / "manifest.json").write_text(json.dumps(manifest))


def without_checksums(manifest):
    def kept(pairs):
        return {k: v for k, v in pairs if k not in ("checksum", "file_checksums", "head_crc32c")}

    return json.loads(json.dumps(manifest), object_pairs_hook=kept)


def paths_in(value, path=()):
    if path:
        yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths_in(value[key], (*path, key))


def nudged(value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1
    return f"{value}x"


def edited(manifest, path, change=nudged):
    """Without `change`, the value is removed."""
    manifest = copy.deepcopy(manifest)
    parent = functools.reduce(operator.getitem, path[:-1], manifest)
    if change:
        parent[path[-1]] = change(parent[path[-1]])
    else:
        del parent[path[-1]]
    return manifest


def is_noticed(manifest):
    try:
        return bool(find_edit(parse_manifest(json.dumps(manifest).encode(), "manifest.json")))
    except DatasetError:
        return True


def test_every_value_of_a_manifest_is_covered():
    manifest = pictures(masks=True).manifest
    assert not is_noticed(manifest)
    edits = [(path, change) for path in paths_in(manifest) for change in (nudged, None)]
    assert [edit for edit in edits if not is_noticed(edited(manifest, *edit))] == []
    assert is_noticed(manifest | {"comment": ""})


@pytest.mark.parametrize("is_released", [False, True])
def test_a_value_of_any_type_ends_in_a_report(is_released, tmp_path):
    root = released("audio", tmp_path) if is_released else copy_of(clips(), tmp_path)
    manifest = manifest_of(root)
    loose = ("files", "file_checksums", "inputs", "transform", "checksum")
    for path in (path for path in paths_in(manifest) if path[0] in loose and len(path) < 3):
        for value in (7, "a\0b", [[]], {"../x": None}):
            write_manifest(root, edited(manifest, path, lambda _, value=value: value))
            try:
                names = named(root)
            except DatasetError as error:
                names = [Path(str(error).split(":")[0]).name]
            assert names[:1] == ["manifest.json"] or (is_released and path[0] == "transform")


def test_an_edited_manifest_is_named_and_still_opens(tmp_path):
    root = copy_of(clips(), tmp_path)
    write_manifest(root, edited(manifest_of(root), ("classes", 0)))
    assert open_dataset(root).classes[0] == "catx"
    done = shardwright("verify", root)
    assert done.returncode == 1
    assert all(word in done.stderr for word in ("manifest.json: was changed", "--overwrite"))


@pytest.mark.parametrize("is_released", [False, True])
def test_a_formatter_changes_nothing(is_released, tmp_path):
    def as_javascript(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    root = released("audio", tmp_path) if is_released else copy_of(clips(), tmp_path)
    manifest = json.loads((root / "manifest.json").read_text(), parse_float=as_javascript)
    (root / "manifest.json").write_text(json.dumps(manifest, sort_keys=True, indent="\t"))
    assert named(root) == []


@pytest.mark.parametrize("keys", [["checksum"], ["file_checksums"], ["checksum", "file_checksums"]])
def test_removing_the_checksums_is_an_edit(keys, tmp_path):
    root = copy_of(clips(), tmp_path)
    write_manifest(root, {k: v for k, v in manifest_of(root).items() if k not in keys})
    assert named(root) == ["manifest.json"]


def test_any_damage_to_a_side_file_is_named(tmp_path):
    root = copy_of(clips(), tmp_path)
    names = [name for name in manifest_of(root)["files"] if "-of-" not in name]
    assert list(manifest_of(root)["file_checksums"]) == names and len(names) == 6
    for name in names:
        data = (root / name).read_bytes()
        for damaged in (b"", data[:-1], data + b"\n", data[:9] + bytes([data[9] ^ 1]) + data[10:]):
            (root / name).write_bytes(damaged)
            assert named(root) == [name]
        (root / name).unlink()
        assert named(root) == [name]
        (root / name).write_bytes(data)


def test_the_transforms_files_have_checksums_too(tmp_path):
    root = tmp_path / "out"
    quick_build(class_folders(tmp_path / "in", {"a": 5, "b": 5}), root, transform=True)
    assert named(root) == []
    for name in (names := manifest_of(root)["transform"]["files"]):
        flip(root / name, 5)
    assert named(root) == names != []


@pytest.mark.parametrize(("frames", "compression"), [(64, "none"), (8000, "none"), (8000, "gzip")])
def test_a_shards_entry_has_the_checksum_of_its_head(frames, compression):
    data = clips(frames, compression)
    for shard in data.manifest["splits"]["train"]["shards"]:
        stored = Path(data.root, shard["file"]).read_bytes()
        assert (len(stored) > HEAD_BYTES) == (frames == 8000)
        assert shard["head_crc32c"] == google_crc32c.value(stored[:HEAD_BYTES])


def test_storage_options_reach_the_file_system(tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", RELEASED, "audio")
    assert verify("zip://audio", storage_options={"fo": archive}) == []


@pytest.mark.parametrize("make", [clips, columns, pictures, lambda: pictures(masks=True)])
def test_any_kind_of_dataset_is_whole_without_checksums(make, tmp_path):
    root = copy_of(make(), tmp_path)
    write_manifest(root, without_checksums(manifest_of(root)))
    assert named(root) == []


def test_so_is_one_with_skipped_unlabelled_and_copied_inputs_in_splits_of_its_own(tmp_path):
    folder, root = class_folders(tmp_path / "in", {"a": 30}), tmp_path / "out"
    splits = ["train", "train", "train", "fold10", "fold2", "Z"]
    rows = [f"a/{n:05d}.wav,{['x', 'x', 'x', 'y', ''][n % 5]},{splits[n % 6]}" for n in range(30)]
    rows += [rows[0], '"no\r\nsuch"" file.wav",x,train']
    (folder / "table.csv").write_text("\n".join(["path,label,split", *rows]))
    recipe = {"audio": {"window_s": 0.02}, "balance": {"strategy": "undersample"}}
    recipe |= {"augment": {"copies": 1, "ops": [{"op": "gain"}]}}
    manifest = quick_build(folder / "table.csv", root, recipe).manifest
    assert all(manifest["inputs"][key] for key in ("rejected", "duplicate", "undersampled"))
    (root / "manifest.json").write_text(json.dumps(without_checksums(manifest), sort_keys=True))
    assert named(root) == []


def test_the_command_says_when_it_has_no_checksums_to_go_by():
    assert "not byte for byte" in shardwright("verify", RELEASED / "mask").stdout
    done = shardwright("verify", clips().root)
    assert "is whole" in done.stdout and "not byte for byte" not in done.stdout


@pytest.mark.parametrize("kind", ["audio", "image", "mask"])
def test_without_checksums_only_what_arithmetic_cannot_reach_goes_unchecked(kind):
    manifest = manifest_of(RELEASED / kind)
    unchecked = {"made_from", "parent", "notices", "statistics", "recipe", "transform"}
    unchecked |= {"median_frequency", "size_px", "frames"}
    paths = [path for path in paths_in(manifest) if not unchecked & set(path)]
    paths += [path for path in paths_in(manifest) if path[0] == "features"]
    assert len(paths) > 150
    assert [path for path in paths if not is_noticed(edited(manifest, path))] == []


def test_without_checksums_a_missing_or_cut_side_file_is_named(tmp_path):
    root = released("audio", tmp_path)
    for name in side_files(manifest_of(root)):
        data = (root / name).read_bytes()
        has_no_form = name.endswith((".pbtxt", ".data-00000-of-00001"))
        for size in [0] if has_no_form else [0, 4, len(data) // 2, len(data) - 2]:
            (root / name).write_bytes(data[:size])
            assert named(root) == [name]
        (root / name).unlink()
        assert named(root) == [name]
        (root / name).write_bytes(data)
