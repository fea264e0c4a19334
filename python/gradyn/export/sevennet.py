"""SevenNet: the published models by name, and checkpoints."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import e3nn
import sevenn._keys as keys
import sevenn.util
import torch
from sevenn.calculator import SevenNetCalculator
from sevenn.nn.node_embedding import OnehotEmbedding
from torch import Tensor

from ._errors import ExportError, root_cause
from ._family import Loaded, choose, element_table
from ._torch import default_dtype


def load(source: str | Path = "7net-0", *, modal: str | None = None) -> Loaded:
    """Load a checkpoint, or a model that sevenn knows by name. `modal` picks a level of theory."""
    before = e3nn.get_optimization_defaults()
    # The tracer cannot enter scripted modules. The names of the switch differ between versions of e3nn.
    e3nn.set_optimization_defaults(
        **{"jit_mode": "eager"} if "jit_mode" in before else {"jit_script_fx": False}
    )
    try:
        model = sevenn.util.load_checkpoint(str(source)).build_model(enable_cueq=False, enable_flash=False)
    except Exception as error:  # Unpickling a foreign file can raise anything.
        raise ExportError(f"{source}: cannot be read as a SevenNet model: {root_cause(error)}") from error
    finally:
        e3nn.set_optimization_defaults(**before)
    description = f"SevenNet, from {Path(source).name}"
    if model.modal_map:
        modal = choose("modal", modal, sorted(model.modal_map), source)
        description += f", modal {modal}"
    elif modal is not None:
        raise ExportError(f"{source}: has no modalities, so it takes no --modal")
    model.double().eval()
    for layer in model:
        if isinstance(layer, OnehotEmbedding):
            layer.register_forward_hook(_match_precision)
    return Loaded(
        energies=SevenNetEnergies(model, modal),
        calculator=_Calculator(model, file_type="model_instance", device="cpu", modal=modal),
        original=model,
        description=description,
        cutoff=float(model.cutoff),
        elements=sorted(model.type_map),
    )


def _match_precision(layer: OnehotEmbedding, _given: Any, data: dict[str, Tensor]) -> None:
    """SevenNet's one-hot vectors are float32, whatever the model is."""
    for key in filter(None, (layer.key_output, layer.key_additional_output)):
        data[key] = data[key].to(data[keys.EDGE_VEC].dtype)


class _Calculator(SevenNetCalculator):
    """SevenNet's calculator, with the float32 that the package fixes raised to float64."""

    def calculate(self, *arguments: Any, **options: Any) -> None:
        convert = functools.partial(sevenn.util.dtype_correct, float_dtype=torch.float64)
        with default_dtype(torch.float64), mock.patch("sevenn.util.dtype_correct", convert):
            super().calculate(*arguments, **options)


@contextlib.contextmanager
def _symbolic_len() -> Iterator[None]:
    """Shadow `len` in the layers that take the count of atoms with it, which would fix that count."""

    def size(value: Any) -> Any:
        return value.shape[0] if torch.is_tensor(value) else len(value)

    with (
        mock.patch("sevenn.nn.convolution.len", size, create=True),
        mock.patch("sevenn.nn.linear.len", size, create=True),
    ):
        yield


class SevenNetEnergies(torch.nn.Module):
    """Per-atom energies: the model's own layers, up to the sum over atoms."""

    def __init__(self, model: torch.nn.Module, modal: str | None) -> None:
        super().__init__()
        model.set_is_batch_data(False)
        names = [name for name, _ in model.named_children()]
        self.layers = torch.nn.ModuleList(list(model)[: names.index("rescale_atomic_energy") + 1])
        self.register_buffer("kinds", element_table(sorted(model.type_map, key=model.type_map.get)))
        # PyTorch reads an index of no dimensions as a Python number, which it cannot trace.
        self.register_buffer("modal", torch.tensor([model.modal_map[modal] if modal else 0]))

    def forward(self, numbers: Tensor, centers: Tensor, neighbors: Tensor, vectors: Tensor) -> Tensor:
        data = {
            keys.NODE_FEATURE: self.kinds[numbers],
            keys.EDGE_IDX: torch.stack([centers, neighbors]),
            keys.EDGE_VEC: vectors,
            keys.MODAL_TYPE: self.modal,
        }
        with _symbolic_len():
            for layer in self.layers:
                data = layer(data)
        return data[keys.ATOMIC_ENERGY][:, 0]
