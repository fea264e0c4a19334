"""The bispectrum against its definition in NumPy, and its symmetries. tests/wheel compares it with LAMMPS."""

import itertools
import math

import numpy as np
import pytest
from ase.neighborlist import neighbor_list
from descriptor_cases import BISPECTRUM, SPECIES, STRUCTURES

import gradyn
from gradyn.descriptors import Bispectrum

CRYSTAL = STRUCTURES["crystal"]


def momenta(twoj):
    """Return the matrices of Jx, Jy and Jz."""
    m = np.arange(twoj + 1) - twoj / 2
    up = np.diag(np.sqrt(twoj / 2 * (twoj / 2 + 1) - m[:-1] * m[1:]), -1)
    return np.array([(up + up.T) / 2, (up - up.T) / 2j, np.diag(m)])


def wigner(twoj, axis, angle):
    values, vectors = np.linalg.eigh(np.tensordot(axis, momenta(twoj), 1))
    return vectors * np.exp(-1j * angle * values) @ vectors.conj().T


def coupling(first, second, twoj):
    """Return the states of total momentum j in the product of two, by lowering the highest."""
    total = [
        np.kron(a, np.eye(second + 1)) + np.kron(np.eye(first + 1), b)
        for a, b in zip(momenta(first), momenta(second), strict=True)
    ]
    down, shifted = total[0] - 1j * total[1], total[2] - twoj / 2 * np.eye(len(total[2]))
    states = [np.linalg.eigh(down @ down.conj().T + shifted @ shifted)[1][:, 0]]
    for _ in range(twoj):
        states.append(down @ states[-1] / np.linalg.norm(down @ states[-1]))
    return np.array(states[::-1]).T


def defined(atoms, rcutfac, twojmax, rfac0, radii, weights, rmin0, switchflag=1, bzeroflag=1, bnormflag=0):
    kinds, twojs = [SPECIES.index(symbol) for symbol in atoms.symbols], range(twojmax + 1)
    densities = [[np.eye(twoj + 1, dtype=complex) for twoj in twojs] for _ in atoms]
    for i, k, r, vector in zip(
        *neighbor_list("ijdD", atoms, [rcutfac * radii[a] for a in kinds]), strict=True
    ):
        phase = math.pi * (r - rmin0) / (rcutfac * (radii[kinds[i]] + radii[kinds[k]]) - rmin0)
        weight = weights[kinds[k]] * ((1 + math.cos(phase)) / 2 if switchflag and r > rmin0 else 1)
        angle = math.atan2(r, r / math.tan(rfac0 * phase))
        for twoj in twojs:
            densities[i][twoj] += weight * wigner(twoj, vector / r, 2 * angle)
    columns = []
    for first, second, twoj in itertools.product(twojs, repeat=3):
        if second <= first <= twoj <= first + second and (first + second + twoj) % 2 == 0:
            states = coupling(first, second, twoj)
            column = [
                np.vdot(u[twoj], states.conj().T @ np.kron(u[first], u[second]) @ states) for u in densities
            ]
            columns.append((np.real(column) - bzeroflag * (twoj + 1)) / (twoj + 1) ** bnormflag)
    return np.transpose(columns)


@pytest.mark.parametrize(
    "changes",
    [{}, {"rmin0": 1.2}, {"twojmax": 0}, {"twojmax": 5, "switchflag": 0, "bzeroflag": 0, "bnormflag": 1}],
    ids=str,
)
def test_values_are_those_of_the_definition(changes):
    options = BISPECTRUM | changes
    descriptor = Bispectrum(SPECIES, **options)
    for atoms in STRUCTURES.values():
        np.testing.assert_allclose(descriptor(atoms), defined(atoms, **options), rtol=1e-11, atol=1e-11)


def test_turning_mirroring_moving_and_renumbering_change_nothing():
    descriptor, random = Bispectrum(SPECIES, **BISPECTRUM), np.random.default_rng(0)
    for sign in (1, -1):
        other = CRYSTAL[[2, 0, 1]]
        other.set_cell(other.cell @ (sign * np.linalg.qr(random.normal(size=(3, 3)))[0]), scale_atoms=True)
        other.positions += 7.3
        np.testing.assert_allclose(descriptor(other), descriptor(CRYSTAL)[[2, 0, 1]], rtol=1e-11, atol=1e-11)


def test_radii_and_weights_follow_the_species_as_listed():
    backwards = BISPECTRUM | {name: BISPECTRUM[name][::-1] for name in ("radii", "weights")}
    descriptor = Bispectrum(SPECIES[::-1], **backwards)
    assert descriptor.species == (14, 1, 8)
    assert (descriptor(CRYSTAL) == Bispectrum(SPECIES, **BISPECTRUM)(CRYSTAL)).all()


@pytest.mark.parametrize(
    ("error", "words", "changes"),
    [
        (gradyn.ArgumentError, r"twojmax \(17\)", {"twojmax": 17}),
        (gradyn.ArgumentError, r"rfac0 \(1.5\)", {"rfac0": 1.5}),
        (gradyn.ArgumentError, r"rcutfac \(0\)", {"rcutfac": 0}),
        (gradyn.ArgumentError, r"radius of H \(-1\)", {"radii": [1, -1, 1]}),
        (gradyn.ArgumentError, r"above rmin0 \(9\)", {"rmin0": 9}),
        (gradyn.ArgumentError, r"weights must have the shape \[3\]", {"weights": [1, 1]}),
        (gradyn.ArgumentError, "bzeroflag must be 0 or 1", {"bzeroflag": "no"}),
        (gradyn.ArgumentError, "O is listed twice", {"species": ["O", "O", "Si"]}),
        (TypeError, "not a set", {"species": set(SPECIES)}),
    ],
)
def test_mistakes_are_named(error, words, changes):
    with pytest.raises(error, match=words):
        Bispectrum(**{"species": SPECIES} | BISPECTRUM | changes)(CRYSTAL)
