"""Kernels that come through clang: their values, thread by thread, and their derivatives, on every device."""

import os
import shutil
import subprocess
import sys

import doubles
import numpy as np
import pytest
import random_kernels
from kernel_checks import Reference, assert_close, check_derivatives, copied, value

import gradyn

pytestmark = pytest.mark.skipif(
    not shutil.which(os.environ.get("GRADYN_CLANG") or "clang"), reason="there is no clang"
)

SOURCE = """
template <int SIDE> __global__ void tiled(double *c, const double *a, const double *b, int n) {
    __shared__ double left[SIDE][SIDE], right[SIDE][SIDE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * SIDE + y, column = blockIdx.x * SIDE + x;
    double sum = 0;
    for (int tile = 0; tile < n; tile += SIDE) {
        left[y][x] = a[row * n + tile + x], right[y][x] = b[(tile + y) * n + column];
        __syncthreads();
        for (int k = 0; k < SIDE; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

/* Each warp takes rows of its own, so the warps of a block make different numbers of turns. */
__global__ void softmax(double *x, int rows, int n) {
    for (int row = threadIdx.x / 32; row < rows; row += blockDim.x / 32) {
        double *own = x + row * n, most = -INFINITY, sum = 0;
        for (int i = threadIdx.x % 32; i < n; i += 32) most = fmax(most, own[i]);
        for (int by = 16; by; by /= 2) most = fmax(most, __shfl_down_sync(~0u, most, by));
        most = __shfl_sync(~0u, most, 0);
        for (int i = threadIdx.x % 32; i < n; i += 32) sum += own[i] = exp(own[i] - most);
        for (int by = 16; by; by /= 2) sum += __shfl_xor_sync(~0u, sum, by);
        for (int i = threadIdx.x % 32; i < n; i += 32) own[i] /= sum;
    }
}

/* More threads than a GPU's group has, on three axes, with two arrays that change places. */
__global__ void smooth(double *u, double rate, int steps, int *counts) {
    __shared__ double one[160], other[160];
    int i = threadIdx.x + 8 * (threadIdx.y + 4 * threadIdx.z), first = 160 * blockIdx.z;
    double *from = one, *to = other;
    from[i] = u[first + i];
    for (int step = 0; step < steps; step++) {
        __syncthreads();
        to[i] = from[i] + rate * sin(from[(i + 1) % 160] - from[i]);
        double *old = from;
        from = to, to = old;
    }
    u[first + i] = from[i];
    unsigned votes = __ballot_sync(~0u, from[i] > 0);
    if (i % 32 == 0) atomicMax(counts, (int)(votes >> 1)), atomicAdd(counts + 1, (int)(votes & 255));
}

/* Doubles that travel as integers, and a warp that shares memory. */
__global__ void packed(double2 *y, const double *x) {
    __shared__ double2 near[32];
    int4 bits = ((const int4 *)x)[threadIdx.x];
    double2 two;
    memcpy(&two, &bits, sizeof two);
    near[threadIdx.x] = two;
    __syncwarp();
    y[threadIdx.x] = {two.x * near[threadIdx.x ^ 1].y, sqrt(fabs(two.y))};
}

__global__ void library(double *y, const double *x) {
    double a = 0.3 + 0.1 * x[threadIdx.x], b = 1.5 + 0.1 * x[threadIdx.x + 1], sum = 0;
    int power;
    double all[] = {cbrt(a), exp2(a), expm1(a), log2(a), log10(a), log1p(a), erf(a), erfc(b), tan(a), asin(a),
        acos(a), atan(a), sinh(a), cosh(a), asinh(a), acosh(b), atanh(a), pow(a, b), hypot(a, b), fmod(b, a),
        fmin(a, b), copysign(a, -b), fma(a, b, a), floor(b) * a, log(b), pow(a, 3), fmax(a, 0.25f) * sqrt(2),
        frexp(a, &power), ldexp(b, -3)};
    for (int k = 0; k < 29; k++) sum += all[k] * (k + 1);
    y[threadIdx.x] = sum;
}

/* Long enough for checkpoints on two levels. */
__global__ void swing(double *state, double stiffness, int steps) {
    double x = state[2 * threadIdx.x], v = state[2 * threadIdx.x + 1];
    for (int step = 0; step < steps + threadIdx.x; step++)
        for (int part = 0; part < step % 3; part++) x += 1e-3 * (v -= 1e-3 * stiffness * sin(x));
    state[2 * threadIdx.x] = x, state[2 * threadIdx.x + 1] = v;
}
"""


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


