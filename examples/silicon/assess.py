"""Print the network's held-out errors, its crystal beside SevenNet-0's, and its stability in dynamics."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms, units
from ase.build import bulk
from sevenn.calculator import SevenNetCalculator
from torch import Tensor

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))

import geometries
import network
from dataset import read_samples, residuals
from dynamics import simulate, thermal_momenta
from predict import NetworkCalculator, graph_of
from report import print_table

SETTLING_STEPS, FREE_STEPS = 1000, 5000
# Name, thermostat's temperature in K while settling, timestep in fs.
RUNS = [("crystal", 300.0, 2.0), ("crystal", 1200.0, 2.0), ("melt", 3000.0, 1.0), ("melt", 8000.0, 1.0)]


def rms(values: Tensor) -> float:
    return float(values.square().mean().sqrt())


def print_errors(model: network.Network, paths: list[Path]) -> None:
    samples = read_samples(paths, held_out=True)
    kinds = dict.fromkeys(sample.kind for sample in samples)
    groups = {kind: [sample for sample in samples if sample.kind == kind] for kind in kinds}
    rows = []
    for name, group in (groups | {"all": samples}).items():
        errors = residuals(model, group)
        forces = np.concatenate([sample.labels.forces for sample in group])
        rows.append(
            [
                name,
                str(len(group)),
                f"{1000 * rms(errors.energies.detach()):.1f}",
                f"{1000 * rms(errors.forces):.0f}",
                f"{1000 * np.sqrt(np.mean(forces**2)):.0f}",
                f"{rms(errors.stresses) / units.GPa:.2f}",
            ]
        )
    header = [
        "held out",
        "frames",
        "energy, meV/atom",
        "force, meV/Å",
        "size of forces, meV/Å",
        "stress, GPa",
    ]
    print_table(header, rows)


def crystal_properties(calculator: Any) -> list[str]:
    """Return diamond silicon's lattice constant, energy and bulk modulus from a cubic fit."""
    cells = [bulk("Si", "diamond", a=geometries.LATTICE * scale) for scale in np.linspace(0.98, 1.02, 9)]
    volumes = [cell.get_volume() / len(cell) for cell in cells]
    energies = [calculator.get_potential_energy(cell) / len(cell) for cell in cells]
    curve = np.polynomial.Polynomial.fit(volumes, energies, 3)
    volume = next(root for root in map(float, curve.deriv().roots()) if curve.deriv(2)(root) > 0)
    modulus = volume * curve.deriv(2)(volume) / units.GPa
    return [f"{(8 * volume) ** (1 / 3):.3f}", f"{curve(volume):.3f}", f"{modulus:.0f}"]


def shortest_distance(atoms: Atoms) -> float:
    return float(graph_of(atoms).vectors.norm(dim=1).min())


def stability(model: network.Network, phase: str, temperature: float, timestep: float) -> list[str]:
    """Settle 64 atoms under a thermostat, then follow them at constant energy."""
    random = np.random.default_rng(0)
    atoms = geometries.diamond((2, 2, 2)) if phase == "crystal" else geometries.packed(random, 64, 18.0, 2.1)
    atoms.set_momenta(thermal_momenta(atoms, random, temperature))
    schedule: list[float | None] = [*[temperature] * SETTLING_STEPS, *[None] * FREE_STEPS]
    records = [
        (step * timestep / 1000, atoms.get_total_energy(), atoms.get_temperature(), shortest_distance(atoms))
        for step in simulate(atoms, model, random, timestep, schedule)
        if step > SETTLING_STEPS and step % 10 == 0
    ]
    times, energies, temperatures, distances = np.array(records).T
    energies *= 1000 / len(atoms)
    return [
        phase,
        f"{temperatures.mean():.0f}",
        f"{timestep:g}",
        f"{FREE_STEPS * timestep / 1000:g}",
        f"{np.polyfit(times, energies, 1)[0]:.4f}",
        f"{np.ptp(energies):.3f}",
        f"{distances.min():.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="written by fit.py")
    parser.add_argument("data", type=Path, nargs="+", help="files written by make_data.py")
    arguments = parser.parse_args()

    model = network.load(arguments.weights)
    calculators = {
        "fitted": NetworkCalculator(model),
        "SevenNet-0": SevenNetCalculator("7net-0", device="cpu"),
    }
    print_errors(model, arguments.data)
    print()
    print_table(
        ["diamond silicon", "lattice constant, Å", "energy, eV/atom", "bulk modulus, GPa"],
        [[name, *crystal_properties(calculator)] for name, calculator in calculators.items()],
    )
    print()
    header = ["start", "mean temperature, K", "step, fs", "time, ps", "drift, meV/atom/ps"]
    print_table(
        [*header, "range of energy, meV/atom", "closest pair, Å"], [stability(model, *run) for run in RUNS]
    )


if __name__ == "__main__":
    main()
