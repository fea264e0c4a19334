"""Energies, forces and stress from the network, for batches of periodic structures and for ASE."""

from dataclasses import dataclass
from typing import Any

import torch
from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.stress import full_3x3_to_voigt_6_stress
from matscipy.neighbours import neighbour_list
from torch import Tensor

from network import CUTOFF, Network


@dataclass(frozen=True)
class Graph:
    """One structure's pairs."""

    atoms: int
    volume: float
    centers: Tensor
    neighbors: Tensor
    vectors: Tensor


@dataclass(frozen=True)
class Properties:
    """Results for a batch of structures."""

    energies: Tensor  # [structures], eV an atom.
    forces: Tensor  # [atoms, 3], eV/Å.
    stresses: Tensor  # [structures, 3, 3], eV/Å³.


def graph_of(atoms: Atoms) -> Graph:
    centers, neighbors, vectors = map(torch.from_numpy, neighbour_list("ijD", atoms, CUTOFF))
    return Graph(len(atoms), atoms.get_volume(), centers.long(), neighbors.long(), vectors.float())


def predict(network: Network, graphs: list[Graph], training: bool = False) -> Properties:
    sizes = torch.tensor([graph.atoms for graph in graphs])
    starts = sizes.cumsum(0) - sizes
    owners = torch.repeat_interleave(sizes)
    centers = torch.cat([graph.centers + start for graph, start in zip(graphs, starts, strict=True)])
    neighbors = torch.cat([graph.neighbors + start for graph, start in zip(graphs, starts, strict=True)])
    vectors = torch.cat([graph.vectors for graph in graphs]).requires_grad_(True)

    energies = network(torch.full_like(owners, 14), centers, neighbors, vectors)
    (slopes,) = torch.autograd.grad(energies.sum(), vectors, create_graph=training)
    totals = torch.zeros(len(graphs), dtype=torch.float64).index_add(0, owners, energies.double())
    forces = torch.zeros(len(owners), 3).index_add(0, centers, slopes).index_add(0, neighbors, -slopes)
    pair_virials = vectors.detach()[:, :, None] * slopes[:, None, :]
    virials = torch.zeros(len(graphs), 3, 3).index_add(0, owners[centers], pair_virials)
    volumes = torch.tensor([graph.volume for graph in graphs], dtype=torch.float32)
    return Properties(totals / sizes, forces, virials / volumes[:, None, None])


class NetworkCalculator(Calculator):
    implemented_properties = ("energy", "free_energy", "forces", "stress")

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def calculate(self, atoms: Atoms, properties: Any, system_changes: Any) -> None:
        super().calculate(atoms, properties, system_changes)
        result = predict(self.network, [graph_of(atoms)])
        energy = result.energies.item() * len(atoms)
        self.results = {
            "energy": energy,
            "free_energy": energy,
            "forces": result.forces.double().numpy(),
            "stress": full_3x3_to_voigt_6_stress(result.stresses[0].double().numpy()),
        }
