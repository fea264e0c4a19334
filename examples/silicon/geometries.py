"""Seeded silicon structures: strained and rattled ones, and starting points for dynamics."""

import numpy as np
from ase import Atoms
from ase.build import bulk, diamond100, diamond111
from numpy.random import Generator

LATTICE = 5.46  # Å


def diamond(repeat: tuple[int, int, int]) -> Atoms:
    return bulk("Si", "diamond", a=LATTICE, cubic=True).repeat(repeat)


def distort(atoms: Atoms, random: Generator, strain: float, rattle: float) -> Atoms:
    """Stretch and shear by up to about `strain`, then move each coordinate by a deviate of `rattle` Å."""
    shear = random.uniform(-strain, strain, (3, 3)) * random.uniform()
    deformation = (1 + random.uniform(-strain, strain)) * np.eye(3) + (shear + shear.T) / 2
    atoms.set_cell(atoms.cell.array @ deformation, scale_atoms=True)
    atoms.positions += random.normal(0.0, rattle, (len(atoms), 3))
    return atoms


def strained(random: Generator) -> Atoms:
    return distort(bulk("Si", "diamond", a=LATTICE), random, random.choice([0.02, 0.05, 0.1]), 0.02)


def rattled(random: Generator) -> Atoms:
    crystal = bulk("Si", "diamond", a=LATTICE).repeat(2)
    return distort(crystal, random, 0.04, random.uniform(0.02, 0.3))


def other_phase(random: Generator) -> Atoms:
    """Return hexagonal diamond or a dense lattice, so that the model knows that they lie higher."""
    phases = [
        bulk("SiSi", "wurtzite", a=3.85, c=6.37),
        bulk("Si", "sc", a=2.53).repeat((2, 2, 1)),
        bulk("Si", "bcc", a=3.09).repeat((2, 2, 1)),
        bulk("Si", "fcc", a=3.87, cubic=True),
        Atoms("Si2", scaled_positions=[(0, 0, 0), (0.75, 0.25, 0.5)], pbc=True, cell=_beta_tin_cell()),
    ]
    return distort(phases[random.integers(len(phases))], random, 0.07, random.uniform(0.0, 0.15))


def _beta_tin_cell() -> list[list[float]]:
    a, c = 4.81 / 2, 2.66 / 2
    return [[-a, a, c], [a, -a, c], [a, a, -c]]


def packed(random: Generator, count: int, volume: float, closest: float) -> Atoms:
    """Return atoms at random places at least `closest` apart, in a cube of `volume` Å³ an atom."""
    side = (count * volume) ** (1 / 3)
    positions = np.empty((0, 3))
    while len(positions) < count:
        candidate = random.uniform(0.0, side, 3)
        offsets = (positions - candidate + side / 2) % side - side / 2
        if (np.linalg.norm(offsets, axis=1) >= closest).all():
            positions = np.vstack([positions, candidate])
    return Atoms(f"Si{count}", positions, cell=[side] * 3, pbc=True)


def scattered(random: Generator) -> Atoms:
    """Return a random packing, from squeezed to half empty, with close contacts."""
    return packed(random, 12, random.choice([15.0, 18.0, 21.0, 25.0, 40.0]), random.uniform(1.7, 2.15))


def crystal(random: Generator) -> Atoms:
    return distort(diamond((2, 2, 1)), random, 0.02, 0.02)


def melt(random: Generator) -> Atoms:
    return packed(random, 32, random.uniform(16.0, 22.0), 2.1)


def defective(random: Generator) -> Atoms:
    """Return a crystal with a vacancy or an interstitial, or a slab with (100) or (111) faces."""
    choice = random.integers(4)
    if choice >= 2:
        cut, size = ((diamond100, (2, 2, 8)), (diamond111, (2, 2, 6)))[choice - 2]
        return distort(cut("Si", size, a=LATTICE, vacuum=6.0, periodic=True), random, 0.01, 0.02)
    atoms = diamond((2, 2, 1))
    if choice == 0:
        del atoms[0]
    else:
        atoms += Atoms("Si", [[LATTICE / 2] * 3])
    return distort(atoms, random, 0.01, 0.02)
