"""Plain functions: new values of initializers, derivatives by them, and Hessian-vector products."""

import numpy as np
import onnx
import pytest
from graphs import function, model, normal
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator

import gradyn

everywhere = pytest.mark.parametrize(
    ("device", "precision"),
    [(device, real) for device in ("cpu", "opencl") for real in ("float32", "float64")],
)
TOLERANCES = {"float32": 2e-5, "float64": 1e-12}

LAYER = "(double[n, 3] x) => (double[n, 5] y) { p = MatMul(x, w)  s = Add(p, b)  y = Tanh(s) }"
STORED = {"w": normal(3, 5), "b": normal(5)}


def like(arrays, seed):
    random = np.random.default_rng(seed)
    return {name: random.normal(size=np.shape(array)) for name, array in arrays.items()}


def layer_pullback(x, w, weights):
    return {"x": weights @ w.T, "w": x.T @ weights, "b": weights.sum(0)}


@everywhere
def test_a_layer_against_its_closed_forms(device, precision):
    compiled = function(model(LAYER, **STORED), device=device, precision=precision)

    def close(found, expected):
        for name, value in expected.items():
            assert_allclose(found[name], value, 0, TOLERANCES[precision] * np.abs(value).max())

    for inputs in ({"x": normal(70, 3)}, {"x": normal(4, 3)} | like(STORED, 1)):
        values = STORED | inputs
        x, w, along = values["x"], values["w"], like(values, 2)
        y = np.tanh(x @ w + values["b"])
        u, slope, shift = np.cos(y), 1 - y**2, along["x"] @ w + x @ along["w"] + along["b"]
        close(compiled(inputs), {"y": y})
        close(compiled.jvp(inputs, along), {"y": slope * shift})
        close(compiled.vjp(inputs, {"y": u}, wrt=values), layer_pullback(x, w, u * slope))
        products = layer_pullback(x, w, -2 * u * y * slope * shift)
        products["x"] += (u * slope) @ along["w"].T
        products["w"] += along["x"].T @ (u * slope)
        close(compiled.hvp(inputs, {"y": u}, along), products)
    expected = np.einsum("rc,ri,cd->rcid", slope, x, np.eye(5)).reshape(20, 15)
    for mode in ("forward", "reverse"):
        close({mode: compiled.jacobian(inputs, "y", "w", mode)}, {mode: expected})


def differences(call, values, along):
    ahead, behind = (
        call(values | {name: values[name] + step * along[name] for name in along}) for step in (1e-5, -1e-5)
    )
    return {name: (ahead[name] - behind[name]) / 2e-5 for name in ahead}


GRAPHS = {
    "messages": (
        """(double[n, 4] x, int64[e] to, int64[e] from) => (double[n, 3] y, double total) {
            p = Gemm<transB = 1>(x, w, b)  h = Sin(p)  next = Add(from, one)  sent = Gather(h, next)
            places = Unsqueeze(to, last)  sum = ScatterND<reduction = "add">(h, places, sent)
            y = Softmax(sum)  z = Mul(sum, scale)  total = ReduceL2<keepdims = 0>(z) }""",
        {"w": normal(3, 4), "b": np.zeros(3), "scale": 1.0, "one": 1, "last": [1]},
        {"x": normal(5, 4), "to": np.array([0, 4, 4, 2]), "from": np.array([-1, 0, 3, 3])},
    ),
    "convolution": (
        """(double[16, 1, 3, 3] x) => (double[16, 2, 2, 2] y) { c = Conv(x, kernel, b)  y = Sigmoid(c) }""",
        {"kernel": normal(2, 1, 2, 2), "b": normal(2)},
        {"x": normal(16, 1, 3, 3)},
    ),
    "embedding": (
        """(int64[n] tokens) => (double[n, 3] y, double[4, 3] table) {
            e = Gather(table, tokens)  s = Exp(e)  y = Pow(s, power) }""",
        {"table": normal(4, 3), "power": 2.0, "unused": normal(2)},
        {"tokens": np.array([3, 0, 3, -2])},
    ),
    "branches": (
        """(double[n, 2] x, bool flag) => (double[n, 2] y) {
            y = If(flag) <then_branch = a () => (double[n, 2] t) { p = Mul(x, w)  t = Cos(p) },
                          else_branch = b () => (double[n, 2] t) { t = Add(x, w) }> }""",
        {"w": normal(2)},
        {"x": normal(3, 2), "flag": np.array(True)},
    ),
}


