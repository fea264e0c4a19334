"""Plain functions against ONNX's reference evaluator: sizes, indices, integers, control flow, derivatives."""

import warnings

import numpy as np
import onnx
import pytest
from graphs import function, model, normal
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator

import gradyn

pytestmark = pytest.mark.filterwarnings("ignore:.*other sizes may need")


def check_values(graph, compiled, inputs):
    found = compiled(inputs)
    for name, value in zip(found, ReferenceEvaluator(graph).run(list(found), inputs), strict=True):
        assert found[name].shape == value.shape
        assert_allclose(found[name], value, 1e-12, 1e-12)


def check(graph, compiled, inputs):
    """Values, and the jvp and vjp of y."""
    check_values(graph, compiled, inputs)
    tangents = {
        name: np.cos(normal(*value.shape)) for name, value in inputs.items() if value.dtype.kind == "f"
    }
    ahead, behind = (
        compiled(inputs | {name: inputs[name] + step * tangents[name] for name in tangents})["y"]
        for step in (1e-6, -1e-6)
    )
    slope = compiled.jvp(inputs, tangents, of="y")["y"]
    assert_allclose(slope, (ahead - behind) / 2e-6, 1e-6, 1e-7)
    gradients = compiled.vjp(inputs, {"y": np.sin(slope)})
    assert_allclose(
        sum(np.sum(gradients[name] * tangents[name]) for name in tangents), np.sum(slope * np.sin(slope))
    )


MESSAGES = model(
    """(double[n, 4] x, double[4, 8] w, int64[2, e] edges) => (double[n, 8] y, double total) {
        h0 = MatMul(x, w)  h = Tanh(h0)  to = Gather(edges, zero)  from = Gather(edges, one)
        sent = Gather(h, from)  places = Unsqueeze(to, last)
        y = ScatterND<reduction = "add">(h, places, sent)  total = ReduceSum<keepdims = 0>(y) }""",
    zero=0,
    one=1,
    last=[1],
)


def messages(nodes, edges):
    places = np.random.default_rng(0).integers(-nodes, nodes, (2, edges))
    return {"x": normal(nodes, 4), "w": normal(4, 8), "edges": places}


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_one_compile_serves_every_size(device, tmp_path):
    compiled = function(MESSAGES, device=device, cache=tmp_path)
    assert compiled.outputs["y"].shape == (None, 8)
    for nodes, edges in [(5, 9), (1, 0), (0, 0), (150, 700)]:
        check(MESSAGES, compiled, messages(nodes, edges))
    assert compiled.compiles == 3
    again = function(MESSAGES, device=device, cache=tmp_path)
    check(MESSAGES, again, messages(7, 20))
    assert again.compiles == 0


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_jacobians(device):
    compiled, inputs = function(MESSAGES, device=device), messages(6, 11)
    forward, reverse = (compiled.jacobian(inputs, "y", "x", mode) for mode in ("forward", "reverse"))
    assert_allclose(forward, reverse, 1e-12, 1e-13)
    tangent = normal(6, 4)
    assert_allclose(forward @ tangent.ravel(), compiled.jvp(inputs, {"x": tangent}, "y")["y"].ravel(), 1e-10)


def test_a_jacobian_of_many_chunks():
    x = normal(2100)
    found = function("(double[n] x) => (double[n] y) { y = Sin(x) }").jacobian({"x": x}, "y", "x")
    assert_allclose(found, np.diag(np.cos(x)), 1e-12)


def test_constants_are_part_of_the_key():
    graph = """(double[n, 6] x, int64[3] shape, double factor) => (double y) {
        r = Reshape(x, shape)  y = Mul(r, factor) }"""
    x = normal(5, 6)
    for shape, factor in [([-1, 2, 3], 2.0), ([-1, 3, 2], 3.0)]:
        compiled = function(graph, constants={"shape": np.array(shape, np.int32), "factor": factor})
        assert list(compiled.inputs) == ["x"]
        assert_array_equal(compiled({"x": x})["y"], factor * x.reshape(shape))
    with pytest.raises(gradyn.ModelError, match="bind the inputs"):
        function(graph)
    with pytest.raises(gradyn.ArgumentError, match="no input of the graph"):
        function(graph, constants={"other": 1})


