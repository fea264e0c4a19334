"""The bispectrum and its derivatives against the ML-SNAP package of conda-forge's LAMMPS."""

from pathlib import Path

import numpy as np
import pytest
from ase.build import bulk
from user import CONDA, run

from gradyn.descriptors import Bispectrum

SPECIES = ["W", "Be"]
USUAL = {"rcutfac": 4.6, "rfac0": 0.99363, "twojmax": 8, "radii": [0.5, 0.42], "weights": [1.0, 0.96]}


def lammps(atoms, rcutfac, rfac0, twojmax, radii, weights, **keywords):
    """Return the results of `compute sna/atom` and of `compute snad/atom`."""
    lines = ["", f"{len(atoms)} atoms", "2 atom types"]
    lines += [f"0 {atoms.cell[i, i]:.17g} {x}lo {x}hi" for i, x in enumerate("xyz")]
    lines += ["{:.17g} {:.17g} {:.17g} xy xz yz".format(*atoms.cell[[1, 2, 2], [0, 0, 1]]), "", "Atoms", ""]
    for atom in atoms:
        lines.append(" ".join(map(str, [atom.index + 1, SPECIES.index(atom.symbol) + 1, *atom.position])))
    Path("data").write_text("\n".join([*lines, ""]))
    words = [rcutfac, rfac0, twojmax, *radii, *weights, *(word for pair in keywords.items() for word in pair)]
    script = "units metal\nread_data data\nmass * 1\npair_style zero 6\npair_coeff * *\n"
    for name in ("sna", "snad"):
        script += f"compute {name} all {name}/atom {' '.join(map(str, words))}\n"
        script += (
            f"dump {name} all custom 1 {name} c_{name}[*]\ndump_modify {name} sort id format float %.17g\n"
        )
    Path("in.test").write_text(script + "run 0\n")
    run(CONDA / "bin/lmp", "-in", "in.test", OMPI_MCA_pml="ob1", OMPI_MCA_btl="self")
    return np.loadtxt("sna", skiprows=9), np.loadtxt("snad", skiprows=9)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"twojmax": 5, "rmin0": 0.7, "bzeroflag": 0, "rfac0": 0.9, "weights": [0.8, -0.5]},
        {"twojmax": 6, "switchflag": 0, "bnormflag": 1},
        {"twojmax": 3, "rmin0": 2.7},  # Some neighbours are nearer than that.
    ],
    ids=str,
)
def test_values_and_derivatives_are_those_of_lammps(changes):
    atoms = bulk("W", cubic=True).repeat((2, 2, 3))
    atoms.symbols[::3] = "Be"
    atoms.set_cell(atoms.cell @ np.array([[1, 0, 0], [0.1, 1, 0], [-0.05, 0.08, 1]]), scale_atoms=True)
    atoms.rattle(0.15, seed=0)
    atoms.wrap()
    values, sums = lammps(atoms, **USUAL | changes)
    descriptor = Bispectrum(SPECIES, **USUAL | changes)
    np.testing.assert_allclose(descriptor(atoms), values, rtol=0, atol=1e-8)
    # LAMMPS gives minus the derivative of the sum over the centres of each type.
    ours = [-descriptor.jacobian(atoms, centers=atoms.symbols == symbol).sum(0) for symbol in SPECIES]
    np.testing.assert_allclose(np.stack(ours, 1).reshape(sums.shape), sums, rtol=0, atol=1e-8)
