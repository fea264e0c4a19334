"""Build the MACE-MP-0 medium architecture with seeded weights, for tests and benchmarks.

Freshly initialised, MACE gives tiny forces that hardly depend on its second layer or its higher
correlation orders, so a wrong derivative there would pass. The weights are therefore rescaled, block by
block, until every part has a like share in the result. The model describes no real material.
"""

from collections.abc import Callable
from typing import Any

import mace.modules
import numpy as np
import torch
from ase import Atoms
from ase.build import bulk
from e3nn import o3

from mace_energies import MaceEnergies
from pair_list import find_pairs

ELEMENTS = [*range(1, 84), *range(89, 95)]
CUTOFF = 6.0
FORCE_RMS = 1.0  # eV/Å, of a force component in rattled SiC.


def build_seeded(seed: int) -> torch.nn.Module:
    """Return a float64 model whose trainable weights are exact in float32."""
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    block = mace.modules.RealAgnosticResidualInteractionBlock
    model = mace.modules.ScaleShiftMACE(
        r_max=CUTOFF,
        num_bessel=10,
        num_polynomial_cutoff=5,
        max_ell=3,
        interaction_cls=block,
        interaction_cls_first=block,
        num_interactions=2,
        num_elements=len(ELEMENTS),
        hidden_irreps=o3.Irreps("128x0e + 128x1o"),
        MLP_irreps=o3.Irreps("16x0e"),
        radial_MLP=[64, 64, 64],
        correlation=3,
        use_reduced_cg=False,
        gate=torch.nn.functional.silu,
        atomic_numbers=ELEMENTS,
        atomic_energies=random.uniform(-9.0, -1.0, len(ELEMENTS)),
        avg_num_neighbors=62.0,
        atomic_inter_scale=0.8,
        atomic_inter_shift=0.16,
    ).requires_grad_(False)

    crystal = bulk("SiC", "zincblende", a=4.36, cubic=True)
    crystal.positions += random.normal(0.0, 0.1, (len(crystal), 3))
    # Without symmetry no angular feature cancels, so scales found here suit molecules and surfaces too.
    alloy = crystal.repeat((2, 2, 1))
    alloy.numbers = random.choice(ELEMENTS, len(alloy))
    alloy.positions += random.normal(0.0, 0.3, (len(alloy), 3))
    _balance_layers(model, alloy)
    _balance_readouts(model, crystal)
    return model.apply(_round_weights)


def _round_weights(module: torch.nn.Module) -> None:
    for weight in module.parameters(recurse=False):
        weight.copy_(weight.float())


def _rms(values: torch.Tensor) -> float:
    return float(values.square().mean().sqrt())


def _inputs(atoms: Atoms) -> list[torch.Tensor]:
    pairs = find_pairs(atoms, CUTOFF)
    return [torch.from_numpy(x) for x in (atoms.numbers, pairs.centers, pairs.neighbors, pairs.vectors)]


def _equalise(weights: list[torch.Tensor], measure: Callable[[], float], total: float) -> None:
    """Scale weights, in each of which the measured result is linear, to equal shares of `total`."""
    originals = [weight.clone() for weight in weights]
    for weight in weights:
        weight.zero_()
    sizes = []
    for weight, original in zip(weights, originals, strict=True):
        weight.copy_(original)
        sizes.append(measure())
        weight.zero_()
    for weight, original, size in zip(weights, originals, sizes, strict=True):
        weight.copy_(original * total / (size * len(weights) ** 0.5))


def _balance_layers(model: torch.nn.Module, atoms: Atoms) -> None:
    """Give the embedding, each layer's messages and each of its products a root mean square of one."""
    energies, inputs = MaceEnergies(model), _inputs(atoms)

    def normalise(block: torch.nn.Module, weights: list[torch.Tensor]) -> None:
        calls: list[Any] = []
        with block.register_forward_pre_hook(lambda _, arguments: calls.append(arguments)):
            energies(*inputs)
        _equalise(weights, lambda: _rms(block(*calls[0])), 1.0)

    normalise(model.node_embedding, [model.node_embedding.linear.weight])
    for interaction, product in zip(model.interactions, model.products, strict=True):
        normalise(interaction.conv_tp_weights, [interaction.conv_tp_weights[-1].weight])
        normalise(interaction.linear, [interaction.linear.weight])
        interaction.linear.weight *= interaction.avg_num_neighbors  # The block divides by it.
        for contraction in product.symmetric_contractions.contractions:
            normalise(contraction, [contraction.weights_max, *contraction.weights])


def _balance_readouts(model: torch.nn.Module, atoms: Atoms) -> None:
    """Give the two layers' readouts equal shares of the forces."""
    energies = MaceEnergies(model)
    numbers, centers, neighbors, vectors = _inputs(atoms)
    vectors.requires_grad_(True)

    def force_rms() -> float:
        (slopes,) = torch.autograd.grad(energies(numbers, centers, neighbors, vectors).sum(), vectors)
        forces = torch.zeros(len(numbers), 3).index_add(0, centers, slopes)
        return _rms(forces.index_add(0, neighbors, -slopes))

    _equalise([model.readouts[0].linear.weight, model.readouts[1].linear_2.weight], force_rms, FORCE_RMS)
