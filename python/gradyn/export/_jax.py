"""Export any JAX function of the contract's inputs, with its sizes kept symbolic."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax2onnx
import numpy as np
import onnx
from ase import Atoms

from ._compare import Report
from ._contract import DOMAINS, Contract, Inputs, check_energies
from ._errors import ExportError, root_cause
from ._reference import Reals, Reference, from_calculator, from_gradient
from ._verify import Verifier, check_destination

ADVICE = "Write x.shape[0] for len(x), give num_segments=numbers.shape[0], and pass no size through int()."


def export_jax(
    function: Callable[..., Any],
    path: str | os.PathLike[str],
    *,
    cutoff: float,
    elements: Iterable[int | str],
    triplet_cutoff: float | None = None,
    precision: str = "float32",
    description: str = "",
    calculator: Any = None,
    structures: Iterable[Atoms] = (),
    quiet: bool = False,
) -> Report:
    """As `export_torch`, for a function that JAX can trace. The weights are those that it closes over."""
    target = check_destination(path)
    contract = Contract.of(function, cutoff, elements, triplet_cutoff)
    reference = _reference(function, contract) if calculator is None else from_calculator(calculator, cutoff)
    verifier = Verifier.prepare(contract, reference, precision, structures)
    report = verifier.publish(_trace(function, contract, precision), target, description, ADVICE)
    if not quiet:
        print(report, file=sys.stderr)
    return report


def _reference(function: Callable[..., Any], contract: Contract) -> Reference:
    def with_slopes(inputs: Inputs) -> tuple[Any, Any]:
        energies, pull = jax.vjp(
            lambda vectors: function(**{**inputs, "vectors": vectors}), inputs["vectors"]
        )
        check_energies(getattr(energies, "shape", None), len(inputs["numbers"]))
        return energies, pull(jax.numpy.ones_like(energies))[0]

    compiled = jax.jit(with_slopes)

    def differentiate(inputs: Inputs) -> tuple[Reals, Reals]:
        with jax.enable_x64(True):
            energies, slopes = compiled({name: inputs[name] for name in contract.names})
            return np.asarray(energies, dtype=np.float64), np.asarray(slopes, dtype=np.float64)

    return from_gradient(contract, differentiate)


def _trace(function: Callable[..., Any], contract: Contract, precision: str) -> onnx.ModelProto:
    def in_order(*inputs: Any) -> Any:
        return function(**dict(zip(contract.names, inputs, strict=True)))

    is_double = precision == "float64"
    integer = np.int64 if is_double else np.int32
    types = [
        jax.ShapeDtypeStruct(("pairs", 3), np.dtype(precision))
        if name == "vectors"
        else jax.ShapeDtypeStruct((DOMAINS[name],), integer)
        for name in contract.names
    ]
    try:
        with jax.enable_x64(is_double):
            model = jax2onnx.to_onnx(
                in_order,
                types,
                enable_double_precision=is_double,
                input_names=contract.names,
                output_names=["energies"],
            )
    except Exception as error:  # The tracer's errors share no narrower base.
        stack = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in stack if frame.filename == _source_file(function)][-1:]
        lines = [f"{frame.filename}:{frame.lineno}: {frame.line}" for frame in own]
        message = "\n".join([f"JAX cannot export the function: {root_cause(error)}", *lines, ADVICE])
        raise ExportError(message) from error
    _widen_indices(model.graph)
    return model


def _source_file(function: Any) -> str | None:
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    return code.co_filename if code else None


def _widen_indices(graph: onnx.GraphProto) -> None:
    """Take int64 inputs, as the contract has it, where JAX worked with int32."""
    for value in graph.input:
        tensor = value.type.tensor_type
        if tensor.elem_type == onnx.TensorProto.INT32:
            narrow = f"{value.name}.int32"
            for node in graph.node:
                node.input[:] = [narrow if name == value.name else name for name in node.input]
            graph.node.insert(0, onnx.helper.make_node("Cast", [value.name], [narrow], to=tensor.elem_type))
            tensor.elem_type = onnx.TensorProto.INT64
