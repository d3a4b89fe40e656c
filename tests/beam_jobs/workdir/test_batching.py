from hypothesis import given
from hypothesis import strategies as st

from beam_jobs import Recipe
from beam_jobs.model import Input
from beam_jobs.workdir.batching import Batcher


def batches_of(inputs):
    batcher = Batcher(Recipe())
    return [batch for item in inputs for batch in batcher.add(item)] + batcher.finish()


@given(st.lists(st.tuples(st.integers(0, 30_000_000), st.integers(1, 4)), max_size=60))
def test_batches_keep_every_input_and_a_files_segments_together(files):
    inputs = [
        Input(f"{number}#{start}", f"/{number}", size_bytes=size_bytes, start_s=start)
        for number, (size_bytes, segments) in enumerate(files)
        for start in range(segments)
    ]
    batches = batches_of(inputs)
    assert [item for _, batch in batches for item in batch] == inputs
    assert sum(len({item.path for item in batch}) for _, batch in batches) == len(files)
    assert len({key for key, _ in batches}) == len(batches)


def test_a_small_source_is_spread_and_a_large_one_has_large_batches():
    inputs = [Input(str(number), f"/{number}", size_bytes=108_000) for number in range(20_000)]
    assert len(batches_of(inputs[:300])) >= 8
    assert max(len(batch) for _, batch in batches_of(inputs)) == 500
