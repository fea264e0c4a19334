#!/usr/bin/env python3
"""Compare gradyn on an exported MACE model with MACE's own calculator in float64, frame by frame.

An error is measured against the quantity's scale: its largest magnitude in the frame, or in the file's
median frame if that is larger. The total energy's scale is that of the per-atom energies times the atoms.
"""

import argparse
import hashlib
import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from gradyn_command import add_program_option, run_json

Result = dict[str, Any]

LIMITS = {
    "float32": {"energy": 1e-5, "energies": 1e-5, "forces": 1e-4, "stress": 1e-4},
    "float64": {"energy": 1e-6, "energies": 1e-6, "forces": 5e-6, "stress": 5e-6},
}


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

    from mace_reference import reference_results

    frames = ase.io.read(structures, ":")
    results = reference_results(checkpoint, frames)
    for index, (atoms, result) in enumerate(zip(frames, results, strict=True)):
        result["name"] = str(atoms.info.get("name", f"frame {index}"))
    return results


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


def scales(references: list[Result], quantity: str) -> list[float]:
    """Return each frame's scale; NaN where the frame lacks the quantity."""
    if quantity == "energy":
        per_atom = zip(references, scales(references, "energies"), strict=True)
        return [len(frame["energies"]) * scale for frame, scale in per_atom]
    largest = np.array([np.abs(np.array(frame[quantity], dtype=float)).max() for frame in references])
    present = largest[~np.isnan(largest)]
    floor = max(np.median(present) if present.size else 0.0, np.finfo(float).tiny)
    return list(np.maximum(largest, floor))


def relative_error(actual: Any, expected: Any, scale: float) -> float:
    """Return the largest difference over the scale; infinite if the two cannot be compared."""
    if actual is None or expected is None:
        return 0.0 if actual is expected else np.inf
    if np.shape(actual) != np.shape(expected):
        return np.inf
    error = np.abs(np.array(actual, dtype=float) - expected).max() / scale
    return float(error) if np.isfinite(error) else np.inf


def print_notes(references: list[Result]) -> None:
    names = defaultdict(list)
    for frame in references:
        if frame["note"]:
            names[frame["note"]].append(frame["name"])
    for note, frames in names.items():
        print(f"MACE was given a brute-force pair list ({note}): {', '.join(frames)}")


def compare(results: list[Result], references: list[Result], limits: dict[str, float]) -> int:
    """Print each fault and each quantity's worst error. Return the number of frames that fail."""
    failed = set()
    for index, (result, frame) in enumerate(zip(results, references, strict=True)):
        if result.get("pairs") != frame["pairs"]:
            print(f"FAIL {frame['name']}: {result.get('pairs')} pairs, expected {frame['pairs']}")
            failed.add(index)
    for quantity, limit in limits.items():
        rows = zip(results, references, scales(references, quantity), strict=True)
        errors = [
            relative_error(result.get(quantity), frame[quantity], scale) for result, frame, scale in rows
        ]
        for index in np.flatnonzero(np.array(errors) > limit).tolist():
            print(f"FAIL {references[index]['name']}: {quantity} error {errors[index]:.1e}")
            failed.add(index)
        worst = references[int(np.argmax(errors))]["name"]
        print(f"{quantity}: worst relative error {max(errors):.1e} ({worst}), limit {limit:.0e}")
    return len(failed)


def main() -> int:
    arguments = parse_arguments()
    references = load_references(arguments.checkpoint, arguments.structures, arguments.cache)
    print_notes(references)
    flags = ["--precision", arguments.precision, *(["--exact"] if arguments.exact else [])]
    results = run_json(arguments.gradyn, "eval", arguments.model, arguments.structures, *flags)
    if len(results) != len(references):
        sys.exit(f"check_mace: gradyn gave {len(results)} results for {len(references)} frames")
    failures = compare(results, references, LIMITS[arguments.precision])
    print(f"{len(references) - failures} of {len(references)} frames agree")
    return int(failures > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as failure:
        sys.exit(f"check_mace: {failure}")
