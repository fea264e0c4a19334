#!/usr/bin/env python3
"""Time gradyn beside the PyTorch originals of many architectures, and a Hessian: float32, one thread each.

gradyn's time is its whole call, neighbour search included. PyTorch's is the model and its gradient alone,
on lists made beforehand. It needs tools/requirements-export.txt and tools/requirements-sevennet.txt.
"""

import argparse
import contextlib
import functools
import json
import operator
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
sys.path += [str(Path(__file__).resolve().parent.parent / folder) for folder in ("tools", "python")]

import ase.io
import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import structures
import torch_worker
from compare import microseconds
from gradyn.export._contract import Contract
from gradyn.export._reference import from_gradient
from gradyn_command import ROOT, add_program_option, run_json, run_text
from onnx_in_torch import Graph
from report import hardware, print_table

HEADER = [
    "model",
    "structure",
    "atoms",
    "pairs",
    "PyTorch, µs/atom",
    "gradyn, µs/atom",
    "speed-up",
    "floor, µs/atom",
    "gradyn over floor",
    "force error, of the largest force",
]
LEAST_SPEED_UP = 5
HESSIAN_ROWS = 4
ANI_ELEMENTS = ["H", "C", "N", "O", "S", "F", "Cl"]

# The peak memory of a child of this large process would count this process, so a small one starts it.
MEASURE_CHILD = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Original:
    seconds: float
    forces: Any
    products: Callable[[], object]  # Runs the matrix products that the floor counts.


def median_seconds(call: Callable[[], object], calls: int) -> float:
    times = []
    for _ in range(1 + calls):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def tensors(contract: Contract, atoms: Any) -> dict[str, torch.Tensor]:
    arrays = contract.inputs(atoms)
    inputs = {name: torch.from_numpy(arrays[name]) for name in contract.names}
    return {**inputs, "vectors": inputs["vectors"].float().requires_grad_()}


def gradient_call(function: Callable[..., Any], contract: Contract, atoms: Any) -> Callable[[], Any]:
    inputs = tensors(contract, atoms)
    return lambda: torch.autograd.grad(function(**inputs).sum(), inputs["vectors"])[0]


def from_graph(model: Path, structure: Path, calls: int) -> Original:
    graph, atoms = Graph(model), ase.io.read(structure)
    triplet_cutoff = float(graph.metadata.get("triplet_cutoff", 0)) or None
    contract = Contract(graph.inputs, float(graph.metadata["cutoff"]), (), triplet_cutoff)
    call = gradient_call(graph, contract, atoms)
    forces = from_gradient(contract, lambda _: (np.zeros(len(atoms)), call().numpy()))(atoms)["forces"]
    return Original(median_seconds(call, calls), forces, call)


def from_sevennet(name: str, _model: Path, structure: Path, calls: int) -> Original:
    calculator, module = torch_worker.load_calculator("sevennet", name, "cpu")
    timing = torch_worker.measure(calculator, module, structure, calls, "cpu")
    return Original(timing["model_seconds"], timing["forces"], lambda: calculator.calculate(calculator.atoms))


def from_chgnet(_model: Path, structure: Path, calls: int) -> Original:
    from chgnet.model import CHGNet
    from pymatgen.io.ase import AseAtomsAdaptor

    from gradyn.export.chgnet import CHGNetEnergies

    model, atoms = CHGNet.load(use_device="cpu").requires_grad_(False), ase.io.read(structure)
    graph = model.graph_converter(AseAtomsAdaptor.get_structure(atoms))
    # With stress, CHGNet would take its gradient twice.
    call = functools.partial(model.predict_graph, graph, task="ef")
    # The exported form has about half the products of the original, so it sets the floor.
    exported, converter = CHGNetEnergies(model), model.graph_converter
    contract = Contract.of(exported.forward, converter.atom_graph_cutoff, [1], converter.bond_graph_cutoff)
    return Original(median_seconds(call, calls), call()["f"], gradient_call(exported, contract, atoms))


