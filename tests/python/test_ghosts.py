"""Pair lists with ghosts: a crystal whose images are ghosts, and a cluster that is cut in two."""

import numpy as np
import potential
import pytest
from numpy.testing import assert_allclose
from potential import alloy, arrays

import gradyn

ATOMS = alloy()
CENTERS, OWNERS, VECTORS = potential.pair_list(ATOMS)
# Every pair ends at a ghost of its own.
PAIRS = (np.r_[ATOMS.numbers, ATOMS.numbers[OWNERS]], CENTERS, 8 + np.arange(len(OWNERS)), VECTORS)


def share(values):
    values[8:] = values[OWNERS]


def collect(values, maximum=False):
    (np.maximum if maximum else np.add).at(values, OWNERS, values[8:].copy())


def test_an_exchange_gives_the_periodic_results(evaluator):
    result = evaluator.evaluate_pairs(*PAIRS, ghosts=gradyn.Ghosts(8, share, collect))
    expected = evaluator.evaluate(*arrays(ATOMS))
    collect(result.forces)
    assert_allclose(result.energy, expected.energy, rtol=1e-13)
    assert_allclose(result.forces[:8], expected.forces, rtol=0, atol=1e-12)


def test_a_halo_counts_only_the_owned_atoms(path, evaluator):
    cluster = alloy()
    cluster.pbc = False
    halo = gradyn.Evaluator(gradyn.Model(path, precision="float64", halo=True))
    result = halo.evaluate_pairs(cluster.numbers, *potential.pair_list(cluster), ghosts=gradyn.Ghosts(3))
    assert_allclose(result.energy, evaluator.evaluate(*arrays(cluster)).energies[:3].sum(), rtol=1e-13)


def test_an_exception_in_the_exchange_is_raised_by_the_call(evaluator):
    def interrupt(_values):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evaluator.evaluate_pairs(*PAIRS, ghosts=gradyn.Ghosts(8, interrupt, collect))
    with pytest.raises(gradyn.ArgumentError, match="within one of its own calls"):
        reenter = gradyn.Ghosts(8, lambda _: evaluator.evaluate(*arrays(ATOMS)), collect)
        evaluator.evaluate_pairs(*PAIRS, ghosts=reenter)
    assert evaluator.evaluate(*arrays(ATOMS)).pairs == len(CENTERS)


def test_closing_within_a_call_waits_for_its_end(evaluator):
    expected = evaluator.evaluate(*arrays(ATOMS)).energy
    ghosts = gradyn.Ghosts(8, lambda values: (evaluator.close(), share(values)), collect)
    assert_allclose(evaluator.evaluate_pairs(*PAIRS, ghosts=ghosts).energy, expected, rtol=1e-13)
