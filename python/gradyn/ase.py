"""A calculator for the Atomic Simulation Environment."""

import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators import calculator

from ._arrays import Reals
from ._errors import ArgumentError
from ._evaluator import Evaluator
from ._loading import Origin, PathName
from ._model import Model, as_model

__all__ = ["Calculator"]

_VOIGT = np.array([0, 4, 8, 5, 2, 1])


def _structure(atoms: Atoms) -> dict[str, Any]:
    """All that the results depend on, under ASE's names and in the order of an evaluator's arguments."""
    arrays = atoms.arrays
    return {
        "numbers": arrays["numbers"],
        "positions": arrays["positions"],
        "cell": atoms.cell.array,
        "pbc": atoms.pbc,
    }


class Calculator(calculator.Calculator):
    """Energies, forces, stresses and Hessians from a gradyn model.

    `model` is a path, a file's content or a `gradyn.Model`; None is the embedded silicon model. `device`,
    `precision`, `exact` and `cache` are as for `gradyn.Model`, and `threads` and `skin` as for
    `gradyn.Evaluator`. `set` changes any of them. A pickle holds the whole model.
    """

    implemented_properties = ["energy", "free_energy", "energies", "forces", "stress", "stresses", "hessian"]

    atoms: Atoms | None
    evaluator: Evaluator

    def __init__(
        self,
        model: Model | Origin | None = None,
        device: str | None = None,
        precision: str | None = None,
        *,
        exact: bool | None = None,
        cache: PathName | None = None,
        threads: int = 0,
        skin: float = 0.5,
        atoms: Atoms | None = None,
    ) -> None:
        # One for each process: a fork may copy a lock while another thread holds it.
        self._locks: dict[int, threading.RLock] = {}
        super().__init__()
        loading = {"device": device, "precision": precision, "exact": exact, "cache": cache}
        self._use(Evaluator(as_model(model, **loading), threads=threads, skin=skin))
        if atoms is not None:
            atoms.calc = self

    def _use(self, evaluator: Evaluator) -> None:
        self.evaluator, model = evaluator, evaluator.model
        # ASE writes these into trajectories and databases.
        self.parameters.update(
            model=model.name,
            device=model.device,
            precision=model.precision,
            exact=bool(model._options["exact"]),
        )
        self.reset()

    def set(self, **changes: Any) -> dict[str, Any]:
        """Changes arguments of the constructor. After a failure the calculator is as it was."""
        if not changes:
            return {}
        old, loading = self.evaluator, dict(changes)
        running = {name: loading.pop(name, value) for name, value in old._options.items()}
        source = loading.pop("model", old.model)
        if not isinstance(source, Model):
            loading = {**old.model._options, **loading}
        self._use(Evaluator(as_model(source, **loading), **running))
        return changes

    def _get_name(self) -> str:
        return "gradyn"

    def get_spin_polarized(self) -> bool:
        # Without this, ASE adds a reference cycle, which would keep the threads until the next collection.
        return False

    def check_state(self, atoms: Atoms, tol: float = 0.0) -> list[str]:
        """What has changed at all. ASE's own comparison takes as long as a small model does."""
        if self.atoms is None:
            return list(calculator.all_changes)
        old = _structure(self.atoms)
        return [
            name
            for name, new in _structure(atoms).items()
            if new.tobytes() != old[name].tobytes()
            or new.shape != old[name].shape
            or new.dtype != old[name].dtype
        ]

    def _given_or_last(self, atoms: Atoms | None) -> Atoms:
        if atoms is None:
            atoms = self.atoms
        if atoms is None:
            raise ArgumentError("the calculator has no atoms yet: pass them")
        return atoms

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] | None = None,
        system_changes: object = None,
    ) -> None:
        """Gives all properties at once, but `stresses` and `hessian` only if asked."""
        atoms, properties = self._given_or_last(atoms), properties or ()
        self.reset()
        result = self.evaluator.evaluate(*_structure(atoms).values(), virials="stresses" in properties)
        results: dict[str, Any] = {
            "energy": result.energy,
            "free_energy": result.energy,
            "energies": result.energies,
            "forces": result.forces,
        }
        if result.stress is not None:
            results["stress"] = result.stress.take(_VOIGT)
            if result.virials is not None:
                results["stresses"] = result.virials.reshape(-1, 9)[:, _VOIGT] / -atoms.cell.volume
        if "hessian" in properties:
            results["hessian"] = self.get_hessian(atoms)
        self.atoms, self.results = atoms.copy(), results

    def get_property(self, name: str, atoms: Atoms | None = None, allow_calculation: bool = True) -> Any:
        # It stays out of `results`, where ASE refuses names that it does not know.
        if name == "hessian" and allow_calculation:
            return self.get_hessian(atoms)
        process = os.getpid()
        with self._locks.get(process) or self._locks.setdefault(process, threading.RLock()):
            return super().get_property(name, atoms, allow_calculation)

    def get_hessian(self, atoms: Atoms | None = None) -> Reals:
        """[3 * atoms, 3 * atoms], in eV/Å², without constraints. The first call compiles it."""
        return self.evaluator.hessian(*_structure(self._given_or_last(atoms)).values())

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_locks": {}}
