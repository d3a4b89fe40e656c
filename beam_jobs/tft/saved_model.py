"""Puts a small graph into a SavedModel that TFT exported, without TensorFlow.

`template/` holds that export, and the descriptors of its messages; `scripts/tft_template.py` makes
it. Messages are handled here in their JSON form. Every name is the one that tracing would choose.
"""

import base64
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, json_format, message_factory

from beam_jobs.tft.specs import Spec

TEMPLATE = Path(__file__).with_name("template")
DESCRIPTORS_FILE = "descriptors.pb"

Message = dict[str, Any]


class Tensor(NamedTuple):
    name: str
    spec: Spec


class Graph:
    """The body of `transform_fn`."""

    def __init__(self, specs: Mapping[str, Spec]) -> None:
        self.inputs = {
            name: Tensor(_numbered("inputs", number), spec)
            for number, (name, spec) in enumerate(specs.items())
        }
        self.nodes: list[Message] = []
        self._uses: Counter[str] = Counter()

    def read(self, feature: str) -> Tensor:
        given = self.inputs[feature]
        return self._add("Identity", f"{given.name}_copy", "output", [given], given.spec)

    def scale(self, values: Tensor, mean: np.ndarray, factor: np.ndarray) -> Tensor:
        """As `scale` in `readers.tensors.transform`, or `scale_picture` for a batch of pictures."""
        shape, dtype = values.spec
        assert shape
        if dtype != "float32":
            types = {"SrcT": {"type": _type(dtype)}, "DstT": {"type": _type("float32")}}
            values = self._add("Cast", "Cast", "y", [values], Spec(shape, "float32"), types)
        spec = Spec([*shape[:-1], len(mean)] if len(mean) > 1 else shape, "float32")
        for op, numbers in (("Sub", mean), ("Mul", factor)):
            name = _numbered(op.lower(), self._uses[op])
            self._uses[op] += 1
            values = self._add(op, name, "z", [values, self._constant(f"{name}/y", numbers)], spec)
        if len(shape) == 4 and dtype == "float32":
            known = self._add("IsFinite", "IsFinite", "y", [values], Spec(spec.shape, "bool"))
            zero = self._constant("SelectV2/e", np.zeros(1, np.float32))
            values = self._add("SelectV2", "SelectV2", "output", [known, values, zero], spec)
        return values

    def _constant(self, name: str, numbers: np.ndarray) -> Tensor:
        spec = Spec([len(numbers)] if len(numbers) > 1 else [], "float32")
        value: Message = {"dtype": _type(spec.dtype), "tensor_shape": _shape(spec)}
        if spec.shape:
            value["tensor_content"] = _base64(numbers.astype("<f4").tobytes())
        else:
            value["float_val"] = numbers.tolist()
        attributes = {"dtype": {"type": value["dtype"]}, "value": {"tensor": value}}
        return self._add("Const", name, "output", [], spec, attributes)

    def _add(
        self,
        op: str,
        name: str,
        output: str,
        inputs: Sequence[Tensor],
        spec: Spec,
        attributes: Message | None = None,
    ) -> Tensor:
        attributes = attributes or {"T": {"type": _type(inputs[-1].spec.dtype)}}
        self.nodes.append(_node(op, name, inputs, [spec], attributes))
        return Tensor(f"{name}:{output}:0", spec)


def fill_template(graph: Graph, outputs: Mapping[str, Tensor]) -> bytes:
    """The bytes of `saved_model.pb`."""
    files = descriptor_pb2.FileDescriptorSet.FromString((TEMPLATE / DESCRIPTORS_FILE).read_bytes())
    saved_model = message_factory.GetMessages(files.file)["tensorflow.SavedModel"]
    template = saved_model.FromString((TEMPLATE / "saved_model.pb").read_bytes())
    saved = json_format.MessageToDict(template, preserving_proto_field_name=True)
    (meta_graph,) = saved["meta_graphs"]

    outputs = dict(sorted(outputs.items()))
    results = {name: tensor.spec for name, tensor in outputs.items()}
    # `transform_fn` orders its inputs by feature, and the signature by their numbered names.
    by_feature = dict(sorted(graph.inputs.items()))
    by_name = {tensor.name: tensor for tensor in sorted(graph.inputs.values())}

    *_, function, wrapper = meta_graph["graph_def"]["library"]["function"]
    _define(function, [*by_feature.values()], graph.nodes, [*outputs.values()])
    (call,) = (node for node in wrapper["node_def"] if node["op"] == "PartitionedCall")
    called = _call(call, [*by_feature.values()], [*results.values()], "PartitionedCall:output")
    _define(wrapper, [*by_name.values()], [call], called)
    for attributes, name in zip(wrapper["arg_attr"].values(), by_name, strict=True):
        attributes["attr"]["_user_specified_name"] = {"s": _base64(name.encode())}

    _serve(meta_graph, by_name, results)
    _describe(meta_graph["object_graph_def"], by_feature, by_name, results)
    ops = meta_graph["meta_info_def"]["stripped_op_list"]["op"]
    unused = {"Cast", "IsFinite", "SelectV2"} - {node["op"] for node in graph.nodes}
    ops[:] = [op for op in ops if op["name"] not in unused]
    return json_format.ParseDict(saved, saved_model()).SerializeToString(deterministic=True)


