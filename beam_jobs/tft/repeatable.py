"""Rewrites an exported `transform_fn`, so that the same fit gives the same bytes on any machine."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorflow.core.protobuf import saved_model_pb2


def make_repeatable(folder: str) -> None:
    # It holds a random id. Only TensorFlow's usage metrics read it, and they do without.
    Path(folder, "fingerprint.pb").unlink(missing_ok=True)
    file = Path(folder, "saved_model.pb")
    saved = saved_model_pb2.SavedModel.FromString(file.read_bytes())
    tables: dict[bytes, bytes] = {}
    for nodes in _node_lists(saved):
        # Pruning walks sets of objects, which are ordered by their addresses.
        nodes.sort(key=lambda node: node.name)
        for node in nodes:
            data = [name for name in node.input if not name.startswith("^")]
            node.input[len(data) :] = sorted(node.input[len(data) :])
            if "HashTable" in node.op and "shared_name" in node.attr:
                # A table is named after a temporary file, or at random. Loading adds a suffix
                # that keeps the tables of two models apart.
                name = node.attr["shared_name"]
                if name.s:
                    name.s = tables.setdefault(name.s, b"table_%d" % len(tables))
    file.write_bytes(saved.SerializeToString(deterministic=True))


def _node_lists(saved: Any) -> Iterator[Any]:
    for meta_graph in saved.meta_graphs:
        graph = meta_graph.graph_def
        yield graph.node
        graph.library.function.sort(key=lambda function: function.signature.name)
        for function in graph.library.function:
            function.signature.control_output.sort()
            yield function.node_def
