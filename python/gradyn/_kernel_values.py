"""A kernel's launches and structs, as Python writes them and as the library takes them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _arrays, _header
from ._errors import ArgumentError
from ._tensors import Declaration, Names

Extents = int | Sequence[int]
Launch = int | tuple[Extents, Extents] | tuple[Extents, Extents, int]
"""A count of threads; or a grid, a block and perhaps the bytes of `extern __shared__` memory."""
Launches = Launch | list[Launch]
Declarations = Mapping[str, Declaration]


def _extents(name: str, value: Any, least: int) -> tuple[int, ...]:
    extents = [_arrays.count(name, one) for one in (value if np.ndim(value) else [value])]
    if not 1 <= len(extents) <= 3 or min(extents) < least:
        raise ArgumentError(f"{name} must be one to three integers of at least {least}, not {value!r}")
    return (*extents, 1, 1)[:3]


def _launch(launch: Any) -> _header.Launch:
    if not isinstance(launch, tuple):
        return _header.Launch((_arrays.count("threads", launch), 0, 0))
    if len(launch) not in (2, 3):
        raise ArgumentError(f"a launch is (grid, block) or (grid, block, shared bytes), not {launch!r}")
    shared = _arrays.count("the shared bytes", launch[2]) if len(launch) == 3 else 0
    return _header.Launch(_extents("the grid", launch[0], 0), _extents("the block", launch[1], 1), shared)


def setup(launches: Launches, stream: int | None) -> _header.KernelSetup:
    """With a stream, the arrays are on the device."""
    each = [_launch(launch) for launch in (launches if isinstance(launches, list) else [launches])]
    items = (_header.Launch * len(each))(*each)
    return _header.KernelSetup(launches=items, count=len(each), on_device=stream is not None, stream=stream)


def _is_records(value: object) -> bool:
    return isinstance(value, np.ndarray | np.void) and value.dtype.names is not None


def _scalar_types(dtype: np.dtype[Any]) -> set[np.dtype[Any]]:
    dtype = dtype.base
    return {one for name in dtype.names for one in _scalar_types(dtype[name])} if dtype.names else {dtype}


def _members(name: str, value: Any, declared: Declarations) -> Iterator[tuple[str, Any]]:
    if _is_records(value) and name in declared:
        # Structs of one type of scalar, such as float4, are a plain array to the library.
        dtype = declared[name].dtype
        if _scalar_types(value.dtype) != {dtype} or not value.flags.c_contiguous:
            raise TypeError(f"the records of {name} must be contiguous, and hold only {dtype}")
        yield name, value.reshape(-1).view(dtype)
    elif _is_records(value) or (isinstance(value, Mapping) and name not in declared):
        for key in value.dtype.names if _is_records(value) else value:
            yield from _members(f"{name}.{key}", value[key], declared)
    elif f"{name}[0]" in declared:
        yield from ((f"{name}[{index}]", one) for index, one in enumerate(value) if one is not None)
    elif value is not None or "." not in name:
        yield name, value


def flatten(what: str, values: Mapping[str, Any], declared: Declarations) -> dict[str, Any]:
    """Gives each member of a struct its dotted name. A struct is a dict or NumPy's records."""
    if not isinstance(values, Mapping):
        raise TypeError(f"{what} must map names to arrays, and is a {type(values).__name__}")
    return dict(member for name, value in values.items() for member in _members(name, value, declared))


def select(names: Names | None, declared: Declarations, given: Mapping[str, Any]) -> dict[str, list[str]]:
    """For each name, the real parameters that it stands for. The default is all arguments."""
    reals = [name for name, one in declared.items() if one.dtype.kind == "f" and name in given]
    if names is None:
        names = [name.partition(".")[0] for name in reals]
    return {
        name: [one for one in reals if one.startswith((f"{name}.", f"{name}["))] or [name]
        for name in ([names] if isinstance(names, str) else names)
    }


def leaves(selected: Mapping[str, list[str]]) -> Iterable[str]:
    return (name for names in selected.values() for name in names)


def nest(
    selected: Mapping[str, list[str]], results: Mapping[str, Any], arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """Puts the results for a struct into a dict, and those for plain records into such records."""
    nested: dict[str, Any] = {}
    for name, members in selected.items():
        for member in members:
            *path, last = (
                [name, *member[len(name) :].split(".")[1:]] if member.startswith(f"{name}.") else [member]
            )
            place, result = nested, results[member]
            for key in path:
                place = place.setdefault(key, {})
            like = arguments.get(member)
            place[last] = (
                result.view(like.dtype).reshape(like.shape)
                if like is not None and _is_records(like)
                else result
            )
    return nested
