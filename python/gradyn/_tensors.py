"""Named arrays, as functions and kernels declare them and as the library takes them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _header
from ._errors import ArgumentError
from ._library import to_c

Arrays = dict[str, NDArray[Any]]
Names = str | Iterable[str]

DTYPES = {number: np.dtype(name) for name, number in _header.TYPES.items()}
_TYPES = {dtype: number for number, dtype in DTYPES.items()}


@dataclass(frozen=True)
class Declaration:
    """An input, output or parameter as it is declared. An extent that only a call settles is None."""

    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]


def declarations(tensors: _header.Tensors) -> dict[str, Declaration]:
    return {
        item.name.decode(errors="surrogateescape"): Declaration(
            DTYPES[item.type], tuple(None if extent < 0 else extent for extent in item.shape[: item.rank])
        )
        for item in tensors.items[: tensors.count]
    }


def _checked(name: str, value: Any, declared: Declaration | None) -> NDArray[Any]:
    """`value` in the declared type if that loses nothing, except that a real keeps its own."""
    if declared and type(value) is np.ndarray and value.dtype == declared.dtype:
        return _arrays.dense(value, value.dtype)
    if declared is None:
        array = _arrays.host(name, value, "fiub", "real numbers, integers or booleans")
    elif declared.dtype.kind == "b":
        return _arrays.dense(_arrays.host(name, value, "b", "booleans"), bool)
    elif declared.dtype.kind != "f":
        return _arrays.narrowed(name, _arrays.host(name, value, "iu", "integers"), declared.dtype)
    else:
        array = _arrays.host(name, value, "fiu", "real numbers")
    keeps = array.dtype.name == "float32" or (declared is None and array.dtype.kind != "f")
    return _arrays.dense(array, array.dtype.name if keeps else np.float64)


def all_checked(what: str, values: Mapping[str, ArrayLike], declared: Mapping[str, Declaration]) -> Arrays:
    """The library refuses the names that are not declared."""
    if not isinstance(values, Mapping):
        raise TypeError(f"{what} must map names to arrays, and is a {type(values).__name__}")
    return {name: _checked(name, value, declared.get(name)) for name, value in values.items()}


def pack(name: str, array: NDArray[Any]) -> _header.Tensor:
    if array.ndim > _header.MAX_RANK:
        raise ArgumentError(f"{name} has {array.ndim} axes, more than the limit of {_header.MAX_RANK}")
    kind = _TYPES[array.dtype]
    return _header.Tensor(to_c("a name", name), kind, array.ndim, array.shape, _arrays.address(array))


def pack_all(arrays: Arrays) -> _header.Tensors:
    """The struct keeps the arrays."""
    items = (_header.Tensor * len(arrays))(*(pack(name, array) for name, array in arrays.items()))
    tensors = _header.Tensors(items, len(arrays))
    tensors.arrays = arrays
    return tensors


def chosen(names: Names | None, declared: Mapping[str, Declaration], kinds: str) -> list[str]:
    if names is None:
        return [name for name, declaration in declared.items() if declaration.dtype.kind in kinds]
    return [names] if isinstance(names, str) else list(names)


def mode_number(mode: str) -> int:
    if mode not in _header.MODES:
        raise ArgumentError(f"mode must be 'forward' or 'reverse', not {mode!r}")
    return _header.MODES.index(mode)
