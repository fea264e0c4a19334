"""The structs and functions of gradyn/distill.h."""

from ctypes import CFUNCTYPE, POINTER, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from .fit import ScoreRow
from .potential import Atoms, Options, Sized, fields
from .trainer import Labelled

STUDENT_SIZES = ("medium", "small", "large")
DISTILL_STAGES = ("sampling", "training", "exploring", "measuring")


class DistillState(Sized):
    _fields_ = fields(
        stage=c_int,
        done=c_double,
        seconds=c_double,
        frames=c_size_t,
        steps=c_size_t,
        trips=c_size_t,
        lost_trips=c_size_t,
        weights=c_size_t,
        cutoff=c_double,
        held_out=ScoreRow,
        force_size=c_double,
        speedup=c_double,
        saved=c_int,
    )


# They return nothing in C, like Notify.
DistillProgress = CFUNCTYPE(c_int, c_void_p, POINTER(DistillState))
DistillLabelled = CFUNCTYPE(c_int, c_void_p, POINTER(Labelled), c_int)


class DistillOptions(Sized):
    _fields_ = fields(
        temperature=c_double,
        minutes=c_double,
        steps=c_size_t,
        seed=c_uint64,
        size=c_int,
        cutoff=c_double,
        freedom=c_void_p,
        charge=c_void_p,
        spin=c_void_p,
        threads=c_int,
        progress=DistillProgress,
        labelled=DistillLabelled,
        context=c_void_p,
    )


PARAMETERS: dict[str, tuple[Any, ...]] = {
    "distill": (
        c_void_p,
        POINTER(Atoms),
        POINTER(Options),
        POINTER(DistillOptions),
        c_char_p,
        POINTER(DistillState),
    ),
}
