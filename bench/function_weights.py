"""The cost of naming a function's initializers: compile and call times of dense networks on many rows.

Usage: python bench/function_weights.py [WIDTHxLAYERS ...], with the packages of tests/onnx/requirements.txt.
Times are CPU seconds on one thread, the C compiler's included.
"""

import argparse
import resource
import tempfile
from collections.abc import Callable

import numpy as np
import onnx
import onnx.parser

import gradyn


def network(width: int, layers: int) -> bytes:
    """Layers as PyTorch exports them, from h0 to the last h."""
    body = " ".join(f"p{i} = Gemm<transB = 1>(h{i}, w{i}, b{i}) h{i + 1} = Tanh(p{i})" for i in range(layers))
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21]> '
        f"network (float[n, {width}] h0) => (float[n, {width}] h{layers}) {{ {body} }}"
    )
    random = np.random.default_rng(0)
    for i in range(layers):
        for name, shape in ((f"w{i}", (width, width)), (f"b{i}", (width,))):
            weights = (random.normal(size=shape) / width**0.5).astype(np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return bytes(model.SerializeToString())


def cpu_seconds(call: Callable[[], object], repeats: int = 1) -> float:
    def used() -> float:
        return sum(
            sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )

    start = used()
    for _ in range(repeats):
        call()
    return (used() - start) / repeats


def measure(size: str, rows: int, cache: str) -> None:
    width, layers = map(int, size.split("x"))
    function = gradyn.Function(network(width, layers), threads=1, cache=cache)
    weights = {name: function.initializer(name) for name in function.initializers}
    x = np.random.default_rng(1).normal(size=(rows, width)).astype(np.float32)
    inputs, cotangents = {"h0": x}, {f"h{layers}": x}
    calls: dict[str, Callable[[], object]] = {
        "value, stored": lambda: function(inputs),
        "value, new": lambda: function(inputs | weights),
        "vjp": lambda: function.vjp(inputs, cotangents, weights),
        "hvp": lambda: function.hvp(inputs, cotangents, weights),
    }
    for name, call in calls.items():
        first, later = cpu_seconds(call), cpu_seconds(call, 3)
        print(f"{size:>7}  {name:14} compile {first - later:6.1f} s   call {1e3 * later:8.1f} ms", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=["64x1", "64x3", "256x1"], metavar="WIDTHxLAYERS")
    parser.add_argument("--rows", type=int, default=1000)
    arguments = parser.parse_args()
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as cache:
            measure(size, arguments.rows, cache)


if __name__ == "__main__":
    main()
