"""Tables for terminals and notebooks. Whatever a cell holds stays text."""

from collections.abc import Iterable, Sequence
from html import escape

from attrs import frozen
lazy from rich.cells import cell_len

from folq.language.printing import printable

# The classes keep a notebook from reading a name with dollar signs as mathematics.
_NO_MATHS = 'class="tex2jax_ignore mathjax_ignore"'
_MARKED_ROW = ' style="background:rgba(255,176,0,.18);font-style:italic"'
_MARKED_LINE = "\x1b[33m{}\x1b[0m"


@frozen(repr=False)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: Sequence[int] = ()
    """The columns to align on the right."""
    marked: frozenset[int] = frozenset()
    """The rows to set apart: predictions."""

    def lines(self, colour: bool = False) -> list[str]:
        """The header, then one for each row."""
        rows = [list(map(printable, row)) for row in (self.header, *self.rows)]
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

        def pad(column: int, cell: str) -> str:
            space = " " * (widths[column] - _width(cell))
            return space + cell if column in self.numbers else cell + space

        lines = ["  ".join(map(pad, range(len(row)), row)).rstrip() for row in rows]
        return [_MARKED_LINE.format(line) if colour and i in self.marked else line for i, line in enumerate(lines, -1)]

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def _repr_html_(self) -> str:
        def cells(tag: str, row: Sequence[str]) -> str:
            sides = ("right" if column in self.numbers else "left" for column in range(len(row)))
            return "".join(
                f'<{tag} style="text-align:{side}">{escape(printable(cell))}</{tag}>'
                for side, cell in zip(sides, row, strict=True)
            )

        body = (f"<tr{_MARKED_ROW * (i in self.marked)}>{cells('td', row)}</tr>" for i, row in enumerate(self.rows))
        return f"<table {_NO_MATHS}><tr>{cells('th', self.header)}</tr>{''.join(body)}</table>"


@frozen(repr=False)
class Page:
    """Lines of text and tables, one after another."""

    parts: Sequence[str | Table]

    def __repr__(self) -> str:
        return "\n".join(printable(part) if isinstance(part, str) else repr(part) for part in self.parts)

    def _repr_html_(self) -> str:
        return "".join(paragraphs([part]) if isinstance(part, str) else part._repr_html_() for part in self.parts)


def paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p {_NO_MATHS}>{escape(printable(line))}</p>" for line in lines if line)


def preformatted(text: str) -> str:
    return f"<pre {_NO_MATHS}>{escape(printable_lines(text))}</pre>"


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)

    return cell_len(text)
