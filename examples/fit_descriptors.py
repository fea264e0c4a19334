#!/usr/bin/env python3
"""Fit the hyperparameters of symmetry functions by gradient descent.

A linear model of eight features learns the Stillinger-Weber energy of each atom in rattled silicon. Least
squares gives its weights at every step, so the loss has no slope by them, and one `vjp` gives the gradient.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gradyn

Reals = NDArray[np.float64]
RATE = 0.05


def sample(evaluator: gradyn.Evaluator, random: np.random.Generator) -> tuple[dict[str, Any], Reals]:
    """Return 64 atoms of rattled silicon, and the energy of each."""
    faces = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
    sites = (np.indices((2, 2, 2)).reshape(3, -1).T[:, None] + np.vstack([faces, faces + 0.25])).reshape(
        -1, 3
    )
    lattice = random.uniform(5.2, 5.7)
    positions = lattice * sites + random.normal(0, 0.15, sites.shape)
    atoms: dict[str, Any] = {
        "numbers": np.full(64, 14),
        "positions": positions,
        "cell": 2 * lattice * np.eye(3),
    }
    return atoms, evaluator.evaluate(**atoms).energies


def design(descriptor: gradyn.descriptors.Behler, structures: list[dict[str, Any]]) -> Reals:
    """Return [structures, atoms, features + 1], with ones for the constant term."""
    features = np.array(descriptor(structures))
    return np.concatenate([features, np.ones((*features.shape[:2], 1))], axis=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    steps = parser.parse_args().steps

    model = gradyn.Model(Path(__file__).parent / "kernels/stillinger_weber.cu", precision="float64")
    evaluator, random = gradyn.Evaluator(model), np.random.default_rng(0)
    samples = [sample(evaluator, random) for _ in range(10)]
    structures, energies = [atoms for atoms, _ in samples], np.array([labels for _, labels in samples])
    fitted, held_out = slice(0, 6), slice(6, None)

    descriptor = gradyn.descriptors.Behler(
        ["Si"],
        4.5,
        g2=[[0.5, 1.0], [0.5, 2.0], [0.5, 3.0]],
        g5=[[0.05, zeta, sign] for zeta in (1, 2) for sign in (1, -1)],
    )
    free = {"cutoff": 1, "g2": np.array([1, 1]), "g5": np.array([1, 1, 0])}  # Each lambda stays.
    means: dict[str, Any] = dict.fromkeys(free, 0.0)
    squares = dict(means)
    print("step  fitted  held out  (root mean square errors, meV per atom)")
    for step in range(steps + 1):
        rows = design(descriptor, structures)
        weights = np.linalg.lstsq(np.vstack(list(rows[fitted])), energies[fitted].ravel(), rcond=None)[0]
        errors = rows @ weights - energies
        if step % 10 == 0 or step == steps:
            print(
                f"{step:4}",
                *(f"{1e3 * np.sqrt(np.mean(errors[part] ** 2)):8.1f}" for part in (fitted, held_out)),
            )
        if step == steps:
            break
        gradients = descriptor.vjp(structures[fitted], 2 * errors[fitted, :, None] * weights[:-1], wrt=free)
        # Adam, on the parameters' logarithms so that they keep their signs.
        for name, value in ((name, descriptor.parameters[name]) for name in free):
            slope = free[name] * value * gradients[name]
            means[name] += (slope - means[name]) / min(step + 1, 10)
            squares[name] += (slope**2 - squares[name]) / min(step + 1, 100)
            value *= np.exp(-RATE * means[name] / np.sqrt(squares[name] + 1e-30))
    for name in free:
        print(name, descriptor.parameters[name].round(3).tolist())


if __name__ == "__main__":
    main()
