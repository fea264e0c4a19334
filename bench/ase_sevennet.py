#!/usr/bin/env python3
"""Relaxes a rattled silicon cell through ASE with SevenNet-0, under gradyn and under the stock calculator.

It needs gradyn and tools/requirements-sevennet.txt, and fails if the lattice constants differ.
"""

import argparse
import sys
import time
from typing import Any

from ase.build import bulk
from ase.filters import FrechetCellFilter
from ase.optimize import BFGS
from sevenn.calculator import SevenNetCalculator

from gradyn.ase import Calculator

TOLERANCE = 1e-4  # Å


def relax(name: str, calculator: Any) -> float:
    """The lattice constant."""
    atoms = bulk("Si", a=5.43, cubic=True)
    atoms.rattle(0.05, seed=0)
    atoms.calc = calculator
    optimizer = BFGS(FrechetCellFilter(atoms), logfile=None)
    start = time.perf_counter()
    if not optimizer.run(fmax=1e-4, steps=300):
        sys.exit(f"{name} did not converge")
    seconds, constant = time.perf_counter() - start, float(atoms.get_volume() ** (1 / 3))
    energy = atoms.get_potential_energy()
    print(f"{name:8} {constant:.6f} Å  {energy:.6f} eV  {optimizer.nsteps} steps  {seconds:.2f} s")
    return constant


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="from `python -m gradyn.export sevennet 7net-0`")
    ours = relax("gradyn", Calculator(parser.parse_args().model))
    theirs = relax("sevenn", SevenNetCalculator("7net-0", device="cpu"))
    if abs(ours - theirs) > TOLERANCE:
        sys.exit(f"the lattice constants differ by more than {TOLERANCE} Å")


if __name__ == "__main__":
    main()
