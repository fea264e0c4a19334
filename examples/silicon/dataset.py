"""Read the labelled structures that make_data.py writes."""

from dataclasses import dataclass
from pathlib import Path

import ase.io
import torch

from network import Network
from predict import Graph, Properties, graph_of, predict


@dataclass(frozen=True)
class Sample:
    kind: str
    graph: Graph
    labels: Properties


def read_samples(paths: list[Path], held_out: bool) -> list[Sample]:
    samples = []
    for atoms in (frame for path in paths for frame in ase.io.iread(path)):
        if atoms.info["held_out"] == held_out:
            labels = Properties(
                torch.tensor([atoms.get_potential_energy() / len(atoms)], dtype=torch.float64),
                torch.tensor(atoms.get_forces(), dtype=torch.float32),
                torch.tensor(atoms.get_stress(voigt=False)[None], dtype=torch.float32),
            )
            samples.append(Sample(atoms.info["kind"], graph_of(atoms), labels))
    return samples


def residuals(network: Network, samples: list[Sample], training: bool = False) -> Properties:
    """Return the network's results minus the labels."""
    result = predict(network, [sample.graph for sample in samples], training)
    return Properties(
        result.energies - torch.cat([sample.labels.energies for sample in samples]),
        result.forces - torch.cat([sample.labels.forces for sample in samples]),
        result.stresses - torch.cat([sample.labels.stresses for sample in samples]),
    )
