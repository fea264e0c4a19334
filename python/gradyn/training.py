"""Scores a potential against labelled frames, and fits it to them.

Frames are anything with a length and an index, such as a list or an ASE trajectory, of ASE's atoms or of
`Labelled`. They are read when they are needed.
"""

import ctypes
import functools
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _arrays, _header, _library, _loading, _ports
from ._callbacks import Callbacks
from ._errors import ArgumentError, warn
from ._evaluator import Evaluator
from ._library import to_c
from ._loading import PathName
from ._model import Model
from ._trainer import Labelled, Trainer, labelled_struct

_FROM_VOIGT = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])


@dataclass(frozen=True)
class Keys:
    """The names of the labels of ASE's atoms, in `info`, `arrays` or the results that their calculator holds.

    None leaves a label unused. A `virial`, in eV, serves where there is no stress.
    """

    energy: str | None = "energy"
    forces: str | None = "forces"
    stress: str | None = "stress"
    virial: str | None = "virial"


_USUAL_KEYS = Keys()


@dataclass(frozen=True)
class Scores:
    """Errors of the energy in eV/atom, of the forces' components in eV/Å and of the stress's nine in eV/Å³.

    Those of a label that no frame has are None.
    """

    frames: int
    atoms: int
    energy_rmse: float | None
    energy_mae: float | None
    force_rmse: float | None
    force_mae: float | None
    stress_rmse: float | None
    stress_mae: float | None
    elements: dict[int, "Scores"] = field(default_factory=dict)
    """By atomic number: the forces on its atoms, and the energy and stress of the frames that hold any."""


@dataclass(frozen=True)
class Epoch:
    """Epoch 0 is the model before the first step, with its shifts."""

    epoch: int
    steps: int
    seconds: float
    learning_rate: float
    loss: float
    """The mean over its batches. NaN for epoch 0."""
    validation_loss: float
    scores: Scores
    """Of the averaged weights on the validation frames; or, with none, on the training frames."""


@dataclass
class Fit:
    epochs: list[Epoch] = field(default_factory=list)
    best: int = 0
    """The epoch that was kept."""
    shifts: dict[int, float] = field(default_factory=dict)
    """By atomic number, in eV."""


def _label(atoms: Any, key: str | None) -> Any:
    """A calculator is never asked to calculate, and its results count only if they are of these atoms."""
    for holder in (atoms.info, atoms.arrays):
        if key in holder:
            return holder[key]
    results = getattr(atoms.calc, "results", {})
    return results[key] if key in results and not atoms.calc.check_state(atoms) else None


def _stress(atoms: Any, keys: Keys) -> Any:
    volume = abs(np.linalg.det(atoms.cell.array)) if atoms.pbc.any() else 0
    for key, unit in ((keys.stress, 1), (keys.virial, -volume)):
        if (value := _label(atoms, key)) is None:
            continue
        array = _arrays.host(str(key), value, "fiu", "real numbers")
        if array.shape not in ((6,), (9,), (3, 3)):
            raise ArgumentError(f"{key} must have 6 or 9 numbers, not the shape {list(array.shape)}")
        if volume:
            return (array[_FROM_VOIGT] if array.size == 6 else array.reshape(3, 3)) / unit
        if array.any():
            warn(f"a {key} goes unused, since nothing is periodic or the cell has no volume")
    return None


def _number(value: Any) -> float | None:
    """A file may hold anything under `charge` and `spin`. Only a model that takes them refuses NaN."""
    try:
        return None if value is None else float(value)
    except (TypeError, ValueError):
        return math.nan


