"""The structs and functions of gradyn/fit.h."""

from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from .potential import HANDLE, Cancel, Options, Sized, fields
from .trainer import Labelled, TrainerOptions

ELEMENT_SLOTS = 119
OFF = -1
FIT_EPOCH, FIT_RESUMED = 1, 2

ReadFrame = CFUNCTYPE(c_int, c_void_p, c_size_t, POINTER(Labelled))


class Frames(Sized):
    _fields_ = fields(count=c_size_t, read=ReadFrame, context=c_void_p, name=c_char_p, first=c_size_t)


class Errors(Structure):
    _fields_ = fields(frames=c_size_t, rmse=c_double, mae=c_double)


class ScoreRow(Structure):
    _fields_ = fields(frames=c_size_t, atoms=c_size_t, energy=Errors, force=Errors, stress=Errors)


class Scores(Sized):
    _fields_ = fields(elements=POINTER(ScoreRow), all=ScoreRow)


class Epoch(Structure):
    _fields_ = fields(
        epoch=c_size_t,
        steps=c_size_t,
        **dict.fromkeys(["seconds", "learning_rate", "loss", "validation_loss"], c_double),
        scores=ScoreRow,
    )


class FitProgress(Sized):
    _fields_ = fields(
        event=c_int,
        **dict.fromkeys(["weights", "training_frames", "validation_frames", "steps"], c_size_t),
        done=c_double,
        seconds=c_double,
        epochs=POINTER(Epoch),
        epoch_count=c_size_t,
        best=c_size_t,
        shifts=POINTER(c_double),
        is_inexact=c_int,
    )


# It returns nothing in C, as Notify does.
ReportFit = CFUNCTYPE(c_int, c_void_p, POINTER(FitProgress))


class FitOptions(Sized):
    _fields_ = fields(
        **dict.fromkeys(["data", "validation", "replay"], POINTER(Frames)),
        validation_share=c_double,
        epochs=c_size_t,
        minutes=c_double,
        batch=c_size_t,
        replay_batch=c_size_t,
        **dict.fromkeys(["learning_rate", "clip", "averaging"], c_double),
        **dict.fromkeys(["energy_weight", "force_weight", "stress_weight"], c_double),
        keep_shifts=c_int,
        seed=c_uint64,
        checkpoint=c_char_p,
        checkpoint_every=c_size_t,
        resume=c_int,
        progress=ReportFit,
        context=c_void_p,
        cancel=Cancel,
    )


PARAMETERS: dict[str, tuple[Any, ...]] = {
    "score": (HANDLE, POINTER(Frames), c_void_p, POINTER(Scores)),
    "fit_trainer": (HANDLE, POINTER(FitOptions), POINTER(Epoch)),
    "fit": (
        c_char_p,
        POINTER(Options),
        POINTER(TrainerOptions),
        POINTER(FitOptions),
        c_char_p,
        POINTER(Epoch),
    ),
}
