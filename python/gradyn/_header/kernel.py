"""The structs and functions of gradyn/kernel.h."""

from ctypes import POINTER, Structure, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from .function import Tensor, Tensors
from .potential import HANDLE, Options, Sized, fields


class KernelOptions(Sized):
    _fields_ = fields(threads=c_int, file=c_char_p, include=POINTER(c_char_p), define=POINTER(c_char_p))


class Launch(Structure):
    _fields_ = fields(grid=c_size_t * 3, block=c_size_t * 3, shared_bytes=c_size_t)


class KernelSetup(Sized):
    _fields_ = fields(launches=POINTER(Launch), count=c_size_t, on_device=c_int, stream=c_void_p)


CONFIGURED = c_size_t(-2).value


class KernelInfo(Sized):
    _fields_ = fields(parameters=Tensors, outputs=Tensors, compiles=c_size_t)


_launch = (HANDLE, c_size_t, Tensors)  # A kernel, its threads and its arguments.

PARAMETERS: dict[str, tuple[Any, ...]] = {
    "kernel_create": (c_char_p, c_char_p, POINTER(Options), POINTER(KernelOptions), POINTER(HANDLE)),
    "kernel_describe": (HANDLE, POINTER(KernelInfo)),
    "kernel_configure": (HANDLE, POINTER(KernelSetup)),
    "kernel_run": _launch,
    "kernel_jvp": (*_launch, Tensors, Tensors),
    "kernel_vjp": (*_launch, Tensors, Tensors),
    "kernel_hvp": (*_launch, Tensors, Tensors, Tensors),
    "kernel_jacobian": (*_launch, c_char_p, c_char_p, c_int, POINTER(Tensor)),
}
