"""Write the fitted network as an ONNX file for gradyn."""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from ase import Atoms
from numpy.typing import NDArray

sys.path.append(str(Path(__file__).resolve().parents[2] / "tools"))

import network
from contract import contract_inputs, export


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="written by fit.py")
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()

    precise = network.load(arguments.weights).double().requires_grad_(False)

    def reference(atoms: Atoms) -> NDArray[np.float64]:
        inputs = contract_inputs(atoms, network.CUTOFF, "float64")
        return np.asarray(precise(*map(torch.from_numpy, inputs.values())).numpy())

    error = export(
        network.load(arguments.weights),
        arguments.output,
        cutoff=network.CUTOFF,
        elements=[14],
        precision="float32",
        description="A small silicon potential, fitted to structures labelled by SevenNet-0",
        reference=reference,
    )
    print(f"wrote {arguments.output}: per-atom energies within {error:.1e} eV of PyTorch in float64")


if __name__ == "__main__":
    main()
