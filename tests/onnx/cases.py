"""The onnx package's operator tests, with their shapes, axes and indices picked out as constants."""

import importlib.metadata
import os
import pickle
import re
import warnings
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

ROOT = Path(__file__).resolve().parents[2]
TYPES = {"bool", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def names(text):
    return set(text.replace(",", " ").split())


# Real or boolean inputs that decide a shape or a mode. Every integer input after the first is bound too,
# unless the operator computes with it.
SETTINGS = {
    "Compress": {1},
    "ConstantOfShape": {0},
    "Dropout": {1, 2},
    "Loop": {0, 1},
    "NonZero": {0},
    "OneHot": {1},
    "Range": {0, 1, 2},
}
ARITHMETIC = names(
    "Add Clip Concat Div Einsum Equal Gemm Greater GreaterOrEqual Less LessOrEqual MatMul Max Min Mod Mul "
    "PRelu Pow Sub Sum Where"
)


@dataclass
class Case:
    name: str
    content: bytes
    operators: set[str]
    inputs: dict[str, np.ndarray]
    constants: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray]
    rtol: float
    atol: float


def listed_operators():
    """Those in the table of docs/operators.md."""
    table = (ROOT / "docs/operators.md").read_text().split("## Supported")[1].split("\n\n")[1]
    return {name for line in table.splitlines()[2:] for name in names(line.split("|")[2])}


def implemented_operators(importer="*"):
    sources = (path.read_text() for path in (ROOT / "src/compiler/front").glob(f"{importer}/*_operators.c"))
    return {
        name for text in sources for name in re.findall(r'^    \{"(\w+)", \d, lower_', text, re.MULTILINE)
    }


def nodes_of(nodes):
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g.node)


def is_setting(model, name, value, position):
    nodes = model.graph.node
    if len(nodes) == 1 and nodes[0].op_type in ARITHMETIC:
        return False
    if any(list(node.input[i : i + 1]) == [name] for node in nodes for i in SETTINGS.get(node.op_type, ())):
        return True
    return value.dtype.kind in "iu" and position > 0


def as_array(value):
    """None for a sequence, an absent value or a type that is not listed."""
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    return (
        np.asarray(value)
        if isinstance(value, np.ndarray | np.generic) and value.dtype.name in TYPES
        else None
    )


def convert(test):
    model = test.model
    inputs, outputs = ([as_array(value) for value in values] for values in test.data_sets[0])
    if any(value is None for value in inputs + outputs):
        return None
    given = {port.name: value for port, value in zip(model.graph.input, inputs, strict=False)}
    ranged = re.match("test_(range|[a-z]+window)", test.name)
    bound = {
        name: value
        for position, (name, value) in enumerate(given.items())
        if ranged or is_setting(model, name, value, position)
    }
    bodies = [model.graph.node] + [function.node for function in model.functions]
    local = {function.name for function in model.functions}
    return Case(
        test.name,
        model.SerializeToString(),
        {node.op_type for body in bodies for node in nodes_of(body)} - local,
        {name: value for name, value in given.items() if name not in bound},
        bound,
        {port.name: value for port, value in zip(model.graph.output, outputs, strict=True)},
        test.rtol,
        test.atol,
    )


def with_constants(case):
    """The case's file, with its constants as initializers."""
    model = onnx.load_from_string(case.content)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name) for name, value in case.constants.items()
    )
    return model.SerializeToString()


def as_call(case, prefix):
    """The case as a function of its own operator set, a call of it, and the ports of that call."""
    model = onnx.load_from_string(case.content)
    graph = model.graph
    stored = [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in graph.initializer]
    names = [[port.name for port in ports] for ports in (graph.input, graph.output)]
    function = helper.make_function("case", prefix, *names, stored + list(graph.node), model.opset_import)
    for port in (*graph.input, *graph.output):
        port.name = prefix + port.name
    call = helper.make_node(prefix, *([prefix + name for name in side] for side in names), domain="case")
    return [function, *model.functions], call, graph.input, graph.output


def join(cases):
    """One case that holds them all, since most of a small compile is the compiler's start.

    The names of case 7 begin with "7/".
    """
    if len(cases) == 1:
        return cases[0]
    functions, calls, inputs, outputs = zip(
        *(as_call(case, f"{i}/") for i, case in enumerate(cases)), strict=True
    )
    graph = helper.make_graph(calls, "cases", list(chain(*inputs)), list(chain(*outputs)))
    arrays = (
        {f"{i}/{name}": value for i, case in enumerate(cases) for name, value in getattr(case, field).items()}
        for field in ("inputs", "constants", "outputs")
    )
    content = helper.make_model(graph, functions=chain(*functions)).SerializeToString()
    return Case("", content, set(), *arrays, 0, 0)


def part(arrays, number, count):
    """The arrays of one of the `count` cases that were joined, by their own names."""
    prefix = f"{number}/" if count > 1 else ""
    return {name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)}


def load():
    """Every case whose tensors have listed types. Making them takes a while, so they are kept."""
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gradyn-onnx"
    path = folder / f"cases-{importlib.metadata.version('onnx')}.pickle"
    if not path.exists():
        from onnx.backend.test.case.node import collect_testcases

        np.random.seed(0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tests = collect_testcases(None)
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(tests))
        partial.replace(path)
    return [case for case in map(convert, pickle.loads(path.read_bytes())) if case]
