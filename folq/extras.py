"""Libraries that only some features need."""

from importlib import import_module
from typing import Any

from folq.errors import FolqError


def optional(module: str, feature: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0].replace("_", "-")
        raise FolqError(f"{feature} needs {package}", hint=f"pip install {package}") from None
