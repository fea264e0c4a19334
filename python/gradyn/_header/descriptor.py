"""The structs and functions of gradyn/descriptor.h."""

from ctypes import POINTER, c_int, c_size_t, c_void_p
from typing import Any

from .potential import HANDLE, Options, Sized, fields


class DescriptorOptions(Sized):
    _fields_ = fields(
        kind=c_int,
        threads=c_int,
        species_count=c_size_t,
        species=c_void_p,
        **dict.fromkeys(["g2", "g3", "g4", "g5", "n_max", "l_max", "twojmax"], c_size_t),
        **dict.fromkeys(["switchflag", "bzeroflag", "bnormflag"], c_int),
    )


class DescriptorInfo(Sized):
    _fields_ = fields(features=c_size_t, parameters=c_size_t)


class DescriptorVariation(Sized):
    _fields_ = fields(positions=c_void_p, strain=c_void_p, parameters=c_void_p)


class DescriptorDerivatives(Sized):
    _fields_ = fields(
        dense=c_void_p,
        pairs=c_size_t,
        centers=c_void_p,
        neighbors=c_void_p,
        vectors=c_void_p,
        by_vectors=c_void_p,
        rows=c_void_p,
    )


class DescriptorList(Sized):
    _fields_ = fields(count=c_size_t, structures=c_void_p, center_counts=c_void_p, centers=c_void_p)


DESCRIPTORS = ("behler", "soap", "bispectrum")
_described = (HANDLE, POINTER(DescriptorList), c_void_p)  # A descriptor, its structures and the parameters.

PARAMETERS: dict[str, tuple[Any, ...]] = {
    "descriptor_create": (POINTER(Options), POINTER(DescriptorOptions), POINTER(HANDLE)),
    "descriptor_describe": (HANDLE, POINTER(DescriptorInfo)),
    "descriptor_evaluate_list": (*_described, c_void_p),
    "descriptor_jvp_list": (*_described, POINTER(DescriptorVariation), c_void_p),
    "descriptor_vjp_list": (*_described, c_void_p, POINTER(DescriptorVariation)),
    "descriptor_jacobian_list": (*_described, POINTER(DescriptorDerivatives)),
}
