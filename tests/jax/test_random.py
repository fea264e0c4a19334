"""Seeded random programs over arrays of up to three axes, against JAX.

GRADYN_TEST_SEEDS is a count, or two bounds.
"""

import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_jax import TOLERANCES, compare, load
from jax import lax

SEEDS = range(*map(int, os.environ.get("GRADYN_TEST_SEEDS", "6").split()))
DEVICE = os.environ.get("GRADYN_TEST_DEVICE", "cpu")
WIDTHS = [1, 2, 3, 5, 8, 12, 17, 24, 40]


class Program:
    """Its arrays have axes of the sizes n, m or a fixed width, whose labels it keeps.

    Each step reads earlier arrays.
    """

    def __init__(self, seed, x, y, index):
        self.random, self.index = random.Random(seed), index
        self.extents = {"n": x.shape[0], "m": y.shape[0]}
        self.arrays = [(x, ("n", x.shape[1])), (y, ("m", y.shape[1]))]

    def extent(self, label):
        return self.extents.get(label, label)

    def any(self, most=3):
        """One of the later arrays, and one of its axes."""
        fitting = [each for each in self.arrays if 0 < len(each[1]) <= most]
        array, labels = self.random.choice(fitting[-5:] if self.random.random() < 0.7 else fitting)
        return array, labels, self.random.randrange(len(labels))

    def weights(self, *shape):
        numbers = np.random.default_rng(self.random.getrandbits(32)).normal(size=shape)
        return jnp.asarray(numbers * (np.abs(numbers) > self.random.choice([0, 1])), self.arrays[0][0].dtype)

    def like(self, labels):
        """Another array, summed and repeated until it has these axes."""
        other, own, _ = self.any()
        own, axes = list(own), []
        for label in labels:
            axes.append(own.index(label) if label in own else None)
            if label in own:
                own[axes[-1]] = None
        kept = [axis for axis in axes if axis is not None]
        other = jnp.mean(other, [axis for axis in range(other.ndim) if axis not in kept]).transpose(
            np.argsort(np.argsort(kept))
        )
        return lax.broadcast_in_dim(
            other,
            [self.extent(label) for label in labels],
            [place for place, axis in enumerate(axes) if axis is not None],
        )

    def elementwise(self):
        x, labels, _ = self.any()
        y = self.like(labels)
        return self.random.choice(
            [
                lambda: x * y + x,
                lambda: jnp.sin(x - y),
                lambda: jnp.where(x > 0.123, jnp.tanh(y), x),
                lambda: x / (1 + y * y),
            ]
        )(), labels

    def outer(self):
        x, labels, axis = self.any(2)
        wider = (*labels[:axis], self.random.choice(["n", "m", *WIDTHS]), *labels[axis:])
        return jnp.cos(jnp.expand_dims(x, axis) + self.like(wider)), wider

    def reduce(self):
        x, labels, axis = self.any()
        return self.random.choice([jnp.mean, jnp.mean, jax.nn.logsumexp])(x, axis), labels[:axis] + labels[
            axis + 1 :
        ]

    def transpose(self):
        x, labels, _ = self.any()
        order = self.random.sample(range(len(labels)), len(labels))
        return x.transpose(order), tuple(labels[axis] for axis in order)

    def product(self):
        x, labels, axis = self.any()
        new = self.random.choice(["n", "m", *WIDTHS, *WIDTHS])
        is_fixed = isinstance(new, int) and isinstance(labels[axis], int)
        right = self.weights(labels[axis], new) if is_fixed else jnp.sin(self.like((labels[axis], new)))
        return jnp.tanh(jnp.tensordot(x, right, (axis, 0)) / x.shape[axis]), (
            *labels[:axis],
            *labels[axis + 1 :],
            new,
        )

    def shift(self):
        x, labels, axis = self.any()
        if labels[axis] == 1:
            return x, labels
        head, tail = lax.slice_in_dim(x, 0, 1, axis=axis), lax.slice_in_dim(x, 1, None, axis=axis)
        padded = jnp.pad(tail, [(int(other == axis), 0) for other in range(x.ndim)])
        running = jnp.cumsum(x, axis) / x.shape[axis]
        return self.random.choice(
            [jnp.concatenate([tail, jnp.sin(head)], axis), padded, jnp.flip(x, axis), running]
        ) + x, labels

    def regroup(self):
        x, labels, _ = self.any()
        return jnp.sin(x.reshape(-1)[::-1]).reshape(x.shape[::-1]), labels[::-1]

    def indexed(self):
        x, labels, axis = self.any()
        rows = jnp.take(x, self.index, axis, mode="clip")
        if self.random.random() < 0.5:
            return rows, (*labels[:axis], "m", *labels[axis + 1 :])
        return x.at[(slice(None),) * axis + (self.index[::-1],)].add(jnp.sin(rows) / 4), labels

    def scan(self):
        x, labels, axis = self.any()
        first, other = (
            self.like(labels[:axis] + labels[axis + 1 :]),
            self.like(labels[:axis] + labels[axis + 1 :]),
        )
        way = self.random.randrange(3)

        def step(states, row):
            a, b = states
            return [
                (b, jnp.sin(a + row)),
                (jnp.flip(a) * 0.5 + row, jnp.tanh(a * other)),
                (a, jnp.cos(b * row)),
            ][way], a * b

        states, rows = lax.scan(
            step, (first, other), jnp.moveaxis(x, axis, 0), reverse=self.random.random() < 0.5
        )
        return jnp.moveaxis(rows + states[1], 0, axis), labels

    def results(self):
        steps = [self.elementwise] * 3 + [self.outer, self.reduce, self.transpose, self.product] * 2
        for _ in range(14):
            self.arrays.append(
                self.random.choice([*steps, self.shift, self.shift, self.regroup, self.indexed, self.scan])()
            )
        return [array for array, _ in self.arrays[-3:]]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed):
    precision, chance = ("float64", "float32")[seed % 3 == 2], np.random.default_rng(seed)
    widths, modes = chance.choice(WIDTHS, 2), ("vjp", ("jvp", "hvp")[seed % 2])

    def function(x, y, index):
        return Program(seed, x, y, index).results()

    def arguments(n, m):
        x, y = (chance.normal(size=shape).astype(precision) for shape in ((n, widths[0]), (m, widths[1])))
        return x, y, chance.integers(0, n + 2, m, np.int32)

    shapes = f"n + 1, {widths[0]}", f"m + 1, {widths[1]}", "m + 1"
    with (
        jax.enable_x64(precision == "float64"),
        load(function, shapes, arguments(3, 4), precision=precision, device=DEVICE, threads=2) as ours,
    ):
        compare(ours, function, arguments(*chance.integers(2, 36, 2)), modes, TOLERANCES[precision])