@pytest.mark.parametrize(
    ("body", "ports", "shapes", "compiles"),
    [
        ("t = Transpose(x) p = MatMul(x, t) y = Det(p)", "double[n, 3] x", [(2, 3), (3, 3), (2, 3)], 2),
        ("y = Hardmax(x)", "double[n, m] x", [(2, 3), (5, 3), (5, 4)], 2),
        ("s = Shrink(x) y = Mul(s, z)", "double[?, 2] x, double[?, 2] z", [(2, 2), (5, 2)], 1),
        ("y = Sin(x)", "double[] x", [(2,), (5,), (3, 2)], 2),
    ],
)
def test_sizes_that_are_neither_rows_nor_arrays(body, ports, shapes, compiles, tmp_path):
    graph = model(f"({ports}) => (double[] y) {{ {body} }}")
    compiled = function(graph, cache=tmp_path)
    with pytest.warns(match="other sizes may need another compile"):
        for shape in shapes:
            check_values(graph, compiled, dict.fromkeys(compiled.inputs, normal(*shape)))
    assert compiled.compiles == compiles


def test_a_small_network_with_a_fixed_batch():
    graph = model(
        """(double[40, 2, 6, 6] x) => (double[40, 5] y) {
            c = Conv<pads = [1, 1, 1, 1]>(x, kernel)  r = Tanh(c)
            p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)  f = Flatten(p)
            g = Gemm(f, w)  y = LogSoftmax(g) }""",
        kernel=normal(8, 2, 3, 3) / 4,
        w=normal(72, 5),
    )
    compiled = function(graph)
    assert compiled.outputs["y"].shape == (40, 5)
    check(graph, compiled, {"x": normal(40, 2, 6, 6)})


@pytest.mark.parametrize("rows", [4, 50])
def test_embeddings(rows):
    graph = model(
        """(double[n, 2, 3] x, int64[n, 2] tokens) => (double[n, 2, 3] y) {
            e = Gather(table, tokens)  y = Mul(e, x) }""",
        table=normal(rows, 3),
    )
    compiled = function(graph)
    inputs = {"x": normal(3, 2, 3), "tokens": np.array([[0, 3], [-1, 2], [-rows, rows - 1]])}
    check(graph, compiled, inputs)
    for bad in (rows, -rows - 1):
        with pytest.raises(gradyn.ArgumentError, match=r"Gather.*lies outside"):
            compiled(inputs | {"tokens": np.full((3, 2), bad)})


def test_computed_indices():
    graph = model(
        """(double[n, 3] x, int64[e] i) => (double[e, 3] y, double[3] last, int64[n] rows) {
            next = Add(i, one)  picked = Gather(x, next)  best = ArgMax<axis = 1, keepdims = 0>(picked)
            again = Gather(x, best)  y = Mul(picked, again)  last = Gather(x, minus)
            shape = Shape(x)  count = Gather(shape, zero)  rows = Range(zero, count, one) }""",
        zero=0,
        one=1,
        minus=-1,
    )
    compiled = function(graph)
    check(graph, compiled, {"x": normal(5, 3), "i": np.array([0, 3, 3, -2])})
    with pytest.raises(gradyn.ArgumentError, match="the index 5 lies outside an axis of extent 5"):
        compiled({"x": normal(5, 3), "i": np.array([4])})


def test_a_table_that_is_an_input():
    graph = model("(double[9, 4] table, int64[n] i) => (double[n, 4] y) { e = Gather(table, i) y = Sin(e) }")
    check(graph, function(graph), {"table": normal(9, 4), "i": np.array([8, 0, 0, -3])})


def test_triangles():
    graph = model("(double[n, 3, 4] x) => (double[n, 3, 4] y) { s = Sin(x) y = Trilu(s, k) }", k=1)
    check(graph, function(graph), {"x": normal(2, 3, 4)})


