"""What is compared with DScribe. Run this, with DScribe installed, to store its results.

DScribe's Jacobians are large, so each is stored as its product with one seeded direction.
"""

from pathlib import Path

import numpy as np
from ase import Atoms

REFERENCE = Path(__file__).resolve().parent.parent / "data/dscribe.npz"
SPECIES = ["O", "H", "Si"]
FUNCTIONS = {
    "g2": [[0.5, 0.0], [2.0, 1.5], [4.0, 2.5]],
    "g3": [1.0, 2.5],
    "g4": [[0.01, 1.0, 1.0], [0.05, 3.0, -1.0]],
    "g5": [[0.02, 4.0, 1.0], [0.1, 1.0, -1.0], [0.03, 2.5, 0.4]],
}
SIZES = {"n_max": 4, "l_max": 4, "sigma": 0.5}
CUTOFF = 4.0
BISPECTRUM = {
    "rcutfac": 3.9,
    "twojmax": 4,
    "rfac0": 0.95,
    "rmin0": 0.3,
    "radii": [0.48, 0.37, 0.56],
    "weights": [0.9, -0.4, 1.2],
}

STRUCTURES = {
    "molecule": Atoms("OH2Si", [[0, 0, 0], [0.96, 0, 0], [-0.3, 0.9, 0.1], [0.2, -0.9, 1.4]]),
    "line": Atoms("OSiO", [[0, 0, -1.5], [0, 0, 0], [0, 0, 1.5]]),
    "lone": Atoms("Si"),
    "crystal": Atoms(
        "SiOH",
        [[0.2, 0.1, 0.1], [1.5, 1.0, 0.8], [0.9, 2.1, 1.9]],
        cell=[[2.9, 0, 0], [1.2, 2.6, 0], [1.1, 0.8, 2.5]],
        pbc=True,
    ),
    "slab": Atoms("SiO", [[0.3, 0.2, 5], [1.4, 1.1, 5.9]], cell=[3.1, 2.7, 12], pbc=[True, True, False]),
}


def direction(atoms):
    return np.random.default_rng(0).normal(size=(len(atoms), 3))


def main():
    from dscribe.descriptors import ACSF, SOAP

    stored = {}
    for name, atoms in STRUCTURES.items():
        common = {"species": SPECIES, "r_cut": CUTOFF, "periodic": bool(atoms.pbc.any())}
        functions = {f"{key}_params": rows for key, rows in FUNCTIONS.items()}
        for kind, theirs in {"behler": ACSF(**common, **functions), "soap": SOAP(**common, **SIZES)}.items():
            jacobian, stored[f"{kind} {name}"] = theirs.derivatives(atoms, attach=True, method="numerical")
            stored[f"{kind} {name} slope"] = np.einsum("ijxf,jx->if", jacobian, direction(atoms))
    padded = SOAP(species=SPECIES, r_cut=CUTOFF, n_max=5, l_max=1, periodic=True)
    stored["padded soap"] = padded.create(STRUCTURES["slab"])
    np.savez_compressed(REFERENCE, **stored)


if __name__ == "__main__":
    main()