@pytest.mark.parametrize(("name", "device"), [*((name, "cpu") for name in GRAPHS), ("messages", "opencl")])
def test_against_finite_differences(name, device):
    text, stored, inputs = GRAPHS[name]
    compiled = function(model(text, **stored), device=device)
    weights = {name: compiled.initializer(name) for name in compiled.initializers}
    changed = {name: weights[name] + shift / 4 for name, shift in like(weights, 3).items()}
    expected = ReferenceEvaluator(model(text, **stored | changed)).run(None, inputs)
    outputs = compiled(inputs | changed)
    for found, value in zip(outputs.values(), expected, strict=True):
        assert_allclose(found, value, 1e-12, 1e-12)
    # The derivatives are given no values of the weights, and so must use the stored ones.
    values, cotangents = inputs | weights, like(outputs, 4)
    along = like({name: value for name, value in values.items() if value.dtype.kind == "f"}, 5)
    slopes, gradients = differences(compiled, values, along), compiled.vjp(inputs, cotangents, along)
    assert_allclose(
        sum(np.sum(gradients[name] * along[name]) for name in along),
        sum(np.sum(slopes[name] * cotangents[name]) for name in slopes),
        1e-7,
    )
    bends = differences(lambda moved: compiled.vjp(moved, cotangents), values, along)
    for found, numerical in [
        (compiled.jvp(inputs, along), slopes),
        (compiled.hvp(inputs, cotangents, along), bends),
    ]:
        assert set(found) == set(numerical)
        for name in found:
            assert_allclose(found[name], numerical[name], 1e-6, 1e-7)


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_gradient_descent_compiles_twice(device, tmp_path):
    graph = model(
        """(float[n, 2] x, float[n, 1] target) => (float loss) {
            p = Gemm(x, w1, b1)  h = Tanh(p)  y = Gemm(h, w2, b2)
            miss = Sub(y, target)  square = Mul(miss, miss)  loss = ReduceMean<keepdims = 0>(square) }""",
        w1=np.float32(normal(2, 8)),
        b1=np.zeros(8, np.float32),
        w2=np.float32(normal(8, 1) / 4),
        b2=np.zeros(1, np.float32),
    )
    compiled = function(graph, device=device, precision="float32", cache=tmp_path)
    weights = {name: compiled.initializer(name) for name in compiled.initializers}
    x = normal(200, 2)
    data = {"x": x, "target": np.sin(x[:, :1]) - x[:, 1:] / 2}
    first = compiled(data | weights)["loss"]
    for step in range(100):
        batch = {name: rows[step:] for name, rows in data.items()}
        for name, gradient in compiled.vjp(batch | weights, {"loss": 1}, wrt=weights).items():
            weights[name] -= 0.1 * gradient
    assert compiled(data | weights)["loss"] < first / 20
    assert compiled.compiles == 2
    assert_allclose(compiled(data)["loss"], first, 1e-5)


def test_each_set_of_initializers_has_its_own_cache_entry(tmp_path):
    graph = model("(double[n] x) => (double[n] y) { p = Mul(x, a)  y = Add(p, b) }", a=2.0, b=3.0)
    for compiles in (4, 0):
        compiled = function(graph, cache=tmp_path)
        for new, y in [({"a": 5}, 8), ({"b": 5}, 7), ({}, 5), ({"a": 0, "b": 1}, 1), ({"a": 7}, 10)]:
            assert compiled({"x": [1.0]} | new)["y"] == y
        assert compiled.compiles == compiles


def test_mixed_and_vanishing_second_derivatives():
    compiled = function(model("(double[n, 3] x) => (double[n, 5] y) { y = MatMul(x, w) }", w=STORED["w"]))
    inputs, u, v = {"x": normal(4, 3)}, normal(4, 5), normal(3, 5)
    products = compiled.hvp(inputs, {"y": u}, {"w": v}, wrt=["x", "w"])
    assert_allclose(products["x"], u @ v.T, 1e-12)
    assert_array_equal(products["w"], np.zeros((3, 5)))
    for cotangents, tangents in [({}, {"w": v}), ({"y": u}, {})]:
        assert_array_equal(compiled.hvp(inputs, cotangents, tangents, "x")["x"], np.zeros((4, 3)))
    empty = compiled.hvp({"x": normal(0, 3)}, {"y": normal(0, 5)}, {"x": normal(0, 3)}, "w")
    assert_array_equal(empty["w"], np.zeros((3, 5)))


