"""The structs and functions of gradyn/trainer.h."""

from typing import Any

PARAMETERS: dict[str, tuple[Any, ...]] = {}
