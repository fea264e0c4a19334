#!/usr/bin/env python3
"""Time derived kernels against g++, Warp, LAMMPS and jitted JAX, on one core and one thread each.

It needs the packages of bench/requirements-kernels.txt, and a LAMMPS with the MANYBODY package.
"""

import argparse
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent / "tools"))
sys.path.append(str(Path(__file__).resolve().parent.parent / "python"))

import numpy as np

import gradyn
import kernel_costs
import structures
from gradyn_command import ROOT, run_text
from report import hardware, print_table

ELEMENTS = 1_000_000
STEPS = 100

# The task, the other program, and the seconds of gradyn and of that.
Row = tuple[str, str, float, float]


def seconds(call: Callable[[], object]) -> float:
    """Return the median time of a call. The check of its result has warmed it."""
    times: list[float] = []
    while sum(times) < 2:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def check(ours: Any, theirs: Any, tolerance: float) -> None:
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())


def stillinger_weber(arguments: argparse.Namespace) -> Iterator[Row]:
    """Both sides keep a neighbour list with a skin, and compute energy, forces and virial on every step."""
    crystal = structures.silicon(10)
    count, cell = len(crystal.symbols), crystal.side * np.eye(3)
    model = gradyn.Model(ROOT / "examples/kernels/stillinger_weber.cu", precision="float64")
    evaluator, numbers = gradyn.Evaluator(model, threads=1, skin=arguments.skin), np.full(count, 14)
    with tempfile.TemporaryDirectory() as folder:
        header = ["", f"{count} atoms", "1 atom types", *(f"0 {crystal.side} {x}lo {x}hi" for x in "xyz")]
        atoms = [f"{index + 1} 1 {x} {y} {z}" for index, (x, y, z) in enumerate(crystal.positions)]
        Path(folder, "data").write_text("\n".join([*header, "", "Atoms # atomic", "", *atoms, ""]))
        Path(folder, "in").write_text(f"""
            units metal
            read_data "{folder}/data"
            mass 1 28.085
            pair_style sw
            pair_coeff * * "{arguments.potentials}/Si.sw" Si
            neighbor {arguments.skin} bin
            thermo 1
            run {STEPS}
            print "energy: $(pe:%.17g)"
        """)
        output = run_text(arguments.lammps, "-in", f"{folder}/in", "-log", "none", "-nocite")
    energy = float(re.findall(r"^energy: (\S+)", output, re.MULTILINE)[0])
    check(evaluator.evaluate(numbers, crystal.positions, cell).energy, energy, 1e-8)
    theirs = float(re.findall(r"^Pair +\| *(\S+)", output, re.MULTILINE)[0]) / STEPS
    ours = seconds(lambda: evaluator.evaluate(numbers, crystal.positions, cell))
    yield f"Stillinger-Weber, {count:,} atoms, float64", "LAMMPS's pair time", ours, theirs


def gradients(arguments: argparse.Namespace) -> Iterator[Row]:
    """JAX's arguments are on its device already, and its results stay there."""
    import jax

    jax.config.update("jax_enable_x64", True)
    random = np.random.default_rng(0)

    def compare(name: str, given: dict[str, Any], output: str, wrt: list[str], forward: Any) -> Row:
        def pull(values: dict[str, Any], cotangent: Any) -> Any:
            chosen = {key: values[key] for key in wrt}
            return jax.vjp(lambda varied: forward(**values | varied), chosen)[1](cotangent)[0]

        kernel = gradyn.Kernel(arguments.kernels / f"{name}.cu", name, threads=1)
        seed = random.normal(size=given[output].shape).astype(given[output].dtype)
        jitted, placed = jax.jit(pull), jax.device_put((given, seed))

        def ours() -> Any:
            return kernel.vjp(ELEMENTS, given | {"n": ELEMENTS}, {output: seed}, wrt)

        for key in wrt:
            check(ours()[key], jitted(*placed)[key], 1e-6)
        theirs = seconds(lambda: jax.block_until_ready(jitted(*placed)))
        return (
            f"gradient of {name} by {' and '.join(wrt)}, {ELEMENTS:,} elements",
            "JAX",
            seconds(ours),
            theirs,
        )

    def diffusion(du: Any, u: Any) -> Any:
        padded = jax.numpy.pad(u, 1)
        return padded[:-2] + padded[2:] - 2 * u

    def scatter_sum(bins: Any, values: Any, index: Any, scale: Any) -> Any:
        return bins.at[index].add(scale * values)

    u = random.normal(size=ELEMENTS).astype(np.float32)
    yield compare("diffusion", {"du": np.zeros_like(u), "u": u}, "du", ["u"], diffusion)
    index = random.integers(0, arguments.bins, ELEMENTS, np.int32)
    given = {
        "bins": np.zeros(arguments.bins),
        "values": random.normal(size=ELEMENTS),
        "index": index,
        "scale": 0.5,
    }
    yield compare("scatter_sum", given, "bins", ["values", "scale"], scatter_sum)


def main() -> None:
    parts: dict[str, Callable[[argparse.Namespace], Iterator[Row]]] = {
        "g++": lambda _: kernel_costs.against_loops(seconds),
        "warp": lambda _: kernel_costs.against_warp(seconds),
        "lammps": stillinger_weber,
        "jax": gradients,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="the programs to compare with")
    parser.add_argument("--lammps", default="lmp", help="the program to run")
    parser.add_argument("--potentials", type=Path, default=Path("/usr/share/lammps/potentials"))
    parser.add_argument("--skin", type=float, default=1.0, help="in Å, for both sides")
    parser.add_argument(
        "--kernels",
        type=Path,
        default=ROOT.parent / "shared/kernels",
        help="holds diffusion.cu and scatter_sum.cu",
    )
    parser.add_argument("--bins", type=int, default=10_000, help="of scatter_sum")
    arguments = parser.parse_args()
    # XLA sizes its pool of threads by the cores in reach.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["OMP_NUM_THREADS"] = "1"
    rows = [
        [task, other, f"{1e3 * ours:,.2f}", f"{1e3 * theirs:,.2f}", f"{ours / theirs:.3g}"]
        for name in arguments.only or parts
        for task, other, ours, theirs in parts[name](arguments)
    ]
    print(f"{hardware()}\n")
    print_table(["task", "against", "gradyn, ms", "the other, ms", "ratio"], rows)


if __name__ == "__main__":
    main()
