"""The structs and functions of gradyn/kernel.h."""

from ctypes import POINTER, c_char_p, c_int, c_size_t
from typing import Any

from .function import Tensor, Tensors
from .potential import HANDLE, Options, Sized, fields


class KernelOptions(Sized):
    _fields_ = fields(threads=c_int, file=c_char_p)


class KernelInfo(Sized):
    _fields_ = fields(parameters=Tensors, outputs=Tensors, compiles=c_size_t)


_launch = (HANDLE, c_size_t, Tensors)  # A kernel, its threads and its arguments.

PARAMETERS: dict[str, tuple[Any, ...]] = {
    "kernel_create": (c_char_p, c_char_p, POINTER(Options), POINTER(KernelOptions), POINTER(HANDLE)),
    "kernel_describe": (HANDLE, POINTER(KernelInfo)),
    "kernel_run": _launch,
    "kernel_jvp": (*_launch, Tensors, Tensors),
    "kernel_vjp": (*_launch, Tensors, Tensors),
    "kernel_hvp": (*_launch, Tensors, Tensors, Tensors),
    "kernel_jacobian": (*_launch, c_char_p, c_char_p, c_int, POINTER(Tensor)),
}
