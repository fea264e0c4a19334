"""Trainers from Python. tests/test_trainer.c holds the wider comparisons of gradients."""

import dataclasses

import numpy as np
import onnx
import onnx.reference
import potential
import pytest

import gradyn


@pytest.fixture
def frames():
    random = np.random.default_rng(0)
    return [
        gradyn.Labelled(*potential.arrays(potential.alloy(seed)), -9.0, random.normal(size=(8, 3)), np.eye(3))
        for seed in range(2)
    ]


@pytest.fixture
def trainer(path):
    with gradyn.Trainer(path, train=["wall", "dec*"], precision="float64") as trainer:
        yield trainer


def test_the_loss_and_its_gradient(trainer, evaluator, frames):
    assert trainer.parameters == {"decay": (), "wall": ()}
    assert trainer.by_name(trainer.weights) == {"decay": -2, "wall": 100}
    results = [evaluator.evaluate(each.numbers, each.positions, each.cell) for each in frames]
    means = [
        np.mean(
            [
                np.square((getattr(result, name) - getattr(frame, name)) / size)
                for result, frame in zip(results, frames, strict=True)
            ]
        )
        for name, size in (("energy", 8), ("forces", 1), ("stress", 1))
    ]
    loss = trainer.loss(frames, energy_weight=2, stress_weight=3)
    assert [loss.energy_error, loss.force_error, loss.stress_error] == pytest.approx(means, rel=1e-10)
    assert loss.loss == pytest.approx(np.dot([2, 1, 3], means), rel=1e-10)
    weights, compiles = trainer.weights, trainer.compiles
    for step, slope in zip(1e-5 * np.eye(2), loss.gradient, strict=True):
        ends = []
        for sign in (1, -1):
            trainer.weights = weights + sign * step
            ends.append(trainer.loss(frames, energy_weight=2, stress_weight=3, gradient=False).loss)
        assert slope == pytest.approx((ends[0] - ends[1]) / 2e-5, rel=1e-7)
    assert trainer.compiles == compiles


def test_cuda_agrees_with_the_cpu(path, gpus, trainer, frames):
    on_gpu = gradyn.Trainer(path, train="wall,decay", precision="float64", device="cuda:1")
    on_gpu.weights = trainer.weights = [-1.8, 90]
    assert on_gpu.loss(frames).gradient == pytest.approx(trainer.loss(frames).gradient, rel=1e-10)


def test_a_saved_file_is_valid_onnx(trainer, frames, tmp_path):
    trainer.weights = [-2.1, 80]
    trainer.shift(14, -5.5)
    trainer.save(tmp_path / "fitted.onnx")
    saved, atoms = onnx.load(tmp_path / "fitted.onnx"), potential.alloy(0)
    onnx.checker.check_model(saved, full_check=True)
    inputs = dict(zip(["centers", "neighbors", "vectors"], potential.pair_list(atoms), strict=True))
    (energies,) = onnx.reference.ReferenceEvaluator(saved).run(None, {"numbers": atoms.numbers, **inputs})
    assert trainer.evaluate(frames[0]).energies == pytest.approx(energies, rel=1e-10)


def test_refusals_name_the_frame(trainer, frames):
    with pytest.raises(gradyn.StructureError, match=r"frames\[1\]: the label for its energy is not finite"):
        trainer.loss([frames[0], dataclasses.replace(frames[1], energy=np.nan)])
    with pytest.raises(gradyn.ArgumentError, match="forces"):
        trainer.loss([dataclasses.replace(frames[0], forces=np.zeros((7, 3)))])
    with pytest.raises(gradyn.ArgumentError, match="no frames"):
        trainer.loss([])
    with pytest.raises(ValueError, match="read-only"):
        trainer.weights[0] = 1
