#!/usr/bin/env python3
"""Times the ASE calculator against the bare C call on the same moving atoms, and a process's first energy.

Run it with gradyn and ASE installed, or from a checkout with PYTHONPATH=python.
"""

import argparse
import statistics
import subprocess
import sys
import time

import numpy as np
from ase import Atoms
from ase.build import bulk

from gradyn import _evaluator, _header, _library
from gradyn.ase import Calculator

FIRST_ENERGY = """
import sys
from ase import Atoms
from gradyn.ase import Calculator
calculator = Calculator(sys.argv[1], device=sys.argv[2])
Atoms("Si2", [(0, 0, 0), (0, 0, 2.3)], calculator=calculator).get_potential_energy()
"""


def time_c(calculator: Calculator, atoms: Atoms) -> float:
    """gradyn_evaluate alone, with its structs made beforehand."""
    structure = _evaluator._structure(atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc)
    result = _evaluator._pointing(_header.Result, _evaluator._by_atom(np.empty, len(atoms), False))
    handle = calculator.evaluator._open("cpu")
    evaluate = _library._fallible("evaluate")
    start = time.perf_counter()
    status = evaluate(handle.pointer, structure, result, None)
    seconds = time.perf_counter() - start
    if status:
        raise RuntimeError(f"gradyn_evaluate failed with status {status}")
    return seconds


def time_ase(atoms: Atoms) -> float:
    """What a step of a cell relaxation asks for."""
    start = time.perf_counter()
    atoms.get_forces()
    atoms.get_potential_energy()
    atoms.get_stress()
    return time.perf_counter() - start


def time_first_energy(model: str, device: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", FIRST_ENERGY, model, device], check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", help="default: the embedded silicon model")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--repeat", type=int, default=3, help="8-atom cells along each axis")
    parser.add_argument("--calls", type=int, default=100)
    arguments = parser.parse_args()

    atoms = bulk("Si", a=5.43, cubic=True).repeat(arguments.repeat)
    atoms.calc = calculator = Calculator(arguments.model, arguments.device, threads=arguments.threads)
    atoms.get_forces()
    bare, wrapped = [], []
    for call in range(arguments.calls):
        atoms.rattle(1e-4, seed=2 * call)
        bare.append(time_c(calculator, atoms))
        atoms.rattle(1e-4, seed=2 * call + 1)
        wrapped.append(time_ase(atoms))
    c, ase = statistics.median(bare), statistics.median(wrapped)
    model = calculator.evaluator.model
    first = statistics.median(time_first_energy(model.name, arguments.device) for _ in range(5))

    print(f"{model.name}, {len(atoms)} atoms, {model.device}, {calculator.evaluator.threads} threads")
    print(f"C call                            {c * 1e3:9.3f} ms")
    print(f"ASE's forces, energy and stress   {ase * 1e3:9.3f} ms, {(ase / c - 1) * 100:+.1f}%")
    print(f"start, import and first energy    {first * 1e3:9.0f} ms")


if __name__ == "__main__":
    main()
