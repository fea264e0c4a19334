"""gradyn.descriptors against DScribe's stored results, and against its own finite differences."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from descriptor_cases import BISPECTRUM, CUTOFF, FUNCTIONS, REFERENCE, SIZES, SPECIES, STRUCTURES, direction

import gradyn
from gradyn.descriptors import SOAP, Behler, Bispectrum

CRYSTAL = STRUCTURES["crystal"]


def make(kind, **options):
    if kind == "behler":
        return Behler(SPECIES, CUTOFF, **FUNCTIONS, **options)
    if kind == "bispectrum":
        return Bispectrum(SPECIES, **BISPECTRUM, **options)
    return SOAP(SPECIES, CUTOFF, **SIZES, **options)


@pytest.fixture(params=["behler", "soap", "bispectrum"])
def kind(request):
    return request.param


def assert_close(ours, theirs, tolerance):
    assert np.shape(ours) == np.shape(theirs)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max(initial=1e-3))


@pytest.mark.parametrize("kind", ["behler", "soap"])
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


def test_soap_pads_its_last_block_and_tile():
    """Five functions make blocks of three, and three species of them tiles of eight."""
    descriptor, fewer = (SOAP(species, CUTOFF, n_max=5, l_max=1) for species in (SPECIES, ["O", "Si"]))
    slab = STRUCTURES["slab"]
    values = descriptor(slab)
    assert_close(values[:, -fewer.features :], fewer(slab), 1e-10)
    assert not values[:, : -fewer.features].any()
    assert_close(values, np.load(REFERENCE)["padded soap"], 1e-9)
    slope = np.einsum("ijxf,jx->if", descriptor.jacobian(slab), direction(slab))
    assert_close(descriptor.jvp(slab, {"positions": direction(slab)}), slope, 1e-9)


@pytest.mark.parametrize("centers", [[17, 2, 17], [*range(23, -1, -1), 5], []], ids=["few", "most", "none"])
def test_chosen_centres_get_their_rows_of_the_whole(kind, centers):
    descriptor, atoms, random = make(kind), CRYSTAL.repeat(2), np.random.default_rng(3)
    atoms.rattle(0.1, seed=0)
    atoms.positions[2] += 3 * atoms.cell[0]
    assert_close(descriptor(atoms, centers=centers), descriptor(atoms)[centers], 1e-12)
    for wrt in ("positions", "strain"):
        found = descriptor.jacobian(atoms, wrt, centers=centers)
        assert_close(found, descriptor.jacobian(atoms, wrt)[centers], 1e-12)
    weights, spread = (
        random.normal(size=(len(centers), descriptor.features)),
        np.zeros((24, descriptor.features)),
    )
    np.add.at(spread, centers, weights)
    gradients = descriptor.vjp(atoms, weights, centers=centers)
    for name, gradient in descriptor.vjp(atoms, spread).items():
        assert_close(gradients[name], gradient, 1e-10)
    ours, whole = descriptor.pair_jacobian(atoms, centers=centers), descriptor.pair_jacobian(atoms)
    own = [pair for center in centers for pair in np.flatnonzero(whole.rows == center)]
    assert np.array(centers)[ours.rows].tolist() == ours.centers.tolist()
    for name in ("centers", "neighbors", "vectors", "by_vectors"):
        assert_close(getattr(ours, name), getattr(whole, name)[own], 1e-12)


def test_atoms_that_are_not_chosen_are_not_searched():
    """Two far atoms on one spot would fail a search around them."""
    molecule, descriptor = STRUCTURES["molecule"], make("behler")
    atoms = molecule + Atoms("H2", [[50, 0, 0]] * 2)
    assert (descriptor(atoms, centers=atoms.symbols == "O") == descriptor(molecule)[0]).all()


@pytest.mark.parametrize("centers", [None, [[3], None, [], [2, 0], [1], None]], ids=["all", "chosen"])
def test_a_list_gives_what_its_structures_give(kind, centers):
    descriptor, random, frames = make(kind), np.random.default_rng(4), [*STRUCTURES.values(), Atoms()]
    values = descriptor(iter(frames), centers=centers)
    weights = [random.normal(size=rows.shape) for rows in values]
    moves = {"positions": [direction(atoms) for atoms in frames], "strain": random.normal(size=(6, 3, 3))}
    changes = descriptor.jvp(frames, moves, centers=centers)
    gradients = descriptor.vjp(frames, weights, centers=centers)
    jacobians = {wrt: descriptor.jacobian(frames, wrt, centers=centers) for wrt in gradients}
    pairs, totals = descriptor.pair_jacobian(frames, centers=centers), dict.fromkeys(descriptor.parameters, 0)
    for i, atoms in enumerate(frames):
        chosen = {"centers": centers and centers[i]}
        assert_close(values[i], descriptor(atoms, **chosen), 1e-12)
        own = {name: move[i] for name, move in moves.items()}
        assert_close(changes[i], descriptor.jvp(atoms, own, **chosen), 1e-11)
        for name, gradient in descriptor.vjp(atoms, weights[i], **chosen).items():
            assert_close(jacobians[name][i], descriptor.jacobian(atoms, name, **chosen), 1e-11)
            if name in totals:
                totals[name] += gradient
            else:
                assert_close(gradients[name][i], gradient, 1e-11)
        for name, array in vars(descriptor.pair_jacobian(atoms, **chosen)).items():
            assert_close(getattr(pairs[i], name), array, 1e-11)
    for name, total in totals.items():
        assert_close(gradients[name], total, 1e-10)


def test_a_list_may_be_empty_or_one_object_that_changes():
    def frames(atoms):
        for _ in range(2):
            yield atoms
            atoms.positions[0] += 0.1

    descriptor = make("behler")
    assert descriptor([]) == descriptor.jacobian([]) == descriptor.pair_jacobian([]) == []
    assert descriptor.vjp([], [])["cutoff"] == 0
    first, second = descriptor(frames(CRYSTAL.copy()))
    assert (first == descriptor(CRYSTAL)).all() and (first != second).any()


def test_opencl_gives_the_same(kind):
    if not any(device.available and device.name.startswith("opencl") for device in gradyn.devices()):
        pytest.skip("there is no OpenCL device")
    there, here = make(kind, device="opencl"), make(kind)
    frames, centers = [CRYSTAL, STRUCTURES["molecule"]], [None, [2]]
    for ours, theirs in zip(there(frames, centers=centers), here(frames, centers=centers), strict=True):
        assert_close(ours, theirs, 1e-11)


def test_derivatives_on_the_cuda_double_are_the_same(kind, gpus):
    there, here = make(kind, device="cuda"), make(kind)
    assert_close(there.jacobian(CRYSTAL, centers=[1]), here.jacobian(CRYSTAL, centers=[1]), 1e-11)
    gradients = there.vjp(CRYSTAL, here(CRYSTAL))
    for name, gradient in here.vjp(CRYSTAL, here(CRYSTAL)).items():
        assert_close(gradients[name], gradient, 1e-10)


def test_no_tangent_leaves_nothing_of_an_earlier_call(kind):
    descriptor = make(kind)
    assert descriptor(CRYSTAL).any()
    assert not descriptor.jvp(CRYSTAL, {}).any()


def test_a_mapping_serves_as_atoms_and_may_be_empty(kind):
    descriptor, molecule = make(kind), STRUCTURES["molecule"]
    plain = {"numbers": molecule.numbers, "positions": molecule.positions}
    assert (descriptor(plain) == descriptor(molecule)).all()
    empty = {"numbers": [], "positions": np.zeros((0, 3))}
    assert descriptor(empty).shape == (0, descriptor.features)
    assert not any(gradient.any() for gradient in descriptor.vjp(empty, descriptor(empty)).values())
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
        (TypeError, "this str has not", lambda: make("behler")("POSCAR")),
        (TypeError, "structure 1: atoms must have numbers", lambda: make("behler")([CRYSTAL, [CRYSTAL]])),
        (
            gradyn.StructureError,
            "structure 1: atom 1 is O",
            lambda: Behler("Si", 4)([STRUCTURES["lone"], CRYSTAL]),
        ),
        (gradyn.ArgumentError, "centre 3 is not among the 3", lambda: make("behler")(CRYSTAL, centers=[3])),
        (gradyn.ArgumentError, "centre -1 is not", lambda: make("behler")(CRYSTAL, centers=[-1])),
        (TypeError, "centers must hold", lambda: make("behler")(CRYSTAL, centers=[[0.0, 0.0, 0.5]])),
        (gradyn.ArgumentError, r"shape \[3\], not \[1\]", lambda: make("behler")(CRYSTAL, centers=[True])),
        (gradyn.ArgumentError, "each of 2 structures", lambda: make("behler")([CRYSTAL] * 2, centers=[[0]])),
        (gradyn.ArgumentError, "structure 0: centers", lambda: make("behler")([CRYSTAL] * 2, centers=[0, 1])),
        (
            gradyn.StructureError,
            "0 and 3 are on one spot",
            lambda: make("behler")(CRYSTAL + CRYSTAL, centers=[0]),
        ),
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