CASES = {
    "tiled<4>": (((2, 2), (4, 4)), {"c": normal(64), "a": normal(8, 8), "b": normal(4, 16), "n": 8}),
    "softmax": ((1, 64), {"x": normal(3, 45), "rows": 3, "n": 45}),
    "smooth": (
        ((1, 1, 2), (8, 4, 5)),
        {"u": normal(320), "rate": 0.3, "steps": 3, "counts": np.zeros(2, np.int32)},
    ),
    "packed": ((1, 32), {"y": normal(64), "x": normal(32, 2)}),
    "library": ((1, 6), {"y": normal(6), "x": normal(7)}),
    "swing": ((1, 3), {"state": normal(6), "stiffness": 1.3, "steps": 3000}),
}
SEEDS = range(*map(int, os.environ.get("GRADYN_TEST_SEEDS", "4").split()))


def skip_without(device):
    if not any(one.available and one.name.startswith(device) for one in gradyn.devices()):
        pytest.skip(f"there is no {device} device")


def through_clang(source, name=None, **options):
    """A macro from outside keeps the kernel from gradyn's own parser."""
    return gradyn.Kernel(source, name, define={"THROUGH_CLANG": 1}, **options)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return Reference(tmp_path_factory.mktemp("reference"), SOURCE, CASES)


@pytest.mark.parametrize(
    ("name", "device"),
    [*((name, "cpu") for name in CASES), ("smooth", "opencl"), ("softmax", "cuda"), ("swing", "hip")],
)
def test_values_and_derivatives(reference, name, device):
    skip_without(device)
    kernel, (launch, arguments) = through_clang(SOURCE, name, device=device), CASES[name]
    assert_close(value(kernel, launch, arguments), reference(kernel, name, launch, arguments), 1e-12)
    check_derivatives(kernel, launch, arguments, second=device == "cpu")


@pytest.fixture(scope="module")
def random_reference(tmp_path_factory):
    source = random_kernels.HELPERS + "".join(map(random_kernels.source, SEEDS))
    return Reference(tmp_path_factory.mktemp("random"), source, [f"random_{seed}" for seed in SEEDS])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_kernels(random_reference, seed):
    device = os.environ.get("GRADYN_TEST_DEVICE", "cpu")
    kernel = gradyn.Kernel(random_kernels.HELPERS + random_kernels.source(seed), device=device)
    launch = (2, random_kernels.BLOCK)
    arguments = {"y": normal(128), "x": normal(50), "total": normal(4), "gain": 0.7, "n": 2}
    assert_close(
        value(kernel, launch, arguments), random_reference(kernel, f"random_{seed}", launch, arguments), 1e-10
    )
    check_derivatives(kernel, launch, arguments, second=seed % 4 in (1, 2))


HEADER = """
#include <vector>
#include "a/header/that/is/missing.h"
namespace physics {
class Owner : public Missing { std::vector<int> kept; };
struct Spring {
    Spring() : on_host{1, 2} {}
    void print() const { std::cout << k; }
    std::vector<int> on_host;
    REAL k, rest[2];
    const REAL *weights[3];
    int axis;
    __device__ REAL energy(REAL x) const { return k * (x - rest[axis]) * (x - rest[axis]); }
};
}
"""
STRUCTS = """
#include <spring.h>
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
struct Atom { double position[2]; char kind; float charge; };
__constant__ double shift, scale[2] = {2, 3};
__device__ double total;
__device__ double twice(double x) { return 2 * x; }
__device__ double twice(int x) { return 0; }
template <class T> __global__ void springs(Atom *atoms, physics::Spring spring, double2 *moments) {
    extern __shared__ char bytes[];
    auto warp = cg::tiled_partition<4>(cg::this_thread_block());
    Atom &atom = atoms[threadIdx.x];
    T energy = ((T *)bytes)[threadIdx.x] = spring.energy(atom.position[1]) * spring.weights[atom.kind][1];
    cg::this_thread_block().sync();
    atom.position[0] = twice(((T *)bytes)[threadIdx.x ^ 1]) + shift * scale[1];
    moments[threadIdx.x].y = atom.charge;
    energy = cg::reduce(warp, energy, cg::plus<T>());
    if (warp.thread_rank() == 0) atomicAdd(&total, energy);
}
int main() { springs<double><<<1, 1'000>>>(cudaMalloc()); }
"""