def _define(
    function: Message, inputs: list[Tensor], nodes: list[Message], outputs: list[Tensor]
) -> None:
    """Replaces the arguments and the body of a FunctionDef."""
    results = [Tensor(_numbered("Identity", n), tensor.spec) for n, tensor in enumerate(outputs)]
    nodes = nodes + [
        _node("Identity", name, [output], [spec], {"T": {"type": _type(spec.dtype)}})
        for (name, spec), output in zip(results, outputs, strict=True)
    ]
    function["node_def"] = sorted(nodes, key=lambda node: node["name"])
    function["ret"] = {name.lower(): f"{name}:output:0" for name, _ in results}
    for key, tensors in (("input_arg", inputs), ("output_arg", results)):
        function["signature"][key] = [
            {"name": name.lower(), "type": _type(spec.dtype)} for name, spec in tensors
        ]
    specs = [tensor.spec for tensor in inputs]
    function["attr"]["_input_shapes"] = _shapes(specs)
    function["arg_attr"] = {
        str(n): {"attr": {"_output_shapes": _shapes([spec])}} for n, spec in enumerate(specs)
    }


def _call(node: Message, inputs: list[Tensor], results: list[Spec], prefix: str) -> list[Tensor]:
    """Replaces the arguments of a PartitionedCall, and returns its outputs."""
    node["input"] = [tensor.name for tensor in inputs]
    node["attr"] |= {
        "Tin": {"list": {"type": [_type(tensor.spec.dtype) for tensor in inputs]}},
        "Tout": {"list": {"type": [_type(spec.dtype) for spec in results]}},
        "_output_shapes": _shapes(results),
    }
    return [Tensor(f"{prefix}:{n}", spec) for n, spec in enumerate(results)]


def _serve(meta_graph: Message, inputs: Mapping[str, Tensor], results: Mapping[str, Spec]) -> None:
    """The `serving_default` signature, as TensorFlow Serving and a session see it."""
    nodes = meta_graph["graph_def"]["node"]
    nodes[:] = [node for node in nodes if not node["name"].startswith("serving_default_")]
    (call,) = (node for node in nodes if node["op"] == "PartitionedCall")
    fed = {key: Tensor(f"serving_default_{key}", tensor.spec) for key, tensor in inputs.items()}
    for name, spec in fed.values():
        attributes: Message = {"dtype": {"type": _type(spec.dtype)}}
        if spec.shape is not None:
            attributes["shape"] = {"shape": _shape(spec)}
        nodes.append(_node("Placeholder", name, [], [spec], attributes))
    called = _call(call, [*fed.values()], [*results.values()], "PartitionedCall")

    def info(name: str, spec: Spec) -> Message:
        return {"name": name, "dtype": _type(spec.dtype), "tensor_shape": _shape(spec)}

    meta_graph["signature_def"]["serving_default"] |= {
        "inputs": {key: info(f"{name}:0", spec) for key, (name, spec) in fed.items()},
        "outputs": {key: info(*tensor) for key, tensor in zip(results, called, strict=True)},
    }


def _describe(
    objects: Message,
    by_feature: Mapping[str, Tensor],
    by_name: Mapping[str, Tensor],
    results: Mapping[str, Spec],
) -> None:
    """The two functions' Python signatures, from which TFT learns the features' names."""
    function, wrapper = (
        node[key] for node in objects["nodes"] if (key := "bare_concrete_function") in node
    )
    function["argument_keywords"] = [tensor.name for tensor in by_feature.values()]
    function["allowed_positional_arguments"] = len(by_feature)
    wrapper["argument_keywords"] = [*by_name]
    for field in wrapper["function_spec"]["fullargspec"]["named_tuple_value"]["values"]:
        if field["key"] == "kwonlyargs":
            field["value"]["list_value"]["values"] = [{"string_value": name} for name in by_name]

    features = _dict({name: tensor.spec for name, tensor in by_feature.items()}, "inputs_")
    keywords = _dict({name: tensor.spec for name, tensor in by_name.items()})
    for node, args, kwargs in ((function, [features], _dict({})), (wrapper, [], keywords)):
        objects["concrete_functions"][node["concrete_function_name"]] = {
            "canonicalized_input_signature": _tuple([_tuple(args), kwargs]),
            "output_signature": _dict(results),
        }


def _tuple(values: list[Message]) -> Message:
    return {"tuple_value": {"values": values}}


def _dict(specs: Mapping[str, Spec], prefix: str = "") -> Message:
    def described(key: str, spec: Spec) -> Message:
        name = re.sub(r"\W", "_", (prefix + key).lower())
        name = name if name[0].isalpha() else f"tensor_{name}"
        return {"name": name, "shape": _shape(spec), "dtype": _type(spec.dtype)}

    fields = {key: {"tensor_spec_value": described(key, spec)} for key, spec in specs.items()}
    return {"dict_value": {"fields": fields}}


def _node(
    op: str, name: str, inputs: Sequence[Tensor], results: list[Spec], attributes: Message
) -> Message:
    attributes = attributes | {"_output_shapes": _shapes(results)}
    return {"op": op, "name": name, "input": [given.name for given in inputs], "attr": attributes}


def _numbered(name: str, number: int) -> str:
    return f"{name}_{number}" if number else name


def _type(dtype: str) -> str:
    return "DT_FLOAT" if dtype == "float32" else f"DT_{dtype.upper()}"


def _shape(spec: Spec) -> Message:
    if spec.shape is None:
        return {"unknown_rank": True}
    return {"dim": [{"size": -1 if size is None else size} for size in spec.shape]}


def _shapes(specs: Sequence[Spec]) -> Message:
    return {"list": {"shape": [_shape(spec) for spec in specs]}}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
