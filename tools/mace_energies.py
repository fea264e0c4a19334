"""Call a MACE model's own blocks on the inputs of gradyn's model contract."""

import torch


class MaceEnergies(torch.nn.Module):
    """Per-atom energies of a single-head MACE or ScaleShiftMACE."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, numbers: torch.Tensor, centers: torch.Tensor, neighbors: torch.Tensor, vectors: torch.Tensor
    ) -> torch.Tensor:
        model = self.model
        one_hot = (numbers[:, None] == model.atomic_numbers).to(vectors.dtype)
        # MACE's edges point from the sender to the receiver, which is the contract's centre.
        edges = torch.stack([neighbors, centers])
        harmonics = model.spherical_harmonics(-vectors)
        lengths = vectors.square().sum(dim=1, keepdim=True).sqrt()
        radial, envelope = model.radial_embedding(lengths, one_hot, edges, model.atomic_numbers)

        features = model.node_embedding(one_hot)
        layers: list[torch.Tensor] = []
        for interaction, product in zip(model.interactions, model.products, strict=True):
            messages, skip = interaction(
                node_attrs=one_hot,
                node_feats=features,
                edge_attrs=harmonics,
                edge_feats=radial,
                edge_index=edges,
                cutoff=envelope,
                first_layer=not layers,
            )
            features = product(node_feats=messages, sc=skip, node_attrs=one_hot)
            layers.append(features)

        # A model may read out its last layer only.
        read = zip(model.readouts, layers[-len(model.readouts) :], strict=True)
        first, *others = (readout(layer)[:, 0] for readout, layer in read)
        energies = sum(others, first)
        if hasattr(model, "pair_repulsion"):
            energies = energies + model.pair_repulsion_fn(lengths, one_hot, edges, model.atomic_numbers)
        if hasattr(model, "scale_shift"):
            energies = energies * model.scale_shift.scale + model.scale_shift.shift
        return energies + model.atomic_energies_fn(one_hot)[:, 0]
