#!/usr/bin/env python3
"""Time a LAMMPS step with pair_style gradyn on one and two ranks, against `gradyn bench` on one thread.

Every rank has one thread. A step includes LAMMPS's integration, communication and reneighbouring.
"""

import argparse
import re
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tools"))

import structures
from gradyn_command import add_program_option, run_json, run_text
from report import hardware, print_table

MASSES = {"Si": 28.085, "C": 12.011}


def write_input(crystal: structures.Structure, arguments: argparse.Namespace, folder: Path) -> Path:
    elements = list(dict.fromkeys(crystal.symbols))
    lines = ["", f"{len(crystal.symbols)} atoms", f"{len(elements)} atom types"]
    lines += [f"0 {crystal.side} {axis}lo {axis}hi" for axis in "xyz"]
    lines += ["", "Masses", "", *(f"{k + 1} {MASSES[name]}" for k, name in enumerate(elements))]
    lines += ["", "Atoms # atomic", ""]
    for index, (symbol, (x, y, z)) in enumerate(zip(crystal.symbols, crystal.positions, strict=True)):
        lines.append(f"{index + 1} {elements.index(symbol) + 1} {x} {y} {z}")
    (folder / "crystal.data").write_text("\n".join(lines) + "\n")
    script = folder / "in.bench"
    script.write_text(f"""
        plugin load "{arguments.gradyn.resolve().with_name("gradynplugin.so")}"
        units metal
        read_data "{folder}/crystal.data"
        pair_style gradyn threads 1
        pair_coeff * * "{arguments.model}" {" ".join(elements)}
        neighbor 1.0 bin
        velocity all create 300 1 loop geom
        fix dynamics all nve
        run {arguments.steps}
    """)
    return script


def time_step(arguments: argparse.Namespace, script: Path, ranks: int) -> tuple[float, str]:
    """Return the seconds of a step, and LAMMPS's output. The run's set-up warms the evaluator."""
    output = run_text("mpirun", "-n", ranks, arguments.lammps, "-in", script, "-log", "none", "-nocite")
    return float(re.findall(r"Loop time of (\S+)", output)[0]) / arguments.steps, output


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--lammps", type=Path, required=True, help="the LAMMPS that the plugin was built for")
    parser.add_argument("--structure", choices=["sic", "silicon"], default="sic")
    parser.add_argument("--cells", type=int, default=8, help="8 * CELLS**3 atoms (default 8)")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    add_program_option(parser)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    make = structures.silicon_carbide if arguments.structure == "sic" else structures.silicon
    crystal = make(arguments.cells)
    rounds = []
    with tempfile.TemporaryDirectory() as name:
        frame = crystal.write(Path(name) / "crystal.extxyz")
        script = write_input(crystal, arguments, Path(name))
        # The three take turns, so that a change in the machine's load falls on all.
        for _ in range(arguments.rounds):
            alone = run_json(arguments.gradyn, "bench", arguments.model, frame, "--threads", 1)[0]["seconds"]
            (one, _), (two, output) = (time_step(arguments, script, ranks) for ranks in (1, 2))
            rounds.append((alone, one, two))
    alone, one, two = (statistics.median(times) for times in zip(*rounds, strict=True))
    ghosts = float(re.findall(r"Nghost: +(\S+) ave", output)[0])
    calls, size = re.findall(r"exchanges per step: (\d+), of (\d+) bytes", output)[0]
    print(f"{hardware()}\n")
    print_table(
        [f"{len(crystal.symbols):,} atoms", arguments.model.stem],
        [
            ["gradyn bench, ms", f"{1e3 * alone:,.1f}"],
            ["LAMMPS step on one rank, ms", f"{1e3 * one:,.1f}"],
            ["LAMMPS step on two ranks, ms", f"{1e3 * two:,.1f}"],
            ["one rank over gradyn bench", f"{one / alone:.2f}"],
            ["speed-up from two ranks", f"{one / two:.2f}"],
            ["exchanges per step", calls],
            ["bytes per ghost atom and step", f"{int(size):,}"],
            ["ghost atoms of each of two ranks", f"{ghosts:,.0f}"],
        ],
    )


if __name__ == "__main__":
    main()
