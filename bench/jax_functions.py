"""Five ordinary JAX functions of any size, for bench/functions.py and tests/jax.

None was written with gradyn in mind.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import e3nn_jax as e3nn
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax

PAIRS_OF_A_NODE = 12


@dataclass(frozen=True)
class Example:
    """`shapes` are those that `jax.export` takes, and `arguments` makes some of a size. The first is real."""

    function: Callable[..., Any]
    shapes: tuple[str, ...]
    arguments: Callable[[int], tuple[Any, ...]]

    def exported(self) -> Any:
        scope = export.SymbolicScope()
        types = [
            jax.ShapeDtypeStruct(export.symbolic_shape(shape, scope=scope), argument.dtype)
            for shape, argument in zip(self.shapes, self.arguments(3), strict=True)
        ]
        return export.export(jax.jit(self.function))(*types)


def _normal(seed: int, *shape: int) -> Any:
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def _lattice(atoms: int) -> tuple[Any, Any]:
    side = int(np.ceil(atoms ** (1 / 3))) + 1
    sites = np.indices((side, side, side)).reshape(3, -1).T[:atoms]
    return (1.2 * sites + 0.04 * _normal(atoms, atoms, 3)).astype(np.float32), np.asarray(
        1.2 * side + 0.3, np.float32
    )


def _graph(nodes: int, width: int) -> tuple[Any, Any, Any]:
    random = np.random.default_rng(nodes)
    receivers = np.repeat(np.arange(nodes, dtype=np.int32), PAIRS_OF_A_NODE)
    return _normal(nodes, nodes, width), random.integers(0, nodes, len(receivers), np.int32), receivers


def lennard_jones() -> Example:
    def energy(positions: Any, box: Any) -> Any:
        def pair(one: Any, other: Any, same: Any) -> Any:
            vector = jnp.mod(one - other + box / 2, box) - box / 2
            sixth = 1 / jnp.where(same, 1.0, vector @ vector) ** 3
            return jnp.where(same, 0.0, 4 * (sixth**2 - sixth))

        diagonal = jnp.eye(positions.shape[0], dtype=bool)
        return jax.vmap(jax.vmap(pair, (None, 0, 0)), (0, None, 0))(positions, positions, diagonal).sum() / 2

    return Example(energy, ("n, 3", ""), _lattice)


class _GraphNetwork(nn.Module):
    @nn.compact  # type: ignore[untyped-decorator]
    def __call__(self, nodes: Any, senders: Any, receivers: Any) -> Any:
        h = nn.Dense(64)(nodes)
        for _ in range(3):
            messages = nn.Dense(64)(
                nn.silu(nn.Dense(64)(jnp.concatenate([h[senders], h[receivers]], axis=-1)))
            )
            h = nn.LayerNorm()(
                h + nn.gelu(nn.Dense(64)(jax.ops.segment_sum(messages, receivers, h.shape[0])))
            )
        return nn.Dense(1)(h)


def graph_network() -> Example:
    network = _GraphNetwork()
    weights = jax.jit(network.init)(jax.random.key(0), *_graph(3, 8))
    return Example(
        lambda *given: network.apply(weights, *given), ("n, 8", "e", "e"), lambda size: _graph(size, 8)
    )


class _EquivariantNetwork(nn.Module):
    @nn.compact  # type: ignore[untyped-decorator]
    def __call__(self, positions: Any, senders: Any, receivers: Any) -> Any:
        vectors = e3nn.IrrepsArray("1o", positions[receivers] - positions[senders] + 0.1)
        harmonics = e3nn.spherical_harmonics([0, 1, 2], vectors, normalize=True)
        basis = jnp.exp(-((e3nn.norm(vectors).array - jnp.linspace(0, 4, 8)) ** 2))
        h = e3nn.IrrepsArray("16x0e", jnp.ones((positions.shape[0], 16)))
        for _ in range(2):
            messages = e3nn.tensor_product(h[senders], harmonics, filter_ir_out=["0e", "1o", "2e"])
            messages = messages * e3nn.flax.MultiLayerPerceptron(
                [32, messages.irreps.num_irreps], jax.nn.silu, output_activation=False
            )(basis)
            summed = (
                e3nn.scatter_sum(messages, dst=receivers, output_size=positions.shape[0])
                / PAIRS_OF_A_NODE**0.5
            )
            h = e3nn.gate(e3nn.flax.Linear("48x0e + 16x1o + 16x2e")(summed))
        return e3nn.flax.Linear("0e")(h).array


def equivariant_network() -> Example:
    network = _EquivariantNetwork()
    weights = jax.jit(network.init)(jax.random.key(0), *_graph(3, 3))
    return Example(
        lambda *given: network.apply(weights, *given), ("n, 3", "e", "e"), lambda size: _graph(size, 3)
    )


def scan() -> Example:
    feed, recur = _normal(1, 8, 32) / 3, _normal(2, 32, 32) / 8

    def outputs(sequence: Any) -> Any:
        def step(state: Any, entry: Any) -> tuple[Any, Any]:
            state = jnp.tanh(entry @ feed + state @ recur)
            return state, jnp.sum(state**2)

        return lax.scan(step, jnp.zeros(32), sequence)[1]

    return Example(outputs, ("t, 8",), lambda size: (_normal(size, size, 8),))


def while_loop() -> Example:
    def roots(numbers: Any) -> Any:
        """Newton's method for x + x³ = numbers."""

        def misfit(x: Any) -> Any:
            return x + x**3 - numbers

        return lax.while_loop(
            lambda x: jnp.max(jnp.abs(misfit(x))) > 1e-5, lambda x: x - misfit(x) / (1 + 3 * x**2), numbers
        )

    return Example(roots, ("n",), lambda size: (_normal(size, size),))


EXAMPLES = {
    each.__name__: each for each in (lennard_jones, graph_network, equivariant_network, scan, while_loop)
}
