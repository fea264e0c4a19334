"""What the model families share: a loaded model, and its export or check."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from ase import Atoms

from ._compare import Report
from ._errors import ExportError, root_cause
from ._reference import from_calculator
from ._torch import contract_of, export_torch
from ._verify import Verifier


@dataclass(frozen=True)
class Loaded:
    """A package's model, as a function of the contract's inputs and as the package itself runs it."""

    energies: torch.nn.Module
    calculator: Any  # The package's ASE calculator, in float64.
    original: torch.nn.Module
    description: str
    cutoff: float
    elements: list[int]
    triplet_cutoff: float | None = None


def export_family(
    model: Loaded,
    path: str | os.PathLike[str],
    *,
    precision: str = "float32",
    structures: Iterable[Atoms] = (),
    quiet: bool = False,
) -> Report:
    """As `export_torch`, for what a family's `load` returns, and verified against its calculator."""
    return export_torch(
        model.energies,
        path,
        cutoff=model.cutoff,
        elements=model.elements,
        triplet_cutoff=model.triplet_cutoff,
        precision=precision,
        description=model.description,
        calculator=model.calculator,
        structures=structures,
        quiet=quiet,
    )


def check_family(
    model: Loaded, path: Path, precision: str, structures: Iterable[Atoms], device: str
) -> Report:
    """Compare a file that was exported earlier."""
    contract = contract_of(model.energies, model.cutoff, model.elements, model.triplet_cutoff)
    reference = from_calculator(model.calculator, model.cutoff)
    return Verifier.prepare(contract, reference, precision, structures).check(path, device)


def unpickle(path: Path, family: str) -> Any:
    """Read a checkpoint, which runs whatever code it holds."""
    try:
        return torch.load(path, map_location="cpu", weights_only=False)
    except OSError as error:
        raise ExportError(f"{path}: {error.strerror}") from error
    except Exception as error:  # Unpickling a foreign file can raise anything.
        raise ExportError(f"{path}: cannot be read as a {family} model: {root_cause(error)}") from error


def choose(what: str, wanted: str | None, available: list[str], source: object) -> str:
    """Return the head or modality that the user means. Among several, only one named default is implied."""
    implied = available if len(available) == 1 else [name for name in available if name.lower() == "default"]
    if wanted is None and implied:
        return implied[0]
    if wanted is None or wanted not in available:
        problem = f"needs --{what}" if wanted is None else f"has no {what} {wanted!r}"
        raise ExportError(f"{source}: {problem}; it has {', '.join(available)}")
    return wanted


def element_table(elements: list[int]) -> torch.Tensor:
    """Return each atomic number's place in `elements`."""
    table = torch.zeros(max(elements) + 1, dtype=torch.int64)
    table[elements] = torch.arange(len(elements))
    return table
