"""The structs and functions of gradyn/distill.h."""

from typing import Any

PARAMETERS: dict[str, tuple[Any, ...]] = {}