def from_ani(_model: Path, structure: Path, calls: int) -> Original:
    from torchani.ase import from_ase
    from torchani.neighbors import Neighbors

    from gradyn.export.ani import build_seeded

    model, atoms = build_seeded(), ase.io.read(structure)
    species, positions, cell, pbc = from_ase(atoms, dtype=torch.float32)
    kinds, found = (
        model.species_converter(species),
        model.neighborlist(model.cutoff, species, positions, cell, pbc),
    )
    vectors = found.diff_vectors.detach().requires_grad_()

    def call() -> Any:
        neighbors = Neighbors(found.indices, vectors.norm(dim=1), vectors)
        return torch.autograd.grad(
            model.compute_from_neighbors(kinds, positions, neighbors).energies, vectors
        )

    return Original(median_seconds(call, calls), model.ase().get_forces(atoms), call)


@functools.cache
def peak_flops() -> float:
    """Return the best rate of PyTorch's or NumPy's BLAS on one core. PyTorch's is slow on AMD."""
    matrix = torch.rand(1024, 1024)
    calls = [functools.partial(operator.matmul, each, each) for each in (matrix, matrix.numpy())]
    return 2 * 1024**3 / min(median_seconds(call, 1) for call in 10 * calls)


def measure(gradyn: Path, model: Path, structure: Path, original: Original) -> list[str]:
    """Return the cells of HEADER, from the atoms on."""
    (result,) = run_json(gradyn, "eval", model, structure, "--threads", 1)
    (timing,) = run_json(gradyn, "bench", model, structure, "--threads", 1)
    atoms, seconds, floor_cells = timing["atoms"], timing["seconds"], ["", ""]
    if original.seconds / seconds < LEAST_SPEED_UP:
        with FlopCounterMode(display=False) as counter:
            original.products()
        floor = counter.get_total_flops() / peak_flops()
        floor_cells = [microseconds(floor / atoms), f"{seconds / floor:.1f}"]
    error = np.abs(np.array(result["forces"]) - original.forces).max() / np.abs(original.forces).max()
    times = [microseconds(each / atoms) for each in (original.seconds, seconds)]
    speed_up = f"{original.seconds / seconds:.1f}"
    return [f"{atoms:,}", f"{timing['pairs']:,}", *times, speed_up, *floor_cells, f"{error:.1e}"]


def pytorch_hessian(structure: Path) -> tuple[float, dict[int, Any]]:
    """Return the time of SevenNet-0's whole Hessian, scaled up from a sample of its rows, and those rows."""
    from gradyn.export.sevennet import SevenNetEnergies

    calculator, module = torch_worker.load_calculator("sevennet", "7net-0", "cpu")
    energies, atoms = SevenNetEnergies(module.requires_grad_(False), None), ase.io.read(structure)
    inputs = tensors(Contract.of(energies.forward, calculator.cutoff, [14], None), atoms)
    moves = torch.zeros(len(atoms), 3, requires_grad=True)

    def gradient() -> Any:
        vectors = inputs["vectors"].detach() + moves[inputs["neighbors"]] - moves[inputs["centers"]]
        energy = energies(**{**inputs, "vectors": vectors}).sum()
        return torch.autograd.grad(energy, moves, create_graph=True)[0].flatten()

    gradient()
    once, slopes, rows = median_seconds(gradient, 1), gradient(), {}
    sample = iter(np.linspace(0, 3 * len(atoms) - 1, 1 + HESSIAN_ROWS, dtype=int).tolist())

    def next_row() -> None:
        row = next(sample)
        rows[row] = torch.autograd.grad(slopes[row], moves, retain_graph=True)[0].flatten().numpy()

    return once + 3 * len(atoms) * median_seconds(next_row, HESSIAN_ROWS), rows


