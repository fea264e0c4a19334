"""Small pieces that the zoo's architectures share."""

import math

import torch
from torch import nn

ELEMENTS = [1, 6, 8, 14]
CUTOFF = 4.0
TRIPLET_CUTOFF = 3.2


def scatter(source, index, size):
    """Sum along the first axis, as torch_scatter spells it."""
    index = index.view(-1, *[1] * (source.dim() - 1)).expand_as(source)
    return source.new_zeros(size, *source.shape[1:]).scatter_add_(0, index, source)


def mlp(*widths, activation=nn.SiLU, bias=True):
    layers = []
    for inputs, outputs in zip(widths, widths[1:], strict=False):
        layers += [nn.Linear(inputs, outputs, bias=bias), activation()]
    return nn.Sequential(*layers[:-1])


def cosine_cutoff(r, cutoff=CUTOFF):
    return 0.5 * (torch.cos(r * math.pi / cutoff) + 1) * (r < cutoff)


def polynomial_cutoff(r, cutoff=CUTOFF):
    x = r / cutoff
    return torch.where(x < 1, 1 - 10 * x**3 + 15 * x**4 - 6 * x**5, torch.zeros_like(x))


def harmonics(unit):
    """Real spherical harmonics of degrees 0 to 2."""
    x, y, z = unit.unbind(-1)
    root = math.sqrt(3)
    second = [root * x * y, root * y * z, 1.5 * z * z - 0.5, root * x * z, root / 2 * (x * x - y * y)]
    return torch.stack([torch.ones_like(x), x, y, z, *second], dim=-1)


class Bessel(nn.Module):
    def __init__(self, count):
        super().__init__()
        self.frequencies = nn.Parameter(math.pi * torch.arange(1, count + 1) / CUTOFF)

    def forward(self, r):
        r = r.unsqueeze(-1)
        return torch.sin(self.frequencies * r) / r * polynomial_cutoff(r)


class Species(nn.Module):
    """Maps atomic numbers to 0, 1, 2..."""

    def __init__(self):
        super().__init__()
        table = torch.full((119,), -1)
        table[ELEMENTS] = torch.arange(len(ELEMENTS))
        self.register_buffer("table", table)

    def forward(self, numbers):
        return self.table[numbers]
