"""Features of each atom's surroundings, with derivatives by positions, strain and hyperparameters.

`atoms` is an `ase.Atoms`, or a mapping with `numbers` and `positions`, and for a crystal `cell` and `pbc`.
It may also be a list of those. What belongs to one structure is then a list too, in arguments and results.
`centers` chooses the atoms that get a row of features, by their numbers or by a mask; by default all do.
Values and their order are DScribe's, and for the bispectrum LAMMPS's.
"""

import ctypes
import itertools
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _header
from ._arrays import Reals
from ._described import Described, Shape
from ._errors import ArgumentError
from ._evaluator import _pointing
from ._handles import Handle
from ._lazy import Lazy
from ._library import element_number
from ._loading import PathName
from ._tensors import Names

__all__ = ["SOAP", "Behler", "Bispectrum", "Descriptor", "PairJacobian"]

_BY_STRUCTURE = ("positions", "strain")


@dataclass(frozen=True)
class PairJacobian:
    """A sparse Jacobian by positions. A pair's vector leads from its centre to a neighbour's image."""

    centers: NDArray[np.int32]
    neighbors: NDArray[np.int32]
    vectors: Reals
    by_vectors: Reals
    """[pairs, 3, features]: the derivatives of the centre's features."""
    rows: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    """Each pair's row of features: its centre's place among the chosen ones."""


def _atomic_numbers(species: Iterable[str | int]) -> list[int]:
    listed = [species] if isinstance(species, str) else species
    return [
        element_number(one) if isinstance(one, str) else _arrays.count("a species", one) for one in listed
    ]


def _copy(address: int | None, dtype: Any, *shape: int) -> NDArray[Any]:
    array = np.empty(shape, dtype)
    if address:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)
    return array


