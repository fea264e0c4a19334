"""Small classical and linear potentials with seeded parameters. They describe no real material."""

import itertools
import math

import torch
import torch.nn.functional as F
from torch import nn
from zoo_parts import CUTOFF, ELEMENTS, TRIPLET_CUTOFF, Bessel, Species, cosine_cutoff, harmonics, scatter

KINDS = len(ELEMENTS)


def uniform(low, high, *shape):
    return nn.Parameter(torch.empty(shape).uniform_(low, high))


class EmbeddedAtom(nn.Module):
    """Cubic knots by element couple, a square-root embedding, and a screened core."""

    def __init__(self):
        super().__init__()
        self.species = Species()
        self.register_buffer("knots", torch.tensor([2.0, 2.6, 3.3, CUTOFF]))
        self.pair, self.density = uniform(-0.1, 0.2, KINDS, KINDS, 4), uniform(0.1, 0.5, KINDS, 4)
        self.embedding = uniform(0.5, 1.5, KINDS, 2)

    def forward(self, numbers, centers, neighbors, vectors):
        kinds, r = self.species(numbers), torch.sqrt(torch.einsum("px,px->p", vectors, vectors))
        cubes = torch.relu(self.knots - r[:, None]) ** 3
        zi, zj = numbers[centers].to(r.dtype), numbers[neighbors].to(r.dtype)
        core = 1.44 * zi * zj / r * torch.exp(-r * (zi**0.23 + zj**0.23)) * cosine_cutoff(r)
        phi = (self.pair[kinds[centers], kinds[neighbors]] * cubes).sum(-1) + core
        rho = torch.zeros_like(numbers, dtype=r.dtype)
        rho = rho.scatter_add(0, centers, (self.density[kinds[neighbors]] * cubes).sum(-1))
        a, b = self.embedding[kinds].T
        safe = torch.where(rho > 0, rho, torch.ones_like(rho))
        embedding = torch.where(
            rho > 0, -a * safe.sqrt() + 0.05 * b * safe * safe.log(), torch.zeros_like(rho)
        )
        return embedding + 0.5 * scatter(phi, centers, numbers.shape[0])


class Tersoff(nn.Module):
    """A bond order from a sum over each pair's triplets, averaged with the reverse pair's."""

    def __init__(self):
        super().__init__()
        self.species = Species()
        self.repulsion, self.attraction = uniform(200, 400, KINDS), uniform(40, 80, KINDS)
        self.decay, self.power = uniform(2.3, 2.8, KINDS), uniform(0.7, 1.0, KINDS)
        self.h = uniform(-0.6, 0, KINDS, KINDS, KINDS)

    def forward(self, numbers, centers, neighbors, vectors, reverse, first, second):
        kinds, r = self.species(numbers), vectors.norm(dim=1)
        i, j = kinds[centers], kinds[neighbors]
        inner = TRIPLET_CUTOFF - 0.8
        fc = 0.5 + 0.5 * torch.cos(math.pi * (r.clamp(inner, TRIPLET_CUTOFF) - inner) / 0.8)
        cos = (vectors[first] * vectors[second]).sum(1) / r[first] / r[second]
        zeta = torch.zeros_like(r)
        for ij, ik in ((first, second), (second, first)):
            g = 1 + 4 - 4 / (1 + (self.h[i[ij], j[ij], j[ik]] - cos) ** 2)
            zeta = zeta.scatter_add(0, ij, fc[ik] * g * torch.exp((0.5 * (r[ij] - r[ik])) ** 3))
        n = self.power[i]
        order = (1 + (0.3 * zeta + 0.01) ** n) ** (-1 / (2 * n))
        decay = (self.decay[i] + self.decay[j]) / 2
        push = (self.repulsion[i] * self.repulsion[j]).sqrt() * torch.exp(-decay * r)
        pull = (self.attraction[i] * self.attraction[j]).sqrt() * torch.exp(-0.6 * decay * r)
        return scatter(0.5 * fc * (push - 0.5 * (order + order[reverse]) * pull), centers, numbers.shape[0])


