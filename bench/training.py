#!/usr/bin/env python3
"""Set a training step beside PyTorch's: one thread each, the same batch, loss and weights.

Run it with the Python of the model's environment, and with python/ on the PYTHONPATH. A step is the loss on
energy, forces and stress, its gradient, and Adam's update. PyTorch is given its pair list. With --check, the
gradients are compared instead, parameter by parameter, against PyTorch's in float64.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ase
import numpy as np
import torch
from torch import Tensor

import gradyn
import structures
from gradyn import training
from report import figure, hardware, print_table

WEIGHTS: dict[str, Any] = {"energy_weight": 1.0, "force_weight": 1.0, "stress_weight": 10.0}
STEPS, EPOCHS = 8, 5


@dataclass(frozen=True)
class Original:
    module: torch.nn.Module  # The names of its parameters are the ends of those in the export.
    results: Callable[[], tuple[Tensor, Tensor, Tensor]]  # Energy, forces and stress, with their graphs.


def load_mace(checkpoint: str, atoms: ase.Atoms, dtype: torch.dtype) -> Original:
    from mace.calculators import MACECalculator

    calculator = MACECalculator(model_paths=checkpoint, default_dtype=str(dtype).removeprefix("torch."))
    module, batch = calculator.models[0].requires_grad_(), calculator._atoms_to_batch(atoms)

    def results() -> tuple[Tensor, Tensor, Tensor]:
        given = module(batch.clone().to_dict(), training=True, compute_stress=True)
        return given["energy"][0], given["forces"], given["stress"][0]

    return Original(module, results)


def load_sevennet(checkpoint: str, atoms: ase.Atoms, dtype: torch.dtype) -> Original:
    import sevenn._keys as keys
    import sevenn.util
    from sevenn.atom_graph_data import AtomGraphData
    from sevenn.train.dataload import unlabeled_atoms_to_graph

    from gradyn.export._torch import default_dtype
    from gradyn.export.sevennet import in_float64

    with default_dtype(torch.float32):
        module = sevenn.util.load_checkpoint(checkpoint).build_model()
    module = (in_float64(module) if dtype == torch.float64 else module).train()
    module.set_is_batch_data(False)
    arrays = unlabeled_atoms_to_graph(atoms, module.cutoff)
    graph = AtomGraphData.from_numpy_dict(arrays)
    for key in (keys.EDGE_VEC, keys.CELL_VOLUME):
        graph[key] = torch.tensor(arrays[key], dtype=dtype)
    places = torch.tensor([[0, 3, 5], [3, 1, 4], [5, 4, 2]])

    def results() -> tuple[Tensor, Tensor, Tensor]:
        given = module(graph.clone())
        return given[keys.PRED_TOTAL_ENERGY], given[keys.PRED_FORCE], -given[keys.PRED_STRESS][places]

    return Original(torch.nn.ModuleDict({"layers": torch.nn.ModuleList(module)}), results)


def labelled_crystal(cells: int) -> tuple[ase.Atoms, gradyn.Labelled]:
    crystal, random = structures.silicon_carbide(cells), np.random.default_rng(0)
    atoms = ase.Atoms(crystal.symbols, crystal.positions, cell=[crystal.side] * 3, pbc=True)
    labels = -7.0 * len(atoms), random.normal(size=(len(atoms), 3)), 0.1 * random.normal(size=(3, 3))
    return atoms, gradyn.Labelled(atoms.numbers, atoms.positions, atoms.cell.array, True, *labels)


def torch_loss(original: Original, frame: gradyn.Labelled) -> Tensor:
    energy, forces, stress = original.results()
    misses = (
        (energy - frame.energy) / len(forces),
        forces - torch.tensor(frame.forces, dtype=forces.dtype),
        stress - torch.tensor(frame.stress, dtype=forces.dtype),
    )
    return sum(weight * miss.square().mean() for weight, miss in zip(WEIGHTS.values(), misses, strict=True))


def counterparts(original: Original, trainer: gradyn.Trainer) -> dict[str, Tensor]:
    """PyTorch's tensor for each of the file's parameters. No others are left to be trained."""
    own = dict(original.module.named_parameters())
    original.module.requires_grad_(False)
    names = {name: max((key for key in own if name.endswith(key)), key=len) for name in trainer.parameters}
    return {name: own[key].requires_grad_() for name, key in names.items()}


def time_torch(original: Original, weights: dict[str, Tensor], frame: gradyn.Labelled, calls: int) -> float:
    optimizer, seconds = torch.optim.Adam(weights.values(), lr=1e-5), []
    for _ in range(2 + calls):  # TorchScript profiles its first call and optimises during the second.
        start = time.perf_counter()
        optimizer.zero_grad()
        torch_loss(original, frame).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def time_gradyn(trainer: gradyn.Trainer, frame: gradyn.Labelled) -> float:
    """The median epoch of a fit, over its steps. Each epoch ends with a validation on eight atoms."""
    settings: dict[str, Any] = {
        "batch": 1,
        "epochs": EPOCHS,
        "learning_rate": 1e-5,
        "shift": False,
        **WEIGHTS,
    }
    fit = training.fit(trainer, [frame] * STEPS, validation=[labelled_crystal(1)[1]], **settings)
    return float(np.median(np.diff([epoch.seconds for epoch in fit.epochs]))) / STEPS


def compare_gradients(given: argparse.Namespace, original: Original, frame: gradyn.Labelled) -> None:
    rows = []
    for precision in ("float32", "float64"):
        trainer = gradyn.Trainer(
            given.onnx, elements=np.unique(frame.numbers), precision=precision, device=given.device
        )
        weights = counterparts(original, trainer)
        # The file's weights may be rounded, so both sides take PyTorch's.
        trainer.weights = np.concatenate([weight.detach().numpy().ravel() for weight in weights.values()])
        theirs, ours = torch_loss(original, frame), trainer.loss([frame], **WEIGHTS)
        wanted = torch.autograd.grad(theirs, list(weights.values()))
        found = trainer.by_name(np.asarray(ours.gradient))
        errors = {
            name: np.abs(found[name] - other.numpy()).max() / other.abs().max().item()
            for name, other in zip(weights, wanted, strict=True)
        }
        worst = max(errors, key=errors.__getitem__)
        rows.append(
            [
                precision,
                f"{abs(ours.loss / theirs.item() - 1):.1e}",
                str(len(errors)),
                f"{errors[worst]:.1e}",
                worst,
            ]
        )
    print_table(
        [
            "precision",
            "loss's error",
            "parameters",
            "largest error, over the parameter's largest gradient",
            "in",
        ],
        rows,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=["mace", "sevennet"])
    parser.add_argument("checkpoint", help="or a name that the family knows, such as 7net-0")
    parser.add_argument("onnx", type=Path, help="its export")
    parser.add_argument("--cells", type=int, default=3, help="8 * CELLS**3 atoms of SiC (default 3)")
    parser.add_argument("--calls", type=int, default=3, help="PyTorch's timed steps (default 3)")
    parser.add_argument("--check", action="store_true", help="compare the gradients")
    parser.add_argument("--device", default="cpu", help="gradyn's, for --check")
    given = parser.parse_args()

    torch.set_num_threads(1)
    dtype = torch.float64 if given.check else torch.float32
    torch.set_default_dtype(dtype)
    atoms, frame = labelled_crystal(given.cells)
    original = (load_mace if given.family == "mace" else load_sevennet)(given.checkpoint, atoms, dtype)
    if given.check:
        compare_gradients(given, original, frame)
        return
    trainer = gradyn.Trainer(given.onnx, elements=np.unique(atoms.numbers), threads=1)
    ours = time_gradyn(trainer, frame)
    theirs = time_torch(original, counterparts(original, trainer), frame, given.calls)
    print(f"{hardware()}; PyTorch {torch.__version__}\n")
    cells = [
        1e6 * theirs / len(atoms),
        1e6 * ours / len(atoms),
        theirs / ours,
        trainer.peak_bytes / len(atoms) / 1e3,
    ]
    print_table(
        ["atoms", "weights", "PyTorch, µs/atom", "gradyn, µs/atom", "speed-up", "gradyn, kB/atom"],
        [[str(len(atoms)), f"{len(trainer.weights):,}", *map(figure, cells)]],
    )


if __name__ == "__main__":
    main()
