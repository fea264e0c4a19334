"""Plain functions and their derivatives, against the formulas."""

import multiprocessing
import pickle

import numpy as np
import potential
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradyn
from gradyn import ArgumentError

GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
layer (float[rows, 3] x, float[3, 2] w, float scale) => (float[rows, 2] y, bool[rows, 2] positive)
<float zero = {0}>
{
    product = MatMul(x, w)
    bent = Tanh(product)
    y = Mul(bent, scale)
    positive = Greater(product, zero)
}
"""
INTEGERS = """
<ir_version: 8, opset_import: ["" : 17]>
pick (int32[rows] counts, bool[rows] keep) => (int32[rows] picked)
{
    doubled = Add(counts, counts)
    picked = Where(keep, counts, doubled)
}
"""
RANDOM = np.random.default_rng(0)
X, W = RANDOM.normal(size=(5, 3)), RANDOM.normal(size=(3, 2))
INPUTS = {"x": X, "w": W, "scale": 1.5}
Y, SLOPES = 1.5 * np.tanh(X @ W), 1.5 / np.cosh(X @ W) ** 2


@pytest.fixture(scope="module")
def layer():
    return gradyn.Function(potential.onnx_bytes(GRAPH), precision="float64", threads=2)


def test_it_describes_itself(layer):
    assert [(name, item.shape) for name, item in layer.inputs.items()] == [
        ("x", (None, 3)),
        ("w", (3, 2)),
        ("scale", ()),
    ]
    assert (layer.outputs["y"].dtype, layer.outputs["positive"].dtype) == (np.float32, np.bool_)


def test_one_compile_serves_every_size_and_layout(layer):
    outputs = layer(INPUTS)
    assert_allclose(outputs["y"], Y, rtol=1e-13)
    assert_array_equal(outputs["positive"], X @ W > 0)
    compiles = layer.compiles
    for x in (X[:0], X[::-2], np.asfortranarray(X), X.astype(">f8"), X.astype(np.float32), [[1, 2, 3]]):
        assert_allclose(layer({**INPUTS, "x": x})["y"], 1.5 * np.tanh(x @ W), rtol=1e-13)
    assert layer.compiles == compiles
    assert list(layer(INPUTS, of="positive")) == ["positive"]


def test_derivatives(layer):
    tangent, cotangent = RANDOM.normal(size=X.shape), RANDOM.normal(size=Y.shape)
    assert_allclose(layer.jvp(INPUTS, tangents={"x": tangent})["y"], SLOPES * (tangent @ W), rtol=1e-12)
    gradients = layer.vjp(INPUTS, cotangents={"y": cotangent})
    assert_allclose(gradients["x"], (cotangent * SLOPES) @ W.T, rtol=1e-12)
    assert_allclose(gradients["w"], X.T @ (cotangent * SLOPES), rtol=1e-12)
    assert_allclose(gradients["scale"], (cotangent * Y).sum() / 1.5, rtol=1e-12)
    assert list(layer.vjp(INPUTS, {"y": cotangent}, wrt=["w"])) == ["w"]
    expected = np.einsum("rc,ri,cd->rcid", SLOPES, X, np.eye(2)).reshape(10, 6)
    for mode in ("forward", "reverse"):
        assert_allclose(layer.jacobian(INPUTS, of="y", wrt="w", mode=mode), expected, rtol=1e-12)


def test_hessian_products(layer):
    tangent, cotangent = RANDOM.normal(size=W.shape), RANDOM.normal(size=Y.shape)
    products = layer.hvp(INPUTS, cotangents={"y": cotangent}, tangents={"w": tangent})
    assert list(products) == ["w"]
    assert_allclose(products["w"], X.T @ (-2 * cotangent * Y / 1.5 * SLOPES * (X @ tangent)), rtol=1e-12)


def test_initializers():
    stored = GRAPH.replace(", float scale", "").replace("<float zero", "<float scale = {1.5}, float zero")
    function = gradyn.Function(potential.onnx_bytes(stored), precision="float64")
    assert {name: item.shape for name, item in function.initializers.items()} == {"scale": (), "zero": ()}
    function.initializer("scale")[...] = 0
    assert_array_equal(function.initializer("scale"), np.float32(1.5), strict=True)
    inputs = {"x": X, "w": W}
    assert_allclose(function(inputs | {"scale": 3})["y"], 2 * Y, rtol=1e-13)
    assert_allclose(function.vjp(inputs, {"y": Y}, wrt="scale")["scale"], (Y**2).sum() / 1.5, rtol=1e-12)
    assert list(function.vjp(inputs, {"y": Y})) == ["x", "w"]
    assert list(function.vjp(inputs | {"scale": 3}, {"y": Y})) == ["x", "w", "scale"]


def test_constants_are_copied_and_survive_a_pickle():
    w = W.copy()
    bound = gradyn.Function(potential.onnx_bytes(GRAPH), constants={"w": w, "scale": 1.5})
    w[:] = 0
    for function in (bound, pickle.loads(pickle.dumps(bound))):
        assert list(function.inputs) == ["x"]
        y = function({"x": X})["y"]
        assert y.dtype == np.float32
        assert_allclose(y, Y, rtol=0, atol=1e-6)


def test_external_data(tmp_path):
    data = potential.save_with_external_data(GRAPH, tmp_path / "split.onnx")
    assert_array_equal(gradyn.Function(tmp_path / "split.onnx")(INPUTS)["positive"], X @ W > 0)
    data.unlink()
    with pytest.raises(gradyn.Error, match=data.name):
        gradyn.Function(tmp_path / "split.onnx")


def test_integers_and_booleans_are_never_rounded():
    pick = gradyn.Function(potential.onnx_bytes(INTEGERS))
    picked = pick({"counts": [3, 4], "keep": [True, False]})["picked"]
    assert (picked.dtype, picked.tolist()) == (np.int32, [3, 8])
    for counts, keep, error in [
        ([2**31], [True], ArgumentError),
        ([1.5], [True], TypeError),
        ([1], [2], TypeError),
    ]:
        with pytest.raises(error):
            pick({"counts": counts, "keep": keep})


def test_wrong_calls_raise(layer):
    for call, error, words in [
        (lambda: layer({"x": X, "w": W}), ArgumentError, "scale"),
        (lambda: layer({**INPUTS, "bias": X}), ArgumentError, "bias"),
        (lambda: layer({**INPUTS, "x\0": X}), ArgumentError, "NUL"),
        (lambda: layer({**INPUTS, "x": X.T}), ArgumentError, "x"),
        (lambda: layer({**INPUTS, "x": X + 0j}), TypeError, "x must hold real numbers"),
        (lambda: layer({**INPUTS, "x": np.zeros([1] * 13)}), ArgumentError, "13 axes"),
        (lambda: layer([X, W, 1.5]), TypeError, "inputs must map names to arrays"),
        (lambda: layer(INPUTS, of="z"), ArgumentError, "z"),
        (lambda: layer.jvp(INPUTS, {"x": X[:4]}), ArgumentError, "x"),
        (lambda: layer.vjp(INPUTS, {"y": X}), ArgumentError, "y"),
        (lambda: layer.vjp(INPUTS, {"y": Y}, wrt="bias"), ArgumentError, "bias"),
        (lambda: layer.jacobian(INPUTS, "positive", "x"), ArgumentError, "positive"),
        (lambda: layer.jacobian(INPUTS, "y", "x", mode="sideways"), ArgumentError, "sideways"),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert_allclose(layer(INPUTS)["y"], Y, rtol=1e-13)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork_and_after_closing(layer):
    def child():
        assert_allclose(layer(INPUTS)["y"], Y, rtol=1e-13)
        layer.close()
        with pytest.raises(ArgumentError, match="the Function is closed"):
            layer(INPUTS)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0
