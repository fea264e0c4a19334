#!/usr/bin/env python3
"""Time gradyn beside PyTorch on the same models and structures: one thread each, float32.

Both compute energy, forces and stress. The speed-up sets gradyn's whole call, neighbour search included,
against PyTorch's model call alone. A model is measured when its Python is given.
"""

import argparse
import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parent.parent / "tools"))

import structures
from gradyn_command import ROOT, add_program_option, run_json, run_text
from report import hardware, print_table

HEADER = [
    "model",
    "structure",
    "atoms",
    "pairs",
    "PyTorch calculator, µs/atom",
    "PyTorch model alone, µs/atom",
    "gradyn, µs/atom",
    "speed-up",
    "largest force, eV/Å",
    "largest force error, eV/Å",
]


@dataclass(frozen=True)
class Model:
    title: str
    family: str
    python: Path
    checkpoint: str
    onnx: Path


def parse_arguments() -> tuple[argparse.Namespace, list[Model]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sevennet-python", type=Path, help="one with tools/requirements-sevennet.txt")
    parser.add_argument(
        "--sevennet-onnx", type=Path, default=ROOT.parent / "shared/models/sevennet-0.onnx", help="SevenNet-0"
    )
    parser.add_argument("--mace-python", type=Path, help="one with tools/requirements-mace.txt")
    parser.add_argument("--mace-checkpoint", type=Path, help="the PyTorch model")
    parser.add_argument("--mace-onnx", type=Path, help="its float32 export")
    parser.add_argument("--calls", type=int, default=3, help="PyTorch's timed calls (default 3)")
    add_program_option(parser)
    given = parser.parse_args()

    models = []
    if given.sevennet_python:
        models.append(Model("SevenNet-0", "sevennet", given.sevennet_python, "7net-0", given.sevennet_onnx))
    if given.mace_python:
        if not (given.mace_checkpoint and given.mace_onnx):
            parser.error("--mace-python needs --mace-checkpoint and --mace-onnx")
        models.append(Model("MACE", "mace", given.mace_python, str(given.mace_checkpoint), given.mace_onnx))
    if not models:
        parser.error("give --sevennet-python, --mace-python or both")
    if given.calls < 1:
        parser.error("--calls must be at least 1")
    return given, models


def measure(gradyn: Path, model: Model, structure: Path, calls: int) -> tuple[list[str], str]:
    """Return a row's figures, and PyTorch's version."""
    (result,) = run_json(gradyn, "eval", model.onnx, structure, "--threads", 1)
    (timing,) = run_json(gradyn, "bench", model.onnx, structure, "--threads", 1)
    worker = [model.python, Path(__file__).with_name("torch_worker.py"), model.family, model.checkpoint]
    pytorch = json.loads(run_text(*worker, structure, "--calls", calls).splitlines()[-1])

    seconds = (pytorch["calculator_seconds"], pytorch["model_seconds"], timing["seconds"])
    forces = np.array(pytorch["forces"])
    figures = [
        f"{timing['atoms']:,}",
        f"{timing['pairs']:,}",
        *(f"{1e6 * time / timing['atoms']:,.0f}" for time in seconds),
        f"{pytorch['model_seconds'] / timing['seconds']:.1f}",
        f"{np.abs(forces).max():.1f}",
        f"{np.abs(forces - result['forces']).max():.1e}",
    ]
    return figures, pytorch["version"]


def main() -> None:
    arguments, models = parse_arguments()
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    cases = {"rattled 3C-SiC": structures.silicon_carbide(), "disordered Si-C-O": structures.disordered()}
    rows, versions = [], set()
    with tempfile.TemporaryDirectory() as folder:
        for model in models:
            for name, structure in cases.items():
                print(f"timing {model.title} on {name}", file=sys.stderr)
                path = structure.write(Path(folder, "structure.extxyz"))
                figures, version = measure(arguments.gradyn, model, path, arguments.calls)
                rows.append([model.title, name, *figures])
                versions.add(version)
    print(f"{hardware()}. PyTorch {' and '.join(sorted(versions))}. One thread each, float32.\n")
    print_table(HEADER, rows)


if __name__ == "__main__":
    main()
