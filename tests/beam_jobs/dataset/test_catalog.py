import pyarrow as pa
import pyarrow.parquet as pq

from beam_jobs.dataset import catalog


def test_a_catalog_in_parts_is_sorted_whole_and_the_same_from_any_batches(tmp_path):
    sources = [f"{number * 7919 % 2500:04d}.wav" for number in range(2500)]
    table = pa.table(dict.fromkeys(catalog._ORDER, sources))
    other = pa.concat_tables([table.slice(1700), table.slice(3, 1697), table.slice(0, 3)])
    for name, rows in [("one", table), ("other", other)]:
        catalog.write_catalog(str(tmp_path / name), rows)
    assert pq.ParquetFile(tmp_path / "one").num_row_groups > 1
    assert pq.read_table(tmp_path / "one") == table.sort_by("source").rename_columns(
        {"input_hash": "stamp"}
    )
    assert (tmp_path / "one").read_bytes() == (tmp_path / "other").read_bytes()
