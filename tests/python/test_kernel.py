"""gradyn.Kernel against derivatives that are known in closed form."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import gradyn

SHARED = Path(__file__).resolve().parents[3] / "shared/kernels"
SOURCE = """
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void diffusion(float *du, const float *u, int n) {
    int i = THREAD;
    if (i < n) du[i] = (i > 0 ? u[i - 1] : 0.0f) - 2 * u[i] + (i + 1 < n ? u[i + 1] : 0.0f);
}

__global__ void scatter_sum(double *bins, const double *values, const int *index, double scale, int n) {
    for (int i = THREAD; i < n; i += gridDim.x * blockDim.x) atomicAdd(bins + index[i], values[i] * scale);
}

__global__ void cube(double *x, double gain) {
    int i = THREAD;
    x[i] *= gain * x[i] * x[i];
}
"""


@pytest.fixture(params=["cpu", "opencl", "cuda"])
def device(request):
    listed = {one.name.partition(":")[0]: one for one in gradyn.devices() if one.available}
    if request.param not in listed:
        pytest.skip(f"there is no {request.param} device")
    return request.param


@pytest.fixture(params=["own", "shared"])
def load(request, device):
    if request.param == "own":
        return lambda name: gradyn.Kernel(SOURCE, name, device=device)
    if not SHARED.exists():
        pytest.skip(f"there is no {SHARED}")
    return lambda name: gradyn.Kernel((SHARED / f"{name}.cu").read_text(), name, device=device)


def stencil(n):
    return {"du": np.full(n, 7, np.float32), "u": np.arange(n, dtype=np.float32) ** 2, "n": n}


def scattering():
    index = np.array([2, 0, 2, 2, 0, 3, 2])
    return {"bins": np.ones(5), "values": np.arange(1.0, 8.0), "index": index, "scale": 0.5, "n": 7}


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_the_jacobian_of_diffusion_is_exactly_tridiagonal(load, mode):
    n, arguments = 1000, stencil(1000)
    jacobian = load("diffusion").jacobian(n, arguments, of="du", wrt="u", mode=mode)
    assert jacobian.dtype == np.float32
    assert np.array_equal(jacobian, np.eye(n, k=-1) - 2 * np.eye(n) + np.eye(n, k=1))
    assert (arguments["du"] == 7).all()


def test_scatter_sum_with_repeated_indices(load):
    kernel, arguments = load("scatter_sum"), scattering()
    values, index, weights = arguments["values"], arguments["index"], np.arange(10.0, 15.0)
    sums = np.bincount(index, values, 5)
    gradients = kernel.vjp(7, arguments, cotangents={"bins": weights})
    assert list(gradients) == ["bins", "values", "scale"]
    assert np.array_equal(gradients["bins"], weights)
    assert np.array_equal(gradients["values"], 0.5 * weights[index])
    assert gradients["scale"].shape == () and gradients["scale"] == weights @ sums
    assert np.array_equal(
        kernel.jvp(7, arguments, tangents={"values": values, "scale": 2})["bins"], 2.5 * sums
    )
    for mode in ["forward", "reverse"]:
        assert np.array_equal(
            kernel.jacobian(7, arguments, "bins", "values", mode), 0.5 * np.eye(5)[:, index]
        )
    kernel(7, arguments)
    assert np.array_equal(arguments["bins"], 1 + 0.5 * sums)


def test_an_update_in_place_and_its_second_derivatives():
    kernel, x = gradyn.Kernel(SOURCE, "cube"), np.arange(6.0).reshape(2, 3)
    arguments, weights, tangent = {"x": x, "gain": 3}, x + 1, 2 - x
    products = kernel.hvp(6, arguments, {"x": weights}, {"x": tangent}, wrt=["x", "gain"])
    assert np.array_equal(products["x"], 18 * x * weights * tangent)
    assert products["gain"] == (3 * x**2 * weights * tangent).sum()
    assert list(kernel.hvp(6, arguments, {"x": x}, {"x": x})) == ["x"]
    kernel(6, arguments)
    assert np.array_equal(x.ravel(), 3 * np.arange(6) ** 3)


def test_lengths_cause_no_compile(tmp_path):
    kernel = gradyn.Kernel(SOURCE, "diffusion", cache=tmp_path)
    kernel(8, stencil(5))
    compiles = kernel.compiles
    for n in [0, 1, 300]:
        kernel(n, stencil(n))
    assert kernel.compiles == compiles > 0


def test_inputs_are_converted_and_a_strided_output_is_written():
    kernel, table = (
        pickle.loads(pickle.dumps(gradyn.Kernel(SOURCE, "diffusion"))),
        np.zeros((3, 2), np.float32),
    )
    assert kernel.parameters["n"] == gradyn.Declaration(np.dtype("int32"), ())
    assert kernel.outputs == {"du": gradyn.Declaration(np.dtype("float32"), (None,))}
    kernel(3, {"du": table[:, 1], "u": [1, 2, 4], "n": 3})
    assert table.tolist() == [[0, 0], [0, 1], [0, -6]]


def test_mistakes_are_named_and_change_nothing():
    kernel, arguments = gradyn.Kernel(SOURCE, "diffusion"), stencil(4)
    du = arguments["du"]
    for error, words, change in [
        (TypeError, "writes du.*float32, not of float64", {"du": np.zeros(4)}),
        (TypeError, "writes du.*not a list", {"du": [0.0] * 4}),
        (gradyn.ArgumentError, "read-only", {"du": np.broadcast_to(np.float32(0), 4)}),
        (gradyn.ArgumentError, "overlap", {"u": du}),
        (gradyn.ArgumentError, "overlap", {"u": du[::-1]}),
        (gradyn.ArgumentError, r"\bu\b", {"u": np.zeros(3)}),
        (gradyn.ArgumentError, "out of range", {"n": 2**31}),
        (gradyn.ArgumentError, "speed", {"speed": 1.0}),
    ]:
        with pytest.raises(error, match=words):
            kernel(4, arguments | change)
    with pytest.raises(gradyn.ArgumentError, match="'v' is not among"):
        kernel.vjp(4, arguments, {"du": du}, wrt=["v"])
    assert (du == 7).all()


def test_a_refusal_names_the_file_and_points_at_the_place(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADYN_CLANG", "no-such-program")
    path = tmp_path / "waits.cu"
    path.write_text("__global__ void waits(float *x) {\n    while (x[0] > 0) x[0] -= 1;\n}\n")
    with pytest.raises(gradyn.ModelError, match=r"waits\.cu:2:5: .*\n.*while.*\n *\^"):
        gradyn.Kernel(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sqrt(density[i])", "sqrt(density[i + 1])", r"only density\[i\]"),
        ("gather_density embed", "embed gather_density", "no earlier kernel writes it"),
        ("embed repel", "embed attract", "no __global__ function named 'attract'"),
        ("const double *density", "const float *density", "another type in an earlier kernel"),
    ],
)
def test_the_launches_of_a_potential_must_fit_together(tmp_path, old, new, message):
    path = tmp_path / "eam.cu"
    path.write_text(
        (Path(__file__).resolve().parents[2] / "examples/kernels/eam.cu").read_text().replace(old, new)
    )
    with pytest.raises(gradyn.ModelError, match=rf"eam\.cu:\d+:\d+: .*{message}"):
        gradyn.Model(path)
