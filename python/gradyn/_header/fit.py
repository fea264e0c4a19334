"""The structs and functions of gradyn/fit.h."""

from typing import Any

PARAMETERS: dict[str, tuple[Any, ...]] = {}
