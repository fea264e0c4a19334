"""Runs ONNX's operator tests as functions, and checks their derivatives by finite differences.

A case passes or is refused with a reason. A wrong value, or any other error, fails the run. A few cases
expect more digits than their own graph can give, which ONNX's evaluator shows: those are unattainable.
"""

import argparse
import dataclasses
import os
import re
import sys
import warnings
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cases
import numpy as np
from onnx.reference import ReferenceEvaluator

import gradyn

FEWEST_PASSES = 500
# Array programs lack some operators, so then not each must have a case that passes.
ONLY_ARRAYS = bool(os.environ.get("GRADYN_ONLY_ARRAYS"))
STEP = 1e-7
# Operators that never carry a real input to a real output.
NOT_DIFFERENTIABLE = cases.names(
    "And ArgMax ArgMin BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Constant ConstantOfShape Equal "
    "EyeLike Greater GreaterOrEqual IsInf IsNaN Less "
    "LessOrEqual NonZero Not Or Range Shape Size Xor"
)
# ONNX has no case of these with real tensors for inputs and outputs. test_functions.py has.
WITHOUT_CASES = cases.names(
    "ConcatFromSequence SequenceAt SequenceConstruct SequenceEmpty SequenceInsert SequenceLength "
    "SequenceMap SplitToSequence Trilu"
)


def compare(name, found, expected, rtol, atol):
    assert found.shape == expected.shape, f"{name} has the shape {found.shape}, not {expected.shape}"
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol, atol, err_msg=name)
    else:
        np.testing.assert_array_equal(found, expected, err_msg=name, strict=True)


def load(case, device, precision):
    return gradyn.Function(
        case.content, constants=case.constants, device=device, precision=precision, threads=1
    )


def has(case, *types):
    return any(
        value.dtype.name.startswith(types) for value in (*case.inputs.values(), *case.outputs.values())
    )


def check_values(group, options):
    joined = cases.join(group)
    with load(joined, options.device, "float64" if has(joined, "float64") else options.precision) as function:
        found = function(joined.inputs)
    for number, case in enumerate(group):
        for name, value in cases.part(found, number, len(group)).items():
            compare(name, value, case.outputs[name], case.rtol, case.atol)


def reals(arrays):
    return {name: value.astype(np.float64) for name, value in arrays.items() if value.dtype.kind == "f"}


def moved(case):
    """Many cases sit on a kink, a tie or the end of a range, so they are moved a little."""
    random = np.random.default_rng(zlib.crc32(case.name.encode()))
    outward = 1 if "Acosh" in case.operators else -1
    point = {
        name: value * (1 + outward * random.uniform(0.01, 0.02, value.shape))
        + random.uniform(2e-3, 4e-3, value.shape)
        for name, value in reals(case.inputs).items()
    }
    return dataclasses.replace(case, inputs=case.inputs | point)


def has_differences(case):
    """Whether a step of STEP means anything there."""
    ends = reals(case.inputs).values(), reals(case.outputs).values()
    return all(sum(map(np.size, end)) and all((np.abs(value) < 1e5).all() for value in end) for end in ends)


def compare_derivatives(ahead, behind, tangents, forward, cotangents, gradients):
    total = error = 0
    for name, cotangent in cotangents.items():
        slope = (ahead[name] - behind[name]) / (2 * STEP)
        rounding = 1e-14 / STEP * (1 + np.abs(ahead[name]).max(initial=0))
        assert np.isfinite(slope).all(), f"the differences of {name} are not finite"
        compare(f"the jvp of {name}", forward[name], slope, 1e-5, rounding)
        total += np.sum(slope * cotangent)
        error += np.linalg.norm(cotangent * (1e-5 * np.abs(slope) + rounding))
    found = sum(np.sum(gradients[name] * tangent) for name, tangent in tangents.items())
    compare("the vjp along the tangents", np.asarray(found), np.asarray(total), 0, error)


def check_derivatives(group, options):
    joined = cases.join([moved(case) for case in group])
    random = np.random.default_rng(0)
    tangents, cotangents = (
        {name: random.normal(size=value.shape) for name, value in reals(arrays).items()}
        for arrays in (joined.inputs, joined.outputs)
    )
    with load(joined, options.device, "float64") as function:
        ahead, behind = (
            function(joined.inputs | {name: joined.inputs[name] + step * tangents[name] for name in tangents})
            for step in (STEP, -STEP)
        )
        forward, gradients = function.jvp(joined.inputs, tangents), function.vjp(joined.inputs, cotangents)
    for number in range(len(group)):
        arrays = ahead, behind, tangents, forward, cotangents, gradients
        compare_derivatives(*(cases.part(values, number, len(group)) for values in arrays))


def is_unattainable(case, options):
    """Whether ONNX's own evaluator misses the expected values too, and gives those that gradyn gives."""
    found = ReferenceEvaluator(case.content).run(None, case.inputs | case.constants)
    try:
        check_values(
            [dataclasses.replace(case, outputs=dict(zip(case.outputs, found, strict=True)))], options
        )
    except (AssertionError, gradyn.Error):
        return False
    pairs = zip(found, case.outputs.values(), strict=True)
    return not all(
        np.allclose(own, expected, case.rtol, case.atol, equal_nan=True) for own, expected in pairs
    )


