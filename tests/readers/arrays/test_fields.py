"""The compiled parser, against protobuf."""

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from readers.arrays import fields
from readers.arrays.columns import Spans
from readers.arrays.compiled import address_of, memory_at
from readers.arrays.decoder import _keys
from readers.format.features import plain_feature

KEYS = _keys({"n": plain_feature("list[int]"), "nż": plain_feature("string")})


def find(record):
    table = np.zeros((2, len(KEYS), 1), np.int64)
    failed = fields.find_spans(np.array([address_of(record)]), np.array([len(record)]), KEYS, table)
    return failed, [Spans(*table[:, key]) for key in range(len(KEYS))]


def serialised(numbers, text):
    example = tf.train.Example()
    example.features.feature["n"].int64_list.value.extend(numbers)
    example.features.feature["nż"].bytes_list.value.append(text)
    example.features.feature["nn"].float_list.value.append(1)
    return example.SerializeToString()


@given(st.lists(st.integers(-(2**63), 2**63 - 1)), st.binary(max_size=400))
def test_what_protobuf_writes_is_found(numbers, text):
    failed, (ints, string) = find(record := serialised(numbers, text))
    values, counts = ints.ints(len(numbers))
    assert (failed, values[0].tolist(), counts[0]) == (-1, numbers, len(numbers))
    assert memory_at(int(string.addresses[0]), int(string.sizes[0])) == text
    assert text in record


def test_no_span_leaves_a_record_that_is_cut_or_changed():
    whole, refused = serialised([1, -5, 300], bytes(200)), 0
    cut = [whole[:length] for length in range(len(whole))]
    changed = [
        whole[:at] + bytes([value]) + whole[at + 1 :]
        for at in range(len(whole))
        for value in (0, 0x0A, 0x7F, 0x80, 0xFF)
    ]
    assert all(find(record)[0] == 0 for record in cut)
    for record in changed:
        failed, spans = find(record)
        refused += failed == 0
        for span in spans:
            start = span.addresses[0] - address_of(record)
            assert span.sizes[0] == 0 or 0 <= start < start + span.sizes[0] <= len(record)
    assert refused > 50
