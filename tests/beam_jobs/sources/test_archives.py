"""An archive stands for the folder that it unpacks to, and a bad one harms nothing."""

import gzip
import shutil
import tarfile
import zipfile

import numpy as np
import pytest
from PIL import Image

from beam_jobs import BuildError, Recipe, UsageError, members
from beam_jobs.report.preview import make_preview
from tests import servers
from tests.beam_jobs.sources.listed import HEADS, listed
from tests.beam_jobs.sources.packing import COMPRESSORS, packed, saved, tar, zipped
from tests.building import quick_build
from tests.files import class_folders, manifest_of, shard_hashes, shardwright

JPEG = HEADS["jpg"]


def contents(folder, top=""):
    files = sorted((path for path in folder.rglob("*") if path.is_file()), reverse=True)
    return {f"{top}{path.relative_to(folder)}": path.read_bytes() for path in files}


def photos(*names):
    return dict.fromkeys(names, JPEG)


@pytest.mark.parametrize("form", ["zip", "tar", "gztar"])
def test_the_flowers_give_the_same_shards_from_an_archive(shared_data, tmp_path, form):
    archive = shutil.make_archive(tmp_path / "download", form, shared_data, "flowers")
    quick_build(shared_data / "flowers", tmp_path / "folder")
    quick_build(archive, tmp_path / "archive")
    assert shard_hashes(tmp_path / "archive") == shard_hashes(tmp_path / "folder") != {}
    assert manifest_of(tmp_path / "archive")["inputs"] == manifest_of(tmp_path / "folder")["inputs"]


@pytest.mark.parametrize("ending", ["zip", *COMPRESSORS])
def test_tables_masks_and_large_photos_work_as_in_a_folder(tmp_path, ending):
    folder = class_folders(tmp_path / "in", {"img": 6}, ".jpg", size_px=(400, 300))
    for number in range(6):
        mask = np.random.default_rng(number).integers(0, 3, (300, 400), np.uint8)
        Image.fromarray(mask).save(folder / f"m{number}.png")
    rows = [f"img/{number:05}.jpg,m{number}.png" for number in range(6)]
    (folder / "metadata.csv").write_text("\n".join(["file_name,seg", *rows]))
    recipe = {"columns": {"mask": "seg"}, "image": {"short_side_px": 32}}
    archive = saved(tmp_path / f"in.{ending}", packed(ending, contents(folder, "top/")))
    quick_build(folder, tmp_path / "folder", recipe)
    for source in (archive, archive / "metadata.csv"):
        quick_build(source, tmp_path / "archive", recipe)
        assert shard_hashes(tmp_path / "archive") == shard_hashes(tmp_path / "folder")
    assert make_preview([str(archive)], Recipe(**recipe)).shown == 6


@pytest.mark.parametrize(
    "method", [0, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, "tar"]
)
def test_members_too_large_to_hold_are_read_alike(tmp_path, monkeypatch, method):
    folder = class_folders(tmp_path / "in", {"a": 3, "b": 3})
    quick_build(folder, tmp_path / "folder")
    monkeypatch.setattr(members, "READ_WHOLE_BYTES", 100)
    data = tar(contents(folder)) if method == "tar" else zipped(contents(folder), method)
    quick_build(saved(tmp_path / "download", data), tmp_path / "archive")
    assert shard_hashes(tmp_path / "archive") == shard_hashes(tmp_path / "folder")


@pytest.mark.parametrize("outer", ["tar", "zip", "tar.gz"])
@pytest.mark.parametrize("inner", ["tar", "zip", "tar.gz"])
def test_an_archive_of_archives_has_one_for_each_class(tmp_path, outer, inner):
    folder = class_folders(tmp_path / "in", {"n01": 3, "n02": 3})
    files = {f"{name}.{inner}": packed(inner, contents(folder / name)) for name in ("n01", "n02")}
    quick_build(folder, tmp_path / "folder")
    quick_build(saved(tmp_path / f"all.{outer}", packed(outer, files)), tmp_path / "archive")
    assert shard_hashes(tmp_path / "archive") == shard_hashes(tmp_path / "folder")


