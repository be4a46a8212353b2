"""Reads the layers of an ONNX file under the names that they had in PyTorch, and cuts parts out of it."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vocoder.common.arrays import Floats, is_float
from vocoder.errors import VocoderError
from vocoder.formats.reading import BadFile, read_signature, reading

try:
    import onnx
    import onnxruntime
except ImportError as error:
    raise VocoderError(f"ONNX files need the package {error.name}. Install vocoder's `onnx` extra.") from None

_PARAMETER = re.compile(
    r"([\w.]+)\.(weight(_[gv]|_backward_\w+)?|bias|gamma|alpha\d\.\d+|inverse_basis|window_sum)"
)


class Convolution(NamedTuple):
    input: str  # the names of values in the graph
    output: str
    attributes: dict[str, Any]  # under PyTorch's names


class OnnxFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path):
            read_signature(path)
            self._model = onnx.load(path, format="protobuf")
            self.graph = self._model.graph
            self.metadata = {entry.key: entry.value for entry in self._model.metadata_props}
            self._producers = {name: node for node in self.graph.node for name in node.output}
            self.tensors, self.convolutions = self._layers()

    def sources(self, values: Iterable[str], stop: Collection[str] = ()) -> set[str]:
        """These values and all that they are computed from, as far back as `stop`."""
        found, pending = set(), list(values)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                if name not in stop and name in self._producers:
                    pending += _reads(self._producers[name])
        return found

    def session(self, outputs: list[str], cut: Collection[str] = (), **options: Any) -> Any:
        """ONNX Runtime on the part that computes `outputs`: from the values `cut`, or the graph's inputs."""
        needed = self.sources(outputs, cut)
        declared = {value.name: value for value in (*self.graph.input, *self.graph.output)}

        def described(name: str) -> Any:
            return declared.get(name) or onnx.helper.make_tensor_value_info(
                name, onnx.TensorProto.FLOAT, None
            )

        graph = onnx.helper.make_graph(
            [node for node in self.graph.node if (needed - set(cut)).intersection(node.output)],
            self.graph.name,
            list(map(described, cut)) or list(self.graph.input),
            list(map(described, outputs)),
            [tensor for tensor in self.graph.initializer if tensor.name in needed],
        )
        model = onnx.helper.make_model(
            graph, ir_version=self._model.ir_version, opset_imports=self._model.opset_import
        )
        onnx.helper.set_model_props(model, self.metadata)
        with reading(self.path):
            try:
                return onnxruntime.InferenceSession(model.SerializeToString(), **options)
            except Exception as error:  # ONNX Runtime's errors have no common class
                raise BadFile(f"its decoder cannot be run apart from the rest ({error!s:.300}).") from error

    def _layers(self) -> tuple[dict[str, Floats], dict[str, Convolution]]:
        """An export gives folded or transposed weights new names, but the bias beside them keeps its own."""
        stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in self.graph.initializer}
        for node in self.graph.node:  # equal tensors are stored once
            if node.op_type == "Identity" and node.input[0] in stored:
                stored[node.output[0]] = stored[node.input[0]]
        tensors = {name: x for name, x in stored.items() if _PARAMETER.fullmatch(name)}
        convolutions = {}
        for node in self.graph.node:
            layer = next((found[1] for found in map(_PARAMETER.fullmatch, node.input[::-1]) if found), None)
            if not layer and node.op_type == "Conv" and node.input[1].startswith(("/", "onnx::")):
                layer = ".".join(
                    node.name.split("/")[1:-1]
                )  # it has no bias, but the node has the layer's path
            if layer and node.op_type in ("Conv", "ConvTranspose", "Gemm"):
                given = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
                attributes = {
                    "stride": given.get("strides", [1]),
                    "dilation": given.get("dilations", [1]),
                    "output_padding": given.get("output_padding", [0]),
                }
                convolutions[layer] = Convolution(node.input[0], node.output[0], attributes)
                if node.input[1] in stored and node.input[1] not in tensors:
                    tensors[f"{layer}.weight"] = stored[node.input[1]]
            elif layer and node.op_type == "Add":
                for product in filter(None, map(self._producers.get, node.input)):
                    if product.op_type == "MatMul" and product.input[1] in stored:
                        tensors[f"{layer}.weight"] = stored[product.input[1]].T
        floats = {
            name: np.ascontiguousarray(x, np.float32) for name, x in tensors.items() if is_float(x.dtype)
        }
        return floats, convolutions


def _reads(node: Any) -> list[str]:
    """The branches of an `If` or a `Loop` read values from outside too."""
    inner = [part for attribute in node.attribute for part in attribute.g.node]
    return [*node.input, *(name for part in inner for name in _reads(part))]
