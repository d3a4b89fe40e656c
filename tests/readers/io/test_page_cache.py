import itertools
import os

import pytest

from readers.io import hint_ahead, open_write, page_cache, write_behind

pytestmark = pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="needs posix_fadvise")


@pytest.fixture
def hinted(monkeypatch):
    offsets, advise = [], os.posix_fadvise

    def note(descriptor, offset, length, advice):
        advise(descriptor, offset, length, advice)
        offsets.append(offset)

    monkeypatch.setattr(os, "posix_fadvise", note)
    return offsets


def test_hints_come_before_their_items_and_only_while_the_disk_is_read(
    hinted, monkeypatch, tmp_path
):
    (path := tmp_path / "pack").write_bytes(bytes(200))
    blocks = [0]
    monkeypatch.setattr(page_cache, "_blocks_read", lambda: blocks[0])
    seen = []
    for item in hint_ahead(range(150), lambda item: (str(path), item, 1)):
        seen.append((item, item in hinted))
        blocks[0] += item == 40
    assert seen == [(item, 64 <= item < 96) for item in range(150)]


def test_a_file_that_cannot_be_hinted_is_left_to_its_reader(hinted, monkeypatch, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    monkeypatch.setattr(page_cache, "_blocks_read", itertools.count().__next__)
    spans = [None, *((f"{tmp_path}/{name}", 0, 9) for name in ("gone", "pipe", "a\0b"))]
    assert list(hint_ahead(spans, lambda span: span)) == spans
    assert hinted == []


def blocks_to_read(path):
    before = page_cache._blocks_read()
    path.read_bytes()
    return page_cache._blocks_read() - before


def test_writing_behind_frees_what_the_disk_has_and_loses_nothing(tmp_path):
    head, tail = os.urandom(4 << 20), b"still in the buffer"
    with open(probe := tmp_path / "probe", "wb", buffering=0) as file:
        file.write(head)
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if not blocks_to_read(probe):
        pytest.skip("this file system does not count reads from a disk")
    with open_write(str(path := tmp_path / "shard")) as file:
        file.write(head)
        os.fsync(file.fileno())
        file.write(tail)
        write_behind(str(path), file)
    assert blocks_to_read(path) * 512 >= len(head) / 2
    assert path.read_bytes() == head + tail
