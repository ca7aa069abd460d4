"""Writing an ONNX graph, whose matrix products take 8-bit integers or floating-point numbers."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tagprop.compiled import Array

Precision = Literal["int8", "float16", "float32"]

# Without VNNI a processor adds two products in 16 bits. Larger weights would overflow there, and only there.
_MAX_WEIGHT = 64
# GELU never falls below -0.17, so these few of a byte's 256 steps serve its negative side.
_GELU_FLOOR, _NEGATIVE_STEPS = 0.17, 16
_RUNTIME_OPERATORS = {"DynamicQuantizeMatMul", "MatMulIntegerToFloat", "FastGelu"}


class Linear(NamedTuple):
    weights: Array  # Inputs × outputs.
    bias: Array

    def then(self, matrix: Array) -> "Linear":
        """Fold a multiplication of the layer's output by `matrix` into the layer."""
        return Linear(self.weights @ matrix, self.bias @ matrix)


class Graph:
    """Builds an ONNX graph. A call adds an operator and names its output. Input arrays become constants."""

    def __init__(self, precision: Precision) -> None:
        self._is_quantised = precision == "int8"
        self.number_type = onnx.TensorProto.FLOAT16 if precision == "float16" else onnx.TensorProto.FLOAT
        self._graph = onnx.GraphProto(name="siglip")

    def input(self, name: str, dtype: Any, shape: tuple[int | str, ...]) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.input.append(helper.make_tensor_value_info(name, kind, ["batch", *shape]))
        return self("Cast", name, to=self.number_type)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, n_outputs: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Add an operator that has several outputs, and return their names."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        outputs = [f"{operator}-{len(self._graph.node)}-{number}" for number in range(n_outputs)]
        domain = "com.microsoft" if operator in _RUNTIME_OPERATORS else None
        self._graph.node.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant-{len(self._graph.initializer)}"
        if array.dtype.kind == "f":
            array = array.astype(helper.tensor_dtype_to_np_dtype(self.number_type))
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def exact_product(self, values: str, layer: Linear) -> str:
        """Apply a linear layer in floating point, whatever the graph's precision."""
        return self("Add", self("MatMul", values, layer.weights), layer.bias)

    def product(self, values: str, layer: Linear) -> str:
        """Apply a linear layer. In 8 bits all the values have one scale, so a batch must hold one image."""
        if not self._is_quantised:
            return self.exact_product(values, layer)
        return self("DynamicQuantizeMatMul", values, *_quantised(layer.weights), "", layer.bias)

    def product_after_gelu(self, values: str, layer: Linear) -> str:
        """Apply GELU and a linear layer. A few patches dwarf the others here, so each has its own scale."""
        values = self("FastGelu", values)
        if not self._is_quantised:
            return self.exact_product(values, layer)
        zero, (weights, scales) = np.uint8(_NEGATIVE_STEPS), _quantised(layer.weights)
        largest = self("ReduceMax", values, axes=[-1])
        steps = self("Max", self("Div", largest, 255.0 - _NEGATIVE_STEPS), _GELU_FLOOR / _NEGATIVE_STEPS)
        patch_steps = self("Reshape", steps, [-1])
        zero_points = self("Expand", zero, self("Shape", patch_steps))
        integers = self("QuantizeLinear", values, patch_steps, zero_points, axis=1)
        product = self("MatMulIntegerToFloat", integers, weights, 1.0, scales, zero)
        return self("Add", self("Mul", product, steps), layer.bias)

    def serialised(self, outputs: Mapping[str, str]) -> bytes:
        for name, value in outputs.items():
            self._graph.node.append(helper.make_node("Cast", [value], [name], to=onnx.TensorProto.FLOAT))
            self._graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
        operators = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self._graph, opset_imports=operators, ir_version=8).SerializeToString()


def _quantised(weights: Array) -> tuple[Array, Array]:
    """Round weights, inputs × outputs, to integers. Also return the scale of each output."""
    scales = np.maximum(np.abs(weights).max(axis=0), np.finfo(np.float32).tiny) / _MAX_WEIGHT
    return np.round(weights / scales).astype(np.int8), scales