@pytest.mark.parametrize(
    ("archives", "expected"),
    [
        ({"cats": ["1.jpg"], "dogs": ["1.jpg"]}, ["cats/1.jpg", "dogs/1.jpg"]),
        ({"cats": ["img/1.jpg"], "dogs": ["img/2.jpg"]}, ["cats/1.jpg", "dogs/2.jpg"]),
        ({"a": ["cats/1.jpg"], "b": ["dogs/1.jpg"]}, ["cats/1.jpg", "dogs/1.jpg"]),
        ({"photos": ["p/cats/1.jpg", "p/dogs/1.jpg"]}, ["cats/1.jpg", "dogs/1.jpg"]),
        ({"part1": ["p/cats/1.jpg"], "part2": ["p/cats/2.jpg"]}, ["cats/1.jpg", "cats/2.jpg"]),
        (
            {"test": ["x/a/1.jpg"], "train": ["a/1.jpg", "b/1.jpg"]},
            ["test/a/1.jpg", "train/a/1.jpg", "train/b/1.jpg"],
        ),
    ],
)
def test_several_archives_in_a_folder(tmp_path, archives, expected):
    for name, names in archives.items():
        saved(tmp_path / f"{name}.zip", zipped(photos(*names)))
    assert list(listed(tmp_path).kept()) == expected


@pytest.mark.parametrize(
    ("member", "columns", "is_doubted"),
    [
        ("images/{}.jpg", {}, True),
        ("train/{}.jpg", {}, True),
        ("images/{}.jpg", {"label": False}, False),
        ("images/kind{}/a.jpg", {}, False),
        ("{}.jpg", {}, False),
    ],
)
def test_numbered_archives_that_give_no_classes_may_be_the_classes(
    tmp_path, member, columns, is_doubted
):
    for number in (1, 2):
        saved(tmp_path / f"class_{number}.zip", zipped(photos(member.format(number))))
    found = listed(tmp_path, columns=columns)
    assert len(found.kept()) == 2
    doubt = '"class_1.zip", "class_2.zip" are read as parts of one download'
    assert (doubt in found.said("warning")) == is_doubted, found.said()


def test_archives_beside_loose_media_are_opened_only_when_asked(tmp_path):
    class_folders(tmp_path / "in", {"a": 5})
    more = class_folders(tmp_path / "more", {"b": 5})
    saved(tmp_path / "in/b.zip", zipped(contents(more / "b")))
    assert list(quick_build(tmp_path / "in", tmp_path / "out").classes) == ["a"]
    assert "source.archives = true" in str(manifest_of(tmp_path / "out")["notices"])
    data = quick_build(tmp_path / "in", tmp_path / "out", {"source": {"archives": True}})
    assert list(data.classes) == ["a", "b"]


def test_a_table_finds_its_files_in_an_archive_beside_it(tmp_path):
    saved(tmp_path / "images.zip", zipped(photos("images/1.jpg", "images/2.jpg")))
    saved(tmp_path / "t.csv", b"path,label\nimages/1.jpg,a\nimages/2.jpg,b\n")
    assert listed(tmp_path / "t.csv").kept("label") == {"images/1.jpg": "a", "images/2.jpg": "b"}


def test_globs_name_files_folders_archives_and_tables(tmp_path):
    for name in ("a/1.jpg", "a/2.png", "b/deep/1.jpg", "c/1.jpg"):
        saved(tmp_path / name, JPEG)
    for name in "ab":
        saved(tmp_path / f"{name}.csv", f"path\n{name}/{'deep/' * (name == 'b')}1.jpg".encode())
    for number in range(3):
        saved(tmp_path / f"z/0{number}.tar", tar(photos("1.jpg")))
    for glob, expected in {
        "*/*.jpg": ["a/1.jpg", "c/1.jpg"],
        "**/1.jpg": ["a/1.jpg", "b/deep/1.jpg", "c/1.jpg"],
        "[bc]": ["b/deep/1.jpg", "c/1.jpg"],
        "*.csv": ["a/1.jpg", "b/deep/1.jpg"],
        "z/{00..01}.tar": ["00/1.jpg", "01/1.jpg"],
    }.items():
        assert list(listed(tmp_path / glob).kept()) == expected
    with pytest.raises(UsageError, match="matches no file"):
        listed(tmp_path / "*.wav")


