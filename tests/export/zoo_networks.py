"""Small neural potentials, each in the idiom of the family that it is named after."""

import math

import torch
import torch.nn.functional as F
from torch import nn
from zoo_parts import (
    CUTOFF,
    ELEMENTS,
    TRIPLET_CUTOFF,
    Bessel,
    Species,
    cosine_cutoff,
    harmonics,
    mlp,
    polynomial_cutoff,
    scatter,
)


class GemNet(nn.Module):
    """Messages live on pairs, meet in triplets through a bilinear layer, and swap with their reverses."""

    def __init__(self, width=12, narrow=5):
        super().__init__()
        self.embedding, self.basis = nn.Embedding(15, width), Bessel(6)
        self.edge = mlp(2 * width + 6, width, width)
        self.down = nn.ModuleList(nn.Linear(width, narrow) for _ in range(2))
        self.bilinear = nn.Parameter(torch.randn(2, 4, narrow, width) / 3)
        self.swap = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.radial, self.output = nn.Linear(6, width, bias=False), mlp(width, width, 1)

    def forward(self, numbers, centers, neighbors, vectors, reverse, first, second):
        r = vectors.norm(dim=-1)
        rbf, h = self.basis(r), self.embedding(numbers)
        m = self.edge(torch.cat([h[centers], h[neighbors], rbf], dim=-1))
        cos = F.cosine_similarity(vectors[first], vectors[second], dim=-1)
        legendre = torch.stack([torch.ones_like(cos), cos, 1.5 * cos**2 - 0.5, 2.5 * cos**3 - 1.5 * cos], 1)
        envelope = polynomial_cutoff(r, TRIPLET_CUTOFF)
        cbf = 8 * legendre * (envelope[first] * envelope[second]).unsqueeze(1)
        for down, weight, swap in zip(self.down, self.bilinear, self.swap, strict=True):
            x = F.silu(down(m))
            gathered = scatter(cbf[:, :, None] * x[second][:, None, :], first, m.size(0))
            gathered += scatter(cbf[:, :, None] * x[first][:, None, :], second, m.size(0))
            update = torch.einsum("esi,sio->eo", gathered, weight)
            m = (m + F.silu(update) + F.silu(swap(update))[reverse]) / math.sqrt(3)
        return self.output(scatter(m * self.radial(rbf), neighbors, numbers.size(0))).squeeze(-1)


class M3GNet(nn.Module):
    """Three-body terms, weighted by the far atom, update the bonds. Both orders are one doubled list."""

    def __init__(self, width=10):
        super().__init__()
        self.embedding, self.basis = nn.Embedding(95, width, padding_idx=0), Bessel(3)
        self.bond, self.far = nn.Linear(3, width, bias=False), nn.Linear(width, 9)
        self.three_body = nn.Sequential(nn.Linear(9, 2 * width, bias=False), nn.GLU())
        self.message = nn.Sequential(mlp(3 * width, width, 2 * width), nn.GLU())
        self.weight, self.readout = nn.Linear(3, width, bias=False), mlp(width, width, 1)
        self.register_buffer("offsets", torch.randn(95))

    def forward(self, numbers, centers, neighbors, vectors, first, second):
        r = torch.linalg.norm(vectors, dim=1)
        rbf, v = self.basis(r), self.embedding(numbers)
        e = F.silu(self.bond(rbf))
        ij, ik = torch.cat([first, second]), torch.cat([second, first])
        cos = (vectors[ij] * vectors[ik]).sum(1) / (r[ij] * r[ik])
        theta = torch.acos(torch.clamp(0.98 * cos, -1, 1))
        angular = torch.cos(theta[:, None] * torch.arange(3, device=r.device))
        basis = rbf[ik].repeat(1, 3) * angular.repeat_interleave(3, dim=1)
        envelope = polynomial_cutoff(r, TRIPLET_CUTOFF)
        terms = basis * torch.sigmoid(self.far(v))[neighbors[ik]] * (envelope[ij] * envelope[ik])[:, None]
        e = e + self.three_body(30 * scatter(terms, ij, e.shape[0]))
        messages = self.message(torch.hstack([v[centers], v[neighbors], e])) * self.weight(rbf)
        v = v + scatter(messages, centers, v.shape[0])
        return self.readout(v).view(-1) + self.offsets[numbers]


