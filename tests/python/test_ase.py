"""The calculator under ASE's optimisers, dynamics, constraints, filters and files."""

import copy
import pickle

import ase.db
import ase.io
import numpy as np
import potential
import pytest
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.calculator import PropertyNotImplementedError
from ase.calculators.fd import calculate_numerical_forces, calculate_numerical_stress
from ase.calculators.mixing import SumCalculator
from ase.constraints import FixAtoms, FixBondLength
from ase.filters import FrechetCellFilter, StrainFilter, UnitCellFilter
from ase.md.verlet import VelocityVerlet
from ase.optimize import BFGS
from ase.stress import full_3x3_to_voigt_6_stress
from numpy.testing import assert_allclose, assert_array_equal
from potential import alloy

import gradyn
from gradyn.ase import Calculator


@pytest.fixture
def atoms(model):
    atoms = alloy()
    atoms.calc = Calculator(model)
    return atoms


def everything(calculator, atoms):
    names = ["energy", "energies", "forces"] + ["stress", "stresses"] * int(atoms.pbc.any())
    return np.concatenate([np.ravel(calculator.get_property(name, atoms)) for name in names])


def test_properties_follow_ase_s_conventions(atoms):
    energies, _, virials = potential.reference(atoms)
    assert atoms.get_potential_energy(force_consistent=True) == atoms.get_potential_energy()
    assert_allclose(atoms.get_potential_energy(), energies.sum(), rtol=1e-13)
    assert_allclose(atoms.get_potential_energies(), energies, rtol=1e-13)
    stresses = full_3x3_to_voigt_6_stress(-virials / atoms.get_volume())
    assert_allclose(atoms.get_stresses(), stresses, rtol=0, atol=1e-13)
    assert_allclose(atoms.get_stresses().sum(axis=0), atoms.get_stress(), rtol=0, atol=1e-13)
    assert_allclose(atoms.get_forces(), calculate_numerical_forces(atoms, 1e-5), rtol=0, atol=1e-7)
    assert_allclose(atoms.get_stress(), calculate_numerical_stress(atoms, 1e-6), rtol=0, atol=1e-8)
    assert atoms.get_properties(["energy", "stresses"])["stresses"].shape == (8, 6)


def test_a_molecule_has_no_stress(atoms):
    atoms.get_stress()
    atoms.pbc = False
    for method in (atoms.get_stress, atoms.get_stresses):
        with pytest.raises(PropertyNotImplementedError):
            method()
    assert Atoms(calculator=atoms.calc).get_potential_energy() == 0


def changes(atoms, random):
    """Changes the atoms in place, in one way at each step."""
    while True:
        atoms.positions[0, 0] += 1e-9
        yield
        atoms.positions += random.normal(0, random.choice([0.01, 0.2]), (len(atoms), 3))
        yield
        atoms.cell[random.integers(3), random.integers(3)] += random.normal(0, 0.2)
        yield
        atoms.set_cell(atoms.cell * random.uniform(0.9, 1.1), scale_atoms=True)
        yield
        atoms.numbers[random.integers(len(atoms))] = random.choice(potential.ELEMENTS)
        yield
        del atoms[int(random.integers(len(atoms)))]
        yield
        atoms.extend(Atoms("H", [random.uniform(0, 5, 3)]))
        yield
        atoms.pbc[random.integers(3)] ^= True
        yield
        atoms.positions[1] += atoms.cell[0]
        yield
        atoms.positions = atoms.positions[::-1].copy()
        yield


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_any_change_gives_the_bits_of_a_fresh_calculator(path, precision):
    model = gradyn.Model(path, precision=precision)
    atoms, used = alloy(), Calculator(model)
    for _ in zip(range(100), changes(atoms, np.random.default_rng(0)), strict=False):
        assert_array_equal(everything(used, atoms), everything(Calculator(model, threads=1, skin=0), atoms))


