#!/usr/bin/env python3
"""Measure how gradyn scales with threads and atoms in rattled SiC, and how long it takes to start."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent / "tools"))

import structures
from gradyn_command import add_program_option, run_json, run_text
from report import hardware, print_table

Figures = dict[str, str]

WARM_STARTS = 5
THREAD_ROUNDS = 3
SMALL_REPEAT, LARGE_REPEAT = "5,7,7", "13,14,14"  # Of 8 atoms: 1,960 and 20,384.


def start_times(gradyn: Path, model: Path, cell: Path) -> Figures:
    """Time whole runs of eval. The cache must be empty; this fills it."""
    seconds = []
    for _ in range(1 + WARM_STARTS):
        start = time.perf_counter()
        run_json(gradyn, "eval", model, cell)
        seconds.append(time.perf_counter() - start)
    return {
        "cold start, 8 atoms, s": f"{seconds[0]:.1f}",
        "warm start, 8 atoms, s": f"{statistics.median(seconds[1:]):.3f}",
    }


def thread_scaling(gradyn: Path, model: Path, crystal: Path) -> Figures:
    # The two take turns, so that a change in the machine's load falls on both.
    rounds = [
        [run_json(gradyn, "bench", model, crystal, "--threads", threads)[0] for threads in (1, 2)]
        for _ in range(THREAD_ROUNDS)
    ]
    one, two = (statistics.median(run["seconds"] for run in runs) for runs in zip(*rounds, strict=True))
    outputs = {run_text(gradyn, "eval", model, crystal, "--json", "--threads", threads) for threads in (1, 2)}
    atoms = rounds[0][0]["atoms"]
    return {
        f"one thread, {atoms:,} atoms, µs/atom": f"{1e6 * one / atoms:,.0f}",
        f"two threads, {atoms:,} atoms, µs/atom": f"{1e6 * two / atoms:,.0f}",
        "speed-up from two threads": f"{one / two:.2f}",
        "same bits on one and two threads": "yes" if len(outputs) == 1 else "NO",
    }


def bench_with_memory(gradyn: Path, model: Path, cell: Path, repeat: str) -> dict[str, Any]:
    """Return the result of bench on one thread, with the process's peak `resident_bytes`."""
    command = [str(word) for word in (gradyn, "bench", model, cell, "--repeat", repeat, "--threads", 1)]
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(command)}: exit status {process.returncode}")
    unit = 1 if sys.platform == "darwin" else 1024
    return {**json.loads(output), "resident_bytes": usage.ru_maxrss * unit}


def size_scaling(gradyn: Path, model: Path, cell: Path) -> Figures:
    small, large = (bench_with_memory(gradyn, model, cell, repeat) for repeat in (SMALL_REPEAT, LARGE_REPEAT))
    small_time, large_time = (1e6 * run["seconds"] / run["atoms"] for run in (small, large))

    def growth(key: str) -> str:
        return f"{(large[key] - small[key]) / (large['atoms'] - small['atoms']) / 1000:.1f}"

    return {
        f"one thread, {small['atoms']:,} atoms, µs/atom": f"{small_time:,.0f}",
        f"one thread, {large['atoms']:,} atoms, µs/atom": f"{large_time:,.0f}",
        "time per atom, larger over smaller": f"{large_time / small_time:.2f}",
        "growth of peak_bytes, kB/atom": growth("peak_bytes"),
        "growth of peak resident memory, kB/atom": growth("resident_bytes"),
    }


def measure(gradyn: Path, model: Path) -> Figures:
    print(f"measuring {model}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GRADYN_CACHE"] = str(Path(folder, "cache"))
        cell = structures.silicon_carbide(1).write(Path(folder, "cell.extxyz"))
        crystal = structures.silicon_carbide(6).write(Path(folder, "crystal.extxyz"))
        figures = start_times(gradyn, model, cell)
        return figures | thread_scaling(gradyn, model, crystal) | size_scaling(gradyn, model, cell)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="ONNX files that know Si and C")
    add_program_option(parser)
    arguments = parser.parse_args()

    columns = [measure(arguments.gradyn, model) for model in arguments.models]
    print(f"{hardware()}. Rattled 3C-SiC, float32.\n")
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print_table(["measure", *(model.stem for model in arguments.models)], rows)


if __name__ == "__main__":
    main()