class Allegro(nn.Module):
    """Each pair's tensors are multiplied by its centre's environment. Energies are on pairs."""

    def __init__(self, width=16, channels=4):
        super().__init__()
        self.species, self.basis = Species(), Bessel(5)
        self.two_body = mlp(2 * len(ELEMENTS) + 5, width, width, bias=False)
        self.embed = nn.ModuleList(nn.Linear(width, 2 * channels, bias=False) for _ in range(3))
        self.latent = nn.ModuleList(mlp(width + 2 * channels, width, width, bias=False) for _ in range(2))
        self.mix = nn.Parameter(torch.randn(2, 3 * channels, channels) / 3)
        self.energy = mlp(width, 8, 1, bias=False)
        self.scales = nn.Parameter(torch.rand(len(ELEMENTS), len(ELEMENTS)) + 5)

    def forward(self, numbers, centers, neighbors, vectors):
        kinds = self.species(numbers)
        one_hot = F.one_hot(kinds, len(ELEMENTS)).to(vectors.dtype)
        r, unit = vectors.norm(dim=-1), F.normalize(vectors, dim=-1)
        envelope = polynomial_cutoff(r)[:, None]
        x = 8 * self.two_body(torch.cat([one_hot[centers], one_hot[neighbors], self.basis(r)], -1)) * envelope
        s, w = self.embed[0](x).chunk(2, dim=-1)
        v = w.unsqueeze(-1) * unit.unsqueeze(1)
        for embed, latent, mix in zip(self.embed[1:], self.latent, self.mix, strict=True):
            a, b = embed(x).chunk(2, dim=-1)
            around = scatter(a, centers, numbers.shape[0])[centers]
            arrows = scatter(torch.einsum("zu,zi->zui", b, unit), centers, numbers.shape[0])[centers]
            scalars = torch.cat([s * around, (v * arrows).sum(-1)], dim=-1)
            products = [s[..., None] * arrows, around[..., None] * v, torch.cross(v, arrows, dim=-1)]
            v = torch.einsum("zui,uv->zvi", torch.cat(products, dim=1), mix)
            x = 0.8 * x + 4 * latent(torch.cat([x, scalars], dim=-1)) * envelope
        pair = self.energy(x)[:, 0] * self.scales[kinds[centers], kinds[neighbors]]
        return scatter(pair, centers, numbers.shape[0])