def test_the_branch_not_taken_adds_nothing_to_a_hessian():
    graph = model(
        "(double[n] x) => (double[n] y) { c = Less(zero, x)  r = Log(x)  y = Where(c, r, x) }", zero=0.0
    )
    ones = np.ones(4)
    assert_array_equal(
        function(graph).hvp({"x": [2, 0, -1, 1]}, {"y": ones}, {"x": ones})["x"], [-0.25, 0, 0, -1]
    )


def test_an_initializer_that_is_declared_as_an_input_too():
    graph = model("(double[n] x, double a) => (double[n] y) { y = Mul(x, a) }", a=2.0)
    compiled, inputs = function(graph), {"x": [1.0, 2]}
    assert (list(compiled.inputs), list(compiled.initializers)) == (["x"], ["a"])
    assert_array_equal(compiled(inputs | {"a": 3})["y"], [3, 6])
    assert compiled.vjp(inputs, {"y": [1, 1]}, "a")["a"] == 3
    bound = function(graph, constants={"a": 4.0})
    assert not bound.initializers
    with pytest.raises(gradyn.ArgumentError, match="'a' is not among .* bound as a constant"):
        bound.vjp(inputs, {"y": [1, 1]}, "a")


def test_an_initializer_as_long_as_a_fixed_batch():
    """Zeros suit any rows while they are constant, so the batch is a loop until the initializer is named."""
    compiled = function(
        model("(double[20, 2] x) => (double[20, 2] y) { y = Add(x, b) }", b=np.zeros((20, 2)))
    )
    x = normal(20, 2)
    assert_array_equal(compiled({"x": x})["y"], x)
    assert_array_equal(compiled({"x": x, "b": x[::-1]})["y"], x + x[::-1])


def test_a_graph_that_is_compiled_for_its_sizes():
    graph = model(
        """(double[n, 3] x) => (double[n, n] y) {
            t = Transpose(x) r = Shrink<lambd = 0.0>(x) s = Mul(r, w) y = MatMul(s, t) }""",
        w=normal(3),
    )
    compiled = function(graph)
    for x in (normal(2, 3), normal(3, 3)):
        with pytest.warns(match="other sizes may need another compile"):
            gradient = compiled.vjp({"x": x}, {"y": np.eye(len(x))}, "w")["w"]
        assert_allclose(gradient, (x**2).sum(0), 1e-12)


def test_refusals_name_the_initializer():
    graph = model(
        """(double[n, 4] x) => (double[n, 2, 2] y) {
            ramp = Range(start, end, step)  s = Mul(x, ramp)  t = Mul(s, w)  u = Add(t, b)
            y = Reshape(u, shape) }""",
        w=normal(4),
        start=0.0,
        end=4.0,
        step=1.0,
        b=1.0,
        shape=[-1, 2, 2],
        half=np.float16([1]),
    )
    graph.graph.initializer.append(onnx.TensorProto(name="short", data_type=1, dims=[3], float_data=[1]))
    compiled, x, u = function(graph), {"x": normal(3, 4)}, {"y": normal(3, 2, 2)}
    assert list(compiled.initializers) == ["w", "start", "end", "step", "b", "short"]
    for call, words in [
        (lambda: compiled(x | {"end": 4.0}), "'end' must stay a constant.*Range"),
        (lambda: compiled.vjp(x, u, ["w", "step", "b"]), "'step' must stay a constant.*Range"),
        (lambda: compiled(x | {"shape": [-1, 2, 2]}), r"'shape' holds integers \(int64\)"),
        (lambda: compiled.vjp(x, u, "shape"), "'shape' holds integers"),
        (lambda: compiled.jacobian(x, "y", "shape"), "'shape' holds integers"),
        (lambda: compiled.initializer("half"), "'half' is not a tensor of float32 or float64"),
        (lambda: compiled(x | {"W": normal(4)}), "'W' is not among the function's inputs or initializers"),
        (lambda: compiled.hvp(x, u, {"w": normal(4)}, "W"), "'W' is not among"),
        (lambda: compiled.initializer("x"), "'x' is not among the function's initializers"),
        (
            lambda: compiled(x | {"w": normal(5)}),
            r"initializer 'w' has the shape \[5\], but the graph takes \[4\]",
        ),
        (lambda: compiled.jvp(x, {"w": normal(5)}), r"tangent 'w' must have the shape \[4\]"),
    ]:
        with pytest.raises(gradyn.ArgumentError, match=words):
            call()
    with pytest.raises(gradyn.ModelError, match=r"'short' has the shape \[3\] but 1 numbers"):
        compiled.initializer("short")
    assert_allclose(compiled.vjp(x, u, "b")["b"], u["y"].sum())
