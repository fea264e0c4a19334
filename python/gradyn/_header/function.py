"""The structs and functions of gradyn/function.h."""

from ctypes import POINTER, Structure, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from .potential import BYTES, HANDLE, MAX_RANK, Options, Sized, fields


class Tensor(Structure):
    _fields_ = fields(name=c_char_p, type=c_int, rank=c_size_t, shape=c_int64 * MAX_RANK, data=c_void_p)


class Tensors(Structure):
    _fields_ = fields(items=POINTER(Tensor), count=c_size_t)


class FunctionOptions(Sized):
    _fields_ = fields(threads=c_int, constants=Tensors)


class FunctionInfo(Sized):
    _fields_ = fields(inputs=Tensors, outputs=Tensors, compiles=c_size_t, initializers=Tensors)


PARAMETERS: dict[str, tuple[Any, ...]] = {
    "function_load": (c_char_p, POINTER(Options), POINTER(FunctionOptions), POINTER(HANDLE)),
    "function_load_bytes": (*BYTES, POINTER(Options), POINTER(FunctionOptions), POINTER(HANDLE)),
    "function_describe": (HANDLE, POINTER(FunctionInfo)),
    "function_initializer": (HANDLE, POINTER(Tensor)),
    "function_shape": (HANDLE, Tensors, POINTER(Tensor)),
    "function_run": (HANDLE, Tensors, Tensors),
    "function_jvp": (HANDLE, Tensors, Tensors, Tensors),
    "function_vjp": (HANDLE, Tensors, Tensors, Tensors),
    "function_hvp": (HANDLE, Tensors, Tensors, Tensors, Tensors),
    "function_jacobian": (HANDLE, Tensors, c_char_p, c_char_p, c_int, POINTER(Tensor)),
}
