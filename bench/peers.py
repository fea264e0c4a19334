#!/usr/bin/env python3
"""Time gradyn beside Symmetrix-XL on one MACE checkpoint, through their ASE calculators, in float32.

Both follow the same moving atoms with the same skin and threads, in rounds that take turns. Each has a
process of its own. It needs bench/requirements-peers.txt.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent / "python"))

import ase.io
import numpy as np
from ase import Atoms
from numpy.typing import NDArray

import structures
from report import figure, hardware, plot_bars, print_table

PEER = "Symmetrix-XL"
HEADER = [
    "structure",
    "atoms",
    "threads",
    f"{PEER}, µs/atom",
    "gradyn, µs/atom",
    "speed-up",
    f"{PEER}'s force error",
    "gradyn's force error",
]
SKIN = 0.5  # Å
AMPLITUDE = 0.07  # Å
PERIOD = 50  # steps
ATOM_STEPS_IN_ROUND = 8000
PAUSE = 0.3  # s, for the threads of the last round to stop spinning

Forces = NDArray[np.float64]


@dataclass(frozen=True)
class Case:
    """A large case repeats a small one, so PyTorch has to give the forces of the small one only."""

    name: str
    atoms: Atoms
    forces: Forces


class Engine:
    """One calculator and its atoms, in a worker process."""

    calculator: Any
    atoms: Atoms
    start: Forces
    step: int

    @classmethod
    def load(cls, name: str, given: argparse.Namespace, threads: int) -> None:
        os.environ.update(OMP_NUM_THREADS=str(threads), OPENBLAS_NUM_THREADS="1", OMP_PROC_BIND="false")
        if name == PEER:
            from symmetrix import Symmetrix

            cls.calculator = Symmetrix(given.symmetrix, execution_profile=given.profile, neighbor_skin=SKIN)
        else:
            from gradyn.ase import Calculator

            cls.calculator = Calculator(given.onnx, given.device, threads=threads, skin=SKIN)

    @classmethod
    def begin(cls, atoms: Atoms) -> Forces:
        atoms.calc = cls.calculator
        cls.atoms, cls.start, cls.step = atoms, atoms.positions.copy(), 0
        return np.array(atoms.get_forces())

    @classmethod
    def run(cls, steps: int) -> float:
        """Return the mean seconds of a step. Atoms swing: seeded weights would not hold them together."""
        reach = np.random.default_rng(0).normal(0.0, AMPLITUDE, (2, *cls.start.shape))
        seconds = 0.0
        for _ in range(steps):
            cls.step += 1
            angle = 2 * np.pi * cls.step / PERIOD
            cls.atoms.positions = cls.start + reach[0] * np.sin(angle) + reach[1] * (1 - np.cos(angle)) / 2
            began = time.perf_counter()
            cls.atoms.get_stress()
            cls.atoms.get_forces()
            seconds += time.perf_counter() - began
        return seconds / steps


def pytorch_forces(checkpoint: Path, atoms: Atoms) -> Forces:
    from mace.calculators import MACECalculator

    sys.stdout = sys.stderr
    atoms.calc = MACECalculator(model_paths=checkpoint, device="cpu", default_dtype="float64")
    return np.array(atoms.get_forces())


def worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def list_cases(given: argparse.Namespace) -> list[Case]:
    def periodic(structure: structures.Structure) -> Atoms:
        return Atoms(structure.symbols, structure.positions, cell=[structure.side] * 3, pbc=True)

    small: dict[str, Any] = {
        "SiC": (periodic(structures.silicon_carbide()), (3, 3, 2)),
        "Si-C-O": (periodic(structures.disordered()), (3, 3, 2)),
        "water": (ase.io.read(Path(__file__).with_name("water.extxyz")), (5, 2, 2)),
    }
    cases = []
    for name, (atoms, repeat) in small.items():
        with worker() as process:
            forces = process.submit(pytorch_forces, given.checkpoint, atoms).result()
        cases.append(Case(name, atoms, forces))
        if not given.small:
            cases.append(Case(name, atoms.repeat(repeat), np.tile(forces, (np.prod(repeat), 1))))
    return cases


def measure(
    engines: list[ProcessPoolExecutor], case: Case, rounds: int
) -> tuple[list[list[float]], list[float]]:
    """Return each engine's µs per atom in each round, and its largest force error."""
    steps = max(ATOM_STEPS_IN_ROUND // len(case.atoms), 1)
    times: list[list[float]] = [[] for _ in engines]
    errors = []
    for process in engines:
        forces = process.submit(Engine.begin, case.atoms).result()
        errors.append(float(np.abs(forces - case.forces).max()))
        process.submit(Engine.run, 1).result()
    for _ in range(rounds):
        for own, process in zip(times, engines, strict=True):
            time.sleep(PAUSE)
            own.append(1e6 * process.submit(Engine.run, steps).result() / len(case.atoms))
    return times, errors


def with_spread(times: list[float]) -> str:
    return f"{figure(statistics.median(times))} ± {figure((max(times) - min(times)) / 2, 2)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="the PyTorch model")
    parser.add_argument("onnx", type=Path, help="its export by gradyn")
    parser.add_argument("symmetrix", type=Path, help="its export by symmetrix_extract_mace")
    parser.add_argument("--profile", default="speed", help="the peer's execution profile (default speed)")
    parser.add_argument("--device", default="cpu", help="gradyn's; SYMMETRIX_BACKEND sets the peer's")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--small", action="store_true", help="leave out the large structures")
    parser.add_argument("--plot", type=Path, help="an SVG file to write")
    given = parser.parse_args()

    rows, bars, cases = [], {}, list_cases(given)
    for threads in given.threads:
        with worker() as peer, worker() as own:
            for name, process in ((PEER, peer), ("gradyn", own)):
                process.submit(Engine.load, name, given, threads).result()
            for case in cases:
                label = f"{case.name}, {len(case.atoms):,} atoms, {threads} thread{'s' * (threads > 1)}"
                print(f"timing {label}", file=sys.stderr)
                times, errors = measure([peer, own], case, given.rounds)
                bars[label] = theirs, ours = [statistics.median(each) for each in times]
                figures = [*map(with_spread, times), f"{theirs / ours:.2f}", *(f"{e:.1e}" for e in errors)]
                rows.append([case.name, f"{len(case.atoms):,}", str(threads), *figures])
    print(f"{hardware()}. Medians of {given.rounds} rounds ± half their range. Errors are in eV/Å.\n")
    print_table(HEADER, rows)
    if given.plot:
        plot_bars(given.plot, bars, [PEER, "gradyn"], "µs per atom and step; shorter is faster")


if __name__ == "__main__":
    main()
