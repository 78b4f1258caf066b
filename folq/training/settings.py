"""What a caller may choose about a run."""

import math
import os
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from attrs import frozen

from folq.backends.text.files import DEFAULT_ENCODER
from folq.errors import ModelError, check_choice

PRESETS = ("default", "paper")
PRECISIONS = ("auto", "fp32")


@frozen
class Settings:
    """The arguments of `folq.train` that decide the model."""

    model: str
    minutes: float | None
    steps: int | None
    preset: str
    sizes: Mapping[str, Any]
    batch_size: int | None
    precision: str
    seed: int
    validate: bool
    focus: tuple[str, ...] = ()
    """Names of relations, sorted."""
    encoder: str | None = None
    """A name on the model hub, or a folder."""

    @classmethod
    def checked(cls, model: str, preset: str | None, precision: str, validate: bool, **given: Any) -> Settings:
        check_choice("preset", preset or "default", PRESETS, ModelError)
        check_choice("precision", precision, PRECISIONS, ModelError)
        minutes, seed, sizes = given["minutes"], given["seed"], given["sizes"] or {}
        if minutes is not None and given["steps"] is not None:
            raise ModelError("give minutes or steps, not both")
        if minutes is not None and not (isinstance(minutes, Real) and 0 < float(minutes) < math.inf):
            raise ModelError(f"minutes must be a positive number, not {minutes!r}")
        if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**63):
            raise ModelError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
        if not isinstance(sizes, Mapping):
            raise ModelError("sizes must be a mapping", hint='As in "bidag", sizes={"layers": 0}.')
        steps = _count("steps", given["steps"])
        batch_size = _count("batch size", given["batch_size"])
        minutes = None if minutes is None else float(minutes)
        return cls(model, minutes, steps, preset or "default", sizes, batch_size, precision, int(seed), bool(validate))


def encoder_name(text: object) -> str | None:
    """What the argument `text` asks for."""
    if text is None or isinstance(text, bool):
        return DEFAULT_ENCODER if text else None
    if not (isinstance(text, str | os.PathLike) and os.fspath(text)):
        raise ModelError(f"text must be True, a name on the model hub or a folder, not {text!r:.60}")
    return os.fspath(text)


def _count(name: str, value: object) -> int | None:
    if value is None:
        return None
    if not (isinstance(value, Integral) and int(value) > 0):
        raise ModelError(f"{name} must be a positive whole number, not {value!r}")
    return int(value)
