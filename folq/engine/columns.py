"""What the ids in a result's columns stand for, and the order that `order_by` puts rows in."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from attrs import frozen

from folq.backends.protocol import Scores
from folq.errors import FolqError
from folq.graph.sets import Ids
from folq.graph.values import Value, as_days, as_number, cell_text, plain_all
from folq.graph.vocabulary import Vocabulary

type ComputedColumns = Mapping[int, Sequence[Value | None]]
"""By position, the columns whose ids are no entities but places in a sorted list of values."""


class SortKey(NamedTuple):
    column: str
    is_descending: bool


def sort_keys(order_by: str | Iterable[str] | None) -> tuple[SortKey, ...]:
    """From "-Shared", "A,-Shared" or a list of such."""
    if order_by is None:
        return ()
    texts = [order_by] if isinstance(order_by, str) or not isinstance(order_by, Iterable) else list(order_by)
    if not all(isinstance(text, str) for text in texts):
        raise FolqError(f"order_by takes the names of columns, not {order_by!r:.200}", hint='As in order_by="-Shared".')
    words = [word.strip() for text in texts for word in text.split(",")]
    return tuple(SortKey(word.lstrip("+-").removeprefix("?"), word.startswith("-")) for word in words)


def check_sortable(keys: Sequence[SortKey], columns: Sequence[str]) -> None:
    for column, _ in keys:
        if column not in (*columns, "score"):
            hint = f"Choose from: {', '.join([*columns, 'score'])}. Put - before one to sort from the highest."
            raise FolqError(f"there is no column {column!r:.200} to order by", hint=hint)


@frozen(eq=False)
class Columns:
    titles: Sequence[str]
    names: Vocabulary
    computed: ComputedColumns

    def values(self, position: int, ids: Ids) -> list[Any]:
        """As users get them: names, numbers and dates."""
        if position in self.computed:
            return list(map(self.computed[position].__getitem__, ids.tolist()))
        return plain_all(self.names.spell(ids)) if self.names.has_values else self.names.spell(ids)

    def labels(self, position: int, ids: Ids) -> list[str]:
        if position in self.computed:
            return list(map(cell_text, self.values(position, ids)))
        return list(map(self.names.aliases.label, self.names.spell(ids)))

    def shown(self, position: int, ids: Ids) -> list[str]:
        """For a table that people read."""
        if position in self.computed:
            return [
                f"{value:.12g}" if isinstance(value, float) else cell_text(value)
                for value in self.values(position, ids)
            ]
        return list(map(self.names.aliases.shown, self.names.spell(ids)))

    def name_order(self, rows: Ids) -> list[Ids]:
        """For each column, numbers that sort entities by name and computed values by size."""
        return [
            ids if position in self.computed else self.names.sort_keys.take(ids) for position, ids in enumerate(rows.T)
        ]

    def order(self, rows: Ids, scores: Scores, keys: Sequence[SortKey]) -> Ids:
        """Numbers come first, then dates, then other names. Rows that tie keep their order."""
        criteria: list[Any] = []
        for title, is_descending in keys:
            sign = -1 if is_descending else 1
            if title not in self.titles:
                criteria.append(sign * scores)
                continue
            position = self.titles.index(title)
            ids = rows[:, position]
            if position in self.computed:
                values = self.computed[position]
                numbers, days = (np.array(list(map(read, values)), np.float64)[ids] for read in (as_number, as_days))
                criteria += [sign * numbers, sign * days]  # NaN sorts last.
            else:
                numbers, days = self.names.numbers[ids], self.names.days[ids]
                names = np.where(np.isnan(numbers) & np.isnan(days), self.names.sort_keys[ids], 0)
                criteria += [sign * numbers, sign * days, sign * names]
        return np.lexsort(criteria[::-1])
