"""Second derivatives against differences of forces, from the evaluator and through ASE."""

import numpy as np
import potential
import pytest
from ase.calculators.singlepoint import SinglePointCalculator
from ase.vibrations import VibrationsData
from numpy.testing import assert_allclose, assert_array_equal
from potential import alloy, arrays

import gradyn
from gradyn.ase import Calculator


def by_differences(evaluator, atoms, step=1e-5):
    numbers, positions, *lattice = arrays(atoms)

    def forces(shift):
        return evaluator.evaluate(numbers, positions + shift.reshape(-1, 3), *lattice).forces.ravel()

    return np.array(
        [(forces(-shift) - forces(shift)) / (2 * step) for shift in step * np.eye(positions.size)]
    )


def test_the_hessian_and_its_products(evaluator):
    atoms = alloy()
    hessian = evaluator.hessian(*arrays(atoms))
    assert_allclose(hessian, by_differences(evaluator, atoms), rtol=0, atol=1e-7)
    directions = np.random.default_rng(0).normal(size=(3, 8, 5)).T
    products = evaluator.hessian_product(*arrays(atoms), directions=directions)
    assert_allclose(products, (directions.reshape(5, 24) @ hessian).reshape(5, 8, 3), rtol=0, atol=1e-11)
    assert_array_equal(evaluator.hessian_product(*arrays(atoms), directions=directions[2]), products[2])


@pytest.mark.parametrize("shape", [(24,), (7, 3), (3, 8), (2, 8, 2), (1, 1, 8, 3)])
def test_directions_of_another_shape_are_refused(evaluator, shape):
    with pytest.raises(gradyn.ArgumentError, match="directions must have the shape"):
        evaluator.hessian_product(*arrays(alloy()), directions=np.zeros(shape))


def test_the_late_load_needs_neither_the_file_nor_an_open_model(path, tmp_path, evaluator):
    copy = tmp_path / "copy.onnx"
    copy.write_bytes(path.read_bytes())
    with gradyn.Model(copy, precision="float64") as model:
        other = gradyn.Evaluator(model)
    copy.write_bytes(b"")
    assert_array_equal(other.hessian(*arrays(alloy())), evaluator.hessian(*arrays(alloy())))


def test_external_data_must_not_change_before_the_late_load(tmp_path, monkeypatch, evaluator):
    data = potential.save_with_external_data(potential.GRAPH, tmp_path / "split.onnx")
    monkeypatch.chdir(tmp_path)
    first, second = (gradyn.Evaluator(gradyn.Model("split.onnx", precision="float64")) for _ in range(2))
    monkeypatch.chdir(tmp_path.parent)
    assert_array_equal(first.hessian(*arrays(alloy())), evaluator.hessian(*arrays(alloy())))
    data.write_bytes(data.read_bytes()[::-1])
    with pytest.raises(gradyn.FileError, match=f"{data.name} has changed"):
        second.hessian(*arrays(alloy()))


def test_through_ase(model, evaluator):
    atoms = alloy()
    atoms.calc = Calculator(model)
    atoms.get_forces()
    atoms.rattle(0.05, seed=1)
    hessian = atoms.calc.get_hessian(atoms)
    assert_allclose(hessian, by_differences(evaluator, atoms), rtol=0, atol=1e-7)
    assert_array_equal(atoms.calc.get_property("hessian", atoms), hessian)
    assert np.sort(abs(VibrationsData.from_2d(atoms, hessian).get_energies()))[2] < 1e-7
    atoms.get_forces()
    SinglePointCalculator(atoms, **atoms.calc.results)
    atoms.calc.calculate(atoms, ["hessian"])
    assert_array_equal(atoms.calc.results["hessian"], hessian)
