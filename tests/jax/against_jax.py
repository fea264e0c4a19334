"""Holds a function in gradyn against the same in JAX: its value, and each derivative."""

import jax
import numpy as np
from jax import export

import gradyn

TOLERANCES = {"float32": 1e-4, "float64": 1e-10}


def exported(function, shapes, arguments):
    scope = export.SymbolicScope()
    types = [
        jax.ShapeDtypeStruct(export.symbolic_shape(shape, scope=scope), argument.dtype)
        for shape, argument in zip(shapes, arguments, strict=True)
    ]
    return export.export(jax.jit(function, keep_unused=True))(*types)


def named(stem, values):
    return {f"{stem}{number}": np.asarray(value) for number, value in enumerate(values)}


def is_real(value):
    return np.asarray(value).dtype.kind == "f"


def assert_close(found, expected, tolerance, what):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        assert found[name].shape == value.shape, f"{what} of {name}"
        if is_real(value):
            scale = np.abs(value[np.isfinite(value)]).max(initial=1e-3)
            np.testing.assert_allclose(found[name], value, 0, tolerance * scale, err_msg=f"{what} of {name}")
        else:
            np.testing.assert_array_equal(found[name], value, err_msg=f"{what} of {name}", strict=True)


def compare(ours, function, arguments, modes=("jvp", "vjp"), tolerance=TOLERANCES["float64"]):
    inputs, random = named("arg", arguments), np.random.default_rng(0)
    values = named("result", jax.tree.leaves(jax.jit(function)(*arguments)))
    assert_close(ours(inputs), values, tolerance, "the value")

    def noise(arrays):
        return {
            name: np.asarray(random.normal(size=value.shape), value.dtype)
            for name, value in arrays.items()
            if is_real(value)
        }

    tangents, cotangents = noise(inputs), noise(values)
    point = {name: inputs[name] for name in tangents}

    def of_reals(reals):
        results = jax.tree.leaves(function(*map(jax.numpy.asarray, (inputs | reals).values())))
        return {name: result for name, result in zip(values, results, strict=True) if name in cotangents}

    def gradient(reals):
        return jax.vjp(of_reals, reals)[1](cotangents)[0]

    checks = {
        "jvp": (lambda: ours.jvp(inputs, tangents), lambda at: jax.jvp(of_reals, (at,), (tangents,))[1]),
        "vjp": (lambda: ours.vjp(inputs, cotangents), gradient),
        "hvp": (
            lambda: ours.hvp(inputs, cotangents, tangents),
            lambda at: jax.jvp(gradient, (at,), (tangents,))[1],
        ),
    }
    for mode in modes if tangents and cotangents else ():
        found, expected = checks[mode]
        assert_close(found(), jax.tree.map(np.asarray, jax.jit(expected)(point)), tolerance, f"the {mode}")


def load(function, shapes, arguments, **options):
    return gradyn.Function(
        exported(function, shapes, arguments), **{"precision": "float64", "threads": 1, **options}
    )
