#!/usr/bin/env python3
"""Time gradyn beside PyTorch on the same models and structures, in float32: one thread each, or one GPU.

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
from typing import Any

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
RUNS = 7  # Of gradyn bench. Their median spans about as long as PyTorch's calls, and so as much noise.


@dataclass(frozen=True)
class Model:
    title: str
    family: str
    python: Path | None
    checkpoint: str | None
    onnx: Path | None


@dataclass(frozen=True)
class Comparison:
    timing: dict[str, Any]  # Of gradyn bench.
    pytorch: dict[str, Any]  # Of torch_worker.py.
    largest_force: float
    force_error: float

    @property
    def speed_up(self) -> float:
        return float(self.pytorch["model_seconds"] / self.timing["seconds"])

    def figures(self) -> list[str]:
        """Return the cells of HEADER, from the atoms on."""
        seconds = (self.pytorch["calculator_seconds"], self.pytorch["model_seconds"], self.timing["seconds"])
        return [
            f"{self.timing['atoms']:,}",
            f"{self.timing['pairs']:,}",
            *(microseconds(time / self.timing["atoms"]) for time in seconds),
            f"{self.speed_up:.1f}",
            f"{self.largest_force:.1f}",
            f"{self.force_error:.1e}",
        ]


def microseconds(seconds: float) -> str:
    return f"{1e6 * seconds:,.0f}" if seconds >= 1e-4 else f"{1e6 * seconds:.2f}"


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sevennet-python", type=Path, help="one with tools/requirements-sevennet.txt")
    parser.add_argument(
        "--sevennet-onnx", type=Path, default=ROOT.parent / "shared/models/sevennet-0.onnx", help="SevenNet-0"
    )
    parser.add_argument("--mace-python", type=Path, help="one with tools/requirements-mace.txt")
    parser.add_argument("--mace-checkpoint", help="the PyTorch model")
    parser.add_argument("--mace-onnx", type=Path, help="its float32 export")
    parser.add_argument("--torch-device", help="PyTorch's name for the device; needed with opencl")


def models_of(given: argparse.Namespace) -> list[Model]:
    return [
        Model("SevenNet-0", "sevennet", given.sevennet_python, "7net-0", given.sevennet_onnx),
        Model("MACE", "mace", given.mace_python, given.mace_checkpoint, given.mace_onnx),
    ]


def torch_name(device: str) -> str | None:
    """Return PyTorch's name for one of gradyn's devices. Its ROCm build calls AMD's cards cuda."""
    kind, _, number = device.partition(":")
    return {"cpu": "cpu", "cuda": f"cuda:{number or 0}", "hip": f"cuda:{number or 0}"}.get(kind)


def parse_arguments() -> tuple[argparse.Namespace, list[Model]]:
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_options(parser)
    parser.add_argument("--device", default="cpu", help="as gradyn takes it (default cpu)")
    parser.add_argument("--cells", type=int, default=3, help="8 * CELLS**3 atoms (default 3)")
    parser.add_argument("--calls", type=int, default=3, help="PyTorch's timed calls (default 3)")
    add_program_option(parser)
    given = parser.parse_args()

    models = [model for model in models_of(given) if model.python]
    given.torch_device = given.torch_device or torch_name(given.device)
    if not models:
        parser.error("give --sevennet-python, --mace-python or both")
    if not all(model.checkpoint and model.onnx for model in models):
        parser.error("--mace-python needs --mace-checkpoint and --mace-onnx")
    if not given.torch_device:
        parser.error(f"--device {given.device} needs --torch-device")
    if min(given.calls, given.cells) < 1:
        parser.error("--calls and --cells must be at least 1")
    return given, models


def time_pytorch(model: Model, structure: Path, device: str, calls: int) -> dict[str, Any]:
    worker = [model.python, Path(__file__).with_name("torch_worker.py"), model.family, model.checkpoint]
    return dict(
        json.loads(run_text(*worker, structure, "--device", device, "--calls", calls).splitlines()[-1])
    )


def measure(gradyn: Path, model: Model, structure: Path, device: str, pytorch: dict[str, Any]) -> Comparison:
    """Set gradyn against a result of time_pytorch."""
    flags = ["--device", device, "--threads", 1]
    (result,) = run_json(gradyn, "eval", model.onnx, structure, *flags)
    runs = [run_json(gradyn, "bench", model.onnx, structure, *flags)[0] for _ in range(RUNS)]
    timing = sorted(runs, key=lambda run: run["seconds"])[RUNS // 2]
    forces = np.array(pytorch["forces"])
    return Comparison(timing, pytorch, np.abs(forces).max(), np.abs(forces - result["forces"]).max())


def main() -> None:
    arguments, models = parse_arguments()
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    cases = {
        "rattled 3C-SiC": structures.silicon_carbide(arguments.cells),
        "disordered Si-C-O": structures.disordered(arguments.cells),
    }
    rows, versions = [], set()
    with tempfile.TemporaryDirectory() as folder:
        for model in models:
            for name, structure in cases.items():
                print(f"timing {model.title} on {name}", file=sys.stderr)
                path = structure.write(Path(folder, "structure.extxyz"))
                pytorch = time_pytorch(model, path, arguments.torch_device, arguments.calls)
                comparison = measure(arguments.gradyn, model, path, arguments.device, pytorch)
                rows.append([model.title, name, *comparison.figures()])
                versions.add(f"{pytorch['version']} on {pytorch['device']}")
    print(f"{hardware()}. gradyn on {arguments.device}, PyTorch {' and '.join(sorted(versions))}.")
    print("One host thread each, float32.\n")
    print_table(HEADER, rows)


if __name__ == "__main__":
    main()
