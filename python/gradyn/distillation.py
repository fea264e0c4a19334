"""Distils a large potential into a small one for one system, as `gradyn distill` does. It needs ASE."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator

from . import _arrays, _header, _library, _loading, _ports, _terms
from ._arrays import address
from ._atoms import VOIGT, inputs_of, structure_of
from ._callbacks import Callbacks
from ._errors import ArgumentError
from ._evaluator import _structure
from ._loading import Origin, PathName
from ._model import Model, as_model
from ._relaxation import _copy, _freedom, _positive
from .training import Scores, _scores

__all__ = ["Distillation", "distill"]

_USUAL_MINUTES = 10.0


@dataclass(frozen=True)
class Distillation:
    """Where a run stands, or how it ended. A number that is not known is NaN."""

    stage: str
    """One of "sampling", "training", "exploring" and "measuring"."""
    done: float
    """From 0 to 1."""
    seconds: float
    training_frames: int
    steps: int
    trips: int
    lost_trips: int
    """Those of the student's latest trips on which it went far wrong."""
    weights: int
    cutoff: float
    scores: Scores
    """Against the teacher, on frames of its own dynamics that training never sees."""
    force_size: float
    """The root mean square of a component of the teacher's forces."""
    speedup: float


def _report(state: Any) -> Distillation:
    same = ("done", "seconds", "steps", "trips", "lost_trips", "weights", "cutoff", "force_size", "speedup")
    values = {name: getattr(state, name) for name in same}
    stage = _header.DISTILL_STAGES[state.stage]
    return Distillation(stage=stage, training_frames=state.frames, scores=_scores(state.held_out), **values)


def _labelled_atoms(system: Atoms, frame: Any, held_out: int) -> Atoms:
    count, cell = len(system), np.frombuffer(frame.structure.cell).reshape(3, 3)
    info = {name: value for name, value in inputs_of(system).items() if value is not None}
    positions = _copy(frame.structure.positions, count, 3)
    atoms = Atoms(
        system.numbers, positions, cell=cell, pbc=system.pbc, info=info | {"held_out": bool(held_out)}
    )
    results = {"energy": float(_copy(frame.energy)), "forces": _copy(frame.forces, count, 3)}
    if frame.stress:
        results["stress"] = _copy(frame.stress, 9)[VOIGT]
    atoms.calc = SinglePointCalculator(atoms, **results)
    return atoms


def _spare(teacher: Model, output: Path) -> None:
    for source in (teacher._source, *(term for kind in _terms.MODELS for term in teacher._options[kind])):
        if output.exists() and Path(source.name).exists() and output.samefile(source.name):
            raise ArgumentError(f"{output} is the teacher: choose another name for the student")


def distill(
    teacher: Model | Origin | None,
    atoms: Atoms,
    output: PathName,
    *,
    temperature: float,
    minutes: float | None = None,
    steps: int | None = None,
    size: str = "medium",
    cutoff: float | None = None,
    seed: int = 0,
    threads: int = 0,
    progress: Callable[[Distillation], object] | None = None,
    labelled: Callable[[Atoms], object] | None = None,
    **loading: Any,
) -> Distillation:
    """Trains a student for `atoms` at `temperature` in K, and writes it to `output` as an ONNX file.

    `teacher` is as for `Calculator`, and `loading` are the options of `gradyn.Model`, such as `device` and
    `d3`. Constraints, charge and spin come from `atoms`. The call takes `minutes`, by default 10; or it takes
    `steps` updates, and then gives the same bits for the same `seed`. `size` is "small", "medium" or "large".

    `progress` is called about once a second. `labelled` is given every model-labelled frame at the end, with
    `held_out` in its `info`. After Ctrl-C, once training has begun, the student is written as it is before
    KeyboardInterrupt is raised.
    """
    start = time.monotonic()
    if not isinstance(atoms, Atoms):
        raise TypeError(f"the structure must be ase.Atoms, not {type(atoms).__name__}")
    if size not in _header.STUDENT_SIZES:
        raise ArgumentError(f"size must be 'small', 'medium' or 'large', not {size!r}")
    if minutes is not None and steps is not None:
        raise ArgumentError("give either minutes or steps, not both")
    allowed = _positive("minutes", _USUAL_MINUTES if minutes is None else minutes)
    options = _header.DistillOptions(
        temperature=_positive("temperature", temperature),
        size=_header.STUDENT_SIZES.index(size),
        cutoff=0 if cutoff is None else _positive("cutoff", cutoff),
        seed=_arrays.count("seed", seed, 2**64),
        threads=_arrays.count("threads", threads),
    )
    model = as_model(teacher, **loading)
    loaded = model._open(model.device)
    _spare(model, Path(output))

    inputs = _ports.checked(model.inputs, model.name, inputs_of(atoms))
    arrays = {"freedom": _freedom(atoms)} | {name: value for name, value in inputs.items() if value.size}
    for name, array in arrays.items():
        setattr(options, name, address(array))
    callbacks = Callbacks()
    if progress:
        options.progress = callbacks.wrap(
            _header.DistillProgress, lambda _, state: progress(_report(state[0]))
        )
    if labelled:
        options.labelled = callbacks.wrap(
            _header.DistillLabelled, lambda _, frame, held: labelled(_labelled_atoms(atoms, frame[0], held))
        )
    if steps is None:
        # The teacher's compile counts too. If it took all the time, the run is as short as it can be.
        options.minutes = max(allowed - (time.monotonic() - start) / 60, 1e-6)
    else:
        _positive("steps", steps)
        options.steps = _arrays.count("steps", steps, 2**63)

    state, structure = _header.DistillState(), _structure(*structure_of(atoms).values())
    student = _loading.options(callbacks, model.device, model.precision, model._options["cache"])
    path = _library.to_c("output", os.fspath(output))
    try:
        _library.call("distill", loaded.pointer, structure, student, options, path, state)
    finally:
        callbacks.release()
    return _report(state)
