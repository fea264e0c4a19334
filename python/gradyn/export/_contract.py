"""The model contract (docs/models.md): a potential's metadata, its inputs, and structures to try it on."""

import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers, chemical_symbols
from numpy.typing import NDArray

from ._errors import ExportError
from ._pairs import find_pairs, find_reverse, find_triplets

# Each input, and what its first axis counts.
DOMAINS = {
    "numbers": "atoms",
    "centers": "pairs",
    "neighbors": "pairs",
    "vectors": "pairs",
    "reverse": "pairs",
    "first": "triplets",
    "second": "triplets",
}
SPACING = 2.4  # Å between the samples' atoms, unless a cutoff is too short for that.

Inputs = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Contract:
    """What a potential takes. Lengths are in Å."""

    names: tuple[str, ...]
    cutoff: float
    elements: tuple[int, ...]
    triplet_cutoff: float | None

    @staticmethod
    def of(
        function: Callable[..., Any],
        cutoff: float,
        elements: Iterable[int | str],
        triplet_cutoff: float | None,
    ) -> "Contract":
        """Check the arguments of an export. The function's parameters name the inputs that it takes."""
        names = _input_names(function)
        if not (math.isfinite(cutoff) and cutoff > 0):
            raise ExportError(f"cutoff must be a positive length, not {cutoff!r}")
        if not {"first", "second"} & set(names):
            if triplet_cutoff is not None:
                raise ExportError("triplet_cutoff is given, but the model takes neither first nor second")
        elif triplet_cutoff is None or not 0 < triplet_cutoff <= cutoff:
            raise ExportError(f"triplets need a triplet_cutoff from 0 to {cutoff}, not {triplet_cutoff!r}")
        triplets = None if triplet_cutoff is None else float(triplet_cutoff)
        return Contract(names, float(cutoff), _atomic_numbers(elements), triplets)

    def metadata(self) -> dict[str, str]:
        keys = {"cutoff": repr(self.cutoff), "elements": ",".join(map(str, self.elements))}
        return keys if self.triplet_cutoff is None else {**keys, "triplet_cutoff": repr(self.triplet_cutoff)}

    def inputs(self, atoms: Atoms) -> Inputs:
        """Return the lists for a structure, in float64: the first four always, the others if taken."""
        pairs = find_pairs(atoms, self.cutoff)
        arrays: Inputs = {
            "numbers": atoms.numbers.astype(np.int64),
            "centers": pairs.centers,
            "neighbors": pairs.neighbors,
            "vectors": pairs.vectors,
        }
        if "reverse" in self.names:
            arrays["reverse"] = find_reverse(pairs)
        if self.triplet_cutoff:
            arrays["first"], arrays["second"] = find_triplets(pairs, self.triplet_cutoff)
        return arrays

    def traced_sample(self) -> Atoms:
        """Return the structure to trace on. No other sample has its size, and few layers have that width."""
        return self._grid("traced", 13, self.elements)

    def samples(self) -> list[Atoms]:
        """Return structures that between them hold every element, own images, short bonds and a lone atom."""
        cluster = self._grid("cluster", 7, self.elements)
        cluster.positions[-1] = -2 * self.cutoff
        molecule = self._grid("molecule", 5, sorted(self.elements)[:8], 0.55)
        for atoms in (cluster, molecule):
            atoms.cell, atoms.pbc = None, False
        alloy = self._grid("alloy", max(len(self.elements), 18), self.elements)
        return [self._grid("small cell", 2, self.elements), molecule, cluster, alloy]

    def _grid(self, name: str, count: int, elements: Iterable[int], squeeze: float = 1.0) -> Atoms:
        """Return atoms on the first sites of a sheared and shaken periodic grid."""
        random = np.random.default_rng(count)
        side = math.ceil(count ** (1 / 3))
        shape = np.array([math.ceil(count / side**2), side, side])
        step = squeeze * min(SPACING, 0.75 * (self.triplet_cutoff or self.cutoff))
        steps = step * (np.eye(3) + random.uniform(-0.08, 0.08, (3, 3)))
        sites = np.indices(tuple(shape)).reshape(3, -1).T[:count]
        positions = (sites + random.uniform(-0.1, 0.1, sites.shape)) @ steps
        numbers = np.resize(random.permutation(list(elements)), count)
        info = {"name": f"{name} of {count} atoms"}
        return Atoms(random.permutation(numbers), positions, cell=shape[:, None] * steps, pbc=True, info=info)


def _input_names(function: Callable[..., Any]) -> tuple[str, ...]:
    names = []
    for name, parameter in inspect.signature(function).parameters.items():
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if name in DOMAINS and not is_variadic:
            names.append(name)
        elif parameter.default is parameter.empty and not is_variadic:
            raise ExportError(f"the model's parameter {name!r} is not one of {', '.join(DOMAINS)}")
    if not {"numbers", "vectors"} <= set(names):
        raise ExportError("the model must take numbers, whose length is the count of atoms, and vectors")
    return tuple(names)


def _atomic_numbers(elements: Iterable[int | str]) -> tuple[int, ...]:
    if isinstance(elements, str):
        raise ExportError(f"elements must be a list such as ['Si', 'C'] or [14, 6], not {elements!r}")
    numbers: list[int] = []
    for element in elements:
        number = atomic_numbers.get(element, 0) if isinstance(element, str) else element
        if number not in range(1, len(chemical_symbols)):
            raise ExportError(f"elements: {element!r} is neither an atomic number nor a symbol")
        if number in numbers:
            raise ExportError(f"elements: {element!r} is listed twice")
        numbers.append(int(number))
    if not numbers:
        raise ExportError("elements is empty")
    return tuple(numbers)


def check_energies(shape: tuple[int, ...] | None, atoms: int) -> None:
    """Refuse a model whose result, of this shape, is not one energy for each atom."""
    if shape != (atoms,):
        found = "no array" if shape is None else f"the shape {list(shape)}"
        raise ExportError(f"the model must return one energy per atom, but for {atoms} atoms gives {found}")
