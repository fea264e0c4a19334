"""The potentials of examples/kernels against LAMMPS's own pair styles."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from support import BARS, ROOT, SYMMETRIC, HostTest, measure
from systems import SLAB, TINY, TRICLINIC, System

POTENTIALS = Path(os.environ.get("LAMMPS_POTENTIALS", "/usr/share/lammps/potentials"))
TOLERANCE = 1e-8


def samples(element: str, scale: float) -> list[System]:
    """The melt has pairs at every distance, and the squeezed crystal many neighbours."""
    shifts = np.random.default_rng(3).normal(0, 0.3, TRICLINIC.positions.shape)
    melt = replace(TRICLINIC, name="melt", positions=TRICLINIC.positions + shifts)
    scaled = [(TRICLINIC, 1), (TINY, 1), (SLAB, 1), (melt, 1), (replace(TRICLINIC, name="squeezed"), 0.8)]
    return [
        replace(
            system,
            elements=[element] * 2,
            positions=scale * k * system.positions,
            cell=scale * k * system.cell,
        )
        for system, k in scaled
    ]


class Potentials(HostTest):
    program = os.environ["GRADYN_KIM_LAMMPS"]

    def compare(self, name: str, systems: list[System], style: str) -> None:
        """Atoms' energies are left out, since LAMMPS shares a term among all of its atoms."""
        results = self.evaluate(ROOT / f"examples/kernels/{name}.cu", systems)
        runs = (f"clear\nunits metal\n{s.commands(self.folder)}{style}\n{measure(s.name)}" for s in systems)
        self.succeed(self.lammps(1, "\n".join(runs)))
        for system, ours in zip(systems, results, strict=True):
            with self.subTest(system.name):
                theirs = self.measured(system.name)
                self.assert_close(ours["energy"], theirs.energy, "energy", TOLERANCE)
                self.assert_close(ours["forces"], theirs.forces, "forces", TOLERANCE)
                self.assert_close(
                    BARS * np.array(ours["stress"])[SYMMETRIC], theirs.stress, "stress", TOLERANCE
                )

    def test_lennard_jones(self) -> None:
        style = "pair_style lj/cut 8.5\npair_coeff * * 0.0104 3.40\npair_modify shift yes"
        self.compare("lennard_jones", samples("Ar", 1.9), style)

    def test_stillinger_weber(self) -> None:
        style = f'pair_style sw\npair_coeff * * "{POTENTIALS}/Si.sw" Si Si'
        self.compare("stillinger_weber", samples("Si", 1.23), style)

    def test_tersoff(self) -> None:
        style = f'pair_style tersoff\npair_coeff * * "{POTENTIALS}/Si.tersoff" Si Si'
        self.compare("tersoff", samples("Si", 1.23), style)

    def test_embedded_atoms(self) -> None:
        """LAMMPS takes the functions of eam.cu as tables, fine enough for its splines to be exact."""
        points, cutoff, densest = 100_001, 6.2, 400.0
        r, density = np.linspace(0, cutoff, points), np.linspace(0, densest, points)
        t = np.maximum(r - 5.8, 0) / 0.4
        decay = lambda rate: np.exp(-rate * (r / 2.556 - 1)) * (1 - t**3 * (10 - 15 * t + 6 * t**2))  # noqa: E731
        tables = [-np.sqrt(density), 1.224**2 * decay(2 * 2.278), r * 2 * 0.0855 * decay(10.960)]
        header = f"\n\n\n1 Cu\n{points} {density[1]:.17g} {points} {r[1]:.17g} {cutoff}\n29 63.546 3.615 fcc"
        path = Path(self.folder, "Cu.eam.alloy")
        np.savetxt(path, np.concatenate(tables), "%.17g", header=header, comments="")
        self.compare("eam", samples("Cu", 1.15), f'pair_style eam/alloy\npair_coeff * * "{path}" Cu Cu')
