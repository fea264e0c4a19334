#!/usr/bin/env python3
"""Time plain functions at any size, on one core: against jitted JAX, and against onnxruntime.

    bench/functions.py --onnx encoder.onnx:1x64,8x256 --minilm

Each --onnx names a graph, and then sizes: those of its dynamic axes, in the order in which they first appear.
Integer inputs get numbers below the first size. It needs the packages of bench/requirements-functions.txt.
"""

import argparse
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent / "python"))
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"

import numpy as np  # noqa: E402

import gradyn  # noqa: E402
from report import figure, hardware, print_table  # noqa: E402

SIZES = {
    "lennard_jones": (100, 1000, 4000),
    "graph_network": (100, 3000),
    "equivariant_network": (100, 1000),
    "scan": (100, 10000),
    "while_loop": (1000, 100000),
}
STREAM = range(100, 200)

Row = list[str]


def milliseconds(call: Callable[[], Any]) -> float:
    """The median over a third of a second, and at least five calls, after a first."""
    call()
    times: list[float] = []
    while len(times) < 5 or sum(times) < 0.3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def named(arguments: tuple[Any, ...]) -> dict[str, Any]:
    return {f"arg{number}": value for number, value in enumerate(arguments)}


def ones(name: str, size: int) -> Any:
    return np.ones(() if name == "lennard_jones" else (size, 1) if "network" in name else size, np.float32)


def jax_gradient(name: str, function: Any) -> Any:
    """JAX has no reverse mode for a while loop.

    Its entries do not mix, so a tangent of ones is the gradient.
    """
    import jax

    if name == "while_loop":
        return jax.jit(lambda x: jax.jvp(function, (x,), (jax.numpy.ones_like(x),))[1])
    return jax.jit(jax.grad(lambda *given: function(*given).sum()))


def against_jax(name: str) -> Iterator[Row]:
    import jax

    from jax_functions import EXAMPLES

    example = EXAMPLES[name]()
    text, theirs = example.exported().mlir_module(), jax_gradient(name, example.function)

    def ours(function: gradyn.Function, size: int, arguments: tuple[Any, ...]) -> Callable[[], Any]:
        inputs, seed = named(arguments), ones(name, size)
        if name == "while_loop":
            return lambda: function.jvp(inputs, {"arg0": seed})["result0"]
        return lambda: function.vjp(inputs, {"result0": seed}, "arg0")["arg0"]

    def on_device(arguments: tuple[Any, ...]) -> Callable[[], Any]:
        placed = jax.device_put(arguments)
        return lambda: theirs(*placed).block_until_ready()

    stream = {size: example.arguments(size) for size in STREAM}
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        function = gradyn.Function(text, threads=1, cache=cache)
        for size, arguments in stream.items():
            ours(function, size, arguments)()
        own = time.perf_counter() - start
    other = sum(seconds(on_device(arguments)) for arguments in stream.values())
    yield [name, "100 sizes, with compiles", figure(1e3 * own), figure(1e3 * other), figure(own / other), ""]
    for size in SIZES[name]:
        arguments = example.arguments(size)
        calls = ours(function, size, arguments), on_device(arguments)
        found, expected = calls[0](), np.asarray(calls[1]())
        own, other = map(milliseconds, calls)
        yield [
            name,
            f"{size:,}",
            figure(own),
            figure(other),
            figure(own / other),
            f"{np.abs(found - expected).max() / np.abs(expected).max():.0e}",
        ]
    assert function.compiles == 1


def peak_megabytes() -> float:
    """Of this process, which ru_maxrss would not tell from its parent's."""
    status = Path("/proc/self/status").read_text(encoding="ascii")
    return int(status.partition("VmHWM:")[2].split()[0]) / 1e3


