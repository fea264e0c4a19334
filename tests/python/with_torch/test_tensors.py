"""torch's tensors as arguments: on the host, and over the memory of the CUDA double."""

import contextlib
import types

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from potential import alloy, arrays

import gradyn

ATOMS = alloy()


def test_host_tensors(evaluator):
    numbers, positions, cell, pbc = map(torch.tensor, arrays(ATOMS))
    result = evaluator.evaluate(numbers, positions.T.contiguous().T, cell, pbc)
    assert_array_equal(result.forces, evaluator.evaluate(*arrays(ATOMS)).forces)
    for wrong in (positions.bfloat16(), positions.to_sparse(), positions.clone().requires_grad_()):
        with pytest.raises(TypeError, match="positions cannot be read"):
            evaluator.evaluate(numbers, wrong)
    with pytest.raises(ValueError, match="meta"):
        evaluator.evaluate(numbers, positions.to("meta"))


@pytest.fixture
def upload(gpus, monkeypatch):
    """A torch with no CUDA still makes the views and the capsules. Only their place is feigned."""
    gpu = gpus[1]

    class OnDouble(torch.Tensor):
        def __dlpack_device__(self):
            return 2, gpu.number

        def __dlpack__(self, *, stream):
            return self.as_subclass(torch.Tensor).__dlpack__(stream=stream)

        def new_empty(self, shape, dtype):
            return torch.from_numpy(gpu.empty(shape, "float64")).as_subclass(OnDouble)

    stream = types.SimpleNamespace(cuda_stream=gpu.stream.value)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: stream)
    return lambda array: torch.from_numpy(gpu.upload(array)).as_subclass(OnDouble)


def test_device_tensors(upload, gpus, gpu_model, evaluator):
    on_gpu = gradyn.Evaluator(gpu_model)
    numbers, positions = upload(ATOMS.numbers.astype(np.int32)), upload(ATOMS.positions)
    result = on_gpu.evaluate(numbers[2:], positions[2:], ATOMS.cell)
    expected = evaluator.evaluate(*arrays(ATOMS[2:]))
    assert_allclose(gpus[1].download(result.forces.numpy()), expected.forces, rtol=0, atol=1e-12)
    for wrong, error, words in [
        (upload(ATOMS.positions.T).T, gradyn.ArgumentError, "contiguous"),
        (positions[:1].expand(8, 3), gradyn.ArgumentError, "contiguous"),
        (positions.view(torch.int64), TypeError, "must hold float64, not int64"),
        (upload(ATOMS.positions).requires_grad_(), TypeError, "requires gradients"),
    ]:
        with pytest.raises(error, match=words):
            on_gpu.evaluate(numbers, wrong)
