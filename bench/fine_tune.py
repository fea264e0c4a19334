#!/usr/bin/env python3
"""Fit a model to frames that a better one has labelled, and score it on a separate trajectory.

    bench/fine_tune.py sevennet-0 sevennet-l3i5 crystal.extxyz --folder data

MODEL drives two runs of dynamics with different seeds, and TEACHER labels their frames, which the folder
keeps. Flags that this script does not know, such as --train, go to `gradyn fit`.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path
from typing import Any

import ase.io
import numpy as np

from report import figure, hardware, print_table

GRADYN = os.environ.get("GRADYN", str(Path(__file__).resolve().parent.parent / "build/gradyn"))
TIMESTEP = 2  # fs
STRIDE = 20  # Steps between two frames.
DISCARDED = 20  # Frames at the start of a run, while the crystal heats up.


def gradyn(*arguments: object) -> list[Any]:
    done = subprocess.run([GRADYN, *map(str, arguments), "--json"], stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def labelled_run(settings: argparse.Namespace, name: str, frames: int, seed: int) -> Path:
    """The file of a run's model-labelled frames. It is made unless the folder has it."""
    labelled: Path = settings.folder / f"{name}.extxyz"
    if labelled.exists():
        return labelled
    run, kept = (settings.folder / f"{name}-{part}.extxyz" for part in ("run", "kept"))
    gradyn(
        *("md", settings.model, settings.structure, "--ensemble", "nvt", "--seed", seed),
        *("--temperature", settings.temperature, "--timestep", TIMESTEP, "--columns", "pos"),
        *("--steps", (DISCARDED + frames) * STRIDE, "--output-every", STRIDE, "-o", run, "--resume"),
    )
    ase.io.write(kept, ase.io.read(run, f"-{frames}:"))
    gradyn("eval", settings.teacher, kept, "-o", labelled)
    for path in (run, Path(f"{run}.checkpoint"), kept):
        path.unlink()
    return labelled


def rotation_errors(model: Path, frames: Path) -> tuple[float, float]:
    """What a random rotation of a frame changes: the energy per atom, and a force beyond turning it."""
    atoms: Any = ase.io.read(frames, 0)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    rotation *= np.linalg.det(rotation)
    turned = atoms.copy()
    turned.cell, turned.positions = atoms.cell.array @ rotation, atoms.positions @ rotation
    both = model.with_name("rotated.extxyz")
    ase.io.write(both, [atoms.copy(), turned])
    before, after = gradyn("eval", model, both)
    forces = np.array(before["forces"]) @ rotation - after["forces"]
    return abs(before["energy"] - after["energy"]) / len(atoms), float(abs(forces).max())


def row(name: str, score: dict[str, Any]) -> list[str]:
    scales = {"energy_rmse": 1000, "force_rmse": 1000, "stress_rmse": 1}
    return [
        name,
        *("" if score[key] is None else figure(scale * score[key]) for key, scale in scales.items()),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("teacher")
    parser.add_argument("structure")
    parser.add_argument("--folder", type=Path, required=True, help="keeps the frames and the fitted model")
    parser.add_argument("--temperature", type=float, default=900)
    parser.add_argument("--frames", type=int, default=200)
    parser.add_argument("--minutes", type=float, default=5, help="0 only makes the frames")
    settings, flags = parser.parse_known_args()
    settings.folder.mkdir(parents=True, exist_ok=True)
    train = labelled_run(settings, "train", settings.frames, seed=1)
    test = labelled_run(settings, "test", max(settings.frames // 4, 1), seed=2)
    if not settings.minutes:
        return

    fitted = settings.folder / "fitted.onnx"
    (before,) = gradyn("score", settings.model, test)
    epochs = gradyn(
        *("fit", settings.model, train, "-o", fitted, "--minutes", settings.minutes, "--force"),
        *("--plot", fitted.with_suffix(".svg"), *flags),
    )
    (after,) = gradyn("score", fitted, test)
    print(f"{hardware()}\n")
    print_table(
        ["RMSE on a separate run", "energy (meV/atom)", "force (meV/Å)", "stress (GPa)"],
        [row("before", before), row(f"after {epochs[-1]['epoch']} epochs", after)],
    )
    energy, force = rotation_errors(fitted, test)
    print(f"\nThe force error is {after['force_rmse'] / before['force_rmse']:.2f} of what it was.")
    print(f"A rotation changes the energy by {energy:.1e} eV/atom, and a force by {force:.1e} eV/Å.")


if __name__ == "__main__":
    main()
