"""Array programs: several dynamic axes, loops of any length, and sizes that depend on values."""

import numpy as np
import pytest
from graphs import function, model, normal
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator

import gradyn

STEP = 1e-6


def check(compiled, inputs, expected):
    """The values, and all three derivatives against finite differences."""
    found = compiled(inputs)
    for name, value in zip(found, expected, strict=True):
        assert found[name].shape == value.shape
        assert_allclose(found[name], value, 1e-10, 1e-12)
    random = np.random.default_rng(1)
    tangents, cotangents = (
        {name: random.normal(size=value.shape) for name, value in arrays.items() if value.dtype.kind == "f"}
        for arrays in (inputs, found)
    )

    def slopes(call):
        ahead, behind = (
            call(inputs | {name: inputs[name] + step * each for name, each in tangents.items()})
            for step in (STEP, -STEP)
        )
        return {name: (ahead[name] - behind[name]) / (2 * STEP) for name in ahead}

    forward, gradients = compiled.jvp(inputs, tangents), compiled.vjp(inputs, cotangents)
    for name, slope in slopes(lambda at: compiled(at, list(cotangents))).items():
        assert_allclose(forward[name], slope, 1e-6, 1e-7)
    products = compiled.hvp(inputs, cotangents, tangents)
    for name, slope in slopes(lambda at: compiled.vjp(at, cotangents)).items():
        assert_allclose(products[name], slope, 1e-5, 1e-6)
    assert_allclose(
        sum(np.vdot(gradients[name], tangents[name]) for name in tangents),
        sum(np.vdot(forward[name], cotangents[name]) for name in cotangents),
        1e-9,
        1e-12,
    )


def check_sizes(graph, cases, reference=None, **options):
    with function(graph, **options) as compiled:
        for inputs in cases:
            check(
                compiled,
                inputs,
                reference(**inputs) if reference else ReferenceEvaluator(graph).run(None, inputs),
            )
        assert compiled.compiles <= 4


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_attention_between_rows(device):
    w, gain = normal(12, 12) / 4, normal(12)

    def reference(x, z):  # ONNX's evaluator normalises in float32.
        weights = np.exp(x @ w @ z.transpose(0, 2, 1))
        mixed = weights / weights.sum(-1, keepdims=True) @ z
        return [
            gain * (mixed - mixed.mean(-1, keepdims=True)) / np.sqrt(mixed.var(-1, keepdims=True) + 0.125)
        ]

    graph = model(
        """(double[b, t, 12] x, double[b, s, 12] z) => (double[b, t, 12] y) {
            q = MatMul(x, w)  k = Transpose<perm = [0, 2, 1]>(z)  scores = MatMul(q, k)
            p = Softmax(scores)  mixed = MatMul(p, z)
            y = LayerNormalization<epsilon = 0.125>(mixed, gain) }""",
        w=w,
        gain=gain,
    )
    check_sizes(
        graph,
        [{"x": normal(b, t, 12), "z": normal(b, s, 12)} for b, t, s in [(1, 1, 2), (3, 9, 17), (2, 200, 13)]],
        reference,
        device=device,
    )


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_products_of_every_shape_of_tile(precision):
    graph = model(
        """(double[m, k] a, double[k, n] b) => (double[] p, double[] q, double[] r) {
            p = MatMul(a, b)  t = Transpose(b)  q = Gemm<transB = 1>(a, t)  u = Transpose(a)  v = Sin(u)
            r = Gemm<transA = 1>(v, b) }"""
    )
    compiled, tolerance = (
        function(graph, precision=precision, threads=2),
        2e-4 if precision == "float32" else 1e-11,
    )
    for m, k, n in [
        (0, 3, 2),
        (3, 0, 2),
        (2, 3, 0),
        *((m, 5, m + 10) for m in range(1, 15)),
        (193, 800, 33),
        (50, 385, 401),
    ]:
        a, b = normal(m, k), normal(k, n)
        for found, expected in zip(
            compiled({"a": a, "b": b}).values(), (a @ b, a @ b, np.sin(a) @ b), strict=True
        ):
            assert_allclose(found, expected, 0, tolerance)