def time_hessian(gradyn: Path, model: Path, structure: Path) -> str:
    pytorch, rows = pytorch_hessian(structure)
    small = structures.silicon(1).write(structure.with_name("small.extxyz"))
    run_json(gradyn, "hessian", model, small)  # Compiles it.
    command = (gradyn, "hessian", model, structure, "--threads", 1, "--json")
    result, usage = run_text(sys.executable, "-c", MEASURE_CHILD, *command).splitlines()
    hessian, (seconds, peak) = np.array(json.loads(result)["hessian"]), map(float, usage.split())
    error = max(np.abs(hessian[row] - values).max() for row, values in rows.items()) / np.abs(hessian).max()
    return (
        f"SevenNet-0 Hessian, {len(hessian) // 3} silicon atoms: PyTorch {pytorch:.0f} s, scaled up from "
        f"{HESSIAN_ROWS} of its {len(hessian)} rows; the whole gradyn command {seconds:.2f} s and "
        f"{peak / 1e6:.0f} MB. Speed-up {pytorch / seconds:.1f}; error {error:.1e} of the largest entry."
    )


GRAPHS = ["schnet", "painn", "behler", "attention"]
ORIGINALS: dict[str, Callable[[Path, Path, int], Original]] = {
    "sevennet-0": functools.partial(from_sevennet, "7net-0"),
    "l3i5": functools.partial(from_sevennet, "7net-l3i5"),
    "chgnet": from_chgnet,
    "ani2x": from_ani,
    **dict.fromkeys(GRAPHS, from_graph),
}
EXPORTS = "exports of `sevennet 7net-l3i5`, `chgnet 0.3.0` and `ani --seeded`"


def structures_for(part: str, crystal: int, water: int) -> dict[str, structures.Structure]:
    """ANI-2x has no silicon, and its cost grows with the number of elements present."""
    if part != "ani2x":
        return {"SiC": structures.silicon_carbide(crystal)}
    liquid = structures.water(water)
    return {"water": liquid, "7 elements": structures.relabelled(liquid, ANI_ELEMENTS)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*ORIGINALS, "hessian"]
    parser.add_argument("folders", nargs="*", type=Path, help=f"that hold PART.onnx, among them {EXPORTS}")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="default: all")
    parser.add_argument("--calls", type=int, default=2, help="PyTorch's timed calls (default 2)")
    parser.add_argument("--trial", action="store_true", help="tiny sizes, which only try the script")
    add_program_option(parser)
    given = parser.parse_args()
    given.models = {}
    for part in given.parts:
        name = "sevennet-0.onnx" if part == "hessian" else f"{part}.onnx"
        paths = [folder / name for folder in (*given.folders, ROOT.parent / "shared/models")]
        given.models[part] = next(filter(Path.exists, paths), None) or parser.error(f"no folder holds {name}")
    if given.calls < 1:
        parser.error("--calls must be at least 1")
    return given


def main() -> None:
    given = parse_arguments()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    crystal, water, silicon = (1, 2, 1) if given.trial else (3, 5, 2)
    rows, notes = [], []
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        path = Path(folder, "structure.extxyz")
        for part, model in given.models.items():
            if part == "hessian":
                notes.append(time_hessian(given.gradyn, model, structures.silicon(silicon).write(path)))
                continue
            for name, structure in structures_for(part, crystal, water).items():
                original = ORIGINALS[part](model, structure.write(path), given.calls)
                rows.append([part, name, *measure(given.gradyn, model, path, original)])
                print(*rows[-1], flush=True)
    print(f"{hardware()}. PyTorch {torch.__version__}. One thread each, float32.\n")
    print_table(HEADER, rows)
    print(f"\nThe 7 elements take the places of water's atoms. For {', '.join(GRAPHS)}, PyTorch runs the")
    print("graph's own operators. The floor is the arithmetic of the matrix products, forward and backward,")
    print(f"those that tables replace included, at the {peak_flops() / 1e9:.0f} GFLOP/s of the best BLAS.")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
