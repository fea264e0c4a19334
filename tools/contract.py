"""Write a PyTorch module as an ONNX file that follows gradyn's model contract (docs/models.md)."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from ase import Atoms
from numpy.typing import NDArray

from pair_list import find_pairs

INPUTS = ("numbers", "centers", "neighbors", "vectors")

# Largest error of a per-atom energy, as a share of the largest such energy. The exporter rounds Python
# scalars to float32 even in a float64 graph.
TOLERANCE = {"float32": 1e-5, "float64": 1e-6}


class ExportError(Exception):
    """The model cannot be written as a graph that gives the model's own energies."""


def contract_inputs(atoms: Atoms, cutoff: float, precision: str) -> dict[str, NDArray[Any]]:
    """Return the graph's inputs for a structure, by name."""
    pairs = find_pairs(atoms, cutoff)
    arrays = (atoms.numbers.astype(np.int64), pairs.centers, pairs.neighbors, pairs.vectors.astype(precision))
    return dict(zip(INPUTS, arrays, strict=True))


def export(
    module: torch.nn.Module,
    path: Path,
    *,
    cutoff: float,
    elements: Sequence[int],
    precision: str,
    description: str,
    reference: Callable[[Atoms], NDArray[np.float64]],
) -> float:
    """Write `module(numbers, centers, neighbors, vectors)`, converted in place to `precision`.

    The graph must give the per-atom energies of `reference` at sizes other than the traced one, since
    tracing can silently fix a count. Otherwise nothing is written. Returns the largest error in eV.
    """
    traced, *others = (_sample(size, elements) for size in (2, 1, 3))
    expected = [reference(atoms) for atoms in others]
    model = _trace(module.to(getattr(torch, precision)).eval(), contract_inputs(traced, cutoff, precision))
    _strip_provenance(model)
    model.doc_string = description
    onnx.helper.set_model_props(model, {"cutoff": repr(cutoff), "elements": ",".join(map(str, elements))})
    onnx.checker.check_model(model)

    content = model.SerializeToString()
    worst = 0.0
    for atoms, energies in zip(others, expected, strict=True):
        error = float(np.abs(_evaluate(content, contract_inputs(atoms, cutoff, precision)) - energies).max())
        if not error <= TOLERANCE[precision] * np.abs(energies).max():
            raise ExportError(f"the graph's energies are off by {error:.1e} eV on {len(atoms)} atoms")
        worst = max(worst, error)
    _write_whole(path, content)
    return worst


def _sample(size: int, elements: Sequence[int]) -> Atoms:
    """Return a shaken periodic grid of `4 * size` atoms of random elements."""
    random = np.random.default_rng(size)
    shape = np.array([size, 2, 2])
    grid = np.indices(tuple(shape)).reshape(3, -1).T
    spacing = 2.5
    positions = spacing * grid + random.uniform(-0.3, 0.3, grid.shape)
    return Atoms(random.choice(elements, len(grid)), positions, cell=spacing * shape, pbc=True)


def _trace(module: torch.nn.Module, inputs: dict[str, NDArray[Any]]) -> onnx.ModelProto:
    atoms, pairs = torch.export.Dim("atoms"), torch.export.Dim("pairs")
    program = torch.onnx.export(
        module,
        tuple(torch.from_numpy(array) for array in inputs.values()),
        input_names=INPUTS,
        output_names=["energies"],
        dynamic_shapes=({0: atoms}, {0: pairs}, {0: pairs}, {0: pairs}),
        dynamo=True,
        external_data=False,
        verbose=False,
    )
    return program.model_proto


def _strip_provenance(model: onnx.ModelProto) -> None:
    """Drop the exporter's notes, which hold stack traces with the paths of the exporting machine."""
    graph = model.graph
    nodes = [*graph.node, *(node for function in model.functions for node in function.node)]
    for part in (graph, *nodes, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


def _evaluate(content: bytes, inputs: dict[str, NDArray[Any]]) -> NDArray[np.float64]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(content, options)
        used = {value.name: inputs[value.name] for value in session.get_inputs()}
        return np.asarray(session.run(["energies"], used)[0], dtype=np.float64)
    except Exception as error:  # The runtime's errors share no narrower base.
        raise ExportError(f"the graph does not run on {len(inputs['numbers'])} atoms: {error}") from error


def _write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(path.name + ".partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