def _labelled(atoms: Any, keys: Keys) -> Labelled:
    if isinstance(atoms, Labelled):
        return atoms
    if not hasattr(atoms, "arrays"):
        raise TypeError(f"a frame must be ASE's Atoms or a gradyn.Labelled, not {type(atoms).__name__}")
    labels = _label(atoms, keys.energy), _label(atoms, keys.forces), _stress(atoms, keys)
    if all(label is None for label in labels):
        names = ", ".join([*atoms.info, *atoms.arrays])
        raise ArgumentError(f"it has no label under {keys}, and no results for it; it has {names}")
    inputs = (_number(atoms.info.get(name)) for name in ("charge", "spin"))
    return Labelled(atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc, *labels, *inputs)


def _frames(name: str, frames: Any, keys: Keys, callbacks: Callbacks, model: Model | None = None) -> Any:
    """With a `model`, this warns of a charge or a spin that it does not take."""
    if isinstance(frames, str | bytes | os.PathLike):
        raise TypeError(f"{name} must be frames, not a path; read it with ase.io.read(path, ':')")
    if isinstance(frames, Labelled) or hasattr(frames, "arrays"):
        frames = [frames]
    latest = [None]  # Keeps the arrays that the library is reading.

    def read(_context: object, index: int, frame: Any) -> None:
        try:
            labelled = _labelled(frames[index], keys)
            frame[0] = latest[0] = labelled_struct(labelled)
        except (ArgumentError, TypeError) as error:
            raise type(error)(f"{name}, frame {index}: {error}") from None
        if model:
            given = {key: getattr(labelled, key) for key in ("charge", "spin") if key not in model.inputs}
            _ports.checked({}, model.name, given)

    return _header.Frames(count=len(frames), read=callbacks.wrap(_header.ReadFrame, read), name=name.encode())


def _scores(row: Any, elements: dict[int, Scores] | None = None) -> Scores:
    errors: dict[str, Any] = {
        f"{label}_{kind}": getattr(each, kind) if each.frames else None
        for label, each in (("energy", row.energy), ("force", row.force), ("stress", row.stress))
        for kind in ("rmse", "mae")
    }
    return Scores(row.frames, row.atoms, **errors, elements=elements or {})


def score(model: Evaluator | Model | PathName, frames: Any, *, keys: Keys = _USUAL_KEYS) -> Scores:
    """A model's errors against the frames' labels. A frame may lack some of them."""
    if not isinstance(model, Evaluator):
        model = Evaluator(model if isinstance(model, Model) else Model(model))
    callbacks = Callbacks()
    rows = (_header.ScoreRow * _header.ELEMENT_SLOTS)()
    scores = _header.Scores(elements=rows)
    try:
        model._current().call("score", _frames("frames", frames, keys, callbacks, model.model), None, scores)
    finally:
        callbacks.release()
    return _scores(scores.all, {number: _scores(row) for number, row in enumerate(rows) if row.atoms})


def _observe(fit: Fit, progress: Callable[[Epoch], object] | None, _context: object, pointer: Any) -> None:
    now = pointer.contents
    if now.event not in (_header.FIT_EPOCH, _header.FIT_RESUMED):
        return
    for each in now.epochs[len(fit.epochs) : now.epoch_count]:
        numbers = each.epoch, each.steps, each.seconds, each.learning_rate, each.loss, each.validation_loss
        fit.epochs.append(Epoch(*numbers, _scores(each.scores)))
    fit.best = now.best
    fit.shifts = {number: shift for number, shift in enumerate(now.shifts[: _header.ELEMENT_SLOTS]) if shift}
    if now.event == _header.FIT_RESUMED and now.is_inexact:
        warn(
            "the precision or the device differs from before, so the fit will not have an unbroken one's bits"
        )
    if now.event == _header.FIT_EPOCH and progress:
        progress(fit.epochs[-1])


def _settings(counts: dict[str, Any], positive: dict[str, Any], optional: dict[str, Any]) -> dict[str, Any]:
    """To the library 0 means the default, which here is None. An `optional` 0 turns its setting off."""
    settings = {}
    for name, value in (counts | positive | optional).items():
        if value is None:
            continue
        number = _arrays.count(name, value, 2**63) if name in counts else _arrays.real(name, value)
        if number < 0 or (number == 0 and name not in optional):
            raise ArgumentError(f"{name} is {value}, which is out of range")
        settings[name] = number or _header.OFF
    return settings


