"""The results that an export must reproduce: from an ASE calculator, or from a model's own gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ase import Atoms
from ase.geometry import minkowski_reduce
from ase.stress import voigt_6_to_full_3x3_stress
from numpy.typing import NDArray

from ._compare import Results
from ._contract import Contract, Inputs

Reals = NDArray[np.float64]
Reference = Callable[[Atoms], Results]

CLEARANCE = 1.0  # Å beyond the cutoff, between parts of a structure that must not interact.


def has_stress(atoms: Atoms) -> bool:
    return bool(atoms.pbc.any() and atoms.cell.volume > 0)


def from_gradient(contract: Contract, differentiate: Callable[[Inputs], tuple[Reals, Reals]]) -> Reference:
    """`differentiate` returns the per-atom energies, and their sum's gradient with respect to the vectors."""

    @np.errstate(invalid="ignore")  # The caller reports results that are not finite.
    def reference(atoms: Atoms) -> Results:
        inputs = contract.inputs(atoms)
        energies, slopes = differentiate(inputs)
        forces = np.zeros((len(atoms), 3))
        np.add.at(forces, inputs["centers"], slopes)
        np.subtract.at(forces, inputs["neighbors"], slopes)
        virial = inputs["vectors"].T @ slopes
        stress = (virial + virial.T) / (2 * atoms.cell.volume) if has_stress(atoms) else None
        return {"energy": energies.sum(), "energies": energies, "forces": forces, "stress": stress}

    return reference


def from_calculator(calculator: Any, cutoff: float) -> Reference:
    """Ask an ASE calculator, about a plain periodic structure that has the same pairs."""

    def reference(atoms: Atoms) -> Results:
        plain = plain_equivalent(atoms, cutoff)
        plain.calc = calculator
        stress = voigt_6_to_full_3x3_stress(plain.get_stress()) * plain.cell.volume
        results = {
            "energy": float(plain.get_potential_energy()),
            "forces": plain.get_forces(),
            "stress": stress / atoms.cell.volume if has_stress(atoms) else None,
        }
        if "energies" in calculator.results:
            results["energies"] = np.array(calculator.results["energies"])
        return results

    return reference


def plain_equivalent(atoms: Atoms, cutoff: float) -> Atoms:
    """Return a structure with the same pair vectors, in a compact, reduced, right-handed periodic cell.

    The packages' own neighbour searches fail on open directions, vast vacuum or left-handed cells.
    """
    reach = cutoff + CLEARANCE
    basis = minkowski_reduce(atoms.cell.array, atoms.pbc)[1][atoms.pbc] @ atoms.cell.array
    positions, basis = _cut_vacuum(atoms.positions - atoms.positions[0], basis, reach)
    openings = np.linalg.svd(basis)[2][len(basis) :] if len(basis) else np.eye(3)
    for axis in openings:
        heights = positions @ axis
        order = np.argsort(heights)
        packed = np.concatenate([[0.0], np.minimum(np.diff(heights[order]), reach).cumsum()])
        positions[order] += np.outer(packed - heights[order], axis)
        basis = np.vstack([basis, (packed[-1] + reach) * axis])
    plain = Atoms(atoms.numbers, positions, cell=basis * np.sign(np.linalg.det(basis)), pbc=True)
    plain.wrap()
    return plain


def _cut_vacuum(positions: Reals, basis: Reals, reach: float) -> tuple[Reals, Reals]:
    """Drop each lattice vector along which a layer of vacuum, `reach` thick, parts the images."""
    kept = []
    for vector, dual in zip(basis, np.linalg.pinv(basis).T, strict=True):
        fractions = positions @ dual
        ordered = np.sort(fractions % 1)
        gaps = np.diff(ordered, append=ordered[0] + 1)
        middle = ordered[gaps.argmax()] + gaps.max() / 2
        is_open = gaps.max() > reach * np.linalg.norm(dual)
        if is_open:
            positions = positions - np.outer(np.ceil(fractions - middle), vector)
        kept.append(not is_open)
    return positions, basis[np.array(kept, dtype=bool)]
