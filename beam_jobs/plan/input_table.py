"""The ledger as the table that is published as `inputs.parquet`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.model import Status
from beam_jobs.plan import columns
from beam_jobs.plan.labelling import distinct_pairs
from beam_jobs.plan.ledger import Ledger
from beam_jobs.plan.splits import Splits

_UNDERSAMPLED = "left out of train to reach balance.target"
_BATCH = 1 << 20


def sort_inputs(ledger: Ledger) -> np.ndarray:
    """The inputs by source, in order of UTF-8 bytes."""
    # In the order given, which is usually nearly sorted already and so far quicker to sort.
    owners = ledger.owners()
    sources = _all_sources(ledger)
    if len(owners) > len(ledger):
        first_rows = np.sort(ledger.first_row)
        owners, sources = owners[first_rows], sources.take(pa.array(first_rows))
    keys = pa.RecordBatch.from_arrays([sources, pa.array(owners)], ["source", "input"])
    order = pc.sort_indices(keys, [("source", "ascending"), ("input", "ascending")])
    return owners[columns.numbers(order)]


def tabulate_inputs(
    ledger: Ledger, splits: Splits, order: np.ndarray, is_annotated: bool
) -> pa.Table:
    """`split` is null for a skipped input, unless it was undersampled. `examples` counts rows."""
    reason, texts = ledger.encode("reason")
    reasons = [*texts.to_pylist(), "", _UNDERSAMPLED, *ledger.reasons.values()]
    reason[reason < 0] = len(texts)
    reason[ledger.status == Status.undersampled] = len(texts) + 1
    reason[list(ledger.reasons)] = np.arange(len(texts) + 2, len(reasons))
    other = np.full(len(ledger), -1, np.int32)
    other[list(ledger.others)] = np.arange(len(ledger.others))
    coded = {
        "status": (ledger.status, columns.texts([status.name for status in Status])),
        "reason": (reason, columns.texts(reasons)),
        "split": (splits.ids, columns.texts(splits.names)),
        "label": ledger.encode("label"),
        "group": ledger.encode("group"),
        "other": (other, columns.texts(list(ledger.others.values()))),
    }
    sources = _all_sources(ledger)
    labels = ledger.rows["labels"].combine_chunks()
    if is_annotated and len(labels) > len(ledger):
        labels = _gather_labels(ledger, labels)
    examples = np.where(splits.ids >= 0, ledger.examples, 0)
    high, low = ledger.contents()

    batches = []
    for start in range(0, len(order), _BATCH):
        part = order[start : start + _BATCH]
        rows = pa.array(ledger.first_row[part])
        batch = {"source": sources.take(rows).cast(pa.string())}
        batch |= {
            name: columns.decode(codes[part], names) for name, (codes, names) in coded.items()
        }
        batch["labels"] = labels.take(rows)
        for name, values in [("examples", examples), ("content_high", high), ("content_low", low)]:
            batch[name] = pa.array(values[part])
        batches.append(pa.RecordBatch.from_arrays(list(batch.values()), list(batch)))
    return pa.Table.from_batches(batches)


def _gather_labels(ledger: Ledger, labels: pa.ListArray) -> pa.ListArray:
    """Gives each input's first row the labels of all its windows, sorted."""
    items = labels.flatten()
    names = pc.unique(items).sort()
    first_rows = ledger.to_rows(ledger.first_row)[columns.owners(labels)]
    rows, codes = distinct_pairs(first_rows, columns.numbers(pc.index_in(items, names)))
    gathered = columns.as_lists(rows, names.take(codes), len(labels))
    return pc.if_else(labels.is_valid(), gathered, labels)


def _all_sources(ledger: Ledger) -> pa.Array:
    return ledger.rows["source"].cast(pa.large_string()).combine_chunks()