class MomentTensor(nn.Module):
    """Chebyshev radial functions by element couple, Cartesian moments to rank 3, and their contractions."""

    def __init__(self):
        super().__init__()
        self.species = Species()
        self.radial, self.linear = uniform(-1, 1, KINDS * KINDS, 2, 6), nn.Linear(8, 1)

    def forward(self, numbers, centers, neighbors, vectors):
        kinds, r = self.species(numbers), vectors.norm(dim=1)
        u, x = vectors / r[:, None], 2 * r / CUTOFF - 1
        chebyshev = [torch.ones_like(x), x]
        for _ in range(4):
            chebyshev.append(2 * x * chebyshev[-1] - chebyshev[-2])
        basis = torch.stack(chebyshev, dim=1) * (1 - r[:, None] / CUTOFF) ** 2
        f = torch.einsum("pmn,pn->pm", self.radial[kinds[centers] * KINDS + kinds[neighbors]], basis)
        uu = u[:, :, None] * u[:, None, :]
        terms = (f, f[:, :1] * u, f[:, 1, None, None] * uu, torch.einsum("p,pab,pc->pabc", f[:, 0], uu, u))
        m0, m1, m2, m3 = (scatter(term, centers, numbers.shape[0]) for term in terms)
        invariants = [
            m0[:, 0],
            m0.prod(dim=1),
            (m1 * m1).sum(1),
            torch.einsum("nab,nab->n", m2, m2),
            torch.einsum("na,nab,nb->n", m1, m2, m1),
            torch.einsum("nabc,nab,nc->n", m3, m2, m1),
            torch.einsum("naa->n", m2 @ m2 @ m2),
            m3.flatten(1).square().sum(1) * m0[:, 1],
        ]
        return self.linear(torch.stack(invariants, dim=-1)).squeeze(1)


class ClusterExpansion(nn.Module):
    """A density in slots by neighbouring element, and listed products of its entries."""

    def __init__(self):
        super().__init__()
        self.species, self.basis = Species(), Bessel(2)
        size = KINDS * 2 * 9
        self.register_buffer("couples", torch.randint(size, (40, 2)))
        self.register_buffer("triples", torch.randint(size, (3, 30)))
        self.coefficients = uniform(-1, 1, KINDS, 2, size + 70)

    def forward(self, numbers, centers, neighbors, vectors):
        kinds, r = self.species(numbers), vectors.norm(dim=1)
        phi = 3 * torch.einsum("pn,pl->pnl", self.basis(r), harmonics(vectors / r.unsqueeze(1)))
        A = scatter(phi, centers * KINDS + kinds[neighbors], numbers.shape[0] * KINDS)
        A = A.reshape(numbers.shape[0], KINDS * 2 * 9)
        a, b, c = (A.index_select(1, row) for row in self.triples)
        B = torch.cat([A, A[:, self.couples].prod(dim=-1), a * b * c], dim=1)
        rho = (self.coefficients[kinds] * B.unsqueeze(1)).sum(-1)
        return rho[:, 0] + torch.sign(rho[:, 1]) * (torch.sqrt(rho[:, 1].abs() + 0.25) - 0.5)


class SoapKernel(nn.Module):
    """A normalised power spectrum, compared with stored points by a polynomial and a Gaussian kernel."""

    def __init__(self, shells=3, points=20):
        super().__init__()
        self.register_buffer("peaks", torch.linspace(1, 3, shells))
        self.register_buffer("upper", torch.triu_indices(shells, shells))
        self.weights = uniform(0.5, 1.5, 15)
        self.points = nn.Parameter(F.normalize(torch.rand(points, 3 * self.upper.shape[1]), dim=1))
        self.alpha = uniform(-2, 2, 2, points)

    def forward(self, numbers, centers, neighbors, vectors):
        r = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)
        g = torch.exp(-((r - self.peaks) ** 2)) * cosine_cutoff(r) * self.weights[numbers[neighbors], None]
        c = scatter(g.unsqueeze(2) * harmonics(vectors / r).unsqueeze(1), centers, numbers.shape[0])
        c[:, :, 0] += 0.5  # The atom's own density.
        blocks = [c[:, :, start:stop] for start, stop in itertools.pairwise((0, 1, 4, 9))]
        spectrum = [(block @ block.transpose(1, 2))[:, self.upper[0], self.upper[1]] for block in blocks]
        p = F.normalize(torch.cat(spectrum, dim=1), dim=1)
        distances = (p[:, None, :] - self.points[None]).square().sum(-1)
        return (p @ self.points.T) ** 4 @ self.alpha[0] + torch.mv(torch.exp(-distances), self.alpha[1])
