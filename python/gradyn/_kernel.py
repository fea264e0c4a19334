"""Kernels: a function of CUDA C++ that runs once for each thread, with its derivatives."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _device_arrays, _header
from ._errors import ArgumentError
from ._handles import Handle
from ._kernel_values import Launches, flatten, leaves, nest, select, setup
from ._lazy import Lazy
from ._library import to_c
from ._loading import PathName
from ._tensors import DTYPES, Declaration, Names, all_checked, declarations, mode_number, pack

Values = Mapping[str, Any]
"""Arrays and numbers by name. A struct is a dict of those, and an array of structs may be NumPy's records."""
Tensors = dict[str, Any]


class Kernel(Lazy):
    """A __global__ function, or several in a row. Its value and each derivative are compiled on first use.

    `source` is the text, or a `Path`. `name` may have template arguments, and may be left out if there is one
    such function. A list of names, each perhaps with its own names for the parameters as in "step(b, a)",
    is a sequence of launches. `include` lists folders of headers, and `define` macros. `threads` counts the
    CPU's.

    A call takes a count of threads or (grid, block); a sequence also a list of those. Arguments go by name,
    and are converted to their parameters' types. Derivatives are those of the outputs after the kernel by the
    arguments before it, and leave the arguments unchanged.
    """

    _kind = "kernel"
    parameters: dict[str, Declaration]
    outputs: dict[str, Declaration]

    def __init__(
        self,
        source: str | os.PathLike[str],
        name: str | list[str] | tuple[str, ...] | None = None,
        *,
        include: Iterable[PathName] | PathName = (),
        define: Mapping[str, object] | None = None,
        device: str = "cpu",
        precision: str = "float32",
        threads: int = 0,
        cache: PathName | None = None,
    ) -> None:
        file = None
        if isinstance(source, os.PathLike):
            file, source = os.fsencode(source), Path(source).read_text("utf-8", "surrogateescape")
        folders = [include] if isinstance(include, str | os.PathLike) else include
        self.__setstate__(
            {
                "source": to_c("source", source),
                "name": None
                if name is None
                else to_c("name", "; ".join(name) if isinstance(name, list | tuple) else name),
                "own": {"threads": _arrays.count("threads", threads), "file": file},
                "include": [to_c("include", os.fsdecode(folder)) for folder in folders],
                "define": [to_c("define", _definition(key, value)) for key, value in (define or {}).items()],
                "options": {"device": device, "precision": precision, "cache": cache},
            }
        )

    def _load(self, handle: Handle, options: _header.Options) -> None:
        state = self._state
        lists = {key: state.get(key, []) for key in ("include", "define")}
        own = _header.KernelOptions(
            **state["own"],
            **{key: (ctypes.c_char_p * (len(texts) + 1))(*texts) for key, texts in lists.items()},
        )
        handle.create("kernel_create", state["source"], state["name"], options, own)

    def _info(self) -> _header.KernelInfo:
        info = _header.KernelInfo()
        self._call("kernel_describe", info)
        return info

    def _describe(self) -> None:
        info = self._info()
        self.parameters, self.outputs = declarations(info.parameters), declarations(info.outputs)

    @property
    def compiles(self) -> int:
        """How often this kernel has started a compiler."""
        return int(self._info().compiles)

    def _typed(self, what: str, values: Values) -> Tensors:
        """By the parameters' names, and in their types. Arrays on a device are left as they are."""
        flat = flatten(what, values, self.parameters)
        remote = {name: value for name, value in flat.items() if _arrays.on_device(value)}
        local = all_checked(what, {name: flat[name] for name in flat if name not in remote}, self.parameters)
        return remote | {
            name: _arrays.dense(array, self.parameters[name].dtype) if name in self.parameters else array
            for name, array in local.items()
        }

    def _seeds(self, what: str, values: Values, *others: Tensors) -> Tensors:
        """The library refuses overlaps, and an array may well be its own tangent."""
        seeds: Tensors = {}
        for name, seed in self._typed(what, values).items():
            taken = (
                array
                for arrays in (seeds, *others)
                for array in arrays.values()
                if isinstance(array, np.ndarray)
            )
            shares = isinstance(seed, np.ndarray) and any(np.may_share_memory(seed, array) for array in taken)
            seeds[name] = seed.copy() if shares else seed
        return seeds

    def _like(self, arguments: Tensors, names: Iterable[str]) -> Tensors:
        results: Tensors = {}
        for name in names:
            if name not in arguments:
                raise ArgumentError(f"{name!r} is not among the arguments, which are {list(arguments)}")
            like = arguments[name]
            if isinstance(like, np.ndarray):
                results[name] = np.empty_like(like)
            elif hasattr(like, "new_empty"):
                results[name] = like.new_empty(like.shape)
            else:
                results[name] = sys.modules["cupy"].empty(like.shape, self.parameters[name].dtype)
        return results

    @contextlib.contextmanager
    def _memory(self, arguments: Tensors) -> Iterator[_device_arrays.Memory | None]:
        """That of the arguments' GPU, if any is on one."""
        remote = [value for value in arguments.values() if not isinstance(value, np.ndarray)]
        if not remote:
            yield None
            return
        device = self._state["options"]["device"]
        with _device_arrays.beside(remote[0], device if ":" in device else f"{device}:0") as memory:
            yield memory

    def _pack(self, tensors: Tensors, memory: _device_arrays.Memory | None) -> _header.Tensors:
        items = (_header.Tensor * len(tensors))()
        for index, (name, value) in enumerate(tensors.items()):
            if isinstance(value, np.ndarray):
                items[index] = pack(name, value)
                continue
            if not memory or name not in self.parameters or self.parameters[name].shape != (None,):
                raise TypeError(f"{name} must be in the host's memory, not a device's")
            dtype, shape = self.parameters[name].dtype, tuple(value.shape)
            address = memory.address(name, value, "bool8" if dtype.kind == "b" else dtype.name, shape)
            kind = next(number for number, known in DTYPES.items() if known == dtype)
            items[index] = _header.Tensor(to_c("a name", name), kind, 1, (int(np.prod(shape)),), address)
        return _header.Tensors(items, len(items))

    def _threads(self, launches: Launches, memory: _device_arrays.Memory | None) -> int:
        if not memory and not isinstance(launches, tuple | list):
            return _arrays.count("threads", launches)
        self._call("kernel_configure", setup(launches, memory.stream if memory else None))
        return _header.CONFIGURED

    def _derive(
        self,
        name: str,
        launches: Launches,
        arguments: Values,
        selected: Mapping[str, list[str]],
        *groups: Tensors,
    ) -> Tensors:
        with self._memory(groups[0]) as memory:
            results = self._like(groups[0], leaves(selected))
            packed = [self._pack(group, memory) for group in (*groups, results)]
            self._call(name, self._threads(launches, memory), *packed)
        return nest(selected, results, arguments)

    def __call__(self, threads: Launches, arguments: Values) -> None:
        """Runs the kernel, which writes into its outputs. Those must be arrays of the right type."""
        flat = flatten("arguments", arguments, self.parameters)
        given = self._typed("arguments", flat)
        targets = {
            name: _target(name, flat[name], given[name])
            for name in self.outputs
            if isinstance(given.get(name), np.ndarray)
        }
        # The library sees no overlap with what had to be copied.
        for name, target in targets.items():
            for other, value in flat.items():
                if other != name and isinstance(value, np.ndarray) and np.shares_memory(target, value):
                    raise ArgumentError(f"the arguments '{name}' and '{other}' overlap")
        with self._memory(given) as memory:
            self._call("kernel_run", self._threads(threads, memory), self._pack(given, memory))
        for name, target in targets.items():
            if not np.may_share_memory(target, given[name]):
                target[...] = given[name]

    def jvp(self, threads: Launches, arguments: Values, tangents: Values, of: Names | None = None) -> Tensors:
        """The tangents of the outputs `of`; by default of all real ones. A tangent left out is zero."""
        given = self._typed("arguments", arguments)
        seeds = self._seeds("tangents", tangents, given)
        return self._derive("kernel_jvp", threads, arguments, select(of, self.outputs, given), given, seeds)

    def vjp(
        self, threads: Launches, arguments: Values, cotangents: Values, wrt: Names | None = None
    ) -> Tensors:
        """The gradients by the arguments `wrt`; by default by all real ones. A cotangent left out is zero."""
        given = self._typed("arguments", arguments)
        seeds = self._seeds("cotangents", cotangents, given)
        return self._derive(
            "kernel_vjp", threads, arguments, select(wrt, self.parameters, given), given, seeds
        )

    def hvp(
        self,
        threads: Launches,
        arguments: Values,
        cotangents: Values,
        tangents: Values,
        wrt: Names | None = None,
    ) -> Tensors:
        """How the gradients by `wrt` change along the tangents; by default by the tangents' names."""
        given = self._typed("arguments", arguments)
        weights = self._seeds("cotangents", cotangents, given)
        directions = self._seeds("tangents", tangents, given, weights)
        selected = select(tangents if wrt is None else wrt, self.parameters, given)
        return self._derive("kernel_hvp", threads, arguments, selected, given, weights, directions)

    def jacobian(
        self, threads: Launches, arguments: Values, of: str, wrt: str, mode: str = "forward"
    ) -> NDArray[Any]:
        """[size of the output `of`, size of the argument `wrt`]. "reverse" is faster with few rows."""
        number = mode_number(mode)
        given, names = self._typed("arguments", arguments), (to_c("of", of), to_c("wrt", wrt))
        packed, ends = self._pack(given, None), self._like(given, [of, wrt])
        dtype = np.result_type(np.float32, *ends.values())
        jacobian = np.empty((ends[of].size, ends[wrt].size), dtype)
        self._call(
            "kernel_jacobian",
            self._threads(threads, None),
            packed,
            *names,
            number,
            pack("jacobian", jacobian),
        )
        return jacobian


def _definition(name: str, value: object) -> str:
    return name if value is None else f"{name}={int(value) if isinstance(value, bool) else value}"


def _target(name: str, value: object, typed: NDArray[Any]) -> NDArray[Any]:
    """`value`, if what the kernel writes can be put there unchanged."""
    if not isinstance(value, np.ndarray) or value.dtype.name != typed.dtype.name:
        found = f"of {value.dtype}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
        raise TypeError(
            f"the kernel writes {name}, which must be a NumPy array of {typed.dtype}, not {found}"
        )
    if not value.flags.writeable:
        raise ArgumentError(f"the kernel writes {name}, which is read-only")
    return value
