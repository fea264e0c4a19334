"""JAX's operations at symbolic sizes, in families that each share one compile."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_jax import TOLERANCES, compare, load
from jax import lax, ops

RANDOM = np.random.default_rng(0)
TABLE, MATRIX = RANDOM.normal(size=(7, 5)), RANDOM.normal(size=(24, 40))


def elementwise(x, y):
    small, positive = jnp.tanh(x) * 0.9, x * x + 0.1
    smooth = [
        jnp.exp,
        jnp.expm1,
        jnp.sin,
        jnp.cos,
        jnp.tan,
        jnp.sinh,
        jnp.cosh,
        jnp.arctan,
        jnp.arcsinh,
        jnp.cbrt,
    ]
    rough = [jnp.abs, jnp.sign, jnp.floor, jnp.ceil, jnp.round, lax.round, jnp.isfinite, jnp.square]
    networks = [jax.nn.sigmoid, jax.nn.relu, jax.nn.gelu, jax.nn.softplus, jax.nn.elu, jax.scipy.special.erf]
    pairs = [
        jnp.arctan2,
        jnp.maximum,
        jnp.minimum,
        jnp.mod,
        jnp.fmod,
        jnp.divide,
        jnp.hypot,
        jnp.logaddexp,
        jnp.less,
    ]
    return (
        [each(x) for each in smooth + rough + networks],
        [each(small) for each in (jnp.arcsin, jnp.arccos, jnp.arctanh, jax.scipy.special.erfc)],
        [each(positive) for each in (jnp.log, jnp.log1p, jnp.sqrt, lax.rsqrt)],
        [each(x, y) for each in pairs],
        (jnp.arccosh(1 + positive), positive**y, x**-3, lax.clamp(-0.5, x, 0.7), jnp.where(x > y, x, y * y)),
    )


def integers(x, i):
    wide = i * 1103515245 + 12345
    return (
        (
            wide,
            wide // 7,
            wide % -13,
            i & 5,
            i | 8,
            i ^ wide,
            ~i,
            abs(i),
            jnp.sign(i),
            i // (i - i),
            lax.rem(i, i - i),
        ),
        (
            wide.astype(jnp.int8),
            wide.astype(jnp.uint32) > 7,
            (x * 1e10).astype(jnp.int32),
            i.astype(jnp.float64),
        ),
        (wide.sum(dtype=jnp.int32), i.max(), jnp.cumsum(i), (i > 0).any(), (i > -9).all(), (i > 0) ^ (i < 3)),
        jnp.arange(i.shape[0], dtype=jnp.int32) * 2_000_000_000 // 3,
    )


def layout(x, y):
    n = x.shape[0]
    return (
        (
            x.T,
            x.reshape(-1),
            x.reshape(n, 4, 6).transpose(2, 0, 1),
            x[::-1, ::-2],
            x[1:],
            x[:-1, 3:20:4],
            x[::2],
            x[-1],
        ),
        (
            jnp.concatenate([x, y]),
            jnp.concatenate([x, x[:, :3] ** 2], 1),
            jnp.stack([x[:, 0], x[:, 5], x[:, 2]], -1),
        ),
        (jnp.pad(x, ((2, 1), (0, 3)), constant_values=1.5), lax.pad(x, y[0, 0], ((-1, 2, 1), (1, -2, 2)))),
        (
            jnp.roll(x, 1, 0),
            jnp.tile(x, (2, 1)),
            jnp.repeat(x, 3, 0),
            jnp.tril(x @ x.T),
            jnp.diag(x @ x.T),
            jnp.diff(x, axis=0),
        ),
        (
            x / n,
            jnp.pad(x, ((0, y.shape[0]), (0, 0))),
            jnp.split(x, 3, 1),
            x[:, None] * y,
            jnp.cross(x[:, :3], x[:, 3:6]),
        ),
    )


def reductions(x, y):
    far = ((x[:, None] - y) ** 2).sum(-1)
    return (
        (
            x.sum(),
            x.sum(0),
            x.mean(1),
            x.max(0),
            x.min(1),
            x.max(),
            x.prod(0),
            x[:, :3].prod(1),
            x.std(0),
            far.min(1),
        ),
        (x.argmax(0), x.argmin(1), jnp.cumsum(x, 0), lax.cumsum(x, 1, reverse=True), jnp.cumprod(x, 0)),
        (jax.nn.softmax(far), jax.nn.logsumexp(far, 0), jnp.sort(x, 0), jnp.argsort(x, 1), lax.top_k(x, 3)),
        lax.reduce_window(x, -jnp.inf, lax.max, (2, 3), (1, 2), "SAME"),
    )


def products(x, y):
    heads = x.reshape(-1, 3, 8)
    scores = jax.nn.softmax(jnp.einsum("ihc,jhc->hij", heads, y.reshape(-1, 3, 8)))
    return (
        (
            x @ MATRIX,
            MATRIX.T @ x.T,
            x @ y.T,
            x.T @ x,
            x @ y[0],
            x[:, 0] @ x,
            x[0] @ y[0],
            x[:, :3] @ y[:, :3].T,
        ),
        (
            jnp.einsum("hij,jhc->ihc", scores, y.reshape(-1, 3, 8)),
            jnp.einsum("nui,uw->nwi", x.reshape(-1, 8, 3), MATRIX[:8]),
        ),
    )


def convolutions(x, y):
    image, weights = x.reshape(1, -1, 6, 4), y[0].reshape(3, 1, 4, 2) * TABLE[0, :2].reshape(2, 1, 1)
    layouts = {"dimension_numbers": ("NHWC", "HWIO", "NHWC")}
    return (
        lax.conv_general_dilated(image, weights, (1, 1), "SAME", **layouts),
        lax.conv_general_dilated(image, weights, (2, 1), "SAME", rhs_dilation=(1, 2), **layouts),
        lax.conv_general_dilated(
            image, weights[:, :, :2], (1, 2), ((2, 2), (0, 1)), feature_group_count=2, **layouts
        ),
        lax.conv_transpose(image, weights, (2, 2), "SAME", **layouts),
    )


def reads(x, i):
    """The indices reach past both ends. There a plain x[i] has the value of "clip", but not its gradient."""

    def at(*index):
        return x.at[index].get(mode="clip")

    return (
        (
            at(i),
            jnp.take(x, i, 0),
            jnp.take(x, i, 0, mode="clip"),
            x.at[i].get(mode="fill", fill_value=2.0),
            at(slice(None), i),
        ),
        (
            at(i, i),
            at(i[:, None], i),
            jnp.asarray(TABLE, x.dtype)[i],
            jnp.take_along_axis(x, x.argmax(1)[:, None], 1),
            at(i[0]),
            x[i % 2],
        ),
        (
            lax.dynamic_slice(x, (i[0], i[-1]), (2, 5)),
            jax.vmap(lambda start: lax.dynamic_slice(x[0], (start,), (4,)))(i),
        ),
        jax.nn.one_hot(i, 5, dtype=x.dtype) @ jnp.asarray(TABLE, x.dtype).T,
    )


def writes(x, i):
    n, rows = x.shape[0], jnp.sin(x[i % x.shape[0]] + jnp.arange(i.shape[0])[:, None])
    every_other = jnp.arange(i.shape[0], dtype=jnp.int32) * 2 - 1
    return (
        (
            ops.segment_sum(rows, i, n),
            ops.segment_max(rows, i, n),
            ops.segment_min(rows[:, 0], i, 3),
            x.at[i].max(rows),
        ),
        (
            x.at[i].add(rows, mode="clip"),
            x.at[i, i].add(rows[:, 0]),
            x.at[i].subtract(rows),
            x.at[i].set(rows),
        ),
        (
            x.at[:, 2].set(x[:, 0] ** 2),
            x.at[1:].add(x[:-1]),
            x.at[:, 3].multiply(x[:, 0]),
            x.at[i[0]].set(rows[0]),
            x.at[every_other + 1].set(rows),
        ),
        (lax.dynamic_update_slice(x, rows[:1, :5], (i[0], i[-1])), jnp.zeros(n, jnp.int32).at[i].add(1)),
    )


def loops(x, y):
    def step(state, row):
        a, b = state
        return (b, jnp.tanh(a + row * y.mean(0))), (a @ b, a)

    def inner(state, row):
        return lax.scan(lambda own, other: (jnp.sin(own + other * row), None), state, y)[0], None

    def fill(at, table):
        return table.at[at].set(jnp.cos(table[at - 1] * x[at, 0]))

    def branches(state, row):
        return lax.switch(
            (row[0] * 2).astype(jnp.int32), [jnp.sin, lambda own: own * row, jnp.tanh], state
        ), state.sum()

    return (
        (
            lax.scan(step, (x[0], y[0]), x),
            lax.scan(step, (x[0], y[0]), x, reverse=True),
            lax.scan(inner, y[0], x)[0],
        ),
        (
            lax.scan(lambda table, at: (fill(at, table), None), x[:, 1], jnp.arange(1, x.shape[0]))[0],
            lax.scan(branches, y[0], x),
        ),
        (
            lax.map(lambda row: (row * y).sum(1), x),
            lax.fori_loop(0, 20, lambda at, own: jnp.sin(own) + at, x),
        ),
        lax.cond(x[0, 0] > 0, lambda: jnp.sqrt(x[0, 0]) * x, lambda: jnp.log(-x[0, 0]) * x),
    )


def arguments_for(function, rows, others, real):
    random = np.random.default_rng(rows)
    x = random.normal(size=(rows, 24)).astype(real)
    if function in (integers, reads, writes):
        return ("n, 24", "m"), (x, random.integers(-rows - 3, rows + 3, others, np.int32))
    if function is elementwise:
        return ("n, 24", "n, 1"), (x, random.normal(size=(rows, 1)).astype(real))
    return ("n, 24", "m, 24"), (x, random.normal(size=(others, 24)).astype(real))


FAMILIES = [elementwise, integers, layout, reductions, products, convolutions, reads, writes, loops]


def at_least_two(shapes):
    """Some families need two rows."""
    return [shape.replace("n,", "n + 1,") for shape in shapes]


@pytest.mark.parametrize("function", FAMILIES)
def test_family(function):
    with jax.enable_x64(True):
        shapes, arguments = arguments_for(function, 19, 37, np.float64)
        with load(function, at_least_two(shapes), arguments) as ours:
            compare(ours, function, arguments, ("jvp", "vjp", "hvp"))
            compare(ours, function, arguments_for(function, 2, 1, np.float64)[1], ("vjp",))
            assert ours.compiles <= 4


@pytest.mark.parametrize("device", ["cpu", "opencl"])
@pytest.mark.parametrize("function", [each for each in FAMILIES if each is not integers])
def test_family_in_float32(function, device):
    shapes, arguments = arguments_for(function, 21, 9, np.float32)
    with load(function, at_least_two(shapes), arguments, precision="float32", device=device) as ours:
        compare(ours, function, arguments, ("vjp",), TOLERANCES["float32"])
