"""What a kernel's value costs beside a g++ -O2 loop over its threads, and its gradient beside NVIDIA Warp's.

A part of bench/kernels.py. Calls repeat with the same shapes, so none of those timed is a checked run.
"""

# mypy: disable-error-code="valid-type, untyped-decorator, index, import-not-found"

import ctypes
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import gradyn

SOURCE = Path(__file__).with_suffix(".cu")
BLOCK = 64
# The threads, n, and the lengths of the arrays.
SIZES: dict[str, tuple[int, int, dict[str, int]]] = {
    "stencil": (1 << 20, 1 << 20, {"y": 1 << 20, "x": 1 << 20}),
    "product": (1 << 16, 256, {"y": 1 << 16, "x": 1 << 16, "w": 1 << 16}),
    "gravity": (2048, 2048, {"y": 2048, "x": 3 * 2048}),
    "normalize": (4096, 256, {"y": 1 << 20, "x": 1 << 20}),
    "nearby": (2048, 2048, {"y": 2048, "x": 2048}),
    "softmax": (4096, 256, {"y": 1 << 20, "x": 1 << 20}),
    "pendulum": (1024, 1000, {"y": 1024, "x": 1024}),
}
Timer = Callable[[Callable[[], object]], float]
Row = tuple[str, str, float, float]


class Case:
    def __init__(self, name: str) -> None:
        self.threads, self.n, lengths = SIZES[name]
        random = np.random.default_rng(0)
        self.arrays = {key: random.normal(size=length).astype(np.float32) for key, length in lengths.items()}
        self.seed = random.normal(size=lengths["y"]).astype(np.float32)
        self.kernel = gradyn.Kernel(SOURCE, name, threads=1)

    def value(self) -> None:
        self.kernel((self.threads // BLOCK, BLOCK), self.arrays | {"n": self.n})

    def gradient(self) -> dict[str, Any]:
        wrt = [key for key in self.arrays if key != "y"]
        return self.kernel.vjp(
            (self.threads // BLOCK, BLOCK), self.arrays | {"n": self.n}, {"y": self.seed}, wrt
        )


def agree(ours: Any, theirs: Any) -> None:
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3 * np.abs(theirs).max())


def build_loops(folder: str) -> ctypes.CDLL:
    text = f"""#include <math.h>
        #define __global__ static inline
        static struct {{ unsigned x; }} threadIdx, blockIdx, blockDim;
        #include "{SOURCE.resolve()}"
    """
    for name, (_, _, lengths) in SIZES.items():
        arrays = "".join(f"float *{key}, " for key in lengths)
        text += f"""extern "C" void loop_{name}({arrays} int n, int blocks, int size) {{
            blockDim.x = size;
            for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
                for (threadIdx.x = 0; threadIdx.x < size; threadIdx.x++) {name}({", ".join(lengths)}, n);
        }}\n"""
    Path(folder, "loops.cpp").write_text(text)
    subprocess.run(["g++", "-O2", "-shared", "-fPIC", "-o", "loops.so", "loops.cpp"], cwd=folder, check=True)
    return ctypes.CDLL(f"{folder}/loops.so")


def against_loops(seconds: Timer) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        library = build_loops(folder)

    def compare(name: str) -> Iterator[Row]:
        case = Case(name)
        copies = {key: array.copy() for key, array in case.arrays.items()}
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in copies.values()]

        def loop() -> None:
            library[f"loop_{name}"](*pointers, case.n, case.threads // BLOCK, BLOCK)

        loop()
        case.value()
        case.gradient()
        agree(case.arrays["y"], copies["y"])
        value = seconds(case.value)
        yield f"value of {name}", "a g++ -O2 loop", value, seconds(loop)
        yield f"vjp of {name}", "its value", seconds(case.gradient), value

    for name in SIZES:
        yield from compare(name)


def against_warp(seconds: Timer) -> Iterator[Row]:
    """Warp's time is that of the adjoint launch and of zeroing its gradients. These three kernels carry
    only sums through their loops, as Warp's gradients need."""
    import warp as wp

    floats = wp.array(dtype=float)

    @wp.kernel
    def stencil(y: floats, x: floats, n: int) -> None:
        i = wp.tid()
        if i > 0 and i + 1 < n:
            y[i] = x[i] + 0.1 * x[i] * (x[i - 1] - 2.0 * x[i] + x[i + 1])

    @wp.kernel
    def product(y: floats, x: floats, w: floats, n: int) -> None:
        i = wp.tid()
        row, column = i // n, i % n
        total = float(0)  # noqa: UP018
        for k in range(n):
            total += x[row * n + k] * w[column * n + k]
        y[i] = total

    @wp.kernel
    def gravity(y: floats, x: floats, n: int) -> None:
        i = wp.tid()
        total = float(0)  # noqa: UP018
        for j in range(n):
            a, b, c = x[3 * j] - x[3 * i], x[3 * j + 1] - x[3 * i + 1], x[3 * j + 2] - x[3 * i + 2]
            total += 1.0 / wp.sqrt(a * a + b * b + c * c + 0.01)
        y[i] = total

    def compare(name: str, kernel: Any) -> Row:
        case = Case(name)
        arrays = {
            key: wp.array(array, device="cpu", requires_grad=True) for key, array in case.arrays.items()
        }
        seed = wp.array(case.seed, device="cpu")
        with wp.Tape() as tape:
            wp.launch(kernel, case.threads, [*arrays.values(), case.n], device="cpu")

        def theirs() -> None:
            tape.zero()
            tape.backward(grads={arrays["y"]: seed})

        theirs()
        agree(case.gradient()["x"], arrays["x"].grad.numpy())
        return f"vjp of {name}", "Warp", seconds(case.gradient), seconds(theirs)

    for name, kernel in {"stencil": stencil, "product": product, "gravity": gravity}.items():
        yield compare(name, kernel)
