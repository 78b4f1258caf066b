"""Every error that a user can cause. Each says where, what, and what to try."""

from collections.abc import Iterable
from unicodedata import combining, east_asian_width

from attrs import frozen

_EXCERPT_MARGIN = 60


@frozen
class Span:
    """The characters `start` to `end` of a query's `text`."""

    text: str
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.text.rfind("\n", 0, self.start)

    def excerpt(self) -> str:
        """The line that the span starts on, with carets beneath the span."""
        before = self.text[self.start - self.column + 1 : self.start][-_EXCERPT_MARGIN:]
        rest = self.text[self.start :].partition("\n")[0]
        marked = rest[: min(self.end - self.start, 2 * _EXCERPT_MARGIN)]
        shown = before + rest[: len(marked) + _EXCERPT_MARGIN]
        shown = "".join(char if char.isprintable() else " " for char in shown)
        return f"  {shown.rstrip()}\n  {' ' * _width(before)}{'^' * max(1, _width(marked))}"


def _width(text: str) -> int:
    return sum(0 if combining(char) else 2 if east_asian_width(char) in "WF" else 1 for char in text)


class FolqError(Exception):
    """The base of all folq's errors."""

    def __init__(self, message: str, span: Span | None = None, hint: str = "") -> None:
        super().__init__(message)
        self.message, self.span, self.hint = message, span, hint

    def __str__(self) -> str:
        lines = [self.message]
        if self.span is not None:
            lines = [f"{self.message} (line {self.span.line}, column {self.span.column})", self.span.excerpt()]
        return "\n".join([*lines, self.hint] if self.hint else lines)


class QuerySyntaxError(FolqError):
    """The text is not a well-formed query."""


class UnknownName(FolqError):
    """A name is not in the graph or the model, or a parameter has no value."""


class UnsupportedQuery(FolqError):
    """The chosen backend cannot represent the query."""


class QueryTooLarge(FolqError):
    """The query, or the work it needs, is past a limit."""


class DataError(FolqError):
    """A graph cannot be read or used as asked."""


class ModelError(FolqError):
    """A model cannot be trained, saved, loaded or used as asked."""


def check_choice(what: str, value: object, choices: Iterable[str], error: type[FolqError] = FolqError) -> None:
    """Refuse an argument that is not one of a fixed few."""
    allowed = list(choices)
    if value not in allowed:
        raise error(f"unknown {what} {value!r}", hint=f"Choose from: {', '.join(allowed)}.")