def judge(check, group, options):
    """A verdict for each case. A group that does not pass is halved."""
    try:
        check(group, options)
        return [("passed", "")] * len(group)
    except (AssertionError, gradyn.Error) as error:
        refused = isinstance(error, gradyn.ModelError | gradyn.ArgumentError)
        verdict = "refused" if refused else "WRONG", " ".join(str(error).split())[:400]
    half = len(group) // 2
    if not half and not refused and check is check_values and is_unattainable(group[0], options):
        verdict = "unattainable", "ONNX's evaluator gives the same values, and not the expected ones"
    return judge(check, group[:half], options) + judge(check, group[half:], options) if half else [verdict]


def loads(case):
    try:
        load(case, "cpu", "float32").close()
    except gradyn.Error:
        return False
    return True


def in_groups(chosen, size):
    """Cases with integers or doubles are computed in float64, which must not spread to the others."""
    kinds = {}
    for case in chosen:
        integers = has(case, "int", "uint") or bool(case.operators & {"Cast", "CastLike"})
        kind = (has(case, "float64"), integers) if size > 1 and loads(case) else case.name
        kinds.setdefault(kind, []).append(case)
    return [kind[first : first + size] for kind in kinds.values() for first in range(0, len(kind), size)]


def run(title, check, chosen, options):
    """Returns the cases that passed, and how many were wrong."""
    groups = in_groups(chosen, options.group)
    counts, passed = Counter(), []
    with ThreadPoolExecutor(options.jobs) as pool:
        for group, verdicts in zip(
            groups, pool.map(lambda group: judge(check, group, options), groups), strict=True
        ):
            for case, (verdict, reason) in zip(group, verdicts, strict=True):
                counts[verdict] += 1
                if verdict == "passed":
                    passed.append(case)
                else:
                    print(f"{verdict} {case.name}: {reason}", flush=True)
    summary = ", ".join(
        f"{counts[kind]} {kind.lower()}" for kind in ("passed", "refused", "unattainable", "WRONG")
    )
    print(f"{title} on {options.device}: {summary}", flush=True)
    return passed, counts["WRONG"]


def sample(chosen, each):
    """Up to `each` cases of every operator, spread over those that it has. 0 stands for all."""
    by_operator = {}
    for case in sorted(chosen, key=lambda case: (len(case.operators), zlib.crc32(case.name.encode()))):
        for operator in case.operators:
            by_operator.setdefault(operator, []).append(case.name)
    names = {name for names in by_operator.values() for name in names[: each or None]}
    return [case for case in chosen if case.name in names]


def untested(operators, passed, what):
    if ONLY_ARRAYS:
        # ONNX's one Loop of reals has a Slice whose bounds move with the turn. test_arrays.py has others.
        operators = operators & cases.implemented_operators("arrays") - {"Loop"}
    missing = operators - WITHOUT_CASES - {operator for case in passed for operator in case.operators}
    if missing:
        print(f"No case passed for the {what} of", ", ".join(sorted(missing)))
    return len(missing)


def read_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--precision", default="float32", help="of the values of cases with no float64 tensor"
    )
    parser.add_argument("--skip", default="^$", help="not the cases whose names this pattern finds")
    parser.add_argument("--match", default="", help="only the cases whose names this pattern finds")
    parser.add_argument(
        "--values", type=int, default=0, help="cases for each operator; 0 for all, -1 for none"
    )
    parser.add_argument("--derivatives", type=int, default=0, help="the same for derivatives")
    parser.add_argument("--group", type=int, default=24, help="cases in one compile")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument(
        "--seeds", type=Path, help="only write the small cases into this folder, for a fuzzer"
    )
    return parser.parse_args()


def main():
    options = read_options()
    warnings.simplefilter("ignore")
    listed = cases.listed_operators()
    assert listed == cases.implemented_operators(), listed ^ cases.implemented_operators()
    chosen = [
        case for case in cases.load() if case.operators <= listed and re.search(options.match, case.name)
    ]
    chosen = [case for case in chosen if not re.search(options.skip, case.name)]
    if options.seeds:
        for case in sample(chosen, 4):
            (options.seeds / case.name).write_bytes(cases.with_constants(case))
        return 0
    # The first use of a device is not shared between threads.
    load(next(filter(loads, chosen)), options.device, "float32").close()
    faults = 0
    if options.values >= 0:
        some = sample(list(filter(loads, chosen)), options.values) if options.values else chosen
        passed, faults = run("values", check_values, some, options)
        if not options.match:
            faults += untested(listed, passed, "value") + (not options.values and len(passed) < FEWEST_PASSES)
    if options.derivatives >= 0:
        smooth = [case for case in chosen if has_differences(case) and loads(case)]
        passed, wrong = run("derivatives", check_derivatives, sample(smooth, options.derivatives), options)
        faults += wrong + (not options.match and untested(listed - NOT_DIFFERENTIABLE, passed, "derivatives"))
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
