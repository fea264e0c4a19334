"""Holds a kernel against the same text run thread by thread, and its derivatives against differences."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np

SHIM = Path(__file__).with_name("thread_by_thread.hpp")
STEP = 1e-6


def copied(arguments):
    return {name: np.array(value) for name, value in arguments.items()}


class Reference:
    """The kernels of one text, built by the host's C++ compiler. They take numbers and pointers."""

    def __init__(self, folder, source, names):
        wrapper = """
        template <class T> T argument(void *data) {
            if constexpr (std::is_pointer_v<T>) return (T)data; else return *(T *)data;
        }
        void **arguments;
        template <class... T, size_t... i> void call(void (*kernel)(T...), std::index_sequence<i...>) {
            kernel(argument<T>(arguments[i])...);
        }
        template <class... T> void call(void (*kernel)(T...)) {
            call(kernel, std::index_sequence_for<T...>());
        }
        """
        entries = "".join(
            f'extern "C" void run_{number}(unsigned *sizes, void **data) {{'
            f" arguments = data; by_thread::launch(sizes, [] {{ call(&{name}); }}); }}\n"
            for number, name in enumerate(names)
        )
        (folder / "reference.cpp").write_text(f'#include "{SHIM}"\n{source}\n{wrapper}\n{entries}')
        command = "c++ -std=c++17 -w -shared -fPIC -fno-gnu-unique -o reference.so reference.cpp"
        subprocess.run(command.split(), cwd=folder, check=True)
        self.library, self.names = ctypes.CDLL(str(folder / "reference.so")), list(names)

    def __call__(self, kernel, name, launch, arguments):
        """The arguments after the run."""
        after = {key: np.array(arguments[key], declared.dtype) for key, declared in kernel.parameters.items()}
        sizes = [extent for part in launch for extent in [*np.atleast_1d(part), 1, 1][:3]]
        data = (ctypes.c_void_p * len(after))(*(array.ctypes.data for array in after.values()))
        self.library[f"run_{self.names.index(name)}"]((ctypes.c_uint * 6)(*sizes), data)
        return after


def assert_close(ours, theirs, tolerance):
    for name, expected in theirs.items():
        assert np.isfinite(expected).all(), name
        scale = max(1, np.abs(expected).max(initial=0))
        np.testing.assert_allclose(ours[name], expected, rtol=0, atol=tolerance * scale, err_msg=name)


def value(kernel, launch, arguments):
    after = copied(arguments)
    kernel(launch, after)
    return after


def check_derivatives(kernel, launch, arguments, second=False):
    """For a kernel in doubles, by all its real arguments, with flat names."""
    random = np.random.default_rng(1)
    reals = [name for name in arguments if kernel.parameters[name].dtype.kind == "f"]
    outputs = [name for name in reals if name in kernel.outputs]
    tangents = {name: random.normal(size=np.shape(arguments[name])) for name in reals}
    weights = {name: random.normal(size=np.shape(arguments[name])) for name in outputs}

    def difference(function, names):
        ahead, behind = (
            function(arguments | {name: arguments[name] + step * tangents[name] for name in reals})
            for step in (STEP, -STEP)
        )
        return {name: (ahead[name] - behind[name]) / (2 * STEP) for name in names}

    before = copied(arguments)
    changes = kernel.jvp(launch, arguments, tangents, outputs)
    assert_close(changes, difference(lambda moved: value(kernel, launch, moved), outputs), 1e-6)
    gradients = kernel.vjp(launch, arguments, weights, reals)
    forward = np.concatenate([np.ravel(weights[name] * changes[name]) for name in outputs])
    backward = sum(np.vdot(gradients[name], tangents[name]) for name in reals)
    assert abs(forward.sum() - backward) <= 1e-11 * np.abs(forward).sum()
    if second:
        expected = difference(lambda moved: kernel.vjp(launch, moved, weights, reals), reals)
        assert_close(kernel.hvp(launch, arguments, weights, tangents, reals), expected, 1e-5)
    assert_close(arguments, before, 0)
