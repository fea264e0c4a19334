"""Small ONNX models from the text syntax, as functions."""

import numpy as np
import onnx
import onnx.parser

import gradyn

IMPORTS = 'opset_import: ["": 21, "local": 1]'


def model(graph, *functions, **weights):
    bodies = "".join(f'\n<domain: "local", {IMPORTS}>\n{text}' for text in functions)
    parsed = onnx.parser.parse_model(f"<ir_version: 10, {IMPORTS}> graph {graph}{bodies}")
    parsed.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()
    )
    return parsed


def function(source, **options):
    content = (model(source) if isinstance(source, str) else source).SerializeToString()
    return gradyn.Function(content, **{"precision": "float64", "threads": 1} | options)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)
