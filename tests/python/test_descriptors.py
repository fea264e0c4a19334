"""gradyn.descriptors against DScribe's stored results, and against its own finite differences."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from descriptor_cases import CUTOFF, FUNCTIONS, REFERENCE, SIZES, SPECIES, STRUCTURES, direction

import gradyn
from gradyn.descriptors import SOAP, Behler

CRYSTAL = STRUCTURES["crystal"]


def make(kind, **options):
    if kind == "behler":
        return Behler(SPECIES, CUTOFF, **FUNCTIONS, **options)
    return SOAP(SPECIES, CUTOFF, **SIZES, **options)


@pytest.fixture(params=["behler", "soap"])
def kind(request):
    return request.param


def assert_close(ours, theirs, tolerance):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * max(np.abs(theirs).max(), 1e-3))


@pytest.mark.parametrize("name", STRUCTURES)
def test_values_and_derivatives_are_dscribes(kind, name):
    descriptor, atoms, stored = make(kind), STRUCTURES[name], np.load(REFERENCE)
    assert_close(descriptor(atoms), stored[f"{kind} {name}"], 1e-9)
    slope = np.einsum("ijxf,jx->if", descriptor.jacobian(atoms), direction(atoms))
    assert_close(slope, stored[f"{kind} {name} slope"], 1e-6)


def moved(descriptor, tangents, step):
    copy, atoms = pickle.loads(pickle.dumps(descriptor)), CRYSTAL.copy()
    for name in copy.parameters:
        copy.parameters[name] += step * tangents.get(name, 0)
    atoms.positions += step * tangents.get("positions", 0)
    atoms.set_cell(atoms.cell @ (np.eye(3) + step * tangents.get("strain", 0)), scale_atoms=True)
    return copy(atoms)


def test_both_modes_agree_with_finite_differences_for_everything(kind):
    descriptor, random = make(kind), np.random.default_rng(1)
    weights = random.normal(size=(len(CRYSTAL), descriptor.features))
    gradients = descriptor.vjp(CRYSTAL, weights)
    assert list(gradients) == ["positions", "strain", *descriptor.parameters]
    for name, gradient in gradients.items():
        tangents = {name: random.normal(size=gradient.shape)}
        if name in ("g4", "g5"):
            tangents[name][:2, 2] = 0  # These lambdas are at their bounds.
        change = descriptor.jvp(CRYSTAL, tangents)
        assert_close(
            change, (moved(descriptor, tangents, 1e-6) - moved(descriptor, tangents, -1e-6)) / 2e-6, 1e-6
        )
        assert_close((gradient * tangents[name]).sum(), (weights * change).sum(), 1e-9)
        assert_close(np.einsum("i...f,if", descriptor.jacobian(CRYSTAL, name), weights), gradient, 1e-9)


def test_the_slope_in_lambda_holds_for_atoms_on_a_line():
    descriptor, line = make("behler"), STRUCTURES["line"]
    inward = np.zeros((2, 3))
    inward[0, 2] = -1
    change, before = descriptor.jvp(line, {"g4": inward}), descriptor(line)
    descriptor.parameters["g4"] += 1e-3 * inward  # With a zeta of 1 the function is linear in lambda.
    assert_close(change, (descriptor(line) - before) / 1e-3, 1e-9)


def test_a_supercell_of_many_slices_repeats_its_cell(kind):
    descriptor, cells = make(kind), 150
    large = CRYSTAL.repeat((5, 5, 6))
    assert_close(descriptor(large), np.tile(descriptor(CRYSTAL), (cells, 1)), 1e-10)
    weights = np.random.default_rng(2).normal(size=(3, descriptor.features))
    small, found = descriptor.vjp(CRYSTAL, weights), descriptor.vjp(large, np.tile(weights, (cells, 1)))
    assert_close(found.pop("positions"), np.tile(small["positions"], (cells, 1)), 1e-9)
    for name, gradient in found.items():
        assert_close(gradient, cells * small[name], 1e-9)
    pairs = descriptor.pair_jacobian(large)
    by_pair = np.einsum("pxf,pf->px", pairs.by_vectors, weights[pairs.centers % 3])
    assert_close(pairs.vectors.T @ by_pair, found["strain"], 1e-9)
    cells_apart = large.cell.scaled_positions(
        pairs.vectors - large.positions[pairs.neighbors] + large.positions[pairs.centers]
    )
    np.testing.assert_allclose(cells_apart, np.rint(cells_apart), atol=1e-10)


def test_opencl_gives_the_same(kind):
    if not any(device.available and device.name.startswith("opencl") for device in gradyn.devices()):
        pytest.skip("there is no OpenCL device")
    assert_close(make(kind, device="opencl")(CRYSTAL), make(kind)(CRYSTAL), 1e-11)


def test_a_mapping_serves_as_atoms_and_may_be_empty(kind):
    descriptor, molecule = make(kind), STRUCTURES["molecule"]
    plain = {"numbers": molecule.numbers, "positions": molecule.positions}
    assert (descriptor(plain) == descriptor(molecule)).all()
    empty = {"numbers": [], "positions": np.zeros((0, 3))}
    assert descriptor(empty).shape == (0, descriptor.features)
    assert descriptor.vjp(empty, descriptor(empty))["cutoff"] == 0
    assert descriptor.pair_jacobian(empty).by_vectors.shape == (0, 3, descriptor.features)


@pytest.mark.parametrize(
    ("error", "words", "action"),
    [
        (gradyn.StructureError, "atom 1 is O, which is not among", lambda: Behler("Si", 4)(CRYSTAL)),
        (gradyn.ArgumentError, "'Xx' is not the symbol", lambda: Behler(["Xx"], 4)),
        (gradyn.ArgumentError, "at least one species", lambda: Behler([], 4)),
        (gradyn.ArgumentError, r"g4 must have the shape", lambda: Behler(SPECIES, 4, g4=[[1, 2]])),
        (gradyn.ArgumentError, "parameter 1 is nan", lambda: Behler(SPECIES, 4, g3=[np.nan])(CRYSTAL)),
        (gradyn.ArgumentError, "cutoff", lambda: Behler(SPECIES, -1)(CRYSTAL)),
        (gradyn.NotFiniteError, "lambda", lambda: Behler(SPECIES, 4, g5=[[0, 1.5, 2]])(CRYSTAL)),
        (gradyn.ArgumentError, "no derivative by 'sigma'", lambda: make("behler").jacobian(CRYSTAL, "sigma")),
        (gradyn.ArgumentError, r"n_max \(0\)", lambda: SOAP(SPECIES, 4, n_max=0, l_max=1)),
        (gradyn.ArgumentError, r"sigma \(0\)", lambda: SOAP(SPECIES, 4, n_max=2, l_max=1, sigma=0)(CRYSTAL)),
        (gradyn.ArgumentError, "lower n_max", lambda: SOAP(SPECIES, 2, n_max=20, l_max=1)(CRYSTAL)),
        (TypeError, "numbers and positions", lambda: make("behler")([CRYSTAL])),
    ],
)
def test_mistakes_are_named(error, words, action):
    with pytest.raises(error, match=words):
        action()


def test_the_example_lowers_its_error_on_structures_that_it_did_not_fit():
    script = Path(__file__).resolve().parents[2] / "examples/fit_descriptors.py"
    run = subprocess.run([sys.executable, script, "--steps", "30"], text=True, capture_output=True)
    assert run.returncode == 0, run.stderr
    errors = [float(line.split()[2]) for line in run.stdout.splitlines() if line.split()[0].isdigit()]
    assert errors[-1] < errors[0] / 2