def test_headers_structs_constants_and_groups(tmp_path):
    (tmp_path / "spring.h").write_text(HEADER)
    kernel = gradyn.Kernel(STRUCTS, "springs<double>", include=[tmp_path], define={"REAL": "double"})
    atoms = np.zeros(8, [("position", float, 2), ("kind", np.int8), ("charge", np.float32)])
    atoms["position"], atoms["kind"], atoms["charge"] = normal(8, 2), np.arange(8) % 2, np.arange(8)
    spring = {"k": 1.5, "rest": [9, 0.25], "axis": 1, "weights": [[0, 2.0], [0, 3.0]]}
    moments = np.zeros(8, [("x", float), ("y", float)])
    arguments = {"atoms": atoms, "spring": spring, "moments": moments, "shift": 0.5, "total": np.zeros(1)}
    stretch, weights = atoms["position"][:, 1] - 0.25, 2.0 + atoms["kind"]
    energies = 1.5 * stretch**2 * weights

    gradients = kernel.vjp((1, 8, 64), arguments, {"total": 1.0, "moments": np.ones(16)})
    expected = {
        "k": energies.sum() / 1.5,
        "rest": [0, -3 * stretch @ weights],
        "weights[1]": [0, energies[1::2].sum() / 3],
    }
    assert_close(gradients["spring"], expected, 1e-13)
    assert_close(
        gradients["atoms"], {"position": np.outer(3 * stretch * weights, [0, 1]), "charge": np.ones(8)}, 1e-13
    )
    assert gradients["moments"].tolist() == [(1, 0)] * 8
    changes = kernel.jvp((1, 8), arguments, {"shift": 1.0, "spring": {"k": 1.5}}, ["atoms.position", "total"])
    swapped = energies[np.arange(8) ^ 1]
    assert_close(
        changes, {"atoms.position": np.outer(2 * swapped + 3, [1, 0]), "total": energies.sum()}, 1e-13
    )

    kernel((1, 8), arguments)
    assert_close(arguments, {"total": energies.sum()}, 1e-13)
    np.testing.assert_allclose(atoms["position"][:, 0], 2 * swapped + 1.5)
    assert list(moments["y"]) == list(range(8))
    with pytest.raises(gradyn.ArgumentError, match=r"'spring\.k' is missing"):
        kernel((1, 8), arguments | {"spring": {"axis": 1}})
    atoms["kind"][5] = 2
    with pytest.raises(
        gradyn.ArgumentError, match=r":14: thread 5 of block 0 .* outside 'spring\.weights\[2\]'"
    ):
        kernel((1, 8), arguments)


def test_a_plain_function_is_one_thread():
    source = "float product(const float *restrict x, int n) { float p = 1; while (n--) p *= x[n]; return p; }"
    arguments = {"x": np.float32([2, 0, 5]), "n": 3, "return": np.ones(1, np.float32)}
    kernel = gradyn.Kernel(source, "product")
    assert list(kernel.vjp(1, arguments, {"return": [1]})["x"]) == [0, 10, 0]
    for mode in ["forward", "reverse"]:
        assert kernel.jacobian(1, arguments, "return", "x", mode).tolist() == [[0, 10, 0]]