class Descriptor(Lazy):
    """The methods of `Behler`, `SOAP` and `Bispectrum`.

    `parameters` holds the hyperparameters. Their values may be changed between calls, which costs no compile.
    Derivatives are by those names, and by "positions" and "strain".
    """

    _kind = "descriptor"
    species: tuple[int, ...]
    features: int
    parameters: dict[str, Any]

    def _begin(
        self, own: dict[str, int], species: list[int], parameters: dict[str, Reals], **options: Any
    ) -> None:
        self.__setstate__(
            {
                "own": own | {"threads": _arrays.count("threads", options.pop("threads"))},
                "species": species,
                "shapes": {name: value.shape for name, value in parameters.items()},
                "parameters": {name: value.copy() for name, value in parameters.items()},
                "options": options | {"precision": "float64"},
            }
        )

    def __getstate__(self) -> dict[str, Any]:
        return self._state | {"parameters": dict(self.parameters)}

    def _load(self, handle: Handle, options: _header.Options) -> None:
        species = np.array(self._state["species"], np.int32)
        own = _pointing(
            _header.DescriptorOptions, {"species": species}, species_count=len(species), **self._state["own"]
        )
        handle.create("descriptor_create", options, own)

    def _describe(self) -> None:
        info = _header.DescriptorInfo()
        self._call("descriptor_describe", info)
        self.features, self.species = info.features, tuple(self._state["species"])
        self.parameters = self._state["parameters"]

    def _flat(self, values: Mapping[str, ArrayLike]) -> Reals:
        """The hyperparameters among `values` in the library's order, with zeros for the rest."""
        return np.concatenate(
            [
                _arrays.reals(name, values[name] if name in values else np.zeros(shape), shape).ravel()
                for name, shape in self._state["shapes"].items()
            ]
        )

    def _perform(self, name: str, described: Described, *arguments: object) -> None:
        if self.parameters.keys() != self._state["shapes"].keys():
            raise ArgumentError(
                f"parameters must hold {list(self._state['shapes'])}, not {list(self.parameters)}"
            )
        parameters = self._flat(self.parameters)
        self._call(f"descriptor_{name}_list", described.struct, _arrays.address(parameters), *arguments)

    def _names(self, names: Names | None) -> list[str]:
        known = [*_BY_STRUCTURE, *self._state["shapes"]]
        chosen = known if names is None else [names] if isinstance(names, str) else list(names)
        for name in chosen:
            if name not in known:
                raise ArgumentError(f"there is no derivative by {name!r}, only by {known}")
        return chosen

    def _shapes(self, described: Described, name: str) -> list[Shape]:
        """That of the argument `name` for each structure."""
        fixed = {"strain": (3, 3), **self._state["shapes"]}
        return [fixed.get(name, (atoms, 3)) for atoms in described.atoms]

    def _rows(self, described: Described) -> list[Shape]:
        return [(rows, self.features) for rows in described.rows]

    def _push(self, described: Described, seeds: Mapping[str, Any]) -> list[Reals]:
        """`seeds` has the tangents of all the structures joined."""
        arrays = {name: seeds[name] for name in _BY_STRUCTURE if name in seeds}
        if len(arrays) < len(seeds):
            arrays["parameters"] = self._flat(seeds)
        changes, parts = described.allocate(self._rows(described))
        self._perform(
            "jvp", described, _pointing(_header.DescriptorVariation, arrays), _arrays.address(changes)
        )
        return parts

    def __call__(self, atoms: Any, *, centers: Any = None) -> Any:
        """[centres, features]."""
        described = Described(atoms, centers)
        values, parts = described.allocate(self._rows(described))
        self._perform("evaluate", described, _arrays.address(values))
        return described.result(parts)

    def jvp(self, atoms: Any, tangents: Mapping[str, Any], *, centers: Any = None) -> Any:
        """[centres, features]: how the features change along the tangents. One left out is zero."""
        described = Described(atoms, centers)
        seeds = {name: tangents[name] for name in self._names(tangents)}
        for name in seeds.keys() & _BY_STRUCTURE:
            seeds[name] = described.join(name, seeds[name], self._shapes(described, name))
        return described.result(self._push(described, seeds))

    def vjp(
        self, atoms: Any, cotangents: Any, wrt: Names | None = None, *, centers: Any = None
    ) -> dict[str, Any]:
        """The gradients of `(cotangents * features).sum()` by the names in `wrt`; by default by all.

        For a list, that by a hyperparameter is the sum over the structures.
        """
        described, names = Described(atoms, centers), self._names(wrt)
        weights = described.join("cotangents", cotangents, self._rows(described))
        arrays, gradients = {}, {}
        for name in set(names) & set(_BY_STRUCTURE):
            arrays[name], parts = described.allocate(self._shapes(described, name))
            gradients[name] = described.result(parts)
        if set(names) - set(_BY_STRUCTURE):
            arrays["parameters"], parts = described.allocate(list(self._state["shapes"].values()))
            gradients |= dict(zip(self._state["shapes"], parts, strict=True))
        self._perform(
            "vjp", described, _arrays.address(weights), _pointing(_header.DescriptorVariation, arrays)
        )
        return {name: gradients[name] for name in names}

    def jacobian(self, atoms: Any, wrt: str = "positions", *, centers: Any = None) -> Any:
        """[centres, *shape of `wrt`, features]. By positions, DScribe's `derivatives` with `attach`."""
        described = Described(atoms, centers)
        shapes = self._shapes(described, self._names([wrt])[0])
        dense, jacobians = described.allocate(
            [(rows, *shape, self.features) for rows, shape in zip(described.rows, shapes, strict=True)]
        )
        if wrt == "positions":
            self._perform("jacobian", described, _pointing(_header.DescriptorDerivatives, {"dense": dense}))
        elif shapes:
            for index in np.ndindex(shapes[0]):
                tangent = np.zeros(shapes[0])
                tangent[index] = 1
                seed = np.tile(tangent, (len(shapes), 1)) if wrt == "strain" else tangent
                for jacobian, change in zip(jacobians, self._push(described, {wrt: seed}), strict=True):
                    jacobian[(slice(None), *index)] = change
        return described.result(jacobians)

    def pair_jacobian(self, atoms: Any, *, centers: Any = None) -> Any:
        """The `PairJacobian`, whose memory grows with the pairs and not with the atoms squared."""
        described, found, handle = Described(atoms, centers), _header.DescriptorDerivatives(), self._current()
        with handle.lock:  # The next call reuses the library's arrays.
            self._perform("jacobian", described, found)
            owners, firsts, seconds = (
                _copy(address, np.int32, found.pairs)
                for address in (found.rows, found.centers, found.neighbors)
            )
            vectors = _copy(found.vectors, np.float64, found.pairs, 3)
            by_vectors = _copy(found.by_vectors, np.float64, found.pairs, 3, self.features)
        # The library numbers rows and atoms through all the structures.
        rows, starts = ([0, *itertools.accumulate(counts)] for counts in (described.rows, described.atoms))
        parts = itertools.starmap(slice, itertools.pairwise(np.searchsorted(owners, rows)))
        return described.result(
            [
                PairJacobian(
                    firsts[own] - start,
                    seconds[own] - start,
                    vectors[own],
                    by_vectors[own],
                    owners[own] - row,
                )
                for own, start, row in zip(parts, starts, rows, strict=False)
            ]
        )


