"""The lists, the plain cells and the comparison that verification rests on."""

import numpy as np
import pytest
from ase import Atoms
from ase.neighborlist import neighbor_list

from gradyn.export._compare import compare
from gradyn.export._pairs import find_pairs, find_reverse, find_triplets
from gradyn.export._reference import plain_equivalent

CUTOFF = 4.0


def awkward(seed):
    """Return a structure that may be skewed, left-handed, open, mostly vacuum, or far from its cell."""
    random = np.random.default_rng(seed)
    pbc = random.random(3) < 0.7
    cell = np.linalg.qr(random.normal(size=(3, 3)))[0] * random.choice([2.5, 5, 13, 1e4], (3, 1))
    cell = (np.eye(3) + np.tril(random.integers(-2, 3, (3, 3)), -1)) @ (cell * pbc[:, None]) * pbc[:, None]
    positions = random.uniform(-2, 2, (6, 3)) + random.integers(-3, 4, (6, 3)) @ cell
    positions[4:] += random.choice([0, 7, 300]) * random.normal(size=3)
    return Atoms("H6", positions, cell=cell, pbc=pbc)


def rows(centers, neighbors, vectors):
    table = np.column_stack([centers, neighbors, vectors])
    return table[np.lexsort(table.round(5).T)]


@pytest.mark.parametrize("seed", range(40))
def test_plain_cell_has_the_same_pairs(seed):
    pairs, plain = find_pairs(awkward(seed), CUTOFF), plain_equivalent(awkward(seed), CUTOFF)
    assert plain.pbc.all() and 0 < np.linalg.det(plain.cell) < 1e5
    found = rows(*neighbor_list("ijD", plain, CUTOFF))
    np.testing.assert_allclose(found, rows(pairs.centers, pairs.neighbors, pairs.vectors), atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_reverse_and_triplets(seed):
    pairs = find_pairs(awkward(seed), CUTOFF)
    reverse = find_reverse(pairs)
    np.testing.assert_array_equal(pairs.centers[reverse], pairs.neighbors)
    np.testing.assert_allclose(pairs.vectors[reverse], -pairs.vectors, atol=1e-9)
    short = np.flatnonzero(np.linalg.norm(pairs.vectors, axis=1) < 3)
    couples = [(a, b) for a in short for b in short if a < b and pairs.centers[a] == pairs.centers[b]]
    assert list(zip(*find_triplets(pairs, 3), strict=True)) == couples


@pytest.mark.parametrize("wrong", [[1, np.nan], [1, np.inf], [1], None, [1, 2.001]])
def test_comparison_fails(wrong):
    assert compare(["frame"], [{"forces": wrong}], [{"forces": [1, 2]}], "float32").failures


def test_small_frames_are_measured_against_the_median():
    references = [{"forces": [size], "stress": None} for size in (0.0, 1.0, 100.0)]
    results = [{"forces": [frame["forces"][0] + 5e-5], "stress": None} for frame in references]
    assert not compare("abc", results, references, "float32").failures
    assert [failure.frame for failure in compare("abc", results, references, "float64").failures] == [
        "a",
        "b",
    ]