def test_a_failure_leaves_no_stale_results(atoms):
    forces, first = atoms.get_forces(), atoms.numbers[0]
    atoms.numbers[0] = 8
    for call in (lambda: atoms.calc.calculate(atoms), atoms.get_forces, atoms.get_forces):
        with pytest.raises(gradyn.StructureError, match="O"):
            call()
        assert atoms.calc.results == {}
    with pytest.raises(gradyn.ArgumentError, match="no atoms"):
        atoms.calc.get_forces()
    atoms.numbers[0] = first
    assert_array_equal(atoms.get_forces(), forces)


def test_one_call_serves_all_properties_and_the_list_is_kept(atoms):
    atoms.get_potential_energy()
    atoms.set_initial_charges(np.ones(8))
    assert not atoms.calc.calculation_required(atoms, ["forces", "stress", "energies", "free_energy"])
    for seed in range(10):
        atoms.rattle(0.005, seed=seed)
        assert atoms.calc.calculation_required(atoms, ["forces"])
        atoms.get_forces()
    assert atoms.calc.evaluator.searches == 1


def test_constraints_hold_in_a_relaxation(atoms):
    fixed, bond = atoms.positions[0].copy(), atoms.get_distance(2, 3)
    atoms.constraints = [FixAtoms([0]), FixBondLength(2, 3)]
    assert not atoms.get_forces()[0].any()
    assert atoms.get_forces(apply_constraint=False)[0].all()
    assert BFGS(atoms, logfile=None).run(fmax=0.01, steps=300)
    assert_array_equal(atoms.positions[0], fixed)
    assert_allclose(atoms.get_distance(2, 3), bond, rtol=1e-9)


@pytest.mark.parametrize("wrapper", [FrechetCellFilter, UnitCellFilter, StrainFilter])
def test_filters_relax_silicon_in_silence(wrapper, capfd):
    atoms = bulk("Si", a=5.3)
    Calculator(atoms=atoms)
    assert BFGS(wrapper(atoms), logfile=None).run(fmax=1e-3, steps=100)
    assert 5.44 < (4 * atoms.get_volume()) ** (1 / 3) < 5.49
    assert capfd.readouterr() == ("", "")


def test_dynamics_conserve_energy(atoms):
    start = atoms.get_total_energy()
    VelocityVerlet(atoms, 0.25 * units.fs).run(200)
    assert abs(atoms.get_total_energy() - start) < 1e-3 * atoms.get_kinetic_energy()


@pytest.mark.parametrize("name", ["out.traj", "out.extxyz", "out.json", "out.db"])
def test_results_are_written_to_files(atoms, tmp_path, name):
    atoms.get_stresses()
    ase.io.write(tmp_path / name, atoms)
    assert_allclose(ase.io.read(tmp_path / name).get_forces(), atoms.get_forces(), rtol=0, atol=1e-8)


def test_it_adds_to_other_calculators(atoms, model):
    assert_allclose(SumCalculator([atoms.calc, Calculator(model)]).get_forces(atoms), 2 * atoms.get_forces())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_is_independent(atoms, duplicate):
    before = everything(atoms.calc, atoms)
    twin = duplicate(atoms)
    assert not twin.calc.calculation_required(twin, ["forces"])
    twin.rattle(0.1, seed=1)
    moved = everything(twin.calc, twin)
    assert_array_equal(everything(atoms.calc, atoms), before)
    assert_array_equal(everything(atoms.calc, twin), moved)


def test_set_reloads_or_changes_nothing(atoms, path):
    calculator, exact = atoms.calc, atoms.get_potential_energy()
    with pytest.raises(TypeError, match="presicion"):
        calculator.set(presicion="float32")
    with pytest.raises(gradyn.DeviceError):
        calculator.set(device="abacus")
    calculator.set(model=path, threads=3)
    assert (atoms.get_potential_energy(), calculator.evaluator.threads) == (exact, 3)
    calculator.set(precision="float32")
    assert atoms.get_potential_energy() == Calculator(path).get_potential_energy(atoms) != exact
    assert calculator.todict() == {
        "model": str(path),
        "device": "cpu",
        "precision": "float32",
        "exact": False,
    }