def test_lanes_that_no_output_has_are_not_computed():
    graph = model("(double[4] x) => (double[2] y) { r = Log(x) y = Gather(r, first) }", first=[0, 1])
    gradient = function(graph).vjp({"x": np.array([1.0, 2, 0, np.nan])}, {"y": np.ones(2)})["x"]
    assert_array_equal(gradient, [1, 0.5, 0, 0])


def test_integers_are_exact_in_float32():
    graph = model(
        """(int64[n] a, int64[n] b, int8[n] c, uint8[n] d) =>
           (int64[n] sum, int64[n] quotient, int64[n] rest, bool[n] same, int64[n] moved,
            int8[n] small, uint8[n] byte) {
            sum = Add(a, b)  quotient = Div(a, b)  rest = Mod(a, b)  same = Equal(a, sum)  moved = Identity(a)
            small = Mul(c, c)  negative = Cast<to = 2>(a)  byte = Sub(negative, d) }"""
    )
    a = np.array([2**24 + 1, -(2**49) - 1, 49 * 10**12, -7])
    inputs = {
        "a": a,
        "b": np.array([1, 3, 49, -2]),
        "c": np.int8([-128, 127, 12, -3]),
        "d": np.uint8([9, 0, 255, 1]),
    }
    found = function(graph, precision="float32")(inputs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, value in zip(found, ReferenceEvaluator(graph).run(None, inputs), strict=True):
            assert_array_equal(found[name], value, strict=True)
    moved = function("(int64[n] a) => (int64[n] y) { y = Identity(a) }", precision="float32")
    assert_array_equal(moved({"a": a})["y"], a)


@pytest.mark.parametrize(
    ("kind", "body", "values", "words"),
    [
        ("int64", "y = Identity(a)", [2**53 + 1], "must lie from"),
        ("int64", "s = Mul(a, a) y = Mod(s, a)", [2**40 + 1], "cannot be exact"),
        ("int32", "y = Add(a, a)", [2**30], "cannot be exact"),
        ("int64", "y = Div(a, a)", [0], "cannot be exact"),
        ("int64", "y = ReduceSum(a)", [2**50] * 9 + [1] + [-(2**50)] * 9, "cannot be exact"),
    ],
)
def test_what_cannot_be_exact_is_refused(kind, body, values, words):
    with pytest.raises(gradyn.ArgumentError, match=words):
        function(f"({kind}[n] a) => ({kind}[] y) {{ {body} }}")({"a": np.array(values, kind)})


def test_rounding_and_remainders():
    x = np.array([0.49999999999999994, -0.5, 2.5, 2.0**52 + 1, 49, -98, np.inf, np.nan])
    graph = model(
        "(double[n] x) => (double[n] r, double[n] m) { r = Round(x) m = Mod<fmod = 1>(x, b) }", b=49.0
    )
    found = function(graph)({"x": x})
    assert_array_equal(found["r"], np.rint(x))
    assert_array_equal(found["m"][[0, 1, 2, 4, 5, 6, 7]], [*x[:3], 0, 0, np.nan, np.nan])


def test_nested_functions_with_attributes():
    graph = model(
        "(double[n, 3] x) => (double[n, 3] y) { a = local.Outer<slope = 0.25>(x)  y = local.Outer(a) }",
        "Inner <alpha> (x, low) => (y, unused) { c = Clip(x, low)  y = LeakyRelu<alpha: float = @alpha>(c)"
        " unused = Unique(x) }",
        "Outer <slope: float = 0.5> (x) => (y) { y = local.Inner<alpha: float = @slope>(x) }",
    )
    x = normal(4, 3)
    assert_array_equal(function(graph)({"x": x})["y"], np.where(x > 0, x, x / 8))


def test_map_over_a_sequence():
    graph = model(
        """(double[n, 3] x, double[n, 1] w) => (double[n, 6] y) {
            s = Sin(x)  parts = SequenceConstruct(x, s)
            scaled = SequenceMap(parts, w) <body =
                body (double[n, 3] a, double[n, 1] b) => (double[n, 3] c) { c = Mul(a, b) }>
            y = ConcatFromSequence<axis = 1>(scaled) }"""
    )
    x, w = normal(4, 3), normal(4, 1)
    assert_allclose(function(graph)({"x": x, "w": w})["y"], np.hstack([x, np.sin(x)]) * w, 1e-13)


def test_mixed_arithmetic_is_refused():
    with pytest.raises(gradyn.ModelError, match="mixes reals and integers"):
        function("(int64[n] a, double[n] x) => (double[n] y) { y = Mul(a, x) }")


def test_branches_loops_and_sequences():
    graph = model(
        """(double[n, 3] x, bool flag) => (double[n, 3] y, double[3, n, 3] turns) {
            none = SequenceEmpty<dtype = 11>()
            grown, parts, turns = Loop(three, true, x, none) <body =
                    body (int64 i, bool on, double[n, 3] h, seq(double[n, 3]) s) =>
                    (bool still, double[n, 3] next, seq(double[n, 3]) longer, double[n, 3] seen) {
                still = Identity(on)  product = Mul(h, x)  next = Sin(product)
                longer = SequenceInsert(s, next)  seen = Identity(h) }>
            length = SequenceLength(parts)  known = Equal(length, three)
            columns = SplitToSequence<axis = 1>(grown)  column = SequenceAt(columns, one)
            twice = SequenceConstruct(column, column, column)  wide = ConcatFromSequence<axis = 1>(twice)
            first = If(known) <
                then_branch = a () => (double[n, 3] t) { part = SequenceAt(parts, one)  t = Add(wide, part) },
                else_branch = b () => (double[] t) { t = Unique(x) }>
            y = If(flag) <then_branch = c () => (double[n, 3] t) { t = Exp(first) },
                          else_branch = d () => (double[n, 3] t) { t = Mul(first, x) }> }""",
        one=1,
        three=3,
        true=True,
    )
    compiled, x = function(graph), normal(4, 3)
    steps = [x]
    for _ in range(3):
        steps.append(np.sin(steps[-1] * x))
    first = steps[3][:, 1:2] + steps[2]
    for flag in (True, False):
        found = compiled({"x": x, "flag": flag})
        assert_allclose(found["y"], np.exp(first) if flag else first * x, 1e-13)
        assert_allclose(found["turns"], steps[:3], 1e-13)
    ahead, behind = (compiled({"x": x + step, "flag": True})["y"] for step in (1e-6, -1e-6))
    slope = compiled.jvp({"x": x, "flag": True}, {"x": np.ones_like(x)}, "y")["y"]
    assert_allclose(slope, (ahead - behind) / 2e-6, 1e-6, 1e-8)
    assert_allclose(compiled.vjp({"x": x, "flag": True}, {"y": np.ones_like(x)})["x"].sum(), slope.sum())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"x": normal(5, 3)}, r"'x' has the shape \[5, 3\], but the graph takes \[\?, 4\]"),
        ({"other": normal(1)}, "'other' is not among"),
        ({"edges": np.full((2, 1), 5)}, "the index 5 lies outside"),
    ],
)
def test_bad_inputs(change, words):
    with pytest.raises(gradyn.ArgumentError, match=words):
        function(MESSAGES)(messages(5, 9) | change)


def test_a_named_size_has_one_extent():
    with pytest.raises(gradyn.ArgumentError, match="the size 'n' is 2 in 'a', but 3 in 'b'"):
        function("(double[n] a, double[n] b) => (double[n] y) { y = Add(a, b) }")(
            {"a": normal(2), "b": normal(3)}
        )


def test_only_an_operator_set_after_the_pinned_one_is_warned_of():
    graph = model("(double[2] x) => (double[2] y) { y = Exp(x) }")
    graph.opset_import[0].version = onnx.defs.onnx_opset_version()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        function(graph)
    graph.opset_import[0].version += 1
    with pytest.warns(match=f"operator set {graph.opset_import[0].version}, and gradyn"):
        function(graph)
