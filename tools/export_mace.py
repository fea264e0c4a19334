#!/usr/bin/env python3
"""Export a MACE model as an ONNX file for gradyn. Needs tools/requirements-mace.txt."""

import argparse
import sys
from pathlib import Path

import mace  # noqa: F401  # First, because it lets e3nn load its constants under this PyTorch.

# isort: split
import e3nn
import numpy as np
import torch
from mace.calculators import MACECalculator
from mace.tools.scripts_utils import extract_config_mace_model

from contract import ExportError, export
from mace_energies import MaceEnergies
from mace_seeded import build_seeded


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "checkpoint",
        nargs="?",
        type=Path,
        help="a model saved by MACE; a pickle, so it must be one you trust",
    )
    source.add_argument(
        "--seeded", action="store_true", help="the MACE-MP-0 medium architecture with seeded weights"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="the ONNX file to write")
    parser.add_argument("--precision", choices=["float32", "float64"], default="float32", help="of the graph")
    parser.add_argument("--seed", type=int, default=0, help="for --seeded (default 0)")
    parser.add_argument("--save-checkpoint", type=Path, metavar="FILE", help="also save the PyTorch model")
    return parser.parse_args()


def load(path: Path) -> torch.nn.Module:
    """Return a checkpoint's model in float64, or say why it cannot be exported."""
    try:
        model = torch.load(path, map_location="cpu", weights_only=False)
    except Exception as error:  # Unpickling a foreign file can raise anything.
        raise ExportError(f"{path}: cannot be read as a MACE model: {error}") from error
    kind = type(model).__name__
    if kind != "ScaleShiftMACE":
        raise ExportError(f"{path}: holds a {kind}, not a whole ScaleShiftMACE model")
    if len(getattr(model, "heads", [])) > 1:
        raise ExportError(f"{path}: has several heads; keep one with mace_select_head")
    if hasattr(model, "joint_embedding"):
        raise ExportError(f"{path}: needs inputs besides elements and positions")
    return model.double()


def without_torchscript(model: torch.nn.Module) -> torch.nn.Module:
    """Rebuild a model from plain Python modules, since the exporter cannot trace scripted ones."""
    torch.set_default_dtype(torch.float64)
    defaults = e3nn.get_optimization_defaults()
    e3nn.set_optimization_defaults(jit_script_fx=False)
    try:
        plain = type(model)(**extract_config_mace_model(model))
    finally:
        e3nn.set_optimization_defaults(**defaults)
    # Older checkpoints lack some buffers. Any that matters fails the export's verification.
    plain.load_state_dict(model.state_dict(), strict=False)
    return plain.requires_grad_(False)


def run(arguments: argparse.Namespace) -> None:
    if arguments.seeded:
        model = build_seeded(arguments.seed)
        description = f"MACE-MP-0 medium architecture with seeded weights (seed {arguments.seed})"
    else:
        model = load(arguments.checkpoint)
        description = f"MACE, from {arguments.checkpoint.name}"
    calculator = MACECalculator(models=model, default_dtype="float64")
    error = export(
        MaceEnergies(without_torchscript(model)),
        arguments.output,
        cutoff=float(model.r_max),
        elements=model.atomic_numbers.tolist(),
        precision=arguments.precision,
        description=description,
        reference=lambda atoms: np.asarray(calculator.get_property("energies", atoms)),
    )
    if arguments.save_checkpoint:
        torch.save(model, arguments.save_checkpoint)
    print(f"wrote {arguments.output}: per-atom energies within {error:.1e} eV of MACE's calculator")


if __name__ == "__main__":
    try:
        run(parse_arguments())
    except (ExportError, OSError) as failure:
        sys.exit(f"export_mace: {failure}")
