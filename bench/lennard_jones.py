"""Write Lennard-Jones argon as an ONNX potential, with its force shifted to zero at the cutoff.

LAMMPS knows the same formula as lj/smooth/linear.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

DEPTH, SIZE, CUTOFF = 0.0104, 3.4, 7.5  # eV, Å and Å.


def write_model(path: Path) -> Path:
    sixth = (SIZE / CUTOFF) ** 6
    # Each of a bond's two ordered pairs has half of its energy.
    constants = {
        "one": [1],
        "size": SIZE,
        "six": 6.0,
        "unit": 1.0,
        "zero": 0.0,
        "depth": 2 * DEPTH,
        "cutoff": CUTOFF,
        "last_value": 2 * DEPTH * sixth * (sixth - 1),
        "last_slope": -12 * DEPTH * sixth * (2 * sixth - 1) / CUTOFF,
    }
    node = helper.make_node
    nodes = [
        node("ReduceL2", ["vectors", "one"], ["length"], keepdims=0),
        node("Div", ["size", "length"], ["ratio"]),
        node("Pow", ["ratio", "six"], ["sixth"]),
        node("Sub", ["sixth", "unit"], ["less"]),
        node("Mul", ["sixth", "less"], ["shape"]),
        node("Mul", ["shape", "depth"], ["plain"]),
        node("Sub", ["length", "cutoff"], ["beyond"]),
        node("Mul", ["beyond", "last_slope"], ["rise"]),
        node("Add", ["rise", "last_value"], ["tangent"]),
        node("Sub", ["plain", "tangent"], ["terms"]),
        node("Shape", ["numbers"], ["atoms"]),
        node("Expand", ["zero", "atoms"], ["zeros"]),
        node("ScatterElements", ["zeros", "centers", "terms"], ["energies"], reduction="add"),
    ]
    declare = helper.make_tensor_value_info
    inputs = [
        declare("numbers", TensorProto.INT64, ["atoms"]),
        declare("centers", TensorProto.INT64, ["pairs"]),
        declare("vectors", TensorProto.DOUBLE, ["pairs", 3]),
    ]
    weights = [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()]
    outputs = [declare("energies", TensorProto.DOUBLE, ["atoms"])]
    graph = helper.make_graph(nodes, "lennard_jones", inputs, outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
    helper.set_model_props(model, {"cutoff": str(CUTOFF), "elements": "18"})
    onnx.save(model, path)
    return path
