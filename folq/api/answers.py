"""The rows that a query returns."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import repeat
from typing import Any, overload

import numpy as np
from attrs import evolve, field, frozen

from folq.api.proofs import Proof, best_proof
from folq.engine.columns import Columns
from folq.engine.executor import Result
from folq.engine.proofs import Prove
from folq.errors import FolqError
from folq.extras import optional
from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.graph.values import cell_text, name_of_plain
from folq.graph.vocabulary import Vocabulary
from folq.render.answers import result_html, result_text, row_status
from folq.render.export import WRITERS, FilePath, export, of_one_type, write_file
from folq.render.frames import FrameColumn, pandas_frame

_ROWS_SHOWN = 30


@frozen
class Answer:
    values: tuple[Any, ...]
    """For each answer column a name or, for an attribute or a computed column, its number or date."""
    score: float
    """The probability that this row is an answer. Under an embedding model, a figure that only orders the rows."""
    known: bool
    """Whether the stored facts give this row."""
    by_absence: bool
    """Whether it is known only because some fact is not stored, so that a new fact could refute it."""
    labels: tuple[str, ...] = field(repr=False)
    """Each value's label, or its name if it has none."""
    _prove: Prove = field(eq=False, repr=False)

    def why(self) -> Proof:
        """The row's best proof, which has the next best as `others`."""
        names = [name_of_plain(value) or cell_text(value) for value in self.values]
        return best_proof(partial(self._prove, names, self.known), self.score)

    @property
    def entity(self) -> Any:
        if len(self.values) != 1:
            raise FolqError(f"this answer has {len(self.values)} columns, not one entity", hint="Use .values.")
        return self.values[0]

    @property
    def label(self) -> str:
        """The label of `entity`, or its name if it has none."""
        return self.labels[self.values.index(self.entity)]

    @property
    def status(self) -> str:
        return row_status(self.known, self.by_absence)


@frozen(eq=False, repr=False)
class Answers(Sequence[Answer]):
    """Known rows, then predictions; each group by score, ties by name. A yes/no result is truthy when known."""

    _result: Result
    _graph: Graph
    """Its names are only ever appended to, so its latest serve every result, and none keeps a copy."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled result takes the names along, but no facts."""
        return Answers, (self._result, Graph(self._names, Vocabulary(), {"train": np.empty((0, 3), np.int64)}))

    @property
    def _names(self) -> Vocabulary:
        return self._graph.entity_names

    @property
    def _columns(self) -> Columns:
        return Columns(self.columns, self._names, self._result.computed)

    @property
    def columns(self) -> tuple[str, ...]:
        return self._result.columns

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know beside the rows."""
        return self._result.notes

    @property
    def approximate(self) -> bool:
        """Whether a score may be off by more than 0.001, because of the search's beam or because it was sampled."""
        return self._result.approximate

    @property
    def estimated_count(self) -> float | None:
        """How many answers the complete graph would give, however many rows were asked for. None for embeddings."""
        return self._result.estimated_count

    def __bool__(self) -> bool:
        return len(self) > 0 if self.columns else self.known

    def __len__(self) -> int:
        return len(self._result.rows.scores)

    @overload
    def __getitem__(self, index: int) -> Answer: ...
    @overload
    def __getitem__(self, index: slice) -> Answers: ...
    def __getitem__(self, index: int | slice) -> Answer | Answers:
        if isinstance(index, slice):
            return Answers(evolve(self._result, rows=self._result.rows.take(index)), self._graph)
        rows, columns = self._result.rows, self._columns
        cells = list(enumerate(rows.entities[index][:, None]))
        values = tuple(columns.values(*cell)[0] for cell in cells)
        labels = tuple(columns.labels(*cell)[0] for cell in cells)
        figures = float(rows.scores[index]), bool(rows.known[index]), bool(rows.by_absence[index])
        return Answer(values, *figures, labels, self._result.prove)

    def __iter__(self) -> Iterator[Answer]:
        rows, columns = self._result.rows, self._columns

        def by_row(read: Callable[[int, Ids], list[Any]]) -> list[tuple[Any, ...]]:
            return list(zip(*map(read, range(len(self.columns)), rows.entities.T), strict=True)) or [()] * len(self)

        values = by_row(columns.values)
        has_labels = self._names.aliases.labels or self._names.has_values or columns.computed
        figures = rows.scores.tolist(), rows.known.tolist(), rows.by_absence.tolist()
        return map(
            Answer, values, *figures, by_row(columns.labels) if has_labels else values, repeat(self._result.prove)
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Answers | list) and list(self) == list(other)

    @property
    def known(self) -> bool:
        """Whether the stored facts give any row; for a yes/no question, whether they say yes."""
        return bool(self._result.rows.known.any())

    @property
    def score(self) -> float:
        """The first row's score, or 0.0 if there is none."""
        return self[0].score if len(self) else 0.0

    def to_dict(self) -> dict[str, list[Any]]:
        """Column by column. If the graph has labels, each answer column `X` is followed by `X_label`.

        An answer column keeps its `?` only where it would clash with another.
        """
        ours = {title: column.tolist() for title, column in self._figures().items()}
        return {column.title: column.cells(column.ids) for column in self._titled_columns()} | ours

    def _figures(self) -> dict[str, Any]:
        rows = self._result.rows
        return {"score": rows.scores.astype(np.float64), "known": rows.known, "by_absence": rows.by_absence}

    def _titled_columns(self) -> Iterator[FrameColumn]:
        columns = self._columns
        has_labels = bool(self._names.aliases.labels)
        labelled = [
            title for position, title in enumerate(self.columns) if has_labels and position not in columns.computed
        ]
        taken = {"score", "known", "by_absence", *(f"{column}_label" for column in labelled)}
        for position, (column, ids) in enumerate(zip(self.columns, self._result.rows.entities.T, strict=True)):
            names = None if position in columns.computed else self._names
            yield FrameColumn(
                f"?{column}" if column in taken else column, ids, partial(columns.values, position), names
            )
            if column in labelled:
                yield FrameColumn(f"{column}_label", ids, partial(columns.labels, position))

    def to_pandas(self) -> Any:
        return pandas_frame(self._titled_columns(), self._figures())

    def to_polars(self) -> Any:
        table = self.to_dict()
        kinds: dict[str, type] = {"score": float, "known": bool, "by_absence": bool}
        for name in table.keys() - kinds.keys():
            kinds[name], table[name] = of_one_type(table[name])
        return optional("polars", "to_polars").DataFrame(table, schema={name: kinds[name] for name in table})

    def save(self, path: FilePath, why: bool = False, overwrite: bool = False) -> None:
        """Write a .csv that is safe to open in a spreadsheet, or a .json that has every name exactly."""

        def render(style: str) -> bytes:
            return export(style, [self], why).encode(errors="backslashreplace")

        write_file(path, list(WRITERS), render, overwrite)

    def to_text(self, most: int | None = None, why: bool = False, colour: bool = False, numbered: bool = False) -> str:
        """An aligned table of the first `most` rows, or of all. With `why`, each has its proof below it."""
        proofs = [str(answer.why()) for answer in self[:most]] if why else []
        return result_text(self._result, self._names, most, proofs, colour, numbered)

    def __repr__(self) -> str:
        return self.to_text(_ROWS_SHOWN)

    def _repr_html_(self) -> str:
        return result_html(self._result, self._names, _ROWS_SHOWN)
