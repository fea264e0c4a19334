"""Device memory and streams of the CUDA double, and a stand-in for CuPy on top of them."""

import contextlib
import ctypes
import functools
import types
from ctypes import byref, c_size_t, c_void_p

import numpy as np

COUNTS = (
    "allocations launches captures replays kernels uploads uploaded_bytes downloads downloaded_bytes waits"
)
COUNTS = [*COUNTS.split(), "violations", "live_bytes", "live_objects"]


class Double(ctypes.Structure):
    _fields_ = [
        ("devices", ctypes.c_int),
        *((name, c_size_t) for name in ["memory_limit", "failing_allocation", *COUNTS]),
    ]


@functools.cache
def driver():
    library = ctypes.CDLL("libcuda.so.1")
    assert hasattr(library, "gradyn_double"), "the doubles are not on the loader's path"
    assert library.cuInit(0) == 0
    return library


def state():
    return Double.in_dll(driver(), "gradyn_double")


class Gpu:
    """One device. Its stream does no work until someone waits for it."""

    def __init__(self, number):
        self.number, self.context, self.stream, self.sources = number, c_void_p(), c_void_p(), []
        device = ctypes.c_int()
        assert driver().cuDeviceGet(byref(device), number) == 0
        assert driver().cuDevicePrimaryCtxRetain(byref(self.context), device) == 0
        self.call("cuStreamCreate", byref(self.stream), 1)

    def call(self, name, *arguments):
        assert driver().cuCtxPushCurrent_v2(self.context) == 0
        assert getattr(driver(), name)(*arguments) == 0
        assert driver().cuCtxPopCurrent_v2(byref(c_void_p())) == 0

    def empty(self, shape, dtype):
        """A NumPy array over device memory, which the host cannot read."""
        address, size = c_void_p(), max(int(np.prod(shape)) * np.dtype(dtype).itemsize, 8)
        self.call("cuMemAlloc_v2", byref(address), c_size_t(size))
        return np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(address.value))

    def copy(self, direction, to, source):
        self.sources.append(source)
        ends = c_void_p(to.ctypes.data), c_void_p(source.ctypes.data)
        self.call(f"cuMemcpy{direction}Async_v2", *ends, c_size_t(source.nbytes), self.stream)
        return to

    def upload(self, array):
        """Leaves the copy waiting on the stream, so that work on any other stream reads rubbish."""
        return self.copy("HtoD", self.empty(array.shape, array.dtype), array.copy())

    def download(self, view):
        array = self.copy("DtoH", np.empty(view.shape, view.dtype), view)
        self.call("cuStreamSynchronize", self.stream)
        return array


class Array:
    """As much of cupy.ndarray as gradyn uses. NumPy writes the capsule."""

    def __init__(self, view, number=0, kind=2):
        self.view, self.shape, self.place = view, view.shape, (kind, number)

    def __dlpack_device__(self):
        return self.place

    def __dlpack__(self, *, stream):
        return self.view.__dlpack__()


def cupy(gpus):
    """Like the real module, it allocates on the current device and knows that device's stream."""
    current = [gpus[0]]

    @contextlib.contextmanager
    def device(number):
        current.append(gpus[number])
        yield
        current.pop()

    def stream():
        return types.SimpleNamespace(ptr=current[-1].stream.value)

    return types.SimpleNamespace(
        ndarray=Array,
        empty=lambda shape, dtype: Array(current[-1].empty(shape, dtype), current[-1].number),
        cuda=types.SimpleNamespace(Device=device, get_current_stream=stream),
    )
