"""The structures and centres of a descriptor's call, as the caller has them and as the library does."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy as copy_of
from ctypes import addressof, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _header
from ._arrays import Reals
from ._errors import ArgumentError
from ._evaluator import _structure

Shape = tuple[int, ...]


def _is_list(atoms: Any) -> bool:
    """An `ase.Atoms` can be iterated too."""
    if hasattr(atoms, "positions"):
        return False
    return isinstance(atoms, Iterable) and not isinstance(atoms, (Mapping, str, bytes, np.ndarray))


def _read(atoms: Any, copy: bool) -> Any:
    names = ("numbers", "positions", "cell", "pbc")
    numbers, positions, cell, pbc = (
        map(atoms.get, names)
        if isinstance(atoms, Mapping)
        else [getattr(atoms, name, None) for name in names]
    )
    if numbers is None or positions is None:
        raise TypeError(f"atoms must have numbers and positions, and this {type(atoms).__name__} has not")
    if copy:
        numbers, positions = copy_of(numbers), copy_of(positions)
    return _structure(numbers, positions, cell, pbc)


def _centers(chosen: Any, atoms: int) -> NDArray[np.int32]:
    if chosen is None:
        return np.arange(atoms, dtype=np.int32)
    array = _arrays.host("centers", chosen, "biu", "the numbers of atoms, or a boolean for each atom")
    if array.dtype.kind == "b":
        _arrays.check_shape("centers", array.shape, (atoms,))
        array = np.flatnonzero(array)
    return _arrays.integers("centers", array, ("centres",))


class Described:
    """One structure or a list of them. What belongs to each is a list here, even if the caller gave one."""

    def __init__(self, atoms: Any, centers: Any) -> None:
        self.listed = _is_list(atoms)
        # A generator may give the same arrays for every frame, with new contents.
        copy = self.listed and not isinstance(atoms, Sequence)
        self.structures = self._read_each(atoms, lambda _, one: _read(one, copy))
        self.atoms: list[int] = [structure.atoms for structure in self.structures]
        self.rows, count = self.atoms, len(self.atoms)
        self._kept: dict[str, Any] = {"structures": (c_void_p * count)(*map(addressof, self.structures))}
        if centers is not None:
            self.centers = self._read_each(
                self._matching("centers", centers), lambda number, one: _centers(one, self.atoms[number])
            )
            self.rows = list(map(len, self.centers))
            self._kept["center_counts"] = (c_size_t * count)(*self.rows)
            self._kept["centers"] = (c_void_p * count)(*map(_arrays.address, self.centers))
        self.struct = _header.DescriptorList(
            count=count, **{name: addressof(array) for name, array in self._kept.items()}
        )

    def _read_each(self, given: Any, read: Callable[[int, Any], Any]) -> list[Any]:
        if not self.listed:
            return [read(0, given)]
        results = []
        for number, item in enumerate(given):
            try:
                results.append(read(number, item))
            except (ArgumentError, TypeError) as error:
                raise type(error)(f"structure {number}: {error}") from None
        return results

    def _matching(self, name: str, given: Any) -> Any:
        if not self.listed:
            return given
        items, count = list(given) if isinstance(given, Iterable) else [], len(self.atoms)
        if len(items) != count:
            raise ArgumentError(f"{name} must have an item for each of {count} structures, not {len(items)}")
        return items

    def join(self, name: str, given: Any, shapes: list[Shape]) -> Reals:
        """The caller's array for each structure, one after another."""
        parts: list[Reals] = self._read_each(
            self._matching(name, given), lambda number, one: _arrays.reals(name, one, shapes[number]).ravel()
        )
        return parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0), *parts])

    @staticmethod
    def allocate(shapes: list[Shape]) -> tuple[Reals, list[Reals]]:
        """One array for the library, and its part for each structure."""
        ends = [0, *itertools.accumulate(map(math.prod, shapes))]
        whole = np.empty(ends[-1])
        return whole, [whole[ends[i] : ends[i + 1]].reshape(shape) for i, shape in enumerate(shapes)]

    def result(self, parts: list[Any]) -> Any:
        return parts if self.listed else parts[0]
