"""gradyn compiles an energy-only interatomic potential and evaluates it with its derivatives, in Å and eV."""

from . import catalogue, descriptors, training
from ._errors import (
    ArgumentError,
    CompilerError,
    DeviceError,
    Error,
    FileError,
    ModelError,
    NotFiniteError,
    OutOfMemoryError,
    StructureError,
)
from ._evaluator import BatchResult, Evaluator, Result
from ._function import Function
from ._ghosts import Ghosts
from ._kernel import Kernel
from ._library import hosts_path, include_path, library_path, silicon_path
from ._model import Device, Model, Table, devices
from ._ports import Port
from ._tensors import Declaration
from ._trainer import Labelled, Loss, Trainer

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "BatchResult",
    "CompilerError",
    "Declaration",
    "Device",
    "DeviceError",
    "Error",
    "Evaluator",
    "FileError",
    "Function",
    "Ghosts",
    "Kernel",
    "Labelled",
    "Loss",
    "Model",
    "ModelError",
    "NotFiniteError",
    "OutOfMemoryError",
    "Port",
    "Result",
    "StructureError",
    "Table",
    "Trainer",
    "catalogue",
    "descriptors",
    "devices",
    "hosts_path",
    "include_path",
    "library_path",
    "silicon_path",
    "training",
]