def test_floats_can_be_computed_as_doubles():
    source = "void cancel(float *y) { float big = y[0] + 1e9f; y[0] = big - 1e9f; }"
    for precision, expected in [("float32", 0), ("float64", 3)]:
        assert (
            value(gradyn.Kernel(source, "cancel", precision=precision), 1, {"y": np.float32([3])})["y"]
            == expected
        )


def test_an_overload_is_chosen_by_its_line_and_halves_are_floats():
    source = "__global__ void set(int *y) { *y = 1; }\n__global__ void set(half *z) { *z = __float2half(2); }"
    with pytest.warns(RuntimeWarning, match='2 kernels are named set.*"set:1"'):
        assert list(gradyn.Kernel(source, "set").parameters) == ["y"]
    with pytest.warns(RuntimeWarning, match="taken as float"):
        assert gradyn.Kernel(source, "set:2").parameters["z"].dtype == np.float32


STEPS = """
struct Law { const double *rates; };
__global__ void step(double *to, const double *from, Law law, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) to[i] = from[i] + law.rates[0] * from[i] * from[(i + 1) % n];
}
__global__ void total(double *sum, double *a, double power, Law law) {
    atomicAdd(sum, a[threadIdx.x] = pow(2 + sin(a[threadIdx.x]), power * law.rates[1]));
}
"""
SEQUENCE = ["step(b, a, law, n)", "step(a, b, law, n)", "step(b, a, law, n)", "step(a, b, law, n)", "total"]


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_a_sequence_is_one_function(device):
    skip_without(device)
    kernel, launches = gradyn.Kernel(STEPS, SEQUENCE, device=device), [(2, 4)] * 4 + [7]
    arguments = {
        "a": normal(7),
        "b": np.zeros(7),
        "law.rates": np.array([0.2, 1]),
        "n": 7,
        "sum": np.ones(1),
        "power": 1.7,
    }
    a = arguments["a"]
    for _ in range(4):
        a = a + 0.2 * a * np.roll(a, -1)
    a = (2 + np.sin(a)) ** 1.7
    assert_close(value(kernel, launches, arguments), {"a": a, "sum": 1 + a.sum()}, 1e-13)
    check_derivatives(kernel, launches, arguments, second=device == "cpu")
    with pytest.raises(
        gradyn.ArgumentError, match=r":8: in launch 5, thread 7 of block 0 uses an index outside 'a'"
    ):
        kernel([(2, 4)] * 4 + [8], copied(arguments))
    with pytest.raises(gradyn.ArgumentError, match="2 launches are given for 5 kernels"):
        kernel([1, 1], copied(arguments))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("step(a, a, law, n)", "'a' stands for two"),
        ("step(a, b)", "has 4 parameters"),
        ("step; total(n, a, p, law)", "different types"),
    ],
)
def test_a_sequence_that_does_not_fit_is_refused(name, message):
    with pytest.raises(gradyn.ModelError, match=message):
        gradyn.Kernel(STEPS, name)


def test_arrays_may_be_on_the_device(gpus, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", doubles.cupy(gpus))
    source = """__global__ void pick(double *y, const double *x, const int *index, double gain) {
        y[threadIdx.x] *= gain * x[index[threadIdx.x]];
    }"""
    kernel, gpu = gradyn.Kernel(source, device="cuda:1"), gpus[1]

    def there(values, dtype=float):
        return doubles.Array(gpu.upload(np.array(values, dtype)), 1)

    arguments = {"y": there([1, 2]), "x": there([3, 4, 5]), "index": there([2, 2], np.int32), "gain": 2}
    gradients = kernel.vjp(2, arguments, {"y": there([1, 10])})
    assert (list(gpu.download(gradients["x"].view)), gradients["gain"]) == ([0, 0, 42], 105)
    kernel(2, arguments)
    with pytest.raises(gradyn.ArgumentError, match="outside 'x'"):
        kernel(2, arguments | {"index": there([2, 3], np.int32)})
    assert list(gpu.download(arguments["y"].view)) == [10, 20]
    with pytest.raises(gradyn.ArgumentError, match="the argument 'x'"):
        kernel(2, arguments | {"x": np.ones(3)})


def test_a_million_turns_need_little_memory():
    script = f"""
import resource, numpy as np, gradyn
kernel = gradyn.Kernel({SOURCE!r}, "swing", threads=1)
arguments, weights = dict(state=np.array([1.0, 0]), stiffness=1.3, steps=10**6), dict(state=[1, 0])
gradient = kernel.vjp((1, 1), arguments, weights)["stiffness"]
print(gradient / kernel.jvp((1, 1), arguments, dict(stiffness=1))["state"][0])
print([line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line][0])
"""
    ratio, kilobytes = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True
    ).stdout.split()
    assert float(ratio) == pytest.approx(1, abs=1e-9)
    assert int(kilobytes) < 100_000


