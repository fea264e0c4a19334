"""export_jax: sizes stay symbolic."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from ase import Atoms

import gradyn
from gradyn.export import ExportError, export_jax
from gradyn.export._compare import compare
from gradyn.export._contract import Contract
from gradyn.export._jax import _reference

OPTIONS = {"cutoff": 4.0, "elements": [6, 14]}
RANDOM = np.random.default_rng(0)
EMBEDDING, FILTER, MIX = (
    jnp.asarray(RANDOM.normal(size=shape) / 2, dtype=jnp.float32) for shape in ((15, 8), (6, 8), (8, 8))
)


def radial(vectors):
    r = jnp.linalg.norm(vectors, axis=-1, keepdims=True)
    return jnp.exp(-((r - jnp.linspace(1, 4, 6)) ** 2)) * (1 + jnp.cos(jnp.pi * r / 4)) @ FILTER


def message_passing(numbers, centers, neighbors, vectors):
    h = EMBEDDING[numbers]
    for _ in range(2):
        messages = jax.ops.segment_sum(h[neighbors] * radial(vectors), centers, num_segments=numbers.shape[0])
        h = h + jax.nn.silu(messages @ MIX)
    return jnp.tanh(h).sum(axis=-1)


def angles(numbers, centers, vectors, reverse, first, second):
    x, unit = radial(vectors), vectors / jnp.sqrt(jnp.sum(vectors**2, axis=1, keepdims=True))
    terms = jnp.einsum("tx,tx->t", unit[first], unit[second])[:, None] ** 2 * x[first] * x[second]
    x = jnp.zeros_like(x).at[first].add(terms).at[second].add(terms)
    atoms = jnp.zeros((numbers.shape[0], 8), x.dtype).at[centers].add(x * jnp.tanh(x[reverse]))
    return jnp.sum(jax.nn.softplus(atoms) * jnp.take(EMBEDDING, numbers, axis=0), axis=1)


def attention(numbers, centers, neighbors, vectors):
    atoms, x = numbers.shape[0], radial(vectors)
    h = jax.nn.standardize(jax.nn.one_hot(numbers, 15, dtype=x.dtype) @ EMBEDDING)
    scores = (h[centers] * h[neighbors] * x).sum(-1)
    weights = jnp.exp(scores - jax.ops.segment_max(scores, centers, atoms)[centers])
    weights = weights / jax.ops.segment_sum(weights, centers, atoms)[centers]
    arrows = jax.ops.segment_sum(weights[:, None, None] * x[:, :, None] * vectors[:, None], centers, atoms)
    features = jnp.concatenate([jax.vmap(lambda a: (a @ a.T).sum(0))(arrows), h - h.mean(0)], axis=1)
    return jax.nn.gelu(features).mean(1)


def inner_loops(numbers, centers, vectors):
    """What lies along fixed axes may be scanned, ranked and written to."""
    x = jax.lax.scan(lambda h, row: (jnp.tanh(h @ MIX + row), None), radial(vectors), EMBEDDING[:3])[
        0
    ] * radial(vectors)
    h = jax.ops.segment_sum(x.at[:, 2].multiply(2.0).at[:, 1].set(x[:, 0] ** 2), centers, numbers.shape[0])
    square = h[:, :4].reshape(-1, 2, 2)
    ranked = jax.lax.top_k(h + EMBEDDING[numbers], 2)[0].sum(1) + jnp.sort(h + EMBEDDING[numbers])[:, 0]
    return (
        ranked
        + jnp.diagonal(square, 0, 1, 2).prod(1)
        + jnp.cumsum(jnp.pad(h, ((0, 0), (1, 0))), 1)[:, ::2].sum(1)
    )


def test_the_text_is_a_potential_too(tmp_path):
    def charged(numbers, centers, neighbors, vectors, charge):
        energies = message_passing(numbers, centers, neighbors, vectors)
        return {"energies": energies * (1 + charge / numbers.shape[0]), "charges": energies - energies.mean()}

    text, graph = tmp_path / "model.mlir", tmp_path / "model.onnx"
    for path in (text, graph):
        export_jax(charged, path, **OPTIONS, description='A "quoted"\\ naïve\nmodel')
    assert "stablehlo.scatter" in text.read_text() and "test_jax.py" not in text.read_text()
    onnx.checker.check_model(graph, full_check=True)
    assert onnx.load(graph).doc_string == 'A "quoted"\\ naïve\nmodel'
    structure = np.array([6, 14, 6]), np.array([[0, 0, 0], [1.8, 0, 0], [0.2, 1.7, 0.3]])
    results = [gradyn.Evaluator(gradyn.Model(path)).evaluate(*structure, charge=1) for path in (text, graph)]
    assert results[0].energy == results[1].energy != 0
    np.testing.assert_array_equal(results[0].forces, results[1].forces)


def test_twenty_sizes_after_one_compile(tmp_path, monkeypatch):
    path = tmp_path / "model.onnx"
    export_jax(message_passing, path, **OPTIONS)
    assert b"test_jax.py" not in path.read_bytes()
    monkeypatch.setenv("GRADYN_CACHE", str(tmp_path / "cache"))
    evaluator = gradyn.Evaluator(gradyn.Model(path))
    assert not evaluator.model.from_cache
    monkeypatch.setenv("GRADYN_CC", "false")
    cached = sorted((tmp_path / "cache").rglob("*"))

    frames = []
    for count in range(1, 21):
        positions = 2.2 * np.indices((count, 1, 1)).reshape(3, -1).T + RANDOM.uniform(-0.4, 0.4, (count, 3))
        frames.append(Atoms(RANDOM.choice([6, 14], count), positions, cell=[2.2 * count, 3, 3.5], pbc=True))
    results = [vars(evaluator.evaluate(a.numbers, a.positions, a.cell.array, a.pbc)) for a in frames]
    reference = _reference(message_passing, Contract.of(message_passing, 4.0, [6, 14], None))
    report = compare([str(len(atoms)) for atoms in frames], results, list(map(reference, frames)), "float32")
    print(report)
    assert report.frames == 20 and not report.failures
    assert cached and sorted((tmp_path / "cache").rglob("*")) == cached


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize(
    ("function", "triplet_cutoff"),
    [(message_passing, None), (angles, 4), (attention, None), (inner_loops, None)],
)
def test_idioms(tmp_path, function, triplet_cutoff, precision):
    options = {**OPTIONS, "triplet_cutoff": triplet_cutoff, "precision": precision}
    report = export_jax(function, tmp_path / "model.onnx", **options)
    assert report.frames == 8 and not report.failures


def test_baked_in_size(tmp_path):
    def fixed(numbers, centers, vectors):
        return jax.ops.segment_sum(vectors[:, 0] ** 2, centers, num_segments=len(numbers))

    with pytest.raises(ExportError, match=r"(?s)test_jax.py:\d+: .*len\(numbers\)"):
        export_jax(fixed, tmp_path / "model.onnx", **OPTIONS)
    assert not list(tmp_path.iterdir())
