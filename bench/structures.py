#!/usr/bin/env python3
"""Make the benchmarks' seeded structures and write them as extended XYZ. Needs NumPy only."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FACE_CENTRED = np.array([[0.0, 0.0, 0.0], [0.0, 0.5, 0.5], [0.5, 0.0, 0.5], [0.5, 0.5, 0.0]])
SIC_LATTICE = 4.36  # Å
SILICON_LATTICE = 5.46  # Å
WATER_SPACING = 3.104  # Å


@dataclass(frozen=True)
class Structure:
    """Atoms in a periodic cube. Lengths are in Å."""

    symbols: list[str]
    positions: NDArray[np.float64]
    side: float

    def write(self, path: Path) -> Path:
        lattice = " ".join(f"{x:.8f}" for x in self.side * np.eye(3).ravel())
        lines = [str(len(self.symbols)), f'Lattice="{lattice}" Properties=species:S:1:pos:R:3 pbc="T T T"']
        for symbol, (x, y, z) in zip(self.symbols, self.positions, strict=True):
            lines.append(f"{symbol:2} {x:13.8f} {y:13.8f} {z:13.8f}")
        path.write_text("\n".join(lines) + "\n")
        return path


def rattled_zincblende(symbols: tuple[str, str], lattice: float, cells: int) -> Structure:
    """Return `8 * cells**3` atoms, each coordinate moved by a normal deviate of 0.05 Å."""
    basis = np.concatenate([FACE_CENTRED, FACE_CENTRED + 0.25])
    corners = np.indices((cells,) * 3).reshape(3, -1).T
    positions = lattice * (corners[:, None] + basis).reshape(-1, 3)
    positions += np.random.default_rng(0).normal(0.0, 0.05, positions.shape)
    return Structure(([symbols[0]] * 4 + [symbols[1]] * 4) * cells**3, positions, lattice * cells)


def silicon_carbide(cells: int = 3) -> Structure:
    """Return rattled 3C-SiC."""
    return rattled_zincblende(("Si", "C"), SIC_LATTICE, cells)


def silicon(cells: int = 2) -> Structure:
    """Return rattled diamond silicon."""
    return rattled_zincblende(("Si", "Si"), SILICON_LATTICE, cells)


def disordered(cells: int = 3) -> Structure:
    """Return Si, C and O at random places at least 1 Å apart, as many and as dense as in SiC."""
    random = np.random.default_rng(0)
    count, side = 8 * cells**3, SIC_LATTICE * cells
    positions = np.empty((0, 3))
    while len(positions) < count:
        candidate = random.uniform(0.0, side, 3)
        offsets = positions - candidate
        offsets -= side * np.rint(offsets / side)
        if (np.linalg.norm(offsets, axis=1) >= 1.0).all():
            positions = np.vstack([positions, candidate])
    return Structure([("Si", "C", "O")[index % 3] for index in range(count)], positions, side)


def water(side: int = 5) -> Structure:
    """Return `side**3` molecules on a cubic grid at 1 g/cm³, each turned at random."""
    random = np.random.default_rng(0)
    molecule = np.array([[0.0, 0.0, 0.0], [0.757, 0.586, 0.0], [-0.757, 0.586, 0.0]])
    turns = np.linalg.qr(random.normal(size=(side**3, 3, 3)))[0]
    sites = WATER_SPACING * np.indices((side,) * 3).reshape(3, -1).T
    positions = (sites[:, None] + molecule @ turns).reshape(-1, 3)
    return Structure(["O", "H", "H"] * side**3, positions, WATER_SPACING * side)


def relabelled(structure: Structure, symbols: list[str]) -> Structure:
    """Return the same places, each with one of the elements at random."""
    chosen = np.random.default_rng(0).choice(symbols, len(structure.symbols))
    return Structure(chosen.tolist(), structure.positions, structure.side)


def main() -> None:
    makers = {"sic": silicon_carbide, "silicon": silicon, "disordered": disordered}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=makers)
    parser.add_argument("--cells", type=int, default=3, help="8 * CELLS**3 atoms (default 3)")
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()
    makers[arguments.kind](arguments.cells).write(arguments.output)


if __name__ == "__main__":
    main()