def faulty(body):
    """The body's first line is line 3."""
    head = "__global__ void faulty(double *y, const double *x, int n) {"
    return f"{head}\n__shared__ double s[64]; int i = threadIdx.x;\n{body}\n}}"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "s[i] = x[i];\ny[64 * blockIdx.x + i] = s[63 - i];",
            ":3: .* race: .* writes what another thread reads in 's'",
        ),
        (
            "s[i] = x[i]; __syncwarp();\ny[64 * blockIdx.x + i] = s[i ^ 32];",
            ":4: .* race: .* reads what another",
        ),
        (
            "y[i] = x[i]; __syncthreads();",
            ":3: thread 0 of block 1 .* writes what another thread writes in 'y'",
        ),
        ("if (i == 0) y[blockIdx.x] = 0;\natomicAdd(y + blockIdx.x, x[i]);", ":4: thread 1 .* race"),
        ("if (i >= 40) return;\n__syncthreads(); atomicAdd(y, x[i]);", ":4: .* barrier that not all threads"),
        (
            "double v = x[i];\nif (i < 8) v = __shfl_xor_sync(0xff, v, 8);\natomicAdd(y, v);",
            ":4: .* lane that does not take",
        ),
        (
            "double v = x[i];\nif (i < 8) v = __shfl_sync(~0u, v, 0);\n__syncthreads(); atomicAdd(y, v);",
            ":4: .* not all lanes",
        ),
        ("s[i + n] = x[i]; __syncthreads(); atomicAdd(y, s[i]);", ":3: thread 63 of block 0 .* outside 's'"),
        ("double own[4] = {x[i]};\natomicAdd(y, own[i]);", ":4: thread 4 .* outside a local array"),
        ("atomicAdd(y, x[i / (n - 1)]);", ":3: .* divides an integer by zero"),
        ("assert(n > 1); atomicAdd(y, x[i]);", ":3: .* assertion"),
    ],
)
def test_faults_name_their_line_and_change_nothing(body, message):
    kernel, arguments = through_clang(faulty(body)), {"y": np.ones(128), "x": normal(64), "n": 1}
    for call in [kernel, lambda *given: kernel.vjp(*given, {"y": np.ones(128)})]:
        with pytest.raises(gradyn.ArgumentError, match=f"^<kernel>{message}"):
            call((2, 64), arguments)
    assert (arguments["y"] == 1).all()


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_a_fault_that_only_later_data_cause_is_found(device):
    skip_without(device)
    reader = through_clang(faulty("y[i] = x[(int)x[i]];"), device=device)
    writer = through_clang(faulty("y[(int)x[i]] = x[i];"), device=device)
    for kernel, x, message in [(reader, [0.0, 2], "outside 'x'"), (writer, [1.0, 1], "race")]:
        y = np.zeros(2)
        kernel(2, {"y": y, "x": [0.0, 1], "n": 0})
        with pytest.raises(gradyn.ArgumentError, match=f":3: thread 1 .*{message}"):
            kernel(2, {"y": y, "x": x, "n": 0})
        assert list(y) == [0, 1]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('y[i] = 1;\nasm("mov.u32 %0, %%laneid;" : "=r"(n));', ":4: inline assembly"),
        ("y[i] = unheard_of(x[i]);", ":3: use of undeclared identifier 'unheard_of'"),
        ("\nif (n) faulty(y, x, n - 1);", ":4: recursion"),
        ("*(double *)((long)y + n) = 1;", ":3: a pointer is made from a number"),
        ("double own[n]; y[i] = own[0];", ":3: variable length arrays"),
        ("if (n) goto inside; while (i--) { inside: y[i] = 1; }", ":3: a jump into the middle"),
        ("#error not for you", ":3:2: error: not for you"),
    ],
)
def test_what_is_not_supported_is_refused_with_its_line(body, message):
    with pytest.raises(gradyn.ModelError, match=f"^<kernel>{message}"):
        through_clang(faulty(body))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y[i] = __longlong_as_double(__double_as_longlong(x[i]) + 1);", "makes a real from the bits"),
        ("((long *)y)[i] = ((const long *)x)[i];", "makes a real from the bits"),
        ("struct { double a; int b; } t = {x[i]}; y[i] = ((float *)&t)[1];", "as floats and as doubles"),
        ("y[i] = atomicAdd(s, x[i]);", "depends on the order of the threads"),
    ],
)
def test_a_derivative_that_would_be_lost_is_refused(body, message):
    kernel, arguments = through_clang(faulty(body)), {"y": np.ones(2), "x": np.ones(2), "n": 0}
    kernel(2, arguments)
    with pytest.raises(gradyn.ModelError, match=f"^<kernel>:3: .*{message}"):
        kernel.vjp(2, arguments, {"y": np.ones(2)})
    with pytest.raises(gradyn.ModelError, match=message):
        kernel.jvp(2, arguments, {"x": np.ones(2)})


