#!/usr/bin/env python3
"""Distil a teacher for one structure, and test the student's accuracy, speed and stability.

    bench/distill.py sevennet-0 crystal.extxyz --temperature 900 --minutes 20 --folder data

The errors are measured on a trajectory of the teacher's that `gradyn distill` has no part in, and which the
folder keeps. Flags that this script does not know, such as --size, go to `gradyn distill`. Needs ASE.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path += [str(ROOT / "tools")]

import ase.io  # noqa: E402
import numpy as np  # noqa: E402
from ase.data import chemical_symbols, covalent_radii  # noqa: E402
from ase.neighborlist import neighbor_list  # noqa: E402

from gradyn_command import add_program_option, run_json  # noqa: E402
from report import figure, hardware, print_table  # noqa: E402

TIMESTEP = 2  # fs
STRIDE = 50  # Steps between two frames.
DISCARDED = 11  # Frames at the start of a run, while the structure heats up.
TEST_FRAMES = 90
REACH = 4.0  # Å. Longer distances are not compared.
BONDED = 1.3  # Times the sum of two covalent radii.


def dynamics(settings: argparse.Namespace, model: object, steps: int, seed: int, output: Path) -> Any:
    run = ["--ensemble", "nvt", "--temperature", settings.temperature, "--timestep", TIMESTEP]
    run += ["--steps", steps, "--seed", seed, "--output-every", STRIDE, "-o", output, "--force"]
    return run_json(settings.gradyn, "md", model, settings.structure, *run)[0]


def separate_trajectory(settings: argparse.Namespace) -> Path:
    """The file of the teacher's frames. It is made unless the folder has it."""
    name = f"{Path(settings.teacher).stem}-{settings.structure.stem}-{settings.temperature:g}K.extxyz"
    path: Path = settings.folder / name
    if not path.exists():
        run = settings.folder / "teacher-run.extxyz"
        dynamics(settings, settings.teacher, (DISCARDED + TEST_FRAMES - 1) * STRIDE, 20250, run)
        ase.io.write(path, ase.io.read(run, f"{DISCARDED}:"))
    return path


def microseconds(settings: argparse.Namespace, model: object, frames: Path, threads: int) -> float:
    """For each atom, in the last frame."""
    (timing,) = run_json(settings.gradyn, "bench", model, frames, "--frame", -1, "--threads", threads)
    return float(timing["microseconds_per_atom"])


def contacts(frames: list[Any]) -> dict[tuple[int, int], list[float]]:
    """For each two elements: their shortest distance, and the bonds between them in each frame."""
    elements = sorted(set(frames[0].numbers))
    found = {(a, b): [np.inf] for a in elements for b in elements if a <= b}
    for atoms in frames:
        centers, neighbors, lengths = neighbor_list("ijd", atoms, REACH)
        for (a, b), row in found.items():
            own = lengths[(atoms.numbers[centers] == a) & (atoms.numbers[neighbors] == b)]
            row[0] = own.min(initial=row[0])
            row.append((own < BONDED * (covalent_radii[a] + covalent_radii[b])).sum() / (1 + (a == b)))
    return found


def compare_structure(teacher: list[Any], student: list[Any]) -> None:
    """The student's run is longer, so it meets somewhat shorter distances, and rarer events."""
    theirs, ours = contacts(teacher), contacts(student)
    rows = []
    for (a, b), (shortest, *bonds) in ours.items():
        their_shortest, *their_bonds = theirs[a, b]
        distances = [f"{length:.2f}" if length < REACH else "-" for length in (their_shortest, shortest)]
        counts = [np.mean(their_bonds), np.mean(bonds), np.mean(bonds[-len(bonds) // 10 :])]
        rows.append(
            [f"{chemical_symbols[a]}-{chemical_symbols[b]}", *distances, *(f"{n:.1f}" for n in counts)]
        )
    print_table(
        ["pair", "closest, Å: teacher", "student", "mean bonds: teacher", "student", "its last tenth"], rows
    )


def test_stability(settings: argparse.Namespace, student: Path, separate: Path) -> None:
    """A blow-up ends the script with the message of `gradyn md`."""
    path = settings.folder / "student-run.extxyz"
    run = dynamics(settings, student, round(1000 * settings.picoseconds / TIMESTEP), 1, path)
    frames = list(ase.io.iread(path, f"{DISCARDED}:"))
    sample = settings.folder / "student-sample.extxyz"
    ase.io.write(sample, frames[:: max(len(frames) // TEST_FRAMES, 1)])
    (scores,) = run_json(settings.gradyn, "score", settings.teacher, sample)
    print(
        f"\nThe student ran {run['time_fs'] / 1000:g} ps at a mean of {run['mean_temperature_K']:.0f} K. "
        f"On that run its forces are {1000 * scores['force_rmse']:.1f} meV/Å from the teacher's.\n"
    )
    compare_structure(list(ase.io.iread(separate)), frames)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("teacher")
    parser.add_argument("structure", type=Path)
    parser.add_argument("--folder", type=Path, required=True, help="keeps the trajectories and the student")
    parser.add_argument("--temperature", type=float, default=900)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--threads", type=int, default=2, help="for distilling")
    parser.add_argument("--picoseconds", type=float, default=100, help="of the student's dynamics")
    parser.add_argument("--student", type=Path, help="test this one, and distil none")
    add_program_option(parser)
    settings, flags = parser.parse_known_args()
    settings.folder.mkdir(parents=True, exist_ok=True)
    print(hardware(), end="\n\n")

    separate, student = separate_trajectory(settings), settings.student or settings.folder / "student.onnx"
    rows = []
    if not settings.student:
        flags += [
            "--temperature",
            settings.temperature,
            "--minutes",
            settings.minutes,
            "--threads",
            settings.threads,
        ]
        start = time.monotonic()
        (own,) = run_json(
            settings.gradyn, "distill", settings.teacher, settings.structure, *flags, "-o", student, "--force"
        )
        rows += [
            ["minutes", f"{(time.monotonic() - start) / 60:.2f}"],
            ["frames; steps", f"{own['training_frames']:,}; {own['steps']:,}"],
            [
                "its own report: force, meV/Å; speed-up",
                f"{1000 * own['force_rmse']:.1f}; {own['speedup']:.1f}",
            ],
        ]
    (scores,) = run_json(settings.gradyn, "score", student, separate)
    rows += [
        ["force error, meV/Å", figure(1000 * scores["force_rmse"])],
        ["energy error, meV/atom", figure(1000 * scores["energy_rmse"])],
    ]
    if scores["stress_rmse"] is not None:
        rows.append(["stress error, GPa", figure(scores["stress_rmse"])])
    for threads in sorted({1, settings.threads}):
        slow, fast = (
            microseconds(settings, model, separate, threads) for model in (settings.teacher, student)
        )
        rows.append(
            [
                f"µs/atom with --threads {threads}: teacher; student; ratio",
                "; ".join(map(figure, (slow, fast, slow / fast))),
            ]
        )
    print_table(["", "measured"], rows)
    test_stability(settings, student, separate)


if __name__ == "__main__":
    main()
