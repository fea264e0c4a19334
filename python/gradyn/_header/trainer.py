"""The structs and functions of gradyn/trainer.h."""

from ctypes import (
    POINTER,
    Structure,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from typing import Any

from .potential import BYTES, HANDLE, Atoms, Options, Result, Sized, fields


class Labelled(Sized):
    _fields_ = fields(
        structure=Atoms, **dict.fromkeys(["energy", "forces", "stress", "charge", "spin"], c_void_p)
    )


class TrainerOptions(Sized):
    _fields_ = fields(train=c_char_p, elements=c_void_p, element_count=c_size_t, threads=c_int)


class Parameter(Structure):
    _fields_ = fields(name=c_char_p, first=c_size_t, count=c_size_t, rank=c_size_t, shape=POINTER(c_int64))


class TrainerInfo(Sized):
    _fields_ = fields(
        weights=c_size_t,
        parameters=POINTER(Parameter),
        parameter_count=c_size_t,
        source_checksum=c_uint64,
        compiles=c_size_t,
        peak_bytes=c_size_t,
    )


class Loss(Sized):
    _fields_ = fields(
        **dict.fromkeys(["energy_weight", "force_weight", "stress_weight"], c_double),
        gradient=c_void_p,
        **dict.fromkeys(["loss", "energy_error", "force_error", "stress_error"], c_double),
        failed_frame=c_size_t,
    )


PARAMETERS: dict[str, tuple[Any, ...]] = {
    "trainer_load": (c_char_p, POINTER(Options), POINTER(TrainerOptions), POINTER(HANDLE)),
    "trainer_load_bytes": (*BYTES, POINTER(Options), POINTER(TrainerOptions), POINTER(HANDLE)),
    "trainer_describe": (HANDLE, POINTER(TrainerInfo)),
    "trainer_get_weights": (HANDLE, c_size_t, c_void_p),
    "trainer_set_weights": (HANDLE, c_size_t, c_void_p),
    "trainer_set_shift": (HANDLE, c_int32, c_double),
    "trainer_evaluate": (HANDLE, POINTER(Labelled), POINTER(Result)),
    "trainer_loss": (HANDLE, POINTER(Labelled), c_size_t, POINTER(Loss)),
    "trainer_save": (HANDLE, c_char_p),
}