def test_without_clang_the_parser_still_serves_and_says_what_it_lacks(monkeypatch):
    monkeypatch.setenv("GRADYN_CLANG", "no-such-program")
    kernel = gradyn.Kernel(
        "__global__ void count(int *y) { int i = blockIdx.x * blockDim.x + threadIdx.x; y[i] = i; }"
    )
    assert list(value(kernel, (2, 2), {"y": np.zeros(4, np.int32)})["y"]) == [0, 1, 2, 3]
    with pytest.raises(gradyn.Error, match="this grid needs clang"):
        kernel(((2, 2), 1), {"y": np.zeros(4, np.int32)})
    with pytest.raises(gradyn.ModelError, match=r"(?s)^<kernel>:2:.*GRADYN_CLANG is 'no-such-program'"):
        gradyn.Kernel(faulty(""))
    with pytest.raises(gradyn.ModelError, match=r"(?s)^<kernel>:2:.*need clang"):
        gradyn.Kernel(SOURCE, "tiled<4>")


def test_a_count_is_no_launch_for_blocks_that_work_together():
    with pytest.raises(gradyn.ArgumentError, match=r":2: .* give a grid and a block"):
        gradyn.Kernel(SOURCE, "tiled<4>")(64, copied(CASES["tiled<4>"][1]))


def test_a_kernel_of_the_subset_gives_the_same_with_and_without_clang(monkeypatch):
    source = """__global__ void rows(double *y, const double *x, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        for (int k = 0; k < n; k++) y[i * n + k] = x[k] * x[i];
    }"""
    arguments, results = {"y": np.zeros(21), "x": normal(7), "n": 3}, []
    for clang in ["", "no-such-program"]:
        monkeypatch.setenv("GRADYN_CLANG", clang)
        kernel = gradyn.Kernel(source)
        results.append(
            kernel.vjp(7, arguments, {"y": normal(21)}) | {"value": value(kernel, 7, arguments)["y"]}
        )
        with pytest.raises(gradyn.ArgumentError, match=r":3:\d+: thread 7"):
            value(kernel, 8, arguments)
    assert_close(*results, 1e-14)


def test_mixed_overloads_and_a_definition_in_place_of_the_preludes():
    source = """struct float2 { int own; };
    void mixed(double *y, unsigned n) {
        y[0] = min(n, 3) + max(y[0], 1.5f) + std::abs(-2) + float2{1}.own;
    }"""
    assert value(gradyn.Kernel(source, "mixed"), 1, {"y": np.ones(1), "n": 7})["y"] == 7.5
