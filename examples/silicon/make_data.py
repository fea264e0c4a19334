"""Make silicon structures and label them with SevenNet-0.

Without --driver they are strained, rattled and random ones. With it they are frames of dynamics run by
that network, which shows the next fit the places that the network itself goes to.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from sevenn.calculator import SevenNetCalculator

import geometries
import network
from dynamics import simulate

HOLD_OUT_EVERY = 6  # Of the structures or whole trajectories of each kind.

# Kind, maker and number of structures.
STATIC = [
    ("strained", geometries.strained, 240),
    ("rattled", geometries.rattled, 180),
    ("other phases", geometries.other_phase, 180),
    ("random packings", geometries.scattered, 300),
]
# Kind, maker, number of trajectories, and the ranges of their first and last temperatures in K.
DYNAMIC = [
    ("hot crystal", geometries.crystal, 18, (200, 1000), (1000, 2000)),
    ("defects and surfaces", geometries.defective, 18, (300, 1000), (1000, 2000)),
    ("melt", geometries.melt, 24, (2500, 5000), (1600, 2500)),
    ("quenched melt", geometries.melt, 12, (1800, 2200), (300, 800)),
]
STEPS, STEPS_A_FRAME, TIMESTEP = 560, 40, 3.0


def tagged(atoms: Atoms, kind: str, index: int) -> Atoms:
    info = {"kind": kind, "held_out": index % HOLD_OUT_EVERY == 0}
    return Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True, info=info)


def static_frames(seed: int) -> Iterator[Atoms]:
    random = np.random.default_rng([seed, 0])
    for kind, make, count in STATIC:
        for index in range(count):
            yield tagged(make(random), kind, index)


def dynamic_frames(seed: int, driver: network.Network) -> Iterator[Atoms]:
    random = np.random.default_rng([seed, 1])
    for kind, make, count, first, last in DYNAMIC:
        for index in range(count):
            atoms = make(random)
            ramp = np.linspace(random.uniform(*first), random.uniform(*last), STEPS).tolist()
            for step in simulate(atoms, driver, random, TIMESTEP, ramp):
                if step % STEPS_A_FRAME == 0:
                    yield tagged(atoms, kind, index)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the extxyz file to write")
    parser.add_argument("--driver", type=Path, help="weights written by fit.py")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    teacher = SevenNetCalculator("7net-0", device="cpu")
    if arguments.driver:
        frames = dynamic_frames(arguments.seed, network.load(arguments.driver))
    else:
        frames = static_frames(arguments.seed)
    with arguments.output.open("w") as file:
        for atoms in frames:
            labels = {name: teacher.get_property(name, atoms) for name in ("energy", "forces", "stress")}
            atoms.calc = SinglePointCalculator(atoms, **labels)
            ase.io.write(file, atoms, format="extxyz")


if __name__ == "__main__":
    main()