def _functions(name: str, value: ArrayLike | None, *columns: int) -> Reals:
    if value is None or _arrays.host(name, value, "fiu", "real numbers").size == 0:
        return np.zeros((0, *columns))
    return _arrays.reals(name, value, ("functions", *columns))


class Behler(Descriptor):
    """Behler's symmetry functions. Each species has a G1, the G2 and the G3; each couple the G4 and the G5.

    `g2` has rows of (eta, shift), `g3` lists kappas, and `g4` and `g5` have rows of (eta, zeta, lambda).
    """

    def __init__(
        self,
        species: Iterable[str | int],
        cutoff: float,
        *,
        g2: ArrayLike | None = None,
        g3: ArrayLike | None = None,
        g4: ArrayLike | None = None,
        g5: ArrayLike | None = None,
        device: str = "cpu",
        threads: int = 0,
        cache: PathName | None = None,
    ) -> None:
        functions = {
            "g2": _functions("g2", g2, 2),
            "g3": _functions("g3", g3),
            "g4": _functions("g4", g4, 3),
            "g5": _functions("g5", g5, 3),
        }
        own = {"kind": _header.DESCRIPTORS.index("behler")} | {
            name: len(rows) for name, rows in functions.items()
        }
        parameters = {"cutoff": _arrays.reals("cutoff", cutoff, ()), **functions}
        self._begin(
            own,
            sorted(set(_atomic_numbers(species))),
            parameters,
            device=device,
            threads=threads,
            cache=cache,
        )


class SOAP(Descriptor):
    """The SOAP power spectrum in `n_max` Gaussian-type orbitals, of atoms smeared to the width `sigma`."""

    def __init__(
        self,
        species: Iterable[str | int],
        cutoff: float,
        *,
        n_max: int,
        l_max: int,
        sigma: float = 1.0,
        device: str = "cpu",
        threads: int = 0,
        cache: PathName | None = None,
    ) -> None:
        own = {
            "kind": _header.DESCRIPTORS.index("soap"),
            "n_max": _arrays.count("n_max", n_max),
            "l_max": _arrays.count("l_max", l_max),
        }
        parameters = {
            "cutoff": _arrays.reals("cutoff", cutoff, ()),
            "sigma": _arrays.reals("sigma", sigma, ()),
        }
        self._begin(
            own,
            sorted(set(_atomic_numbers(species))),
            parameters,
            device=device,
            threads=threads,
            cache=cache,
        )


def _flag(name: str, value: Any) -> int:
    if value not in (0, 1):
        raise ArgumentError(f"{name} must be 0 or 1, not {value!r}")
    return int(value)


class Bispectrum(Descriptor):
    """SNAP's bispectrum, with the names and the default flags of LAMMPS's `compute sna/atom`.

    `radii` and `weights` follow `species` as it is given. Two atoms are neighbours within `rcutfac` times the
    sum of their radii. By default each radius is 0.5, so that `rcutfac` is the cutoff, and each weight is 1.
    """

    def __init__(
        self,
        species: Iterable[str | int],
        rcutfac: float,
        *,
        twojmax: int,
        rfac0: float = 0.99363,
        radii: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        rmin0: float = 0.0,
        switchflag: bool = True,
        bzeroflag: bool = True,
        bnormflag: bool = False,
        device: str = "cpu",
        threads: int = 0,
        cache: PathName | None = None,
    ) -> None:
        numbers = _atomic_numbers(species)
        if isinstance(species, Set):
            if len(numbers) > 1 and (radii is not None or weights is not None):
                raise TypeError("species must be a list, not a set: radii and weights follow its order")
            numbers.sort()
        flags = {"switchflag": switchflag, "bzeroflag": bzeroflag, "bnormflag": bnormflag}
        own = {"kind": _header.DESCRIPTORS.index("bispectrum"), "twojmax": _arrays.count("twojmax", twojmax)}
        own |= {name: _flag(name, value) for name, value in flags.items()}
        each = (len(numbers),)
        parameters = {
            "rcutfac": _arrays.reals("rcutfac", rcutfac, ()),
            "rfac0": _arrays.reals("rfac0", rfac0, ()),
            "rmin0": _arrays.reals("rmin0", rmin0, ()),
            "radii": _arrays.reals("radii", np.full(each, 0.5) if radii is None else radii, each),
            "weights": _arrays.reals("weights", np.ones(each) if weights is None else weights, each),
        }
        self._begin(own, numbers, parameters, device=device, threads=threads, cache=cache)
