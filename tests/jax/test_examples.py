"""Ordinary JAX functions, called from C at twenty sizes after one compile."""

import os
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest
from against_jax import TOLERANCES, assert_close

from jax_functions import EXAMPLES

SIZES = [*range(1, 18), 31, 64, 200]
# JAX compiles for each size, which for these takes seconds. GRADYN_TEST_ALL_SIZES compares them at all
# twenty.
FEWER = (
    {}
    if os.environ.get("GRADYN_TEST_ALL_SIZES")
    else {"graph_network": [1, 9, 17, 200], "equivariant_network": [2, 31]}
)
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path, library = tmp_path_factory.mktemp("c") / "call_function", Path(os.environ["GRADYN_LIBRARY"])
    flags = [
        "-std=c11",
        "-Wall",
        "-Werror",
        f"-I{HERE.parents[1] / 'include'}",
        f"-Wl,-rpath,{library.parent}",
    ]
    subprocess.run(["cc", *flags, HERE / "call_function.c", library, "-o", path], check=True)
    return path


def expected_results(name, function, arguments, tangent, cotangent):
    first, *rest = arguments

    def all_three(x):
        value, forward = jax.jvp(lambda own: function(own, *rest), (x,), (tangent,))
        return (
            value,
            forward,
            None if name == "while_loop" else jax.vjp(lambda own: function(own, *rest), x)[1](cotangent)[0],
        )

    value, forward, gradient = jax.jit(all_three)(first)
    if gradient is None:
        # JAX has no reverse mode for it. Each entry depends on its own input alone, so one difference gives
        # all.
        with jax.enable_x64(True):
            ahead, behind = jax.jit(lambda x: (function(x + 1e-6), function(x - 1e-6)))(
                first.astype(np.float64)
            )
            gradient = np.asarray(ahead - behind) / 2e-6 * cotangent
    return {"value": np.asarray(value), "jvp": np.asarray(forward), "vjp": np.asarray(gradient)}


@pytest.mark.parametrize("name", EXAMPLES)
def test_twenty_sizes(name, program, tmp_path):
    example, random, cases, stream = EXAMPLES[name](), np.random.default_rng(0), {}, b""
    (tmp_path / "f.mlir").write_text(example.exported().mlir_module())
    for size in SIZES:
        arguments = example.arguments(size)
        shape = () if name == "lennard_jones" else (size, 1) if "network" in name else (size,)
        tangent, cotangent = (
            random.standard_normal(each, np.float32) for each in (arguments[0].shape, shape)
        )
        for tensor in (*arguments, tangent, cotangent):
            stream += np.int64([tensor.ndim, *tensor.shape]).tobytes() + tensor.tobytes()
        is_compared = size in FEWER.get(name, SIZES)
        cases[size] = (
            (shape, shape, tangent.shape),
            is_compared and expected_results(name, example.function, arguments, tangent, cotangent),
        )
    first = {}
    for device in ("cpu", "opencl"):
        done = subprocess.run(
            [program, tmp_path / "f.mlir", device], input=stream, capture_output=True, check=False
        )
        assert done.returncode == 0, done.stderr.decode()
        numbers = np.frombuffer(done.stdout, np.float32)
        for size, (shapes, expected) in cases.items():
            *parts, numbers = np.split(numbers, np.cumsum([np.prod(shape, dtype=int) for shape in shapes]))
            found = dict(zip(("value", "jvp", "vjp"), map(np.reshape, parts, shapes), strict=True))
            assert_close(
                found,
                expected or first.setdefault(size, found),
                TOLERANCES["float32"],
                f"size {size} on {device}",
            )
        assert numbers.tolist() == [3], "one compile each for the value, the jvp and the vjp"