def test_convolutions_of_any_size():
    graph = model(
        """(double[b, 4, h, w] x, double[16, 2, 3, 2] own) => (double[] y, double[] z) {
            c = Conv<auto_pad = "SAME_UPPER", strides = [2, 1]>(x, kernel, bias)  r = Tanh(c)
            p = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(r)
            y = AveragePool<kernel_shape = [1, 3], pads = [0, 1, 0, 1]>(p)
            g = Conv<group = 2, dilations = [1, 2]>(x, own)
            z = ConvTranspose<strides = [2, 1]>(g, kernel) }""",
        kernel=normal(16, 4, 3, 3) / 5,
        bias=normal(16),
    )
    check_sizes(
        graph, [{"x": normal(b, 4, h, w), "own": normal(16, 2, 3, 2)} for b, h, w in [(1, 3, 4), (2, 7, 19)]]
    )


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_a_loop_whose_count_is_an_input(device):
    graph = model(
        """(double[n] x, int64 turns) => (double[n] y, double[] all) {
            y, all = Loop(turns, "", x) <body = b (int64 i, bool c, double[n] h)
                => (bool c, double[n] g, double[n] out) {
                p = Mul(h, x)  g = Cos(p)  out = Mul(g, h) }> }"""
    )

    def reference(x, turns):
        h, collected = x, np.zeros((max(turns, 0), len(x)))
        for row in collected:
            h, row[:] = np.cos(h * x), np.cos(h * x) * h
        return h, collected

    check_sizes(
        graph,
        [{"x": normal(5), "turns": np.int64(turns)} for turns in (3, 0, 40, -2, 1)],
        reference,
        device=device,
    )


def test_loops_that_end_by_a_condition_within_a_scan():
    graph = model(
        """(double[t, 2] x) => (double[2] y, double[t, 2] all) {
            y, all = Scan(start, x) <num_scan_inputs = 1, body = outer (double[2] s, double[2] row)
                => (double[2] next, double[2] out) {
                first = Add(s, row)
                next = Loop("", yes, first) <body = inner (int64 i, bool c, double[2] h)
                    => (bool more, double[2] g) {
                    t = Tanh(h)  g = Mul(t, factor)  size = ReduceL2<keepdims = 0>(g)
                    more = Greater(size, small) }>
                out = Mul(next, row) }> }""",
        start=np.ones(2),
        yes=True,
        factor=0.9,
        small=0.3,
    )

    def reference(x):
        state, collected = np.ones(2), np.zeros_like(x)
        for row, out in zip(x, collected, strict=True):
            state = 0.9 * np.tanh(state + row)
            while np.linalg.norm(state) > 0.3:
                state = 0.9 * np.tanh(state)
            out[:] = state * row
        return state, collected

    check_sizes(graph, [{"x": normal(length, 2)} for length in (1, 30, 0, 4)], reference)


