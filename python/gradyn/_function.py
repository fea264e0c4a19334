"""Plain functions: any ONNX graph, with its derivatives."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _header, _loading
from ._errors import ArgumentError
from ._handles import Closable, Handle
from ._library import to_c
from ._loading import Origin, PathName, Source

Arrays = dict[str, NDArray[Any]]
Names = str | Iterable[str]

_DTYPES = {number: np.dtype(name) for name, number in _header.TYPES.items()}


@dataclass(frozen=True)
class Declaration:
    """An input or output as the graph declares it. An extent that only a call settles is None."""

    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]


def _declarations(tensors: _header.Tensors) -> dict[str, Declaration]:
    return {
        item.name.decode(errors="surrogateescape"): Declaration(
            _DTYPES[item.type], tuple(None if extent < 0 else extent for extent in item.shape[: item.rank])
        )
        for item in tensors.items[: tensors.count]
    }


def _checked(name: str, value: Any, declared: Declaration | None) -> NDArray[Any]:
    """`value` in the declared type if that loses nothing, except that a real keeps its own."""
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


def _all_checked(what: str, values: Mapping[str, ArrayLike], declared: Mapping[str, Declaration]) -> Arrays:
    """The library refuses the names that are not declared."""
    if not isinstance(values, Mapping):
        raise TypeError(f"{what} must map names to arrays, and is a {type(values).__name__}")
    return {name: _checked(name, value, declared.get(name)) for name, value in values.items()}


def _tensor(name: str, array: NDArray[Any]) -> _header.Tensor:
    if array.ndim > _header.MAX_RANK:
        raise ArgumentError(f"{name} has {array.ndim} axes, more than the limit of {_header.MAX_RANK}")
    kind = _header.TYPES[array.dtype.name]
    return _header.Tensor(to_c("a name", name), kind, array.ndim, array.shape, _arrays.address(array))


def _tensors(arrays: Arrays) -> _header.Tensors:
    """The struct keeps the arrays."""
    items = (_header.Tensor * len(arrays))(*(_tensor(name, array) for name, array in arrays.items()))
    tensors = _header.Tensors(items, len(arrays))
    tensors.arrays = arrays
    return tensors


def _chosen(names: Names | None, declared: Mapping[str, Declaration], kinds: str) -> list[str]:
    if names is None:
        return [name for name, declaration in declared.items() if declaration.dtype.kind in kinds]
    return [names] if isinstance(names, str) else list(names)


class Function(Closable):
    """An ONNX graph. Its value and each derivative are compiled on first use, and serve every size.

    `source` is a path or the file's content. `constants` are inputs to bind now. Arrays go in and come out in
    dictionaries, by the graph's names, and real results have the type `precision`. Threads that share a
    function take turns.
    """

    inputs: dict[str, Declaration]
    outputs: dict[str, Declaration]

    def __init__(
        self,
        source: Origin,
        *,
        constants: Mapping[str, ArrayLike] | None = None,
        device: str = "cpu",
        precision: str = "float32",
        threads: int = 0,
        cache: PathName | None = None,
    ) -> None:
        bound = _all_checked("constants", {} if constants is None else constants, {})
        self.__setstate__(
            {
                "source": tuple(Source.read(source)),
                "constants": {name: array.copy() for name, array in bound.items()},
                "threads": _arrays.count("threads", threads),
                "options": {"device": device, "precision": precision, "cache": cache},
            }
        )

    def __getstate__(self) -> dict[str, Any]:
        return self._state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._state, self._notices = state, _loading.Notices()
        self._options = _loading.options(self._notices, **state["options"])
        self._real = _header.PRECISIONS[self._options.precision]
        self._handle = self._load()
        info = _header.FunctionInfo()
        self._call("function_describe", info)
        self.inputs, self.outputs = _declarations(info.inputs), _declarations(info.outputs)

    def _load(self) -> Handle:
        state, handle = self._state, Handle("function", needs=self._options)
        own = _header.FunctionOptions(threads=state["threads"], constants=_tensors(state["constants"]))
        with self._notices.relayed():
            Source(*state["source"]).load("function", self._options, own, handle.pointer)
        return handle

    def _call(self, name: str, *arguments: object) -> None:
        with self._notices.relayed():
            self._open(self._state["options"]["device"], lambda _: self._load()).call(name, *arguments)

    @property
    def compiles(self) -> int:
        """How often this function has started a compiler."""
        info = _header.FunctionInfo()
        self._call("function_describe", info)
        return int(info.compiles)

    def _inputs(self, inputs: Mapping[str, ArrayLike]) -> _header.Tensors:
        return _tensors(_all_checked("inputs", inputs, self.inputs))

    def _new_output(self, inputs: _header.Tensors, name: str) -> NDArray[Any]:
        output = _header.Tensor(to_c("a name", name))
        self._call("function_shape", inputs, output)
        dtype = _DTYPES[output.type]
        return np.empty(output.shape[: output.rank], self._real if dtype.kind == "f" else dtype)

    def _new_gradient(self, inputs: _header.Tensors, name: str) -> NDArray[Any]:
        if name not in inputs.arrays:
            raise ArgumentError(f"{name!r} is not among the inputs, which are {list(inputs.arrays)}")
        return np.empty(inputs.arrays[name].shape, self._real)

    def __call__(self, inputs: Mapping[str, ArrayLike], of: Names | None = None) -> Arrays:
        """The outputs named in `of`; by default all."""
        given = self._inputs(inputs)
        outputs = {name: self._new_output(given, name) for name in _chosen(of, self.outputs, "fiub")}
        self._call("function_run", given, _tensors(outputs))
        return outputs

    def jvp(
        self, inputs: Mapping[str, ArrayLike], tangents: Mapping[str, ArrayLike], of: Names | None = None
    ) -> Arrays:
        """The tangents of the outputs `of`; by default of all real ones. A tangent left out is zero."""
        given, seeds = self._inputs(inputs), _all_checked("tangents", tangents, self.inputs)
        results = {name: self._new_output(given, name) for name in _chosen(of, self.outputs, "f")}
        self._call("function_jvp", given, _tensors(seeds), _tensors(results))
        return results

    def vjp(
        self, inputs: Mapping[str, ArrayLike], cotangents: Mapping[str, ArrayLike], wrt: Names | None = None
    ) -> Arrays:
        """The gradients by the inputs `wrt`; by default by all real ones. A cotangent left out is zero."""
        given, seeds = self._inputs(inputs), _all_checked("cotangents", cotangents, self.outputs)
        results = {name: self._new_gradient(given, name) for name in _chosen(wrt, self.inputs, "f")}
        self._call("function_vjp", given, _tensors(seeds), _tensors(results))
        return results

    def jacobian(
        self, inputs: Mapping[str, ArrayLike], of: str, wrt: str, mode: str = "forward"
    ) -> NDArray[Any]:
        """[size of the output `of`, size of the input `wrt`]. "reverse" is faster with few rows."""
        if mode not in _header.MODES:
            raise ArgumentError(f"mode must be 'forward' or 'reverse', not {mode!r}")
        given, names = self._inputs(inputs), (to_c("of", of), to_c("wrt", wrt))
        jacobian = np.empty(
            (self._new_output(given, of).size, self._new_gradient(given, wrt).size), self._real
        )
        self._call(
            "function_jacobian", given, *names, _header.MODES.index(mode), _tensor("jacobian", jacobian)
        )
        return jacobian
