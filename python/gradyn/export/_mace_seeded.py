"""Build the architectures of MACE's published models with seeded weights, for tests and benchmarks.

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

from ._pairs import find_pairs
from ._torch import default_dtype
from .mace import MaceEnergies

FORCE_RMS = 1.0  # eV/Å, of a force component in a rattled crystal.

_BLOCKS = mace.modules.blocks
_MP_0: dict[str, Any] = {
    "r_max": 6.0,
    "num_bessel": 10,
    "num_polynomial_cutoff": 5,
    "max_ell": 3,
    "interaction_cls": _BLOCKS.RealAgnosticResidualInteractionBlock,
    "interaction_cls_first": _BLOCKS.RealAgnosticResidualInteractionBlock,
    "num_interactions": 2,
    "hidden_irreps": o3.Irreps("128x0e + 128x1o"),
    "MLP_irreps": o3.Irreps("16x0e"),
    "radial_MLP": [64, 64, 64],
    "correlation": 3,
    "use_reduced_cg": False,
    "gate": torch.nn.functional.silu,
    "atomic_numbers": [*range(1, 84), *range(89, 95)],
    "avg_num_neighbors": 62.0,
    "atomic_inter_scale": 0.8,
    "atomic_inter_shift": 0.16,
}
# The medium size of each. MACE-OMAT-0 has the architecture of MACE-MPA-0.
ARCHITECTURES = {
    "mp-0": _MP_0,
    "mpa-0": {
        **_MP_0,
        "interaction_cls": _BLOCKS.RealAgnosticDensityResidualInteractionBlock,
        "interaction_cls_first": _BLOCKS.RealAgnosticDensityInteractionBlock,
        "distance_transform": "Agnesi",
        "pair_repulsion": True,
    },
    "off": {
        **_MP_0,
        "r_max": 5.0,
        "num_bessel": 8,
        "interaction_cls_first": _BLOCKS.RealAgnosticInteractionBlock,
        "atomic_numbers": [1, 6, 7, 8, 9, 15, 16, 17, 35, 53],
        "avg_num_neighbors": 18.0,
    },
}


@default_dtype(torch.float64)
def build_seeded(architecture: str, seed: int, **changes: Any) -> torch.nn.Module:
    """Return a float64 model whose trainable weights are exact in float32. `changes` go to MACE."""
    options = {**ARCHITECTURES[architecture], **changes}
    elements = options["atomic_numbers"]
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    shape = (len(options["heads"]), len(elements)) if "heads" in options else (len(elements),)
    model = mace.modules.ScaleShiftMACE(
        num_elements=len(elements), atomic_energies=random.uniform(-9.0, -1.0, shape), **options
    ).requires_grad_(False)

    crystal = bulk("SiC", "zincblende", a=4.36, cubic=True)
    crystal.numbers[~np.isin(crystal.numbers, elements)] = elements[0]
    crystal.positions += random.normal(0.0, 0.1, (len(crystal), 3))
    # Without symmetry no angular feature cancels, so scales found here suit molecules and surfaces too.
    alloy = crystal.repeat((2, 2, 1))
    alloy.numbers = random.choice(elements, len(alloy))
    alloy.positions += random.normal(0.0, 0.3, (len(alloy), 3))
    _balance_layers(model, alloy)
    _balance_readouts(model, crystal)
    return model.apply(_round_weights)


def _round_weights(module: torch.nn.Module) -> None:
    for weight in module.parameters(recurse=False):
        weight.copy_(weight.float())


def _rms(values: torch.Tensor) -> float:
    return float(values.square().mean().sqrt())


def _inputs(model: torch.nn.Module, atoms: Atoms) -> list[torch.Tensor]:
    pairs = find_pairs(atoms, float(model.r_max))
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
    energies, inputs = MaceEnergies(model), _inputs(model, atoms)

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
    numbers, centers, neighbors, vectors = _inputs(model, atoms)
    vectors.requires_grad_(True)

    def force_rms() -> float:
        (slopes,) = torch.autograd.grad(energies(numbers, centers, neighbors, vectors).sum(), vectors)
        forces = torch.zeros(len(numbers), 3).index_add(0, centers, slopes)
        return _rms(forces.index_add(0, neighbors, -slopes))

    _equalise([model.readouts[0].linear.weight, model.readouts[1].linear_2.weight], force_rms, FORCE_RMS)
