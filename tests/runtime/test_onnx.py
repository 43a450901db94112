"""The formulas against their specifications: ONNX's node tests, and ONNX Runtime on the CPU."""

import warnings
from functools import cache
from importlib import import_module

import numpy as np
import pytest
from onnx import TensorProto, helper

import codegen
from codegen.ir.dtypes import widen
from tests.helpers import CATALOGUE

INTEGERS = ["int8", "int16", "uint8", "uint16", "uint32", "uint64"]
OUT_OF_SCOPE = {
    "integer tensors": [
        *(f"{op}_{dtype}" for op in ("add", "sub", "mul", "div") for dtype in INTEGERS),
        *(f"clip_default_int8_{case}" for case in ("min", "max", "inbounds")),
        "div_int32_trunc",
        "pow_types_int32_int32",
        "pow_types_int64_int64",
    ],
    "float64, which reductions lack": [
        *(f"logsoftmax_small_log_probability_float64_axis_{axis}" for axis in (0, 1, -1)),
        "logsoftmax_tied_maxima",
    ],
    "mixed dtypes": [
        *(f"pow_types_float32_{dtype}" for dtype in ("int32", "int64", "uint32", "uint64")),
        *(f"pow_types_{dtype}_float32" for dtype in ("int32", "int64")),
    ],
}
REFUSED = {f"test_{name}" for names in OUT_OF_SCOPE.values() for name in names}
RUNTIME_ONLY = [
    "ai.onnx.SimplifiedLayerNormalization",
    *(op_id for op_id in CATALOGUE if "microsoft" in op_id),
]
STANDARD = [op_id.removeprefix("ai.onnx.") for op_id in CATALOGUE if op_id not in RUNTIME_ONLY]


@cache
def node_cases():
    # Importing these modules registers their cases.
    with warnings.catch_warnings(action="ignore"):
        for name in STANDARD:
            import_module(f"onnx.backend.test.case.node.{name.lower()}")
    cases = import_module("onnx.backend.test.case.node")._NodeTestCases
    return [case for case in cases if "expanded" not in case.name]


def test_every_case_that_is_out_of_scope_exists():
    assert {case.name for case in node_cases()} >= REFUSED


@pytest.mark.parametrize("name", STANDARD)
def test_node_tests_pass(catalogue, device, name):
    kernel = codegen.load(catalogue / f"ai.onnx.{name}", device=device)
    cases = [case for case in node_cases() if case.model.graph.node[0].op_type == name]
    assert {case.name for case in cases} - REFUSED
    for case in cases:
        (node,) = case.model.graph.node
        values = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        attrs = {key: value.decode() if isinstance(value, bytes) else value for key, value in values.items()}
        ports = [port for port, given in zip(kernel.op.inputs, node.input, strict=False) if given]
        ((tensors, results),) = case.data_sets
        inputs = dict(zip(ports, tensors, strict=True))
        if case.name in REFUSED:
            with pytest.raises(codegen.CallError, match=r"has dtype (u?int|float64)"):
                kernel(inputs, attrs)
            continue
        for actual, expected in zip(kernel(inputs, attrs, kernel.op.outputs).values(), results, strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            np.testing.assert_allclose(
                widen(actual), widen(expected), case.rtol, case.atol, err_msg=case.name
            )


def on_cpu(nodes, inputs, outputs):
    from onnxruntime import InferenceSession

    def ports(names):
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]

    graph = helper.make_graph(nodes, "op", ports(inputs), ports(outputs))
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    return InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).run(None, inputs)


# ONNX Runtime has no CPU kernel for these.
IN_STANDARD_OPS = {
    "BiasAdd": [("Add", ["X", "bias"], ["sum"]), ("Add", ["sum", "skip"], ["Y"])],
    "GatedAdd": [("Mul", ["Y", "gate"], ["product"]), ("Add", ["X", "product"], ["output"])],
}


@pytest.mark.parametrize("op_id", RUNTIME_ONLY)
def test_the_other_ops_match_onnx_runtime(catalogue, device, op_id):
    kernel, rng = codegen.load(catalogue / op_id, device=device), np.random.default_rng(0)
    op = kernel.op
    shapes = {name: port.resolve_shape((2, 5, 96)) for name, port in op.inputs.items()}
    shapes |= dict.fromkeys(op.select_inputs("broadcast"), (5, 96)) | dict.fromkeys(op.weight_inputs, (96,))
    every = {name: rng.normal(0, 2, shape).astype(np.float32) for name, shape in shapes.items()}
    required = {name: tensor for name, tensor in every.items() if name not in op.optional_inputs}
    floats = [name for name, attribute in op.attributes.items() if not attribute.type]
    for inputs, attrs in [
        (every, {name: op.attributes[name].default for name in floats}),
        (required, dict.fromkeys(floats, 0.5)),
    ]:
        domain = op.domain.removeprefix("ai.onnx")
        own = helper.make_node(op.name, list(inputs), list(op.outputs), domain=domain, **attrs)
        nodes = [helper.make_node(*step) for step in IN_STANDARD_OPS.get(op.name, [])] or [own]
        results = kernel(inputs, attrs, op.outputs)
        for name, expected in zip(op.outputs, on_cpu(nodes, inputs, op.outputs), strict=True):
            np.testing.assert_allclose(
                results[name], expected, rtol=1e-5, atol=4e-6, err_msg=name, strict=True
            )
