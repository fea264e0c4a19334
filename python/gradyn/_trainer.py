"""Trainers: a potential whose weights can change, with a loss on labelled structures and its gradient."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _arrays, _header, _loading
from ._arrays import Reals, address
from ._callbacks import Callbacks
from ._errors import ArgumentError, StructureError
from ._evaluator import Result, _pointing, _structure
from ._handles import Closable, Handle
from ._library import to_c
from ._loading import Origin, PathName


@dataclass(frozen=True, eq=False)
class Labelled:
    """A structure, with the results that a model should give for it. A label that is None is missing."""

    numbers: ArrayLike
    positions: ArrayLike
    cell: ArrayLike | None = None
    pbc: ArrayLike | None = None
    energy: float | None = None
    forces: ArrayLike | None = None
    stress: ArrayLike | None = None
    """[3, 3], in eV/Å³ with ASE's sign."""
    charge: float | None = None
    spin: float | None = None


def labelled_struct(frame: Labelled) -> Any:
    """It keeps the arrays that it points at."""
    structure = _structure(frame.numbers, frame.positions, frame.cell, frame.pbc)
    shapes = {"energy": (), "forces": (structure.atoms, 3), "stress": (3, 3), "charge": (), "spin": ()}
    given = {name: value for name in shapes if (value := getattr(frame, name)) is not None}
    made = _pointing(
        _header.Labelled,
        {name: _arrays.reals(name, value, shapes[name]) for name, value in given.items()},
        structure=structure,
    )
    made.arrays |= structure.arrays
    return made


@dataclass(frozen=True, eq=False)
class Loss:
    """A weighted sum of three mean squared errors, each over the frames that have its label."""

    loss: float
    energy_error: float
    """Of the energy per atom."""
    force_error: float
    stress_error: float
    gradient: Reals | None
    """By the trainer's `weights`, if asked for."""


class Trainer(Closable):
    """A potential that is compiled once for any values of its weights.

    `train` has shell patterns for the initializers that may change; by default the file's `parameters` are
    taken. `elements` lists the atomic numbers that will occur, which makes steps cheaper. The other arguments
    are those of a Model and an Evaluator.
    """

    parameters: dict[str, tuple[int, ...]]
    """The shape of each initializer that is trained, in the order of `weights`."""

    def __init__(
        self,
        source: Origin,
        *,
        train: str | Iterable[str] | None = None,
        elements: ArrayLike | None = None,
        device: str = "cpu",
        precision: str = "float32",
        exact: bool = False,
        memory_per_atom: int = 0,
        threads: int = 0,
        cache: PathName | None = None,
    ) -> None:
        callbacks = Callbacks()
        options = _loading.options(
            callbacks, device, precision, cache, exact, memory_per_atom=memory_per_atom
        )
        own = _header.TrainerOptions(threads=_arrays.count("threads", threads))
        if train is not None:
            own.train = to_c("train", train if isinstance(train, str) else ",".join(train))
        if elements is not None:
            numbers = _arrays.integers("elements", elements, ("elements",))
            own.elements, own.element_count = address(numbers), len(numbers)
        handle = Handle("trainer", callbacks, needs=options)
        if isinstance(source, str | os.PathLike):
            handle.create("trainer_load", to_c("the path", os.fspath(source)), options, own)
        else:
            _loading.Source.read(source).load(handle, options, own)
        self._handle, self._device = handle, device
        info = self._describe()
        self._count = info.weights
        self.parameters = {
            os.fsdecode(each.name): tuple(each.shape[: each.rank])
            for each in info.parameters[: info.parameter_count]
        }

    def _call(self, name: str, *arguments: object) -> None:
        def refuse(_: Handle) -> Handle:
            raise ArgumentError("a Trainer cannot be used after a fork: start processes with 'spawn'")

        self._open(self._device, refuse).call(name, *arguments)

    def _describe(self) -> _header.TrainerInfo:
        info = _header.TrainerInfo()
        self._call("trainer_describe", info)
        return info

    @property
    def compiles(self) -> int:
        return int(self._describe().compiles)

    @property
    def peak_bytes(self) -> int:
        """Of the work spaces, which grow with the largest structure."""
        return int(self._describe().peak_bytes)

    @property
    def weights(self) -> Reals:
        """A read-only copy of all weights, as one array of float64. Assign a new one to change them."""
        weights = np.empty(self._count)
        self._call("trainer_get_weights", self._count, address(weights))
        weights.flags.writeable = False
        return weights

    @weights.setter
    def weights(self, value: ArrayLike) -> None:
        weights = _arrays.reals("weights", value, (self._count,))
        self._call("trainer_set_weights", self._count, address(weights))

    def by_name(self, flat: ArrayLike) -> dict[str, Reals]:
        """Views of weights, or of a gradient, in the shapes of the parameters."""
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.parameters.values()])
        parts = np.split(_arrays.reals("the array", flat, (self._count,)), ends[:-1])
        return {
            name: part.reshape(shape)
            for (name, shape), part in zip(self.parameters.items(), parts, strict=True)
        }

    def shift(self, number: int, energy: float) -> None:
        """Adds so much energy to each atom of an element from now on, in place of any earlier shift."""
        self._call("trainer_set_shift", _arrays.count("number", number), _arrays.real("energy", energy))

    def evaluate(self, frame: Labelled) -> Result:
        """With the present weights. The labels are not used."""
        labelled = labelled_struct(frame)
        energies, forces = np.empty(labelled.structure.atoms), np.empty((labelled.structure.atoms, 3))
        result = _header.Result(energies=address(energies), forces=address(forces))
        self._call("trainer_evaluate", labelled, result)
        virial, stress = (np.array(tensor).reshape(3, 3) for tensor in (result.virial, result.stress))
        return Result(
            result.energy, energies, forces, virial, stress if result.has_stress else None, result.pairs
        )

    def loss(
        self,
        frames: Sequence[Labelled],
        *,
        energy_weight: float = 1.0,
        force_weight: float = 1.0,
        stress_weight: float = 1.0,
        gradient: bool = True,
    ) -> Loss:
        structs = [labelled_struct(frame) for frame in frames]
        found = np.empty(self._count) if gradient else None
        loss = _header.Loss(
            energy_weight=_arrays.real("energy_weight", energy_weight),
            force_weight=_arrays.real("force_weight", force_weight),
            stress_weight=_arrays.real("stress_weight", stress_weight),
            gradient=address(found),
        )
        try:
            self._call("trainer_loss", (_header.Labelled * len(structs))(*structs), len(structs), loss)
        except StructureError as error:
            raise StructureError(f"frames[{loss.failed_frame}]: {error}") from None
        return Loss(loss.loss, loss.energy_error, loss.force_error, loss.stress_error, found)

    def save(self, path: PathName) -> None:
        """Writes the ONNX file with the present weights and shifts."""
        self._call("trainer_save", to_c("the path", os.fspath(path)))
