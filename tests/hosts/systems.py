"""The structures that the hosts are tried on, as gradyn's and LAMMPS's files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

MASSES = {"Cu": 63.546, "H": 1.008, "C": 12.011, "O": 15.999, "Si": 28.085, "Ar": 39.948}


@dataclass(frozen=True)
class System:
    name: str
    elements: list[str]  # Of LAMMPS's types, in order.
    types: Any  # From 0.
    positions: Any
    cell: Any  # Lower triangular, as LAMMPS wants it.
    periodic: tuple[bool, ...] = (True, True, True)
    processors: str = "* * *"

    def only(self, element: str) -> "System":
        """The same with one element for every type, and a lattice that suits silicon."""
        elements = [element] * len(self.elements)
        return replace(self, elements=elements, positions=1.2 * self.positions, cell=1.2 * self.cell)

    def extxyz(self) -> str:
        lattice = " ".join(map(str, self.cell.ravel()))
        pbc = " ".join("FT"[flag] for flag in self.periodic)
        rows = zip(self.types, self.positions, strict=True)
        atoms = "".join(f"{self.elements[kind]} {x} {y} {z}\n" for kind, (x, y, z) in rows)
        return f'{len(self.types)}\nLattice="{lattice}" pbc="{pbc}"\n{atoms}'

    def commands(self, folder: Path) -> str:
        """Writes a data file and returns the commands that read it."""
        lines = ["", f"{len(self.types)} atoms", f"{len(self.elements)} atom types"]
        lines += [f"0 {self.cell[k, k]} {axis}lo {axis}hi" for k, axis in enumerate("xyz")]
        if np.tril(self.cell, -1).any():
            lines.append(f"{self.cell[1, 0]} {self.cell[2, 0]} {self.cell[2, 1]} xy xz yz")
        lines += ["", "Masses", "", *(f"{k + 1} {MASSES[name]}" for k, name in enumerate(self.elements))]
        lines += ["", "Atoms # atomic", ""]
        for index, (kind, (x, y, z)) in enumerate(zip(self.types, self.positions, strict=True)):
            lines.append(f"{index + 1} {kind + 1} {x} {y} {z}")
        (folder / f"{self.name}.data").write_text("\n".join(lines) + "\n")
        boundary = " ".join("fp"[flag] for flag in self.periodic)
        return f"boundary {boundary}\nprocessors {self.processors}\nread_data {self.name}.data\n"


def crystal(name: str, cells: tuple[int, int, int], shear: float = 0.0) -> System:
    """Rattled silicon carbide."""
    faces = np.array([[0, 0, 0], [0, 2, 2], [2, 0, 2], [2, 2, 0]]) / 4
    basis = np.concatenate([faces, faces + 0.25]) + 0.1
    fractions = (np.indices(cells).reshape(3, -1).T[:, None] + basis).reshape(-1, 3)
    unit = 4.4 * np.array([[1, 0, 0], [shear, 1, 0], [-shear / 2, shear / 3, 1]])
    positions = fractions @ unit + np.random.default_rng(1).normal(0, 0.08, fractions.shape)
    types = np.arange(len(positions)) // 4 % 2
    return System(name, ["Si", "C"], types, positions, unit * np.array(cells)[:, None])


def slab() -> System:
    """With 2 or 4 ranks stacked along z the upper ones own no atoms."""
    system = crystal("slab", (1, 2, 1))
    cell = np.diag([4.4, 8.8, 14.0])
    return replace(system, cell=cell, periodic=(True, True, False), processors="1 1 *")


def mixture() -> System:
    """The types are in no order of atomic numbers. Two are one element, and one has no atoms."""
    system = crystal("mixture", (2, 1, 1))
    types = np.random.default_rng(2).permutation(np.arange(16) % 4)
    return replace(system, elements=["O", "Si", "H", "Si", "C"], types=types)


TRICLINIC = crystal("triclinic", (3, 2, 1), shear=0.15)
TINY_CELL = np.array([[2.9, 0, 0], [1.2, 2.6, 0], [1.1, 0.8, 2.5]])
TINY = System("tiny", ["Si", "C"], [0, 1], np.array([[0.2, 0.1, 0.1], [1.5, 1.0, 0.8]]), TINY_CELL)
LONE = System("lone", ["Si"], [0], np.array([[1.0, 2.0, 3.0]]), 20 * np.eye(3))
SLAB, MIXTURE = slab(), mixture()
ALL = [TRICLINIC, TINY, SLAB, LONE, MIXTURE]
