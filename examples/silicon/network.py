"""The silicon potential: two layers of equivariant message passing over a repulsive core."""

from pathlib import Path

import torch
from torch import Tensor, nn

CUTOFF = 5.0  # Å
DEGREES = 4  # Spherical harmonics of degree 0 to 3.
CHANNELS = 16  # Of each degree.
WIDTH = 64  # Of an atom's scalar features.
GAUSSIANS = 16
NUCLEAR_REPULSION = 14.3996 * 14**2  # eV Å, between two bare silicon nuclei.
SCREENING_LENGTH = 0.25  # Å
TYPICAL_ENERGY = -5.0  # eV an atom; where the fit starts.


def harmonics(directions: Tensor) -> list[Tensor]:
    """Return real spherical harmonics of degree 1 to 3, each [pairs, 2l + 1, 1] with norm one."""
    x, y, z = directions[:, 0], directions[:, 1], directions[:, 2]
    xx, yy, zz, xy = x * x, y * y, z * z, x * y
    second = [3**0.5 * xy, 3**0.5 * y * z, 1.5 * zz - 0.5, 3**0.5 * x * z, 0.75**0.5 * (xx - yy)]
    third = [
        0.625**0.5 * y * (3 * xx - yy),
        15**0.5 * xy * z,
        0.375**0.5 * y * (5 * zz - 1),
        z * (2.5 * zz - 1.5),
        0.375**0.5 * x * (5 * zz - 1),
        3.75**0.5 * z * (xx - yy),
        0.625**0.5 * x * (xx - 3 * yy),
    ]
    return [part[:, :, None] for part in (directions, torch.stack(second, 1), torch.stack(third, 1))]


def sum_by_center(values: Tensor, centers: Tensor, atoms: int) -> Tensor:
    index = centers.reshape(-1, *[1] * (values.dim() - 1)).expand_as(values)
    return values.new_zeros((atoms, *values.shape[1:])).scatter_add(0, index, values)


def perceptron(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.SiLU(), nn.Linear(WIDTH, outputs))


class Layer(nn.Module):
    """Sums the pairs' amplitudes into moments of each degree, and turns their invariants into features."""

    def __init__(self) -> None:
        super().__init__()
        self.mixers = nn.ModuleList(nn.Linear(CHANNELS, CHANNELS, bias=False) for _ in range(DEGREES - 1))
        self.update = perceptron(DEGREES * CHANNELS, WIDTH)

    def forward(
        self, amplitudes: Tensor, angular: list[Tensor], centers: Tensor, atoms: int
    ) -> tuple[Tensor, list[Tensor]]:
        """Return scalar features [atoms, WIDTH] and moments [atoms, 2l + 1, CHANNELS] from degree 1 up."""
        isotropic, *directed = amplitudes.split(CHANNELS, dim=1)
        moments = [
            sum_by_center(amplitude[:, None] * harmonic, centers, atoms)
            for amplitude, harmonic in zip(directed, angular, strict=True)
        ]
        squares = [(moment * mix(moment)).sum(1) for moment, mix in zip(moments, self.mixers, strict=True)]
        invariants = torch.cat([0.25 * sum_by_center(isotropic, centers, atoms), *squares], dim=1)
        # Bounded features bound the learned energy, so no squeezed geometry can outbid the core.
        return self.update(invariants / (1 + invariants * invariants / 16).sqrt()), moments


class Network(nn.Module):
    """Per-atom energies from the inputs of gradyn's model contract."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("peaks", torch.linspace(1.4, CUTOFF, GAUSSIANS))
        self.radial_sizes = [DEGREES * CHANNELS, DEGREES * CHANNELS, CHANNELS, CHANNELS, CHANNELS]
        self.radial = nn.Sequential(
            nn.Linear(GAUSSIANS, 32), nn.SiLU(), nn.Linear(32, sum(self.radial_sizes))
        )
        self.first, self.second = Layer(), Layer()
        self.send = nn.Linear(WIDTH, CHANNELS)
        self.spread = nn.Linear(CHANNELS, DEGREES * CHANNELS)
        self.readout = perceptron(2 * WIDTH, 1)
        nn.init.normal_(self.radial[0].weight)
        nn.init.constant_(self.readout[-1].bias, TYPICAL_ENERGY)

    def forward(self, numbers: Tensor, centers: Tensor, neighbors: Tensor, vectors: Tensor) -> Tensor:
        atoms = numbers.shape[0]
        lengths = (vectors * vectors).sum(dim=1, keepdim=True).sqrt()
        angular = harmonics(vectors / lengths)
        # The envelope and its first two derivatives vanish at the cutoff.
        gap = 1 - (lengths * lengths * lengths) / CUTOFF**3
        envelope = gap * gap * gap
        offsets = lengths - self.peaks
        radial = self.radial(torch.exp(-4 * offsets * offsets)) * envelope
        first_radial, second_radial, *moment_radials = radial.split(self.radial_sizes, dim=1)

        near, moments = self.first(first_radial, angular, centers, atoms)
        # A neighbour sends its scalar features, and its moments as seen along the bond.
        message = self.send(near).index_select(0, neighbors)
        for moment, harmonic, weight in zip(moments, angular, moment_radials, strict=True):
            message = message + weight * (moment.index_select(0, neighbors) * harmonic).sum(1)
        far, _ = self.second(second_radial * self.spread(message), angular, centers, atoms)

        core = 0.5 * NUCLEAR_REPULSION * torch.exp(-lengths / SCREENING_LENGTH) / lengths * envelope
        return (self.readout(torch.cat([near, far], dim=1)) + sum_by_center(core, centers, atoms))[:, 0]


def load(path: Path) -> Network:
    network = Network()
    network.load_state_dict(torch.load(path))
    return network
