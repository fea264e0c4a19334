"""The structs and functions of gradyn.h, for ctypes. Arrays are plain addresses."""

# ruff: noqa: F403

from . import descriptor, distill, fit, function, kernel, potential, trainer
from .descriptor import *
from .distill import *
from .fit import *
from .function import *
from .kernel import *
from .potential import *
from .trainer import *

# The functions that return a status, without `gradyn_` and without their last parameter, the error.
PARAMETERS = {
    name: kinds
    for part in (descriptor, distill, fit, function, kernel, potential, trainer)
    for name, kinds in part.PARAMETERS.items()
}
