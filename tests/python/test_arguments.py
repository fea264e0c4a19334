"""Wrong arguments raise, and unusual layouts are read as NumPy reads them."""

import numpy as np
import potential
import pytest
from numpy.testing import assert_array_equal
from potential import alloy

import gradyn
from gradyn import ArgumentError, StructureError

ATOMS = alloy()
NUMBERS = ATOMS.numbers
# Halves, so that every floating type holds the same values.
POSITIONS, CELL = np.round(ATOMS.positions * 2) / 2, np.round(ATOMS.cell.array * 8) / 8
GOOD = {"numbers": NUMBERS, "positions": POSITIONS, "cell": CELL, "pbc": np.array([True, True, False])}


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "unaligned": unaligned,
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "narrow": lambda array: array.astype(np.float32 if array.dtype.kind == "f" else np.uint8),
    "wide": lambda array: array.astype(np.longdouble if array.dtype.kind == "f" else np.uint64),
    "unmasked": lambda array: np.ma.masked_array(array, mask=False),
    "list": np.ndarray.tolist,
    "buffer": memoryview,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_bits(evaluator, layout):
    expected = evaluator.evaluate(**GOOD)
    for numbers in (NUMBERS, NUMBERS.astype(np.int32)):
        given = {name: LAYOUTS[layout](array) for name, array in {**GOOD, "numbers": numbers}.items()}
        result = evaluator.evaluate(**given)
        assert_array_equal(result.forces, expected.forces)
        assert_array_equal(result.stress, expected.stress)


class Foreign:
    """A GPU array of a library without DLPack. Its pointer must never be read."""

    __cuda_array_interface__ = {"shape": (8, 3), "typestr": "<f8", "data": (8, False), "version": 3}


@pytest.mark.parametrize(
    ("name", "value", "error", "words"),
    [
        ("numbers", NUMBERS[:7], ArgumentError, r"numbers must have the shape \[8\], not \[7\]"),
        ("numbers", NUMBERS[:, None], ArgumentError, "numbers must have the shape"),
        ("numbers", 14, ArgumentError, "numbers must have the shape"),
        ("numbers", NUMBERS + 0.5, TypeError, "numbers must hold integers, not float64"),
        ("numbers", NUMBERS > 0, TypeError, "numbers must hold integers"),
        ("numbers", ["Si"] * 8, TypeError, "numbers must hold integers"),
        ("numbers", None, TypeError, "numbers must hold integers"),
        ("numbers", NUMBERS + 2**32, ArgumentError, "numbers holds .* out of range"),
        ("numbers", NUMBERS.astype(np.uint64) + 2**63, ArgumentError, "out of range"),
        ("numbers", -NUMBERS, StructureError, "atom 0"),
        ("numbers", [14] * 7 + [8], StructureError, "atom 7"),
        ("numbers", Foreign(), TypeError, "numbers must be in the host's memory"),
        (
            "positions",
            POSITIONS.T,
            ArgumentError,
            r"positions must have the shape \[atoms, 3\], not \[3, 8\]",
        ),
        ("positions", POSITIONS.ravel(), ArgumentError, "positions must have the shape"),
        ("positions", POSITIONS[None], ArgumentError, "positions must have the shape"),
        ("positions", POSITIONS + 0j, TypeError, "positions must hold real numbers, not complex"),
        ("positions", POSITIONS.astype(str), TypeError, "positions must hold real numbers"),
        ("positions", POSITIONS.astype(object), TypeError, "positions must hold real numbers"),
        ("positions", [[0, 0, 0], [1, 1]], TypeError, "positions cannot be read as an array"),
        ("positions", np.ma.masked_greater(POSITIONS, 3), ArgumentError, "positions has masked values"),
        ("positions", POSITIONS * np.nan, StructureError, "finite"),
        ("positions", np.broadcast_to(POSITIONS[0], (8, 3)), StructureError, "atoms"),
        ("positions", Foreign(), TypeError, "positions must be a torch or CuPy array"),
        ("cell", np.diag(CELL), ArgumentError, r"cell must have the shape \[3, 3\]"),
        ("cell", None, ArgumentError, "pbc is set, but cell is None"),
        ("cell", np.ones((3, 3)), StructureError, "cell"),
        ("pbc", [True, False], ArgumentError, "pbc must have the shape"),
        ("pbc", "False", TypeError, "pbc must hold booleans"),
        ("pbc", [0.5, 0, 0], TypeError, "pbc must hold booleans"),
        ("pbc", [2**32, 0, 0], ArgumentError, "pbc must hold booleans"),
    ],
)
def test_a_wrong_structure_raises_and_harms_nothing(evaluator, name, value, error, words):
    before = evaluator.evaluate(**GOOD)
    with pytest.raises(error, match=words):
        evaluator.evaluate(**{**GOOD, name: value})
    assert_array_equal(evaluator.evaluate(**GOOD).forces, before.forces)


