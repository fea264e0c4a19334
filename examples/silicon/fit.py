"""Fit the network to labelled energies, forces and stresses. Held-out frames are never read."""

import argparse
from pathlib import Path

import torch
from torch import Tensor

import network
from dataset import Sample, read_samples, residuals

BATCH = 4  # Structures.
LEARNING_RATE = 5e-3
ENERGY_WEIGHT = 3.0  # Of an error in eV an atom, against one in eV/Å.
STRESS_WEIGHT = 8.0  # Of an error in eV/Å³, likewise.


def soft_absolute(errors: Tensor) -> Tensor:
    """Return a mean that grows linearly, so that wild structures do not swamp the calm ones."""
    return (errors * errors + 0.01**2).sqrt().mean()


def fit(model: network.Network, samples: list[Sample], epochs: int) -> None:
    batches = len(samples) // BATCH
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, total_steps=epochs * batches, pct_start=0.05, cycle_momentum=False
    )
    for epoch in range(1, epochs + 1):
        total = 0.0
        for batch in torch.randperm(len(samples))[: batches * BATCH].reshape(batches, BATCH).tolist():
            errors = residuals(model, [samples[index] for index in batch], training=True)
            loss = (
                soft_absolute(errors.forces)
                + soft_absolute(ENERGY_WEIGHT * errors.energies)
                + soft_absolute(STRESS_WEIGHT * errors.stresses)
            )
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / batches:.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="files written by make_data.py")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the weights to write")
    parser.add_argument("--start", type=Path, help="weights to go on from")
    parser.add_argument("--epochs", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    torch.manual_seed(arguments.seed)
    torch.set_flush_denormal(True)  # The Gaussians' tails would slow every product.
    model = network.load(arguments.start) if arguments.start else network.Network()
    fit(model, read_samples(arguments.data, held_out=False), arguments.epochs)
    torch.save(model.state_dict(), arguments.output)


if __name__ == "__main__":
    main()
