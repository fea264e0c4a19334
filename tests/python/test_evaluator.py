"""Models and evaluators against the potential's NumPy twin."""

import logging
import pickle

import numpy as np
import potential
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from potential import alloy, arrays

import gradyn


def assert_is_reference(result, atoms, tolerance=1e-11):
    energies, forces, virials = potential.reference(atoms)
    assert_allclose(result.energy, energies.sum(), rtol=tolerance)
    assert_allclose(result.energies, energies, rtol=0, atol=tolerance)
    assert_allclose(result.forces, forces, rtol=0, atol=tolerance)
    assert_allclose(result.virials, virials, rtol=0, atol=tolerance)
    assert_allclose(result.virial, virials.sum(axis=0), rtol=0, atol=tolerance)
    assert result.pairs == len(potential.pair_list(atoms)[0])
    if atoms.pbc.any():
        assert_allclose(result.stress, -virials.sum(axis=0) / atoms.get_volume(), rtol=0, atol=tolerance)
    else:
        assert result.stress is None


def test_a_model_describes_itself(model, path):
    assert (model.cutoff, model.elements, model.triplet_cutoff) == (
        potential.CUTOFF,
        potential.ELEMENTS,
        None,
    )
    assert (model.name, model.device, model.precision, model.tables) == (str(path), "cpu", "float64", ())
    assert gradyn.Model(path.read_bytes(), precision=np.float64).from_cache


def test_the_embedded_model_is_silicon():
    model = gradyn.Model()
    assert (model.elements, model.precision) == ((14,), "float32")
    assert 0 < model.tables[0].value_error < 1e-5


def test_devices_are_listed():
    devices = {device.name: device for device in gradyn.devices()}
    assert devices["cpu"].available and devices["cpu"].memory_bytes > 0


def test_progress_is_logged_and_a_useless_cache_warns(path, caplog, capfd):
    with caplog.at_level(logging.INFO, "gradyn"), pytest.warns(RuntimeWarning, match="cache") as caught:
        assert not gradyn.Model(path, cache=path / "inside a file").from_cache
    assert caplog.messages
    assert caught[0].filename == __file__
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("pbc", [True, False, (True, False, False), (False, True, True)])
def test_a_structure(evaluator, pbc):
    atoms = alloy()
    atoms.pbc = pbc
    assert_is_reference(
        evaluator.evaluate(atoms.numbers, atoms.positions, atoms.cell, pbc, virials=True), atoms
    )


def test_a_structure_is_periodic_if_it_has_a_cell(evaluator):
    atoms = alloy()
    assert_is_reference(evaluator.evaluate(*arrays(atoms)[:3], virials=True), atoms)
    atoms.pbc = False
    assert_is_reference(evaluator.evaluate(*arrays(atoms)[:2], virials=True), atoms)


def test_no_atoms(evaluator):
    result = evaluator.evaluate([], np.zeros((0, 3)))
    assert (result.energy, result.forces.shape, result.virials) == (0, (0, 3), None)
    assert evaluator.evaluate_batch([], [], np.zeros((0, 3))).stress.shape == (0, 3, 3)


def test_a_pair_list(evaluator):
    atoms = alloy()
    pairs = [column[::-1] for column in potential.pair_list(atoms)]
    assert_is_reference(
        evaluator.evaluate_pairs(atoms.numbers, *pairs, atoms.get_volume(), virials=True), atoms
    )


def test_pair_gradients_are_in_the_caller_s_order(evaluator):
    atoms = alloy()
    centers, neighbors, vectors = (column[::-1] for column in potential.pair_list(atoms))
    result = evaluator.evaluate_pairs(atoms.numbers, centers, neighbors, vectors, pair_gradients=True)
    forces = np.zeros((8, 3))
    np.add.at(forces, centers, result.pair_gradients)
    np.subtract.at(forces, neighbors, result.pair_gradients)
    assert_allclose(forces, result.forces, rtol=0, atol=1e-12)


def test_a_batch_equals_its_systems(evaluator):
    systems = [alloy(1), alloy(2)[:0], alloy(3)[:5], alloy(4, (2, 1, 1))]
    systems[2].pbc, systems[3].pbc = False, (True, True, False)
    numbers, positions, cells, pbc = zip(*map(arrays, systems), strict=True)
    sizes = [len(atoms) for atoms in systems]
    batch = evaluator.evaluate_batch(
        sizes, np.concatenate(numbers), np.vstack(positions), cells, pbc, virials=True
    )
    singles = [evaluator.evaluate(*arrays(atoms), virials=True) for atoms in systems]
    for name in ("energy", "virial", "pairs"):
        assert_array_equal(getattr(batch, name), [getattr(single, name) for single in singles])
    for name in ("energies", "forces", "virials"):
        assert_array_equal(
            getattr(batch, name), np.concatenate([getattr(single, name) for single in singles])
        )
    assert batch.has_stress.tolist() == [True, True, False, True]
    assert_array_equal(batch.stress[3], singles[3].stress)


def test_results_outlive_the_next_call(evaluator):
    first = evaluator.evaluate(*arrays(alloy(1)), virials=True)
    evaluator.evaluate(*arrays(alloy(2)), virials=True)
    evaluator.close()
    assert_is_reference(first, alloy(1))


def test_a_pickle_needs_no_file(path, tmp_path):
    copy = tmp_path / "copy.onnx"
    copy.write_bytes(path.read_bytes())
    evaluator = gradyn.Evaluator(gradyn.Model(copy, precision="float64"), threads=3)
    copy.unlink()
    evaluator = pickle.loads(pickle.dumps(evaluator))
    assert evaluator.threads == 3
    assert_is_reference(evaluator.evaluate(*arrays(alloy()), virials=True), alloy())
