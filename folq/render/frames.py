"""A result's columns as a pandas DataFrame, without making a Python object for each cell."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from folq.extras import optional
from folq.graph.sets import Ids
from folq.graph.vocabulary import Vocabulary

_MANY_ROWS, _NAMES_PER_ROW = 128, 32
_NAME_ARRAYS: WeakKeyDictionary[Vocabulary, Any] = WeakKeyDictionary()


class FrameColumn(NamedTuple):
    title: str
    ids: Ids
    cells: Callable[[Ids], list[Any]]
    names: Vocabulary | None = None
    """Where the ids are its entities'."""


def pandas_frame(columns: Iterable[FrameColumn], figures: Mapping[str, Any]) -> Any:
    pandas = optional("pandas", "to_pandas")
    table = {column.title: _array(pandas, column) for column in columns}
    return pandas.DataFrame(table | {title: column.copy() for title, column in figures.items()}, copy=False)


def _array(pandas: Any, column: FrameColumn) -> Any:
    if len(column.ids) < _MANY_ROWS:
        return column.cells(column.ids)
    ids, names = np.ascontiguousarray(column.ids), column.names
    is_worth_all = names is not None and len(names) <= _NAMES_PER_ROW * len(ids)
    if names is not None and is_worth_all and not (names.has_values and names.is_value.take(ids).any()):
        with suppress(UnicodeEncodeError):  # Some other name may be no valid text.
            if names not in _NAME_ARRAYS:
                _NAME_ARRAYS[names] = pandas.Series(names.names).array
            return _NAME_ARRAYS[names].take(ids)
    is_used = np.zeros(ids.max() + 1, bool)
    is_used[ids] = True
    cells = column.cells(is_used.nonzero()[0])
    array = np.array(cells) if set(map(type, cells)) in ({int}, {float}) else pandas.Series(cells).array
    return array.take((is_used.cumsum() - 1).take(ids))
