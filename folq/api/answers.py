"""The rows that a query returns."""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from textwrap import indent
from typing import Any, overload

import numpy as np
from attrs import evolve, field, frozen

from folq.api.proofs import Proof
from folq.backends.protocol import Scores
from folq.errors import FolqError
from folq.extras import optional
from folq.graph.sets import Ids, Mask
from folq.graph.vocabulary import Vocabulary
from folq.render.export import WRITERS, FilePath, export, write_file
from folq.render.tables import Table, paragraphs

_ROWS_SHOWN = 30
type _Prove = Callable[[Sequence[str], bool], Proof]


@frozen
class Answer:
    values: tuple[str, ...]
    """One name per answer column."""
    score: float
    """The model's score, higher being better; 1.0 without a model."""
    known: bool
    """Whether the stored facts give this row."""
    by_absence: bool
    """Whether it is known only because some fact is not stored, so that a new fact could refute it."""
    labels: tuple[str, ...] = field(repr=False)
    """Each value's label, or its name if it has none."""
    _prove: _Prove = field(eq=False, repr=False)

    def why(self) -> Proof:
        """The values of the inner variables and the facts that give this row its score."""
        return self._prove(self.values, self.known)

    @property
    def entity(self) -> str:
        if len(self.values) != 1:
            raise FolqError(f"this answer has {len(self.values)} columns, not one entity", hint="Use .values.")
        return self.values[0]

    @property
    def label(self) -> str:
        """The label of `entity`, or its name if it has none."""
        return self.labels[self.values.index(self.entity)]

    @property
    def status(self) -> str:
        return "predicted" if not self.known else "stored, by absence" if self.by_absence else "stored"


@frozen(eq=False, repr=False)
class Answers(Sequence[Answer]):
    """Known rows, then predictions; each group by score, ties by name. A yes/no result is truthy when known."""

    columns: tuple[str, ...]
    _names: Vocabulary
    _rows: Ids
    _scores: Scores
    _known: Mask
    _by_absence: Mask
    _prove: _Prove
    notes: tuple[str, ...]
    """What a reader should know beside the rows."""
    approximate: bool
    """Whether the search's beam left out predictions that could change a score."""
    estimated_count: float | None
    """How many answers the complete graph would give, however many rows were asked for. None for embeddings."""

    def __bool__(self) -> bool:
        return len(self) > 0 if self.columns else self.known

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Answer: ...
    @overload
    def __getitem__(self, index: slice) -> Answers: ...
    def __getitem__(self, index: int | slice) -> Answer | Answers:
        columns: tuple[Any, ...] = self._rows, self._scores, self._known, self._by_absence
        rows, scores, known, by_absence = (column[index] for column in columns)
        if isinstance(index, slice):
            return evolve(self, rows=rows, scores=scores, known=known, by_absence=by_absence)
        values = tuple(self._names.spell(rows))
        return Answer(values, float(scores), bool(known), bool(by_absence), self._labels(values), self._prove)

    def __iter__(self) -> Iterator[Answer]:
        values = list(zip(*map(self._names.spell, self._rows.T), strict=True)) if self.columns else [()] * len(self)
        figures = self._scores.tolist(), self._known.tolist(), self._by_absence.tolist()
        labels = map(self._labels, values) if self._names.aliases.labels else values
        return map(Answer, values, *figures, labels, repeat(self._prove))

    def _labels(self, values: Sequence[str]) -> tuple[str, ...]:
        return tuple(map(self._names.aliases.label, values))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Answers | list) and list(self) == list(other)

    @property
    def known(self) -> bool:
        """Whether the stored facts give any row; for a yes/no question, whether they say yes."""
        return bool(self._known.any())

    @property
    def score(self) -> float:
        """The first row's score, or 0.0 if there is none."""
        return self[0].score if len(self) else 0.0

    def to_dict(self) -> dict[str, list[Any]]:
        """Column by column. If the graph has labels, each answer column `X` is followed by `X_label`.

        An answer column keeps its `?` only where it would clash with another.
        """
        ours = {"score": self._scores.tolist(), "known": self._known.tolist(), "by_absence": self._by_absence.tolist()}
        suffixes = ["_label"] if self._names.aliases.labels else []
        taken = {*ours, *(column + suffix for column in self.columns for suffix in suffixes)}
        table: dict[str, list[Any]] = {}
        for column, names in zip(self.columns, map(self._names.spell, self._rows.T), strict=True):
            table[f"?{column}" if column in taken else column] = names
            table |= {column + suffix: list(self._labels(names)) for suffix in suffixes}
        return table | ours

    def to_pandas(self) -> Any:
        return optional("pandas", "to_pandas").DataFrame(self.to_dict())

    def to_polars(self) -> Any:
        table, kinds = self.to_dict(), {"score": float, "known": bool, "by_absence": bool}
        return optional("polars", "to_polars").DataFrame(table, schema={name: kinds.get(name, str) for name in table})

    def save(self, path: FilePath, why: bool = False, overwrite: bool = False) -> None:
        """Write a .csv that is safe to open in a spreadsheet, or a .json that has every name exactly."""

        def render(style: str) -> bytes:
            return export(style, [self], why).encode(errors="backslashreplace")

        write_file(path, list(WRITERS), render, overwrite)

    def to_text(self, most: int | None = None, why: bool = False, colour: bool = False, numbered: bool = False) -> str:
        """An aligned table of the first `most` rows, or of all. With `why`, each has its proof below it."""
        shown = self[:most]
        proofs = [indent(f"\n{answer.why()}", "    ") for answer in shown] if why else [""] * len(shown)
        if not self.columns:
            return "\n".join([self._verdict() + "".join(proofs), *self.notes])
        table, notes = self._table(most, numbered)
        return "\n".join([*map(str.__add__, table.lines(colour), ["", *proofs]), *notes])

    def _verdict(self) -> str:
        if not len(self):
            return "no"
        verdict = "not stored" if not self.known else "yes, by absence" if self[0].by_absence else "yes"
        return verdict if self.score == 1 else f"{verdict} (score {self.score:.3f})"

    def __repr__(self) -> str:
        return self.to_text(_ROWS_SHOWN)

    def _repr_html_(self) -> str:
        if not self.columns:
            return paragraphs([self._verdict(), *self.notes])
        table, notes = self._table(_ROWS_SHOWN)
        return table._repr_html_() + paragraphs(notes)

    def _table(self, most: int | None, numbered: bool = False) -> tuple[Table, list[str]]:
        shown, notes, show = self[:most], list(self.notes), self._names.aliases.shown
        header = ["#", *self.columns, "score", "status"]
        rows = [[str(i), *map(show, row.values), f"{row.score:.3f}", row.status] for i, row in enumerate(shown, 1)]
        header, *rows = [header, *rows] if numbered else [row[1:] for row in [header, *rows]]
        if len(shown) < len(self):
            notes.insert(0, f"... and {len(self) - len(shown):,} more rows")
        if np.any(shown._by_absence):
            notes.append("by absence: true only while some fact is not in the graph")
        table = Table(header, rows, numbers=[0] * numbered, marked=frozenset((~shown._known).nonzero()[0].tolist()))
        return table, notes if self else ["no answers", *notes]