@pytest.mark.parametrize(
    ("sizes", "cells", "error", "words"),
    [
        ([4, 5], [CELL] * 2, ArgumentError, "sizes add up to 9, but there are 8 atoms"),
        ([9, -1], [CELL] * 2, ArgumentError, "sizes holds -1"),
        ([2**31 - 1] * 2 + [10], [CELL] * 3, ArgumentError, "sizes add up to 4294967304"),
        ([4.0, 4.0], [CELL] * 2, TypeError, "sizes must hold integers"),
        (None, [CELL], TypeError, "sizes must hold integers"),
        ([4, 4], CELL, ArgumentError, r"cells must have the shape \[2, 3, 3\]"),
    ],
)
def test_a_wrong_batch_raises(evaluator, sizes, cells, error, words):
    with pytest.raises(error, match=words):
        evaluator.evaluate_batch(sizes, NUMBERS, POSITIONS, cells)


def test_a_batch_names_the_system_at_fault(evaluator):
    with pytest.raises(StructureError, match="system 2: .*atom 1") as caught:
        evaluator.evaluate_batch([3, 3, 2], [14] * 7 + [8], POSITIONS)
    assert caught.value.system == 2


@pytest.mark.parametrize(
    ("neighbors", "error"),
    [([1], ArgumentError), ([1, 2], StructureError), ([1, -1], StructureError), ([1, 2**32], ArgumentError)],
)
def test_a_wrong_pair_list_raises(evaluator, neighbors, error):
    with pytest.raises(error):
        evaluator.evaluate_pairs([14, 14], [0, 1], neighbors, [[0, 0, 2], [0, 0, -2]])


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"source": "missing.onnx"}, FileNotFoundError),
        ({"source": b"not a model"}, gradyn.ModelError),
        ({"source": b""}, gradyn.ModelError),
        ({"source": 3}, TypeError),
        ({"device": "abacus"}, gradyn.DeviceError),
        ({"device": "cuda:99"}, gradyn.DeviceError),
        ({"device": "cpu\0cuda"}, ArgumentError),
        ({"device": 0}, TypeError),
        ({"precision": "float16"}, ArgumentError),
        ({"precision": 1}, ArgumentError),
    ],
)
def test_a_wrong_load_raises(options, error):
    with pytest.raises(error):
        gradyn.Model(**options)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"threads": -1}, ArgumentError),
        ({"threads": 2**32 + 1}, ArgumentError),
        ({"threads": 1.5}, TypeError),
        ({"skin": np.nan}, ArgumentError),
        ({"skin": "1"}, TypeError),
        ({"model": "potential.onnx"}, TypeError),
    ],
)
def test_a_wrong_evaluator_raises(model, options, error):
    with pytest.raises(error):
        gradyn.Evaluator(**{"model": model, **options})


def test_a_result_that_is_not_finite_raises():
    graph = potential.GRAPH.replace("Add(density, one)", "Sub(one, density)")
    with pytest.raises(gradyn.NotFiniteError):
        gradyn.Evaluator(gradyn.Model(potential.onnx_bytes(graph), exact=True)).evaluate(**GOOD)
