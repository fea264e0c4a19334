"""Export any JAX function of the contract's inputs, with its sizes kept symbolic."""

import ctypes
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from ase import Atoms
from jax.extend.mlir import ir
from jax.interpreters.mlir import make_ir_context

from .. import Error, _library
from ._compare import Report
from ._contract import REALS, Contract, Inputs, Range
from ._errors import ExportError, root_cause
from ._reference import Reals, Reference, completed, from_calculator, from_gradient
from ._verify import Verifier, check_destination

ADVICE = "Write x.shape[0] for len(x), give num_segments=numbers.shape[0], and pass no size through int()."


def export_jax(
    function: Callable[..., Any],
    path: str | os.PathLike[str],
    *,
    cutoff: float,
    elements: Iterable[int | str],
    triplet_cutoff: float | None = None,
    max_neighbors: int | None = None,
    charge_range: Range | None = None,
    spin_range: Range | None = None,
    composition: Mapping[Any, int] | None = None,
    precision: str = "float32",
    description: str = "",
    calculator: Any = None,
    structures: Iterable[Atoms] = (),
    quiet: bool = False,
) -> Report:
    """As `export_torch`, for a function that JAX can trace. The weights are those that it closes over.

    A path that ends in .mlir gets the StableHLO text, and any other the ONNX graph that gradyn makes of it.
    """
    target = check_destination(path)
    contract = Contract.of(
        function,
        cutoff,
        elements,
        triplet_cutoff,
        max_neighbors=max_neighbors,
        charge_range=charge_range,
        spin_range=spin_range,
        composition=composition,
    )
    reference, outputs = _reference(function, contract), _output_names(function, contract)
    further = [name for name in outputs if name not in ("energies", "keep")]
    if calculator is not None:
        reference = completed(from_calculator(calculator, cutoff, further), further, reference)
    verifier = Verifier.prepare(contract, reference, precision, structures, further)
    text = _as_potential(_trace(function, contract, outputs, precision), contract, outputs, description)
    report = verifier.publish_content(text if target.suffix == ".mlir" else _as_onnx(text), target, ADVICE)
    if not quiet:
        print(report, file=sys.stderr)
    return report


def _output_names(function: Callable[..., Any], contract: Contract) -> list[str]:
    arrays = contract.inputs(contract.traced_sample())
    try:
        with jax.enable_x64(True):
            result = jax.eval_shape(function, **{name: arrays[name] for name in contract.names})
    except Exception as error:  # The function is foreign code.
        raise ExportError(f"the original fails on a sample: {root_cause(error)}") from error
    return list(contract.outputs(result, arrays))


def _reference(function: Callable[..., Any], contract: Contract) -> Reference:
    def with_slopes(inputs: Inputs) -> tuple[Any, Any]:
        def energy(vectors: Any) -> tuple[Any, Any]:
            outputs = contract.outputs(function(**{**inputs, "vectors": vectors}), inputs)
            return outputs["energies"].sum(), outputs

        return tuple(jax.grad(energy, has_aux=True)(inputs["vectors"]))

    compiled = jax.jit(with_slopes)

    def differentiate(inputs: Inputs) -> tuple[dict[str, Any], Reals]:
        with jax.enable_x64(True):
            slopes, outputs = compiled({name: inputs[name] for name in contract.names})
            return {name: np.asarray(each) for name, each in outputs.items()}, np.asarray(slopes, np.float64)

    return from_gradient(contract, differentiate, lambda inputs: differentiate(inputs)[0]["keep"])


def _trace(function: Callable[..., Any], contract: Contract, outputs: Sequence[str], precision: str) -> Any:
    def in_order(*inputs: Any) -> Any:
        result = function(**dict(zip(contract.names, inputs, strict=True)))
        return tuple(result[name] for name in outputs) if isinstance(result, Mapping) else result

    is_double = precision == "float64"
    integer, scope = np.int64 if is_double else np.int32, jax.export.SymbolicScope()
    types = [
        jax.ShapeDtypeStruct(
            jax.export.symbolic_shape(
                "pairs, 3" if name == "vectors" else contract.domain(name) or "1", scope=scope
            ),
            np.dtype(precision) if name in REALS else integer,
        )
        for name in contract.names
    ]
    try:
        with jax.enable_x64(is_double):
            return jax.export.export(jax.jit(in_order, keep_unused=True), platforms=["cpu"])(*types)
    except Exception as error:  # The tracer's errors share no narrower base.
        stack = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in stack if frame.filename == _source_file(function)][-1:]
        lines = [f"{frame.filename}:{frame.lineno}: {frame.line}" for frame in own]
        message = "\n".join([f"JAX cannot export the function: {root_cause(error)}", *lines, ADVICE])
        raise ExportError(message) from error


def _source_file(function: Any) -> str | None:
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    return code.co_filename if code else None


def _as_potential(exported: Any, contract: Contract, outputs: Sequence[str], description: str) -> bytes:
    """Return the module's text with the contract's attributes, and without its notes of source files."""
    names = {"inputs": ",".join(contract.names), "outputs": ",".join(outputs), "description": description}
    with make_ir_context():
        module = ir.Module.parse(exported.mlir_module())
        for key, value in (contract.metadata() | names).items():
            module.operation.attributes[f"gradyn.{key}"] = ir.StringAttr.get(value)
        return str(module.operation.get_asm(enable_debug_info=False)).encode()


def _as_onnx(text: bytes) -> bytes:
    size, arguments = ctypes.c_size_t(), (b"the function's StableHLO", text, len(text))
    try:
        _library.call("stablehlo_to_onnx", *arguments, None, 0, size)
        graph = ctypes.create_string_buffer(size.value)
        _library.call("stablehlo_to_onnx", *arguments, graph, size.value, size)
    except Error as error:
        raise ExportError(f"gradyn cannot run the graph: {error}") from error
    return graph.raw
