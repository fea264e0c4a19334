#!/usr/bin/env python3
"""Compare gradyn on an exported MACE model with MACE's own calculator in float64, frame by frame.

Unlike `python -m gradyn.export mace --check`, it runs the gradyn command and can keep MACE's results.
"""

import argparse
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).resolve().parent.parent / "python"))

from gradyn.export import ExportError
from gradyn.export._compare import LIMITS, compare
from gradyn_command import add_program_option, run_json

Result = dict[str, Any]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="the PyTorch model")
    parser.add_argument("model", type=Path, help="its ONNX export")
    parser.add_argument("structures", type=Path, help="an extxyz file")
    parser.add_argument("--precision", choices=LIMITS, default="float32", help="gradyn's")
    parser.add_argument("--exact", action="store_true", help="run gradyn without spline tables")
    parser.add_argument("--cache", type=Path, help="keeps MACE's results; reading it needs only NumPy")
    add_program_option(parser)
    return parser.parse_args()


def compute_references(checkpoint: Path, structures: Path) -> list[Result]:
    import ase.io

    from gradyn.export import mace
    from gradyn.export._pairs import find_pairs
    from gradyn.export._reference import from_calculator

    model = mace.load(checkpoint)
    reference = from_calculator(model.calculator, model.cutoff)
    return [
        {
            "name": str(atoms.info.get("name", f"frame {index}")),
            "pairs": len(find_pairs(atoms, model.cutoff).centers),
            **{quantity: np.asarray(value).tolist() for quantity, value in reference(atoms).items()},
        }
        for index, atoms in enumerate(ase.io.read(structures, ":"))
    ]


def load_references(checkpoint: Path, structures: Path, cache: Path | None) -> list[Result]:
    """Return MACE's results, from the cache if it was made from the very same two files."""
    digests = [hashlib.sha256(path.read_bytes()).hexdigest() for path in (checkpoint, structures)]
    if cache and cache.exists():
        try:
            stored = json.loads(cache.read_text())
            if stored["digests"] == digests:
                return list(stored["results"])
        except (ValueError, KeyError, TypeError):
            sys.exit(f"check_mace: {cache} is not a cache of this script; remove it or name another")
    results = compute_references(checkpoint, structures)
    if cache:
        cache.write_text(json.dumps({"digests": digests, "results": results}))
    return results


def count_failures(results: list[Result], references: list[Result], precision: str) -> int:
    """Print each fault and each quantity's worst error. Return the number of frames that fail."""
    names = [f"{index} {frame['name']}" for index, frame in enumerate(references)]
    report = compare(names, results, references, precision)
    faults = [(difference.frame, str(difference)) for difference in report.failures]
    for name, result, frame in zip(names, results, references, strict=True):
        if result.get("pairs") != frame["pairs"]:
            faults.append((name, f"pairs: {result.get('pairs')}, expected {frame['pairs']} ({name})"))
    for line in [*(f"FAIL {fault}" for _, fault in faults), *report.worst.values()]:
        print(line)
    return len({name for name, _ in faults})


def main() -> int:
    arguments = parse_arguments()
    references = load_references(arguments.checkpoint, arguments.structures, arguments.cache)
    flags = ["--precision", arguments.precision, *(["--exact"] if arguments.exact else [])]
    results = run_json(arguments.gradyn, "eval", arguments.model, arguments.structures, *flags)
    if len(results) != len(references):
        sys.exit(f"check_mace: gradyn gave {len(results)} results for {len(references)} frames")
    failures = count_failures(results, references, arguments.precision)
    print(f"{len(references) - failures} of {len(references)} frames agree")
    return int(failures > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (ExportError, OSError) as failure:
        sys.exit(f"check_mace: {failure}")
