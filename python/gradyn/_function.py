"""Plain functions: an ONNX graph or a StableHLO module, with its derivatives."""

import contextlib
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _header
from ._errors import ArgumentError
from ._handles import Handle
from ._lazy import Lazy
from ._library import to_c
from ._loading import Origin, PathName, Source
from ._tensors import (
    DTYPES,
    Arrays,
    Declaration,
    Names,
    all_checked,
    chosen,
    declarations,
    mode_number,
    pack,
    pack_all,
)


@runtime_checkable
class Exported(Protocol):
    """What `jax.export` gives."""

    def mlir_module(self) -> str: ...


def _read(source: Origin | Exported) -> Source:
    if isinstance(source, Exported):
        source = source.mlir_module()
    if isinstance(source, str) and "\n" in source and "func.func" in source:
        return Source("<StableHLO>", source.encode(), {})
    return Source.read(source)


def _fixed_shape(declared: Declaration | None) -> list[int]:
    return [extent or 0 for extent in declared.shape] if declared else []


class Function(Lazy):
    """ONNX or StableHLO. Its value and each derivative are compiled on first use, and serve every size.

    `source` is a path, the file's content, or what `jax.export` gives. `constants` are inputs to bind now.
    Arrays go in and come out in dictionaries, by the graph's names, which for JAX are `arg0`, `arg1`, … and
    `result0`, …. Real results have the type `precision`. Threads that share a function take turns.

    `initializers` are the real weights that the file stores. One may be named wherever an input may: among
    the inputs it has a new value for that call, and otherwise the stored one.
    """

    _kind = "function"
    inputs: dict[str, Declaration]
    outputs: dict[str, Declaration]
    initializers: dict[str, Declaration]
    _last: tuple[object, dict[str, Any]] = (None, {})  # A request for values, and the shapes that it gave.

    def __init__(
        self,
        source: Origin | Exported,
        *,
        constants: Mapping[str, ArrayLike] | None = None,
        device: str = "cpu",
        precision: str = "float32",
        threads: int = 0,
        cache: PathName | None = None,
    ) -> None:
        bound = all_checked("constants", {} if constants is None else constants, {})
        self.__setstate__(
            {
                "source": tuple(_read(source)),
                "constants": {name: array.copy() for name, array in bound.items()},
                "threads": _arrays.count("threads", threads),
                "options": {"device": device, "precision": precision, "cache": cache},
            }
        )

    def _describe(self) -> None:
        info = _header.FunctionInfo()
        self._call("function_describe", info)
        self.inputs, self.outputs = declarations(info.inputs), declarations(info.outputs)
        self.initializers = declarations(info.initializers)
        self._arguments = self.inputs | self.initializers

    def _load(self, handle: Handle, options: _header.Options) -> None:
        state, self._real = self._state, _header.PRECISIONS[options.precision]
        own = _header.FunctionOptions(threads=state["threads"], constants=pack_all(state["constants"]))
        Source(*state["source"]).load(handle, options, own)

    @property
    def compiles(self) -> int:
        """How often this function has started a compiler."""
        info = _header.FunctionInfo()
        self._call("function_describe", info)
        return int(info.compiles)

    def initializer(self, name: str) -> NDArray[Any]:
        """A copy of the value that the file stores, in the file's type."""
        declared = self.initializers.get(name)
        value = np.empty(_fixed_shape(declared), declared.dtype if declared else self._real)
        self._call("function_initializer", pack(name, value))
        return value

    def _inputs(self, inputs: Mapping[str, ArrayLike]) -> _header.Tensors:
        return pack_all(all_checked("inputs", inputs, self._arguments))

    def _new_output(self, inputs: _header.Tensors, name: str) -> NDArray[Any]:
        output = _header.Tensor(to_c("a name", name))
        self._call("function_shape", inputs, output)
        dtype = DTYPES[output.type]
        return np.empty(output.shape[: output.rank], self._real if dtype.kind == "f" else dtype)

    def _new_gradient(self, inputs: _header.Tensors, name: str) -> NDArray[Any]:
        """The library refuses a name that is neither an input's nor an initializer's."""
        given = inputs.arrays.get(name)
        return np.empty(
            _fixed_shape(self.initializers.get(name)) if given is None else given.shape, self._real
        )

    def __call__(self, inputs: Mapping[str, ArrayLike], of: Names | None = None) -> Arrays:
        """The outputs named in `of`; by default all."""
        given, names = self._inputs(inputs), chosen(of, self.outputs, "fiub")
        request, (last, layouts) = (
            (names, [(name, each.shape) for name, each in given.arrays.items()]),
            self._last,
        )
        # Asking for the shapes costs as much as a small graph. The library refuses those that no longer hold.
        if request == last:
            with contextlib.suppress(ArgumentError):
                return self._run(given, {name: np.empty(*layout) for name, layout in layouts.items()})
        outputs = {name: self._new_output(given, name) for name in names}
        self._last = request, {name: (each.shape, each.dtype) for name, each in outputs.items()}
        return self._run(given, outputs)

    def _run(self, inputs: _header.Tensors, outputs: Arrays) -> Arrays:
        self._call("function_run", inputs, pack_all(outputs))
        return outputs

    def jvp(
        self, inputs: Mapping[str, ArrayLike], tangents: Mapping[str, ArrayLike], of: Names | None = None
    ) -> Arrays:
        """The tangents of the outputs `of`; by default of all real ones. A tangent left out is zero."""
        given, seeds = self._inputs(inputs), all_checked("tangents", tangents, self._arguments)
        results = {name: self._new_output(given, name) for name in chosen(of, self.outputs, "f")}
        self._call("function_jvp", given, pack_all(seeds), pack_all(results))
        return results

    def vjp(
        self, inputs: Mapping[str, ArrayLike], cotangents: Mapping[str, ArrayLike], wrt: Names | None = None
    ) -> Arrays:
        """The gradients by `wrt`; by default by the reals in `inputs`. A cotangent left out is zero."""
        given, seeds = self._inputs(inputs), all_checked("cotangents", cotangents, self.outputs)
        passed = {name: declared for name, declared in self._arguments.items() if name in given.arrays}
        results = {name: self._new_gradient(given, name) for name in chosen(wrt, passed, "f")}
        self._call("function_vjp", given, pack_all(seeds), pack_all(results))
        return results

    def hvp(
        self,
        inputs: Mapping[str, ArrayLike],
        cotangents: Mapping[str, ArrayLike],
        tangents: Mapping[str, ArrayLike],
        wrt: Names | None = None,
    ) -> Arrays:
        """How the gradients by `wrt` change along the tangents; by default by the tangents' names."""
        given, weights = self._inputs(inputs), all_checked("cotangents", cotangents, self.outputs)
        directions = all_checked("tangents", tangents, self._arguments)
        names = chosen(directions if wrt is None else wrt, self._arguments, "f")
        results = {name: self._new_gradient(given, name) for name in names}
        self._call("function_hvp", given, pack_all(weights), pack_all(directions), pack_all(results))
        return results

    def jacobian(
        self, inputs: Mapping[str, ArrayLike], of: str, wrt: str, mode: str = "forward"
    ) -> NDArray[Any]:
        """[size of the output `of`, size of `wrt`]. "reverse" is faster with few rows."""
        number = mode_number(mode)
        given, names = self._inputs(inputs), (to_c("of", of), to_c("wrt", wrt))
        jacobian = np.empty(
            (self._new_output(given, of).size, self._new_gradient(given, wrt).size), self._real
        )
        self._call("function_jacobian", given, *names, number, pack("jacobian", jacobian))
        return jacobian
