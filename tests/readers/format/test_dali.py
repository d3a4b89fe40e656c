"""DALI's index. The benchmark has DALI itself read through it."""

from pathlib import Path

import pytest
import tensorflow as tf

from readers import DatasetError, OptionError
from tests.readers.samples import clips, pictures


def test_each_line_spans_the_frame_of_the_record_that_tensorflow_reads(tmp_path):
    written = clips().write_dali_index(tmp_path / "new" / "index")
    assert written.keys() == {"train", "test"}
    count = 0
    for files in written.values():
        for path, index in zip(files["path"], files["index_path"], strict=True):
            data, records = Path(path).read_bytes(), tf.data.TFRecordDataset(path)
            spans = [map(int, line.split(" ")) for line in Path(index).read_text().splitlines()]
            framed = [data[offset : offset + length] for offset, length in spans]
            assert b"".join(framed) == data
            assert [frame[12:-4] for frame in framed] == list(records.as_numpy_iterator())
            count += len(framed)
    assert count == 53


def test_what_cannot_work_is_refused(tmp_path):
    with pytest.raises(OptionError, match="compressed with gzip, which DALI cannot read"):
        clips(compression="gzip").write_dali_index(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(DatasetError, match="cannot be written"):
        pictures().write_dali_index(tmp_path / "file")
