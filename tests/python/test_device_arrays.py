"""Arrays that stay on a GPU, run through the CUDA double and a stand-in for CuPy."""

import multiprocessing
import sys

import doubles
import numpy as np
import pytest
from doubles import Array
from numpy.testing import assert_allclose
from potential import alloy, arrays

import gradyn
from gradyn import ArgumentError

ATOMS = alloy()
NUMBERS, POSITIONS = ATOMS.numbers.astype(np.int32), ATOMS.positions


@pytest.fixture
def gpu(gpus, monkeypatch):
    """The second device, which is not the current one."""
    monkeypatch.setitem(sys.modules, "cupy", doubles.cupy(gpus))
    return gpus[1]


def on(gpu, array):
    return Array(gpu.upload(array), gpu.number)


def test_a_structure_is_read_after_the_work_on_the_caller_s_stream(gpu, gpu_model, evaluator):
    result = gradyn.Evaluator(gpu_model).evaluate(
        on(gpu, NUMBERS), on(gpu, POSITIONS), ATOMS.cell, virials=True
    )
    expected = evaluator.evaluate(*arrays(ATOMS), virials=True)
    for name in ("energies", "forces", "virials"):
        assert_allclose(gpu.download(getattr(result, name).view), getattr(expected, name), rtol=0, atol=1e-12)
    for name in ("energy", "stress", "virial", "pairs"):
        assert_allclose(getattr(result, name), getattr(expected, name), rtol=0, atol=1e-12)


def test_a_batch_moves_nothing_by_atom_to_or_from_the_host(gpu, gpu_model, evaluator):
    systems = [alloy(1, 2), alloy(2, (3, 2, 2))]
    numbers, positions, cells, _ = zip(*map(arrays, systems), strict=True)
    numbers, positions = np.concatenate(numbers).astype(np.int32), np.vstack(positions)
    on_gpu, given, counts = (
        gradyn.Evaluator(gpu_model),
        (on(gpu, numbers), on(gpu, positions)),
        doubles.state(),
    )
    on_gpu.evaluate_batch([64, 96], *given, cells)
    uploaded, downloaded = counts.uploaded_bytes, counts.downloaded_bytes
    result = on_gpu.evaluate_batch([64, 96], *given, cells)
    assert counts.uploaded_bytes - uploaded < positions.nbytes / 3
    assert counts.downloaded_bytes - downloaded < positions.nbytes / 3
    expected = evaluator.evaluate_batch([64, 96], numbers, positions, cells)
    assert_allclose(gpu.download(result.forces.view), expected.forces, rtol=0, atol=1e-12)
    assert_allclose(result.stress, expected.stress, rtol=0, atol=1e-12)


def test_a_slice_of_rows_and_no_rows(gpu, gpu_model, evaluator):
    for rows in (slice(3, 7), slice(0, 0)):
        given = [Array(gpu.upload(array)[rows], 1) for array in (NUMBERS, POSITIONS)]
        expected = evaluator.evaluate(NUMBERS[rows], POSITIONS[rows]).energy
        assert_allclose(gradyn.Evaluator(gpu_model).evaluate(*given).energy, expected, rtol=1e-13)


def test_wrong_device_arrays_raise(gpus, gpu, gpu_model, evaluator):
    good = {"numbers": on(gpu, NUMBERS), "positions": on(gpu, POSITIONS)}
    shifted = gpu.empty((25 * 8,), np.uint8)[4:-4].view(np.float64).reshape(8, 3)
    for name, value, error, words in [
        ("positions", on(gpu, POSITIONS.astype(np.float32)), TypeError, "must hold float64, not float32"),
        ("positions", on(gpu, POSITIONS.astype(np.int64)), TypeError, "must hold float64, not int64"),
        ("positions", on(gpu, POSITIONS.T), ArgumentError, r"shape \[atoms, 3\], not \[3, 8\]"),
        ("positions", Array(gpu.upload(POSITIONS.T).T, 1), ArgumentError, "contiguous"),
        ("positions", Array(gpu.upload(POSITIONS)[::-1], 1), ArgumentError, "contiguous"),
        ("positions", Array(shifted, 1), ArgumentError, "aligned"),
        (
            "positions",
            on(gpus[0], POSITIONS),
            ArgumentError,
            "on cuda:0, but the model was loaded for cuda:1",
        ),
        ("positions", Array(POSITIONS, 1, kind=10), ArgumentError, "on hip:1, but"),
        ("positions", Array(POSITIONS, 1), ArgumentError, "positions"),
        ("positions", POSITIONS, TypeError, "numbers must be in the host's memory"),
        ("numbers", on(gpu, ATOMS.numbers), TypeError, "must hold int32, not int64"),
        ("numbers", on(gpu, NUMBERS[:7]), ArgumentError, r"shape \[8\], not \[7\]"),
        ("numbers", Array(gpu.upload(np.tile(NUMBERS, 2))[::2], 1), ArgumentError, "contiguous"),
        ("numbers", on(gpus[0], NUMBERS), ArgumentError, "numbers is on cuda:0"),
        ("numbers", NUMBERS, TypeError, "numbers must be on cuda:1"),
        ("numbers", on(gpu, NUMBERS + 1), gradyn.StructureError, "atom"),
        ("cell", on(gpu, ATOMS.cell.array), TypeError, "cell must be in the host's memory"),
    ]:
        with pytest.raises(error, match=words):
            gradyn.Evaluator(gpu_model).evaluate(**{**good, name: value})
    with pytest.raises(ArgumentError, match="on cuda:1, but the model was loaded for cpu"):
        evaluator.evaluate(**good)
    with pytest.raises(TypeError, match="positions must be in the host's memory"):
        evaluator.hessian(**good)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_may_not_use_the_gpu(gpu_model):
    on_gpu = gradyn.Evaluator(gpu_model)

    def child():
        with pytest.raises(gradyn.DeviceError, match="after a fork"):
            on_gpu.evaluate(*arrays(ATOMS))

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0