def test_names_and_links_lead_nowhere_outside(tmp_path):
    secret = saved(tmp_path / "secret.jpg", JPEG)
    files = photos("a/1.jpg", "b/1.jpg", "../secret.jpg", "a/../../up.jpg", str(secret)) | {
        "a/out.jpg": (tarfile.SYMTYPE, "../../secret.jpg"),
        "a/absolute.jpg": (tarfile.SYMTYPE, str(secret)),
        "a/loop.jpg": (tarfile.SYMTYPE, "loop.jpg"),
        "b/soft.jpg": (tarfile.SYMTYPE, "../a/1.jpg"),
        "b/hard.jpg": (tarfile.LNKTYPE, "a/1.jpg"),
    }
    found = listed(saved(tmp_path / "in.tar", tar([*files.items(), ("b/1.jpg", JPEG)])))
    assert list(found.kept()) == ["a/1.jpg", "b/1.jpg", "b/hard.jpg", "b/soft.jpg"]
    assert len(found.reasons("rejected")) == 7 and len(found.inputs) == 11
    assert all(item.open().read() == JPEG for item in found.inputs if item.status == "kept")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.tar", "secret.jpg"]


def test_legacy_names_and_the_litter_of_macos(tmp_path):
    names = ("p/caf?/1.jpg", "p/??/1.jpg", "p/a/._1.jpg", "__MACOSX/p/a/._1.jpg", "p\\b\\1.jpg")
    data = zipped(photos(*names)).replace(b"caf?", b"caf\xe9").replace(b"??", "ż".encode())
    found = listed(saved(tmp_path / "in.zip", data))
    assert set(found.kept("label").values()) == {"café", "ż", "b"}
    assert list(found.reasons("ignored").values()) == ["a hidden or system file"] * 2


