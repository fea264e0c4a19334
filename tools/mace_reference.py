"""Float64 results from MACE's own ASE calculator, on any structure.

MACE's neighbour search replaces the lattice vector of each open direction by a long one along that
Cartesian axis. That spoils the stress and can make the cell singular. It also bins the whole cell, so a
vast vacuum exhausts memory. Where it cannot be trusted, the calculator is handed a brute-force pair list
in its place, and the result says so.
"""

from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from ase import Atoms
from ase.stress import voigt_6_to_full_3x3_stress
from mace.calculators import MACECalculator
from mace.data import get_neighborhood

from pair_list import Pairs, find_pairs

MOST_BINS = 1e6  # Cubes of the cutoff's size in a cell that MACE's search is given.


def reference_results(checkpoint: Path, frames: list[Atoms]) -> list[dict[str, Any]]:
    """Return what `gradyn eval --json` should print for each frame, and a `note` on its treatment."""
    calculator = MACECalculator(model_paths=checkpoint, default_dtype="float64")
    return [_evaluate(calculator, atoms) for atoms in frames]


def _evaluate(calculator: MACECalculator, atoms: Atoms) -> dict[str, Any]:
    pairs = find_pairs(atoms, calculator.r_max)
    note = _reason_to_replace_search(atoms, pairs, calculator.r_max)
    if note:
        edges = _edges(atoms, pairs, calculator.r_max)
        with mock.patch("mace.data.atomic_data.get_neighborhood", return_value=edges):
            calculator.calculate(atoms)
    else:
        calculator.calculate(atoms)
    results = calculator.results
    has_stress = atoms.pbc.any() and atoms.cell.volume > 0
    return {
        "pairs": len(pairs.centers),
        "energy": results["energy"],
        "energies": results["energies"].tolist(),
        "forces": results["forces"].tolist(),
        "stress": voigt_6_to_full_3x3_stress(results["stress"]).tolist() if has_stress else None,
        "note": note,
    }


def _reason_to_replace_search(atoms: Atoms, pairs: Pairs, cutoff: float) -> str | None:
    if len(pairs.centers) == 0:
        return "no pairs, so one beyond the cutoff stands in"
    if not atoms.pbc.all():
        return "not periodic in every direction"
    if atoms.cell.volume > MOST_BINS * cutoff**3:
        return "cell too large for MACE's search"
    edges, _, images, _ = get_neighborhood(atoms.positions, cutoff, atoms.pbc, atoms.cell.array.copy())
    found = np.column_stack([*edges, images]).tolist()
    exact = np.column_stack([pairs.centers, pairs.neighbors, pairs.images]).tolist()
    return None if sorted(found) == sorted(exact) else "MACE's search finds other pairs"


def _edges(atoms: Atoms, pairs: Pairs, cutoff: float) -> tuple[Any, ...]:
    """Return what `get_neighborhood` should: edges, their shifts in Å and in lattice vectors, the cell."""
    if len(pairs.centers) == 0:
        # MACE cannot reshape empty tensors. An edge beyond the cutoff adds exactly nothing.
        cell = 2 * cutoff * np.eye(3)
        return np.zeros((2, 1), dtype=np.int64), cell[:1], np.eye(3)[:1], cell
    cell = atoms.cell.array
    return np.stack([pairs.centers, pairs.neighbors]), pairs.images @ cell, pairs.images, cell
