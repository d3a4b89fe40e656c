import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from beam_jobs.plan import columns


def cut_up(values, type_, cut):
    whole = pa.array([None, *values], type_).slice(1)
    return pa.chunked_array([whole[:cut], whole[:0], whole[cut:]])


def plain_hash(text):
    data, mask = text.encode(), 2**64 - 1
    state = (len(data) + 1) * 0x9E3779B97F4A7C15 & mask
    for start in range(0, max(len(data), 1), 8):
        state = state + int.from_bytes(data[start : start + 8], "little") & mask
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 & mask
        state = (state ^ state >> 27) * 0x94D049BB133111EB & mask
        state ^= state >> 31
    return state


@given(st.lists(st.text(max_size=30)), st.integers(0, 9))
def test_a_text_has_one_hash_wherever_it_stands(texts, cut):
    hashes = columns.hash_texts(cut_up(texts, pa.string(), cut))
    assert hashes.tolist() == list(map(plain_hash, texts))


def test_similar_names_get_distinct_hashes():
    names = [f"{a}/{b:05}.wav" for a in range(100) for b in range(1000)] + ["", "\0", "\0\0"]
    assert len(set(columns.hash_texts(columns.texts(names)).tolist())) == len(names)


@given(st.lists(st.none() | st.booleans()), st.integers(0, 9))
def test_sliced_columns_with_nulls_are_read_as_arrow_reads_them(flags, cut):
    assert columns.numbers(cut_up(flags, pa.bool_(), cut)).tolist() == list(map(bool, flags))
    texts = [None if flag is None else str(flag) for flag in flags]
    column = cut_up(texts, pa.string(), cut)
    assert columns.decode(*columns.encode(column)).to_pylist() == texts
    assert columns.lengths(column).tolist() == [len(text or "") for text in texts]
    assert columns.pick(column, np.arange(len(texts))[::-1]) == texts[::-1]
