#!/usr/bin/env python3
"""Count the force calls of `gradyn relax --cell` and of ASE's optimizers on the same model. Needs ASE."""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path += [str(ROOT / "tools"), str(ROOT / "python")]

import ase.build  # noqa: E402
import ase.filters  # noqa: E402
import ase.io  # noqa: E402
import ase.optimize  # noqa: E402
import ase.units  # noqa: E402
import numpy as np  # noqa: E402

from gradyn.ase import Calculator  # noqa: E402
from gradyn_command import add_program_option, run_json  # noqa: E402
from report import print_table  # noqa: E402

OPTIMIZERS = {"lbfgs": ase.optimize.LBFGS, "fire": ase.optimize.FIRE}


def disturbed_silicon(seed: int, repeat: int, rattle: float, strain: float) -> Any:
    random = np.random.default_rng(seed)
    atoms = ase.build.bulk("Si", a=5.43, cubic=True).repeat(repeat)
    deformation = np.eye(3) + random.normal(0, strain, (3, 3))
    atoms.set_cell(atoms.cell @ deformation, scale_atoms=True)
    atoms.positions += random.normal(0, rattle, atoms.positions.shape)
    return atoms


def relax_with_ase(atoms: Any, calculator: Any, arguments: argparse.Namespace) -> int:
    """Relax in place and return the force calls: one at the start, and one for each step."""
    atoms.calc = calculator
    system = ase.filters.FrechetCellFilter(atoms, scalar_pressure=arguments.pressure * ase.units.GPa)
    optimizer = OPTIMIZERS[arguments.method](system, logfile=None)
    optimizer.run(fmax=arguments.fmax, steps=1000)
    return int(optimizer.nsteps) + 1


def relax_with_gradyn(frames: list[Any], arguments: argparse.Namespace) -> list[dict[str, Any]]:
    flags = [f"--{name}={getattr(arguments, name)}" for name in ["fmax", "pressure", "method"]]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "frames.extxyz"
        ase.io.write(path, frames)
        return run_json(arguments.gradyn, "relax", arguments.model, path, "--cell", *flags)


def edges(cell: Any, repeat: int) -> str:
    return " ".join(f"{length:.4f}" for length in np.linalg.norm(cell, axis=1) / repeat)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a model that knows silicon")
    parser.add_argument("--seeds", type=int, default=5, help="the number of structures")
    parser.add_argument("--repeat", type=int, default=1, help="8-atom cells along each edge")
    parser.add_argument("--rattle", type=float, default=0.05, help="the deviation of each coordinate, in Å")
    parser.add_argument("--strain", type=float, default=0, help="the deviation of each strain component")
    parser.add_argument("--fmax", type=float, default=0.01)
    parser.add_argument("--pressure", type=float, default=0, help="in GPa")
    parser.add_argument("--method", choices=OPTIMIZERS, default="lbfgs")
    add_program_option(parser)
    arguments = parser.parse_args()

    repeat = arguments.repeat
    frames = [
        disturbed_silicon(seed, repeat, arguments.rattle, arguments.strain) for seed in range(arguments.seeds)
    ]
    calculator = Calculator(arguments.model)
    rows, ours, theirs = [], 0, 0
    for seed, (atoms, result) in enumerate(zip(frames, relax_with_gradyn(frames, arguments), strict=True)):
        calls = relax_with_ase(atoms, calculator, arguments)
        ours, theirs = ours + result["steps"] + 1, theirs + calls
        gap = 1000 * (result["energy"] - atoms.get_potential_energy()) / len(atoms)
        cells = [edges(result["cell"], repeat), edges(atoms.cell, repeat)]
        rows.append([str(seed), str(result["steps"] + 1), str(calls), *cells, f"{gap:.4f}"])
    header = ["seed", "calls", "ASE's calls", "a, b, c in Å", "ASE's a, b, c", "energy above ASE's, meV/atom"]
    print_table(header, rows)
    print(f"\nIn all {ours} force calls against {theirs}, a ratio of {ours / theirs:.2f}.")


if __name__ == "__main__":
    main()