@pytest.mark.parametrize(("layer", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_recurrent_layers(layer, gates):
    """ONNX's evaluator runs one direction, on sequences of one length."""
    weights = {
        "w": normal(2, gates * 8, 5) / 2,
        "r": normal(2, gates * 8, 8) / 3,
        "bias": normal(2, gates * 16),
    }
    graph = model(
        f"""(double[t, b, 5] x, int32[b] lengths) => (double[t, 2, b, 8] y, double[2, b, 8] last) {{
            y, last = {layer}<hidden_size = 8, direction = "bidirectional">(x, w, r, bias, lengths) }}""",
        **weights,
    )
    one_way = model(
        f"""(double[] x, double[] w, double[] r, double[] bias) => (double[] y) {{
            y = {layer}<hidden_size = 8>(x, w, r, bias) }}"""
    )

    def reference(x, lengths, **own):
        y, last = np.zeros((len(x), 2, len(lengths), 8)), np.zeros((2, len(lengths), 8))
        for row, length in enumerate(lengths):
            for way, order in enumerate((slice(None), slice(None, None, -1))):
                given = {name: value[way : way + 1] for name, value in (weights | own).items()}
                states = ReferenceEvaluator(one_way).run(
                    None, given | {"x": x[:length, row : row + 1][order]}
                )[0][:, 0, 0]
                y[:length, way, row], last[way, row] = states[order], states[-1]
        return y, last

    cases = [
        {"x": normal(max(lengths), len(lengths), 5), "lengths": np.int32(lengths), "r": weights["r"]}
        for lengths in ([1], [7, 3, 20])
    ]
    check_sizes(graph, cases, reference)


def test_an_output_whose_length_depends_on_values():
    graph = model(
        "(double[n] x) => (double[m] y) { keep = Greater(x, zero)  some = Compress(x, keep)  y = Sin(some) }",
        zero=0.0,
    )
    check_sizes(graph, [{"x": x} for x in (normal(9), -normal(9), normal(500), -np.ones(3), np.ones(0))])


def test_extents_that_might_broadcast():
    compiled = function("(double[a, b] x, double[c, d] z) => (double[] y) { y = Mul(x, z) }")
    assert_array_equal(compiled({"x": normal(2, 3), "z": normal(2, 3)})["y"], normal(2, 3) ** 2)
    with pytest.warns(match="other sizes may need another compile, because of .* the extents a and c differ"):
        assert_array_equal(compiled({"x": normal(2, 3), "z": normal(1, 3)})["y"], normal(2, 3) * normal(1, 3))
    with pytest.raises(gradyn.Error, match=r"node 0 \(Mul\)"):
        compiled({"x": normal(2, 3), "z": normal(4, 3)})


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_faults_name_their_node(device):
    compiled = function(
        """(double[n, m] x, int32[k] i, int32 d) => (double[] y) {
            square = Mul(i, i)  index = Div(square, d)  y = Gather<axis = 1>(x, index) }""",
        device=device,
    )
    for i, d, words in [
        ([1, 2], 1, r"node 2 \(Gather\): an index lies outside"),
        ([1], 0, "node 1 .* by zero"),
        ([2**16], 1, "node 0 .* overflows"),
    ]:
        with pytest.raises(gradyn.ArgumentError, match=words):
            compiled({"x": normal(2, 3), "i": i, "d": d})
    with pytest.raises(gradyn.ArgumentError, match="which is empty"):
        compiled({"x": normal(2, 0), "i": [0], "d": 1})
    assert_array_equal(compiled({"x": normal(2, 3), "i": [1, 0], "d": -1})["y"], normal(2, 3)[:, [-1, 0]])


def test_a_branch_that_is_not_taken_neither_fails_nor_loops():
    graph = model(
        """(double[n, m] x, bool wanted, int64 i) => (double[] y) {
            y = If(wanted) <else_branch = b () => (double[] r) { r = ReduceSum<keepdims = 0>(x, axes) },
                then_branch = a () => (double[] r) { row = Gather(x, i)
                    r = Loop("", yes, row) <body = l (int64 t, bool c, double[] h)
                        => (bool more, double[] g) {
                        more = Not(wanted)  g = Log(h) }> }> }""",
        yes=True,
        axes=[0],
    )
    check(function(graph), {"x": normal(2, 3), "wanted": np.False_, "i": np.int64(9)}, [normal(2, 3).sum(0)])


@pytest.mark.parametrize("ports", ["double[n, 3, 4] x", "double[n, m, 4] x"])
def test_softmax_of_early_operator_sets(ports):
    graph, x = (
        model(f"({ports}) => (double[] y, double[] z) {{ y = Softmax(x)  z = LogSoftmax<axis = 2>(x) }}"),
        normal(2, 3, 4),
    )
    graph.opset_import[0].version = 11
    check(
        function(graph),
        {"x": x},
        [np.exp(x) / np.exp(x).sum((1, 2), keepdims=True), x - np.log(np.exp(x).sum(2, keepdims=True))],
    )


def test_the_bits_do_not_depend_on_the_threads():
    graph = """(float[n, m] x) => (float y) {
        t = Transpose(x)  p = MatMul(x, t)  s = Sin(p)  y = ReduceSum<keepdims = 0>(s) }"""
    inputs = {"x": normal(700, 90)}
    one, two = (
        function(graph, precision="float32", threads=threads).vjp(inputs, {"y": 1})["x"] for threads in (1, 2)
    )
    assert_array_equal(one, two)
