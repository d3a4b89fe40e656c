from hypothesis import given
from hypothesis import strategies as st

from beam_jobs import Recipe, build, sources
from beam_jobs.launch import build as launcher
from beam_jobs.model import Input
from beam_jobs.workdir.job import Job
from beam_jobs.workdir.listing import list_inputs, read_batch
from tests.building import quick_build
from tests.files import class_folders, hashes


def batches_of(items, folder, workers, listings=1):
    job = Job(Recipe(), str(folder), f"{folder}/.work")
    listing = list_inputs(items, job, workers=workers, listings=listings)
    return listing, [read_batch(batch, job) for batch in listing.batches]


@given(
    st.lists(st.tuples(st.integers(0, 9), st.booleans()), max_size=150),
    st.integers(0, 4),
    st.randoms(),
)
def test_each_input_is_in_one_batch_with_its_files_other_segments(
    tmp_path_factory, files, workers, random
):
    items = [
        Input(f"{n}", f"/{file}.wav", size_bytes=7**file, start_s=n if is_segment else None)
        for n, (file, is_segment) in enumerate(files)
    ]
    folder = tmp_path_factory.mktemp("listing")
    listing, batches = batches_of(items, folder, workers)
    assert sorted((i for batch in batches for i in batch), key=lambda i: int(i.source)) == items
    assert all(batches)
    homes = {(i.path, n) for n, batch in enumerate(batches) for i in batch if i.start_s is not None}
    assert len(homes) == len({path for path, _ in homes})
    random.shuffle(items)
    assert batches_of(items, folder, 1)[0].totals == listing.totals


def test_work_is_divided_by_bytes_and_not_by_files(tmp_path):
    sizes = [5_000_000] * 200 + [30_000] * 5000
    items = [Input(f"{n}", f"/{n}.jpg", size_bytes=size) for n, size in enumerate(sizes)]
    _, batches = batches_of(items, tmp_path, 2)
    loads = [sum(i.size_bytes for batch in batches[w::2] for i in batch) for w in range(2)]
    assert max(loads) / min(loads) < 1.05


def test_on_a_cluster_a_small_source_is_spread_and_a_large_one_has_large_batches(tmp_path):
    items = [Input(str(number), f"/{number}", size_bytes=108_000) for number in range(40_000)]
    assert len(batches_of(items[:300], tmp_path, 0)[1]) == 10
    assert len(batches_of(items[:300], tmp_path, 0, listings=1000)[1]) == 1
    assert {len(batch) for batch in batches_of(items, tmp_path, 0)[1]} == {500}


def test_workers_list_the_rest_of_a_large_source_to_the_same_dataset(tmp_path, monkeypatch):
    clips = class_folders(tmp_path / "clips", dict.fromkeys("abcde", 6))
    (clips / "d/notes.txt").write_text("not a clip")
    listed_here, list_part = [], sources.list_part
    monkeypatch.setattr(launcher, "_LISTED_HERE", 8)
    monkeypatch.setattr(
        sources,
        "list_part",
        lambda part, recipe: listed_here.append(part.folder) or list_part(part, recipe),
    )
    build(clips, tmp_path / "shared", workers=2, transform=False, quiet=True)
    assert listed_here == ["a/", "b/"]
    quick_build(clips, tmp_path / "alone")
    assert hashes(tmp_path / "shared") == hashes(tmp_path / "alone")
