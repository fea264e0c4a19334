"""Molecular dynamics of silicon with the fitted network."""

from collections.abc import Iterator

import numpy as np
from ase import Atoms, units
from numpy.random import Generator

from network import Network
from predict import NetworkCalculator

FRICTION = 0.01 / units.fs


def thermal_momenta(atoms: Atoms, random: Generator, temperature: float) -> np.ndarray:
    widths = np.sqrt(atoms.get_masses() * units.kB * temperature)
    return np.asarray(widths[:, None] * random.normal(size=(len(atoms), 3)))


def simulate(
    atoms: Atoms, network: Network, random: Generator, timestep: float, temperatures: list[float | None]
) -> Iterator[int]:
    """Advance `atoms` by velocity Verlet, yielding the steps done. `timestep` is in fs.

    There is one step for each of `temperatures`: that of a Langevin thermostat in K, or None for none.
    """
    atoms.calc = NetworkCalculator(network)
    interval = timestep * units.fs
    kept = np.exp(-FRICTION * interval)
    forces = atoms.get_forces()
    for step, temperature in enumerate(temperatures, start=1):
        momenta = atoms.get_momenta()
        if temperature is not None:
            momenta = kept * momenta + np.sqrt(1 - kept**2) * thermal_momenta(atoms, random, temperature)
        momenta += 0.5 * interval * forces
        atoms.positions += interval * momenta / atoms.get_masses()[:, None]
        forces = atoms.get_forces()
        atoms.set_momenta(momenta + 0.5 * interval * forces)
        yield step
