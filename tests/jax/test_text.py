"""The text of a module: as people save it, when it is damaged, and past its limits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_jax import exported

import gradyn

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def text_of(function, *shapes):
    return exported(function, shapes, [X] * len(shapes)).mlir_module()


def module(*lines, functions=""):
    return (
        "module {\nfunc.func @main(%x: tensor<f32>) -> tensor<f32> {\n"
        + "\n".join(lines)
        + "\nreturn %x : tensor<f32>\n}\n"
        + functions
        + "}\n"
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: (
            "\n// A comment.\n" + text.replace("  ", "\t").replace("\n", " \n\n").rstrip()
        ).encode(),
    ],
)
def test_as_people_save_it(save, tmp_path):
    (tmp_path / "f.mlir").write_bytes(
        save(text_of(lambda x: jax.lax.scan(lambda a, b: (a + b, a), x[0], x)[0], "n, 3"))
    )
    np.testing.assert_array_equal(
        gradyn.Function(tmp_path / "f.mlir")({"arg0": X})["result0"], X.sum(0) + X[0]
    )


def test_description():
    function = gradyn.Function(text_of(lambda x, y: (x @ y.T, x.sum(0) > 0), "n, 3", "m, 3"))
    assert {name: each.shape for name, each in function.inputs.items()} == {
        "arg0": (None, 3),
        "arg1": (None, 3),
    }
    assert [(each.dtype.name, each.shape) for each in function.outputs.values()] == [
        ("float32", (None, None)),
        ("bool", (3,)),
    ]
    for mode in ("forward", "reverse"):
        np.testing.assert_array_equal(
            function.jacobian({"arg0": X[:1], "arg1": X}, "result0", "arg0", mode), X
        )


@pytest.mark.parametrize("side", ["left", "right"])
def test_searching_a_table_orders_nan_last(side):
    table, x = np.float32([-1, 0, 0, 2, np.nan]), np.float32([[np.nan, -0.0, 2], [np.inf, -3, 0.5]])
    function = gradyn.Function(text_of(lambda x: jnp.searchsorted(table, x, side), "n, 3"))
    np.testing.assert_array_equal(function({"arg0": x})["result0"], np.searchsorted(table, x, side))


def test_sizes_that_jax_forbids():
    function = gradyn.Function(text_of(lambda x, y, z: x * y + z.sum(), "n, 3", "n, 3", "2 * m, 3"))
    for shapes, words in [
        ((2, 1, 2), r"'arg0.shape\[0\]' is 2 in 'arg0', but 1 in 'arg1'"),
        ((2, 2, 1), r"line \d+.* remainder"),
        ((0, 0, 2), ">= 1"),
    ]:
        with pytest.raises(gradyn.ArgumentError, match=words):
            function({f"arg{number}": X[:rows] for number, rows in enumerate(shapes)})


@pytest.mark.parametrize(
    ("function", "marker", "words"),
    [
        (lambda x: jnp.fft.irfft(x), "complex", "the element type complex<f32> is not supported"),
        (lambda x: x.astype(jnp.bfloat16), "bf16", "the element type bf16 is not supported"),
        (
            lambda x: jax.lax.bitcast_convert_type(x, jnp.int32),
            "stablehlo.bitcast_convert",
            "bitcast_convert: this operation is not supported",
        ),
        (
            lambda x: jnp.linalg.cholesky(x.T @ x),
            "custom_call @lapack",
            r"the call of @lapack_\w+ is not supported",
        ),
        (
            lambda x: x.at[jnp.array([0, 0])].multiply(x[0]),
            "stablehlo.scatter",
            "a product into places that may repeat",
        ),
    ],
)
def test_what_is_not_supported_is_named_with_its_line(function, marker, words):
    text = text_of(function, "n, 3")
    lines = [number for number, line in enumerate(text.splitlines(), 1) if marker in line]
    with pytest.raises(gradyn.ModelError, match=f"line ({'|'.join(map(str, lines))}), .*{words}"):
        gradyn.Function(text)


def test_other_files(tmp_path):
    done = exported(jnp.sin, ["n, 3"], [X])
    text = done.mlir_module()
    for content, words in [
        (done.mlir_module_serialized, r"bytecode; save the text"),
        (text[: text.index("stablehlo.sine") + 20].encode(), r"line \d+: .*cut short"),
    ]:
        with pytest.raises(gradyn.ModelError, match=words):
            gradyn.Function(content)
    with pytest.raises(gradyn.ModelError, match="without the attributes of a potential"):
        gradyn.Model(text.encode())


def calls(depth, copies):
    call = "%y = call @f{}(%x) : (tensor<f32>) -> tensor<f32>\n"
    head, end = "func.func @f{}(%x: tensor<f32>) -> tensor<f32> {{\n", "return %x : tensor<f32>\n}\n"
    functions = [
        head.format(level) + call.format(level + 1) * (copies if level < depth else 0) + end
        for level in range(depth + 1)
    ]
    return module(call.format(0), functions="".join(functions))


LIMITS = {
    "deep calls": (lambda: calls(40, 1), "nested more than 32 deep"),
    "doubling calls": (lambda: calls(29, 2), "more than 2000000 statements"),
    "deep regions": (lambda: module("a {\n" * 100_000), "nested more than 32 deep"),
    "statements": (lambda: module("a\n" * 400_001), "more than 400,000 statements"),
    "tokens": (lambda: module("a " + "," * 16_000_000), "more than 16,000,000 tokens"),
    "axes": (lambda: module(f"%y = stablehlo.iota dim = 0 : tensor<{'1x' * 13}f32>"), "more than 12 axes"),
    "extent": (lambda: module("%y = stablehlo.iota dim = 0 : tensor<2147483647xf32>"), "too large"),
    "constant": (
        lambda: module(f"%y = stablehlo.constant dense<[{'1.0, ' * 99}1.0]> : tensor<33554433xf32>"),
        "more than 33554432 entries",
    ),
}


@pytest.mark.parametrize("name", LIMITS)
def test_limits(name):
    make, words = LIMITS[name]
    with pytest.raises(gradyn.ModelError, match=words):
        gradyn.Function(make())
