"""Facts given as Python objects."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from folq.errors import DataError
from folq.graph.tables import find_columns


def as_name(value: object) -> str | None:
    """The name that a Python value stands for, if any. Whole numbers name what their digits do."""
    if isinstance(value, str):
        return str.__str__(value) or None
    return str(value) if isinstance(value, int | np.integer) and not isinstance(value, bool) else None


def checked_triples(triples: Any) -> list[Sequence[str]]:
    """The facts of an iterable of triples, or of a DataFrame."""
    if hasattr(triples, "columns"):
        triples = _frame_rows(triples)
    hint = 'Give (head, relation, tail) names, as in [("Brazil", "borders", "Peru")].'
    if isinstance(triples, str) or not isinstance(triples, Iterable):
        raise DataError(f"cannot read facts from {type(triples).__name__}", hint=hint)
    checked: list[Sequence[str]] = []
    for number, triple in enumerate(triples, 1):
        names = [as_name(part) or "" for part in triple] if isinstance(triple, tuple | list | np.ndarray) else []
        if len(names) != 3 or not all(names):
            raise DataError(f"fact {number} is not three names: {triple!r:.200}", hint=hint)
        checked.append(names)
    return checked


def _frame_rows(frame: Any) -> Sequence[Any]:
    names = list(frame.columns)
    columns = find_columns(list(map(str, names)))
    if columns is None and len(names) != 3:
        hint = "Select three columns, or name them head, relation and tail."
        raise DataError(f"cannot tell which of these columns hold the facts: {names}", hint=hint)
    return list(zip(*(frame[names[column]] for column in columns or range(3)), strict=True))
