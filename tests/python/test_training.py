"""Scoring and fitting, over ASE's atoms and labelled frames."""

import numpy as np
import potential
import pytest
from ase.build import bulk
from ase.calculators.singlepoint import SinglePointCalculator

import gradyn
from gradyn.ase import Calculator
from gradyn.training import Keys, fit, score

SETTINGS = {"train": "bias,decay", "precision": "float64", "threads": 1}


@pytest.fixture(scope="module")
def frames(model):
    made = []
    for seed in range(10):
        atoms = bulk("SiC", "zincblende", 4.1 + 0.1 * seed)
        atoms.rattle(0.1, seed=seed)
        atoms.calc = Calculator(model)
        results = {name: atoms.calc.get_property(name, atoms) for name in ("energy", "forces", "stress")}
        atoms.calc = SinglePointCalculator(atoms, **results)
        made.append(atoms)
    return made


@pytest.fixture(scope="module")
def detuned(path):
    """It has the wrong decay, and a bias that can take back the shift which makes up for that at first."""
    graph = potential.GRAPH.replace("{-2}", "{-2.1}, double bias = {0}")
    graph = graph.replace(
        "energies = Sub(bonds, state)", "rest = Sub(bonds, state) energies = Add(rest, bias)"
    )
    path = path.with_name("detuned.onnx")
    path.write_bytes(potential.onnx_bytes(graph))
    return path


def test_labels_come_from_results_keys_or_arrays(evaluator, frames):
    atoms = frames[0]
    energy, forces = atoms.get_potential_energy() + 0.2, atoms.get_forces() + [[0.3, 0, 0], [0, 0, 0]]
    stress = atoms.get_stress(voigt=False) + 0.01 * np.array([[0, 3, 0], [3, 0, 0], [0, 0, 0]])
    stored, keyed = atoms.copy(), atoms.copy()
    stored.calc = SinglePointCalculator(
        stored, energy=energy, forces=forces, stress=stress.take([0, 4, 8, 5, 2, 1])
    )
    keyed.info |= {"E": energy, "virial": -stress.ravel() * atoms.cell.volume}
    keyed.arrays["F"] = forces
    plain = gradyn.Labelled(atoms.numbers, atoms.positions, atoms.cell.array, None, energy, forces, stress)
    for found in (
        score(evaluator, [stored]),
        score(evaluator, keyed, keys=Keys("E", "F")),
        score(evaluator, plain),
    ):
        errors = found.energy_mae, found.force_mae, found.stress_rmse, found.elements[14].force_rmse
        assert errors == pytest.approx((0.1, 0.05, 0.01 * 2**0.5, 0.03**0.5))
        assert found.elements[6].force_rmse < 1e-12
    assert score(evaluator.model, frames, keys=Keys(stress=None)).stress_rmse is None


def test_bad_frames_are_named(evaluator, frames):
    stale, nan, odd = (frames[0].copy() for _ in range(3))
    stale.calc, nan.info["energy"], odd.info["stress"] = frames[1].calc, np.nan, [1, 2]
    stale.info["REF_energy"] = 1
    for frame, words in [(stale, "no label.*REF_energy"), (nan, "energy is not finite"), (odd, "6 or 9")]:
        with pytest.raises(ValueError, match=f"frames, frame 1: .*{words}"):
            score(evaluator, [frames[0], frame])
    with pytest.raises(TypeError, match="not a path"):
        score(evaluator, "data.extxyz")
    with pytest.raises(gradyn.ArgumentError, match="no frames"):
        score(evaluator, [])
    nan.info |= {"energy": 1, "charge": 2}
    with pytest.warns(RuntimeWarning, match="takes no charge"):
        score(evaluator, nan)


def test_a_fit_learns(detuned, frames, tmp_path):
    seen, output = [], tmp_path / "out.onnx"
    result = fit(detuned, frames, output, epochs=30, learning_rate=0.02, progress=seen.append, **SETTINGS)
    assert [epoch.epoch for epoch in seen] == [epoch.epoch for epoch in result.epochs] == list(range(31))
    assert result.shifts[6] == pytest.approx(result.shifts[14])
    assert result.epochs[result.best].validation_loss == min(epoch.validation_loss for epoch in seen)
    assert score(output, frames).force_rmse < score(detuned, frames).force_rmse / 2


def test_an_interrupted_fit_of_a_trainer_resumes(detuned, frames, tmp_path):
    def interrupt(epoch):
        if epoch.epoch == 2:
            raise KeyboardInterrupt

    whole, broken = (gradyn.Trainer(detuned, elements=[6, 14], **SETTINGS) for _ in range(2))
    settings = {"epochs": 4, "validation": frames[:2], "stress_weight": 0}
    expected = fit(whole, frames[2:], **settings)
    settings |= {"checkpoint": tmp_path / "state", "resume": True}
    with pytest.raises(KeyboardInterrupt):
        fit(broken, frames[2:], progress=interrupt, **settings)
    seen = []
    found = fit(broken, frames[2:], progress=seen.append, **settings)
    assert [epoch.epoch for epoch in seen] == [3, 4]
    assert [epoch.scores for epoch in found.epochs] == [epoch.scores for epoch in expected.epochs]
    assert (whole.weights == broken.weights).all()


def test_refusals(detuned, frames, tmp_path):
    output, before = tmp_path / "out.onnx", detuned.read_bytes()
    for settings, words in [
        ({"output": detuned}, "the model itself"),
        ({"checkpoint": detuned}, "the model itself"),
        ({"output": None}, "needs an output"),
        ({"epochs": 0}, "epochs is 0"),
        ({"averaging": 1}, "averaging is 1"),
        ({"clip": np.nan}, "clip is nan"),
        ({"resume": True}, "needs a checkpoint"),
        ({"validation": frames, "validation_share": 0.5}, "not both"),
    ]:
        with pytest.raises(gradyn.ArgumentError, match=words):
            fit(detuned, frames, **{"output": output, **SETTINGS, **settings})
    with pytest.raises(gradyn.ArgumentError, match="the model itself"):
        fit(gradyn.Trainer(detuned, elements=[6, 14], **SETTINGS), frames, checkpoint=detuned)
    assert detuned.read_bytes() == before
    assert not output.exists()
