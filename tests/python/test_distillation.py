"""Distilling from Python: several elements, a charged cluster, repeatable bits, and stopping."""

import math

import numpy as np
import potential
import pytest
from ase.constraints import FixAtoms
from numpy.testing import assert_allclose, assert_array_equal
from potential import alloy, arrays

import gradyn
from gradyn.distillation import distill


@pytest.fixture(scope="module")
def teacher(charged_path):
    return gradyn.Model(charged_path)


def test_a_charged_cluster_gives_the_same_student_on_any_threads(teacher, tmp_path):
    atoms = alloy()
    atoms.pbc = False
    atoms.info |= {"charge": 1, "spin": 2}
    atoms.set_constraint(FixAtoms([0]))
    frames, states = [], []
    usual = {"temperature": 600, "steps": 100, "size": "small", "seed": 3}
    one = distill(teacher, atoms, tmp_path / "one.onnx", **usual, threads=1, labelled=frames.append)
    two = distill(teacher, atoms, tmp_path / "two.onnx", **usual, threads=2, progress=states.append)
    assert (tmp_path / "one.onnx").read_bytes() == (tmp_path / "two.onnx").read_bytes()
    assert one.scores.force_rmse == two.scores.force_rmse < 0.4 * one.force_size
    assert one.scores.stress_rmse is None and one.speedup > 0
    assert {state.stage for state in states} == {"sampling", "training", "exploring", "measuring"}

    assert len(frames) == one.scores.frames + one.training_frames
    assert sum(frame.info["held_out"] for frame in frames) == one.scores.frames
    for frame in frames[::10]:
        assert_array_equal(frame.positions[0], atoms.positions[0])
        expected = gradyn.Evaluator(teacher).evaluate(*arrays(frame), charge=1, spin=2)
        assert frame.get_potential_energy() == pytest.approx(expected.energy, rel=1e-6)
        assert_allclose(frame.get_forces(), expected.forces, atol=1e-5)
    assert gradyn.Model(tmp_path / "one.onnx").elements == tuple(np.unique(atoms.numbers))


def test_an_exception_stops_the_run_and_keeps_the_student(teacher, tmp_path):
    def stop(state):
        if state.steps:
            raise KeyboardInterrupt

    frames, path = [], tmp_path / "student.onnx"
    with pytest.raises(KeyboardInterrupt):
        distill(teacher, alloy(), path, temperature=600, size="small", progress=stop, labelled=frames.append)
    assert path.stat().st_size > 10000 and frames[0].get_stress().shape == (6,)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"temperature": 0}, "temperature"),
        ({"temperature": math.inf}, "temperature"),
        ({"minutes": -1}, "minutes"),
        ({"steps": 0}, "steps"),
        ({"steps": 5, "minutes": 1}, "not both"),
        ({"size": "huge"}, "size"),
        ({"cutoff": 100}, "cutoff"),
    ],
)
def test_bad_options_are_named(teacher, tmp_path, options, cause):
    with pytest.raises(gradyn.ArgumentError, match=cause):
        distill(teacher, alloy(), tmp_path / "student.onnx", **({"temperature": 300} | options))
    assert not list(tmp_path.iterdir())


def test_the_teacher_is_never_the_output(tmp_path):
    path = tmp_path / "teacher.onnx"
    path.write_bytes(potential.onnx_bytes())
    with pytest.raises(gradyn.ArgumentError, match="is the teacher"):
        distill(path, alloy(), path, temperature=300)