def dense_memory(text: str, arguments: list[tuple[Any, ...]]) -> list[float]:
    function, peaks = gradyn.Function(text, threads=1), []
    for given in arguments:
        function.vjp(named(given), {"result0": np.float32(1)}, "arg0")
        peaks.append(peak_megabytes())
    return peaks


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def onnx_inputs(session: Any, sizes: str) -> dict[str, Any]:
    given, random = [int(size) for size in sizes.split("x")], np.random.default_rng(0)
    extents: dict[str, int] = {}
    inputs = {}
    for port in session.get_inputs():
        for extent in port.shape:
            if isinstance(extent, str) and extent not in extents:
                extents[extent] = given[len(extents)]
        shape, kind = [extents.get(extent, extent) for extent in port.shape], port.type[7:-1]
        inputs[port.name] = (
            random.normal(size=shape).astype(np.float32)
            if kind == "float"
            else random.integers(0, given[0], shape, kind)
        )
    if "input_ids" in inputs:
        inputs["input_ids"] = random.integers(0, 30000, inputs["input_ids"].shape)
        inputs["attention_mask"][:], inputs["token_type_ids"][:] = 1, 0
    return inputs


def first_calls(path: str, inputs: dict[str, Any]) -> tuple[float, float, float]:
    """The seconds to a first value, the peak memory with the C compiler's, and the seconds to a gradient."""
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        function = gradyn.Function(path, threads=1, cache=cache)
        outputs = function(inputs)
        value, peak = time.perf_counter() - start, peak_megabytes()
        has_reals = any(each.dtype.kind == "f" for each in inputs.values())
        gradient = seconds(lambda: function.vjp(inputs, outputs)) if has_reals else 0
    return value, max(peak, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3), gradient


def against_onnxruntime(path: str, all_sizes: list[str]) -> Iterator[Row]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session, name = onnxruntime.InferenceSession(path, options), Path(path).name
    value, peak, gradient = in_new_process(first_calls, path, onnx_inputs(session, all_sizes[0]))
    print(
        f"{name}: first value after {value:.1f} s and {peak:.0f} MB"
        + (f", first gradient after {gradient:.1f} s more" if gradient else "")
    )
    with tempfile.TemporaryDirectory() as cache:
        function = gradyn.Function(path, threads=1, cache=cache)
        for sizes in all_sizes:
            inputs = onnx_inputs(session, sizes)
            found, expected = next(iter(function(inputs).values())), session.run(None, inputs)[0]
            own, other = (
                milliseconds(partial(function, inputs)),
                milliseconds(partial(session.run, None, inputs)),
            )
            yield [
                name,
                sizes,
                figure(own),
                figure(other),
                figure(own / other),
                f"{np.abs(found - expected).max() / np.abs(expected).max():.0e}",
            ]
        assert function.compiles == 1


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--jax", nargs="*", choices=SIZES, default=list(SIZES), help="only these; none if it is left empty"
    )
    parser.add_argument("--onnx", action="append", default=[], metavar="FILE:SIZES")
    parser.add_argument(
        "--minilm", action="store_true", help="also Xenova/all-MiniLM-L6-v2, from Hugging Face"
    )
    options = parser.parse_args()
    print(hardware())
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    if options.minilm:
        from huggingface_hub import hf_hub_download

        options.onnx.append(
            hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx") + ":1x8,1x32,1x128,1x512,8x128"
        )
    if options.jax:
        print_table(
            ["gradient of", "size", "gradyn, ms", "JAX, ms", "ratio", "difference"],
            [row for name in options.jax for row in against_jax(name)],
        )
    if "lennard_jones" in options.jax:
        from jax_functions import lennard_jones

        example, atoms = lennard_jones(), (1000, 10000, 40000)
        peaks = in_new_process(
            dense_memory, example.exported().mlir_module(), [example.arguments(count) for count in atoms]
        )
        print(
            "The process's peak for the dense gradient: "
            + ", ".join(f"{peak:.0f} MB at {count:,} atoms" for peak, count in zip(peaks, atoms, strict=True))
        )
    graphs = [given.rpartition(":") for given in options.onnx]
    if graphs:
        print_table(
            ["value of", "sizes", "gradyn, ms", "onnxruntime, ms", "ratio", "difference"],
            [row for path, _, sizes in graphs for row in against_onnxruntime(path, sizes.split(","))],
        )


if __name__ == "__main__":
    main()
