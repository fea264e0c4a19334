#!/usr/bin/env python3
"""Time the descriptors against DScribe, on one core and one thread each.

It needs the packages of bench/requirements-kernels.txt. Times are the processor's, without the first call.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

os.environ["OMP_NUM_THREADS"] = "1"
sys.path.append(str(Path(__file__).resolve().parent.parent / "tools"))
sys.path.append(str(Path(__file__).resolve().parent.parent / "python"))

import numpy as np
from ase import Atoms
from ase.build import molecule

import structures
from gradyn.descriptors import SOAP, Behler, Bispectrum
from report import figure, hardware, print_table

CUTOFF = 5.0
FUNCTIONS: dict[str, Any] = {
    "g2": [[eta, shift] for eta in (0.5, 4.0) for shift in (1.0, 2.0, 3.0, 4.0)],
    "g3": [1.0, 2.0],
    "g4": [[0.01, zeta, sign] for zeta in (1, 4) for sign in (1, -1)],
    "g5": [[0.01, zeta, sign] for zeta in (1, 4) for sign in (1, -1)],
}

Call = Callable[[], Any]
# The task, gradyn's call, and DScribe's if it has one. The two give the same array.
Task = tuple[str, Call, Call | None]


def crystal(cells: int) -> Atoms:
    made = structures.silicon_carbide(cells)
    return Atoms(made.symbols, made.positions, cell=[made.side] * 3, pbc=True)


def samples() -> dict[str, Atoms]:
    drop = structures.water(2)
    return {
        "acetamide": molecule("CH3CONH2"),
        "water": Atoms(drop.symbols, drop.positions),
        "SiC": crystal(2),
    }


def both_soaps(atoms: Atoms, n_max: int = 8, l_max: int = 6) -> tuple[SOAP, Any]:
    from dscribe import descriptors

    sizes: dict[str, Any] = {"species": set(atoms.symbols), "n_max": n_max, "l_max": l_max, "sigma": 0.5}
    theirs = descriptors.SOAP(r_cut=CUTOFF, periodic=bool(atoms.pbc.any()), **sizes)
    return SOAP(cutoff=CUTOFF, threads=1, **sizes), theirs


def soap_values() -> Iterator[Task]:
    for n_max, l_max in ((4, 3), (8, 6), (10, 9)):
        for name, atoms in samples().items():
            ours, theirs = both_soaps(atoms, n_max, l_max)
            task = f"SOAP, n_max {n_max}, l_max {l_max}, {len(atoms)} atoms of {name}"
            yield task, partial(ours, atoms), partial(theirs.create, atoms)
    large, few, frames = crystal(5), list(range(0, 1000, 100)), [samples()["acetamide"]] * 200
    ours, theirs = both_soaps(large)
    yield "SOAP, 1,000 atoms of SiC", partial(ours, large), partial(theirs.create, large)
    yield (
        "SOAP, 10 centres among those",
        partial(ours, large, centers=few),
        partial(theirs.create, large, few),
    )
    ours, theirs = both_soaps(frames[0])
    yield "SOAP, a list of 200 acetamides", partial(ours, frames), partial(theirs.create, frames)


def symmetry_functions() -> Iterator[Task]:
    from dscribe.descriptors import ACSF

    def compare(name: str, atoms: Atoms) -> Task:
        species = sorted(set(atoms.symbols))
        functions = {f"{key}_params": rows for key, rows in FUNCTIONS.items()}
        theirs = ACSF(CUTOFF, species=species, periodic=bool(atoms.pbc.any()), **functions)
        ours = Behler(species, CUTOFF, threads=1, **FUNCTIONS)
        return (
            f"{ours.features} symmetry functions and their Jacobian, {len(atoms)} atoms of {name}",
            lambda: (ours(atoms), ours.jacobian(atoms))[1],
            lambda: theirs.derivatives(atoms, attach=True)[0],
        )

    return (compare(name, atoms) for name, atoms in samples().items())


def derivatives() -> Iterator[Task]:
    atoms = crystal(2)
    kinds = {"SOAP": both_soaps(atoms)[0], "bispectrum": Bispectrum(["Si", "C"], 3.4, twojmax=8, threads=1)}
    for name, ours in kinds.items():
        subject = f"{name}, {ours.features} features, 64 atoms of SiC"
        yield f"{subject}: values", partial(ours, atoms), None
        yield f"{subject}: jvp", partial(ours.jvp, atoms, {"positions": atoms.positions}), None
        yield f"{subject}: vjp by everything", partial(ours.vjp, atoms, ours(atoms)), None
        yield f"{subject}: Jacobian by pairs", partial(ours.pair_jacobian, atoms), None


def milliseconds(calls: list[Call], seconds: float) -> list[float]:
    """Return the median time of each call. They take turns, so that a change of load meets them all."""
    results = [call() for call in calls]
    for theirs in results[1:]:
        np.testing.assert_allclose(results[0], theirs, rtol=0, atol=1e-6 * np.abs(theirs).max())
    times: list[list[float]] = [[] for _ in calls]
    while sum(map(sum, times)) < seconds:
        for call, own in zip(calls, times, strict=True):
            start = time.process_time()
            call()
            own.append(time.process_time() - start)
    return [1e3 * statistics.median(own) for own in times]


def main() -> None:
    parts = {"soap": soap_values, "behler": symmetry_functions, "derivatives": derivatives}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--seconds", type=float, default=2.0, help="for each row")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rows = []
    for name in arguments.only or parts:
        for task, ours, theirs in parts[name]():
            times = milliseconds([ours, theirs] if theirs else [ours], arguments.seconds)
            rest = [figure(times[1]), f"{times[0] / times[1]:.2g}"] if theirs else ["", ""]
            rows.append([task, figure(times[0]), *rest])
    print(f"{hardware()}\n")
    print_table(["task", "gradyn, ms", "DScribe, ms", "ratio"], rows)


if __name__ == "__main__":
    main()