class TensorNet(nn.Module):
    """Features are 3 × 3 matrices, split into trace, skew and symmetric parts and multiplied together."""

    def __init__(self, width=8):
        super().__init__()
        self.embedding, self.couple = nn.Embedding(20, width), nn.Linear(2 * width, width)
        self.register_buffer("means", torch.linspace(math.exp(-CUTOFF), 1, 8))
        self.radial, self.edge = nn.Linear(8, 3 * width), mlp(8, width, 3 * width)
        self.linears = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(3))
        self.output = nn.Sequential(nn.LayerNorm(3 * width), mlp(3 * width, width, 1))

    @staticmethod
    def decompose(x):
        trace = x.diagonal(offset=0, dim1=-1, dim2=-2).mean(-1)[..., None, None] * torch.eye(3, dtype=x.dtype)
        return trace, 0.5 * (x - x.transpose(-2, -1)), 0.5 * (x + x.transpose(-2, -1)) - trace

    def forward(self, numbers, centers, neighbors, vectors):
        r = vectors.norm(dim=-1, keepdim=True)
        unit, envelope = vectors / r, cosine_cutoff(r)
        rbf = torch.exp(-12 * (torch.exp(-r) - self.means) ** 2)
        x, y, z = unit[:, 0], unit[:, 1], unit[:, 2]
        zero = torch.zeros_like(x)
        skew = torch.stack((zero, -z, y, z, zero, -x, -y, x, zero), dim=1).view(-1, 3, 3)
        outer = torch.matmul(unit.unsqueeze(-1), unit.unsqueeze(-2))
        ends = self.embedding(numbers).index_select(0, torch.stack([centers, neighbors]).t().reshape(-1))
        weight = self.couple(ends.view(-1, 2 * self.couple.out_features)) * envelope
        a, b, c = ((part * weight)[..., None, None] for part in self.radial(rbf).chunk(3, dim=1))
        tensors = a * torch.eye(3, dtype=r.dtype) + b * skew[:, None] + c * outer[:, None]
        X = scatter(tensors, centers, numbers.shape[0])
        X = X / ((X**2).sum((-2, -1)) + 1)[..., None, None]
        parts = [
            linear(part.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            for linear, part in zip(self.linears, self.decompose(X), strict=True)
        ]
        factors = (self.edge(rbf) * envelope).reshape(r.shape[0], self.couple.out_features, 3)
        M = sum(factors[..., k, None, None] * part[neighbors] for k, part in enumerate(parts))
        M, Y = scatter(M, centers, numbers.shape[0]), sum(parts)
        X = X + M @ Y + Y @ M
        return self.output(torch.cat([(part**2).sum((-2, -1)) for part in self.decompose(X)], dim=-1))[:, 0]


class NequIP(nn.Module):
    """Sparse couplings of flat tensor features, a skip connection by element, and gates."""

    def __init__(self, channels=6):
        super().__init__()
        self.species, self.basis = Species(), Bessel(6)
        self.embedding = nn.Parameter(torch.randn(len(ELEMENTS), channels))
        self.register_buffer("degree", torch.tensor([0, 1, 1, 1, 2, 2, 2, 2, 2]))
        self.register_buffer("coupling", torch.randn(9, 9, 9) * (torch.rand(9, 9, 9) < 0.1))
        self.radial = nn.ModuleList(mlp(6, 8, 3 * channels, activation=nn.Tanh, bias=False) for _ in range(2))
        self.mix = nn.Parameter(torch.randn(2, 3, channels, channels))
        self.skip = nn.Parameter(torch.randn(2, len(ELEMENTS), channels, channels) / 3)
        self.gates = nn.ModuleList(nn.Linear(channels, 2 * channels) for _ in range(2))
        self.readout = nn.Linear(channels, 1)

    def forward(self, numbers, centers, neighbors, vectors):
        atoms, channels = numbers.shape[0], self.embedding.shape[1]
        attributes = F.one_hot(self.species(numbers), len(ELEMENTS)).type_as(vectors)
        r = vectors.pow(2).sum(-1).sqrt()
        angular, rbf = harmonics(vectors / r[:, None]), self.basis(r)
        x = F.pad((attributes @ self.embedding).unsqueeze(-1), (0, 8))
        for radial, mix, skip, gates in zip(self.radial, self.mix, self.skip, self.gates, strict=True):
            weights = radial(rbf).unflatten(1, (channels, 3))[:, :, self.degree]
            messages = torch.einsum("ijk,zui,zj->zuk", self.coupling, x[neighbors], angular) * weights
            y = torch.einsum("zuk,kuv->zvk", scatter(messages, centers, atoms), mix[self.degree])
            y = y + torch.einsum("zuk,ze,euv->zvk", x, attributes, skip)
            scalars, vector, tensor = y.split([1, 3, 5], dim=-1)
            g1, g2 = gates(scalars[..., 0]).view(atoms, 2, channels, 1).unbind(1)
            x = torch.cat([F.softplus(scalars) - math.log(2), vector * g1.sigmoid(), tensor * g2.tanh()], -1)
        return self.readout(x[:, :, 0]).flatten()


class PointNet(nn.Module):
    """Pools neighbours by maximum, minimum and mean, then channels by maximum."""

    def __init__(self, width=12):
        super().__init__()
        self.embedding = nn.Embedding(15, 4)
        self.local = nn.Sequential(
            nn.Linear(12, width), nn.BatchNorm1d(width), nn.ELU(), nn.Linear(width, width)
        )
        self.local[1].running_mean.normal_(0, 0.3)
        self.local[1].running_var.uniform_(0.5, 2)
        self.head = nn.Sequential(nn.Linear(3 * width, 16), nn.Dropout(0.2), nn.LeakyReLU(0.1))
        self.last = nn.Sequential(nn.Mish(), nn.Linear(8, 1))

    def forward(self, numbers, centers, neighbors, vectors):
        h, r = self.embedding(numbers), vectors.norm(dim=1, keepdim=True)
        x = self.local(torch.cat([h[centers], h[neighbors] - h[centers], vectors, r], 1)) * cosine_cutoff(r)
        index, zeros = centers[:, None].expand(-1, x.shape[1]), x.new_zeros(h.shape[0], x.shape[1])
        count = scatter(torch.ones_like(r), centers, h.shape[0]).clamp(min=1)
        pools = [zeros.scatter_reduce(0, index, x, kind) for kind in ("amax", "amin")]
        features = self.head(torch.cat([*pools, zeros.index_add(0, centers, x) / count], dim=1))
        return self.last(features.view(-1, 8, 2).max(dim=2).values)[:, 0]


class EdgeTransformer(nn.Module):
    """The pairs of a centre attend to each other, biased by their angle, and read their reverses."""

    def __init__(self, width=12, heads=3):
        super().__init__()
        self.heads = heads
        self.embedding, self.encode = nn.Embedding(15, width), nn.Linear(4, width)
        self.norm, self.qkv, self.bias = nn.LayerNorm(width), nn.Linear(width, 3 * width), mlp(1, 6, heads)
        self.up, self.down = nn.Linear(2 * width, 4 * width), nn.Linear(2 * width, width)
        self.head = mlp(width, width, 1, activation=lambda: nn.GELU(approximate="tanh"))

    def forward(self, numbers, centers, neighbors, vectors, reverse, first, second):
        r = vectors.norm(dim=-1, keepdim=True)
        x = self.encode(torch.cat([vectors, r], dim=-1)) + self.embedding(numbers[neighbors])
        pairs, width = x.shape
        q, k, v = self.qkv(self.norm(x)).reshape(pairs, 3, self.heads, width // self.heads).unbind(1)
        bias = self.bias((vectors[first] * vectors[second]).sum(-1, keepdim=True) / (r[first] * r[second]))
        fade = cosine_cutoff(r, TRIPLET_CUTOFF)
        total = (q * k).sum(-1).div(2).exp()
        mixed = total.unsqueeze(-1) * v
        for query, key in ((first, second), (second, first)):
            score = torch.einsum("thd,thd->th", q[query], k[key]) / 2 + bias
            weight = 20 * score.exp() * fade[query] * fade[key]
            total = total + scatter(weight, query, pairs)
            mixed = mixed + scatter(weight.unsqueeze(-1) * v[key], query, pairs)
        x = x + (mixed / total.unsqueeze(-1)).flatten(1)
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        value, gate = self.up(torch.cat([x, x[reverse]], dim=-1)).chunk(2, dim=-1)
        x = x + self.down(value * F.silu(gate))
        return scatter(self.head(x) * cosine_cutoff(r), centers, numbers.shape[0])[:, 0]


class ChargeEquilibration(nn.Module):
    """Charges are made neutral over the whole structure, which is also pooled by a softmax over all atoms."""

    def __init__(self, width=10):
        super().__init__()
        self.embedding, self.basis = nn.Embedding(15, width), Bessel(6)
        self.filter, self.response = nn.Linear(6, width, bias=False), mlp(width, width, 3)
        self.readout = mlp(3 * width + 1, width, 1, activation=nn.Softplus)
        self.register_buffer("radii", torch.rand(15) + 0.5)

    def forward(self, numbers, centers, neighbors, vectors):
        atoms, r = numbers.shape[0], vectors.norm(dim=-1)
        h = self.embedding(numbers)
        h = h + scatter(self.filter(self.basis(r)) * h[neighbors], centers, atoms)
        chi, hardness, score = self.response(h).unbind(dim=1)
        softness = 1 / (F.softplus(hardness) + 0.2)
        q = softness * ((chi * softness).sum() / softness.sum() - chi)
        sigma = torch.sqrt(self.radii[numbers][centers] ** 2 + self.radii[numbers][neighbors] ** 2)
        kernel = 14.4 * torch.erf(r / (math.sqrt(2) * sigma)) / r * cosine_cutoff(r)
        coulomb = 0.5 * q * scatter(q[neighbors] * kernel, centers, atoms)
        context = (torch.softmax(score, dim=0)[:, None] * h).sum(0, keepdim=True)
        features = torch.cat([h - h.mean(dim=0), h, context.expand(atoms, -1), q[:, None]], dim=1)
        return self.readout(features)[:, 0] + coulomb + 0.5 * q**2 / softness + context.sum() / atoms


class EdgeNetwork(nn.Module):
    """Each pair makes a matrix for its message, a GRU updates the atoms, and a CNN reads a histogram."""

    def __init__(self, width=6):
        super().__init__()
        self.embedding, self.edge = nn.Embedding(15, width), mlp(10, 8, width * width)
        self.register_buffer("bins", torch.linspace(0.5, CUTOFF, 10))
        self.cell = nn.GRUCell(width, width)
        self.convolution = nn.Sequential(
            nn.Conv1d(1, 3, 3, padding=1), nn.Tanh(), nn.AvgPool1d(2), nn.Flatten()
        )
        self.readout = mlp(width + 15, 8, 1)

    def forward(self, numbers, centers, neighbors, vectors):
        r, h = vectors.norm(dim=1, keepdim=True), self.embedding(numbers)
        rbf, envelope = torch.exp(-2 * (r - self.bins) ** 2), cosine_cutoff(r)
        matrices = (self.edge(rbf) * envelope).view(-1, h.shape[1], h.shape[1])
        for _ in range(2):
            messages = torch.bmm(matrices, h[neighbors].unsqueeze(2)).squeeze(2)
            h = self.cell(scatter(messages, centers, h.shape[0]), h)
        histogram = scatter(rbf * envelope, centers, h.shape[0])
        return self.readout(torch.cat([h, self.convolution(histogram.unsqueeze(1))], dim=1)).sum(1)