@pytest.mark.parametrize("ending", ["zip", *COMPRESSORS])
def test_a_truncated_archive_never_gives_a_smaller_dataset(tmp_path, ending):
    data = packed(ending, contents(class_folders(tmp_path / "in", {"a": 9}, frames=1002)))
    last = len(data.rstrip(b"\0")) - 1 if ending == "tar" else len(data) - 1
    for size in (100, len(data) // 3, 3584 * 2, 3584 * 2 + 200, last):
        with pytest.raises(BuildError, match=f"cut.{ending} is cut short"):
            listed(saved(tmp_path / f"cut.{ending}", data[:size]))


def test_damage_within_an_archive_is_found(tmp_path):
    files = contents(class_folders(tmp_path / "in", {"a": 9}, frames=1002))
    for ending, at in (("tar", 2560 + 5), ("tar.gz", 9000)):
        data = bytearray(packed(ending, files))
        data[at] ^= 1
        with pytest.raises(BuildError, match="damaged"):
            listed(saved(tmp_path / f"bad.{ending}", data))
    data = bytearray(zipped(files, zipfile.ZIP_STORED))
    data[1000] ^= 1
    quick_build(saved(tmp_path / "bad.zip", data), tmp_path / "out")
    assert "00008.wav,rejected,damaged within its zip" in (tmp_path / "out/skipped.csv").read_text()


def test_tars_joined_end_to_end_are_both_read(tmp_path):
    joined = saved(tmp_path / "in.tar", tar(photos("a/1.jpg")) + tar(photos("b/1.jpg")))
    assert list(listed(joined).kept()) == ["a/1.jpg", "b/1.jpg"]


def test_an_encrypted_zip_says_so(tmp_path):
    data = bytearray(zipped(photos("a/1.jpg")))
    data[data.index(b"PK\1\2") + 8] |= 1
    with pytest.raises(UsageError, match="is encrypted"):
        listed(saved(tmp_path / "in.zip", data))


def test_the_limits_of_nesting_and_of_unpacked_size(tmp_path):
    data = zipped(photos("a/1.jpg", "b/1.jpg"))
    for _ in range(2):
        data = zipped({"in.zip": data})
    assert len(listed(saved(tmp_path / "in.zip", data)).kept()) == 2
    with pytest.raises(UsageError, match="the limit is 2"):
        listed(saved(tmp_path / "in.zip", zipped({"in.zip": data})))
    info = tarfile.TarInfo("a.wav")
    info.size = 1 << 40
    with pytest.raises(BuildError, match="unpacks to more than"):
        listed(saved(tmp_path / "in.tar.gz", gzip.compress(info.tobuf() + bytes(1 << 20))))
    info.type = tarfile.GNUTYPE_LONGNAME
    with pytest.raises(BuildError, match="a header claims"):
        listed(saved(tmp_path / "in.tar", info.tobuf(tarfile.GNU_FORMAT) + bytes(1 << 20)))


def test_the_command_updates_from_an_archive_and_decodes_only_what_is_new(tmp_path):
    def build(*flags):
        done = shardwright("build", tmp_path / "in", tmp_path / "out", "--no-transform", *flags)
        assert done.returncode == 0, done.stderr
        return done.stdout

    for name in ("a", "b", "c"):
        files = contents(class_folders(tmp_path / name, {name: 6}) / name)
        saved(tmp_path / f"in/{name}.tar.gz", packed("tar.gz", files))
        said = build("--update") if name != "a" else ""
    assert "6 added, 0 changed" in said and "Decoded 6 inputs" in said
    assert "up to date" in build()


@pytest.mark.object_store
@pytest.mark.parametrize("ending", ["zip", "tar", "tar.gz"])
def test_an_archive_in_a_store_takes_few_requests(tmp_path, ending):
    folder = class_folders(tmp_path / "in", {"a": 400, "b": 400}, frames=8000)
    quick_build(folder, tmp_path / "local")
    saved(tmp_path / f"up/in.{ending}", packed(ending, contents(folder)))
    with servers.running("object_store"):
        source, out = servers.upload(tmp_path / "up", servers.new_url()), servers.new_url()
        with servers.proxied() as proxy:
            quick_build(f"{source}/in.{ending}", out)
        assert shard_hashes(servers.download(out, tmp_path / "s3")) == shard_hashes(
            tmp_path / "local"
        )
    assert proxy.count("GET", f"in.{ending}") < 30


def test_a_competitions_zips_of_images_and_of_a_table(tmp_path):
    saved(tmp_path / "train.zip", zipped(photos("train/1.jpg", "train/2.jpg")))
    saved(tmp_path / "test1.zip", zipped(photos("test1/3.jpg")))
    assert "are read as classes" in listed(tmp_path).said("warning")
    assert listed(f"train={tmp_path}/train").kept("split") == {"1.jpg": "train", "2.jpg": "train"}
    (tmp_path / "test1.zip").rename(tmp_path / "test.zip")
    saved(tmp_path / "t.csv.zip", zipped({"t.csv": "path,label\n1.jpg,a\n2.jpg,b\n"}))
    assert f"give it as the source: {tmp_path}/t.csv" in listed(tmp_path).said("warning")
    for name in ("t.csv", "t.csv.zip"):
        found = listed(tmp_path / name, source={"root": "train"})
        assert found.kept("label") == {"1.jpg": "a", "2.jpg": "b"}


def test_a_tables_root_may_lie_in_the_archives_beside_it(tmp_path):
    for n in (1, 2):
        saved(tmp_path / f"in/images_00{n}.tar", tar(photos(f"images/{n}.jpg")))
        saved(tmp_path / f"flat/images_00{n}.tar", tar(photos(f"{n}.jpg")))
    for folder in ("in", "flat"):
        saved(tmp_path / folder / "metadata.csv", b"file_name,label\n1.jpg,a\n2.jpg,b\n")
    found = listed(tmp_path / "in/metadata.csv", source={"root": "images"})
    assert found.kept("label") == {"1.jpg": "a", "2.jpg": "b"}
    with pytest.raises(BuildError, match="Unpack them all into one"):
        listed(tmp_path / "flat/metadata.csv")
    with pytest.raises(BuildError, match="none of its inputs"):
        listed(tmp_path / "flat")
    with pytest.raises(UsageError, match="a glob cannot lead into an archive"):
        listed(tmp_path / "in/images_001.tar/*.jpg")


def test_dots_in_the_names_of_a_numbered_tar_lose_no_image_unannounced(tmp_path):
    files = photos("cat.1.jpg", "cat.2.jpg")
    assert list(listed(saved(tmp_path / "a_000.tar", tar(files))).kept()) == list(files)
    found = listed(saved(tmp_path / "b_000.tar", tar(files | {"cat.cls": b"1"})))
    assert (list(found.kept()), "cat.2.jpg" in found.said("warning")) == (["cat.1.jpg"], True)