def fit(
    model: Trainer | PathName,
    frames: Any,
    output: PathName | None = None,
    *,
    keys: Keys = _USUAL_KEYS,
    validation: Any = None,
    validation_share: float | None = None,
    replay: Any = None,
    replay_batch: int | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    clip: float | None = None,
    averaging: float | None = None,
    energy_weight: float | None = None,
    force_weight: float | None = None,
    stress_weight: float | None = None,
    shift: bool = True,
    seed: int = 0,
    checkpoint: PathName | None = None,
    checkpoint_every: int | None = None,
    resume: bool = False,
    progress: Callable[[Epoch], object] | None = None,
    **loading: Any,
) -> Fit:
    """Fits a model by Adam, and writes its best epoch to `output`. A Trainer is left with those weights.

    The settings are the flags of `gradyn fit`, and None is their default. `progress` is given each new epoch.
    With a model's path, `train`, `threads`, `device`, `precision`, `exact`, `memory_per_atom` and `cache` are
    those of a Trainer.
    """
    callbacks, result = Callbacks(), Fit()
    sets = {"data": frames, "validation": validation, "replay": replay}
    options = _header.FitOptions(
        **{
            name: ctypes.pointer(_frames("frames" if name == "data" else name, given, keys, callbacks))
            for name, given in sets.items()
            if given is not None
        },
        **_settings(
            {
                "epochs": epochs,
                "batch": batch,
                "replay_batch": replay_batch,
                "checkpoint_every": checkpoint_every,
            },
            {"minutes": minutes, "learning_rate": learning_rate},
            {"validation_share": validation_share, "clip": clip, "averaging": averaging}
            | {"energy_weight": energy_weight, "force_weight": force_weight, "stress_weight": stress_weight},
        ),
        keep_shifts=not shift,
        seed=_arrays.count("seed", seed, 2**64),
        checkpoint=None if checkpoint is None else to_c("checkpoint", os.fspath(checkpoint)),
        resume=bool(resume),
        progress=callbacks.wrap(_header.ReportFit, functools.partial(_observe, result, progress)),
        cancel=callbacks.cancel,
    )
    try:
        if isinstance(model, Trainer):
            _fit_trainer(model, options, output, loading)
        else:
            _fit_file(model, options, output, callbacks, **loading)
    finally:
        callbacks.release()
    if not result.best:
        warn("no epoch lowered the validation loss, so the weights are those that the fit began with")
    return result


def _fit_trainer(trainer: Trainer, options: Any, output: PathName | None, loading: dict[str, Any]) -> None:
    if loading:
        raise TypeError(f"fit takes no {', '.join(loading)} with a Trainer")
    trainer._call("fit_trainer", options, None)
    if output is not None:
        trainer.save(output)


def _fit_file(
    path: PathName,
    options: Any,
    output: PathName | None,
    callbacks: Callbacks,
    *,
    train: str | Iterable[str] | None = None,
    threads: int = 0,
    device: str = "cpu",
    precision: str = "float32",
    exact: bool = False,
    memory_per_atom: int = 0,
    cache: PathName | None = None,
) -> None:
    if output is None:
        raise ArgumentError("fit needs an output, unless it is given a Trainer")
    loading = _loading.options(callbacks, device, precision, cache, exact, memory_per_atom=memory_per_atom)
    training = _header.TrainerOptions(threads=_arrays.count("threads", threads))
    if train is not None:
        training.train = to_c("train", train if isinstance(train, str) else ",".join(train))
    paths = to_c("the path", os.fspath(path)), to_c("output", os.fspath(output))
    _library.call("fit", paths[0], loading, training, options, paths[1], None)
