"""Text that is laid out by more than a separator: Markdown's tables, networkx's edge lists and Cytoscape's SIF."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, takewhile

from folq.errors import DataError
from folq.graph.builder import GraphBuilder
from folq.io.tables.columns import listed
from folq.io.tables.delimited import Delimited, Sheet
from folq.io.tables.layouts import NETWORKX
from folq.io.tables.table import ROWS_AT_ONCE

_LINE_END = re.compile(r"\r\n?|\n")
_START = 1 << 16
_RULE = re.compile(r"(?=.*[|+])[ \t|]*:?-+:?(?:[ \t]*[|+][ \t]*:?-+:?)*[ \t|]*")
_OPEN_CELL = re.compile(r'[,;\t]"[^"]*$')  # A table after this is only the text of a cell.
_PIPE = re.compile(r"(?<!\\)\|")
_EDGE_WITH_DATA = re.compile(r"""([^{]+?)([ \t,;|])"?(\{(?:'.*)?\})"?""")


def markdown_sheet(source: str, text: str) -> Sheet | None:
    """The table in a Markdown text, if it has one. The prose around it is left out."""
    if "|" not in text[:_START]:
        return None
    first_lines = _LINE_END.split(text[:_START])
    above = list(takewhile(lambda line: not _is_rule(line), first_lines))
    if len(above) == len(first_lines) or any(map(_OPEN_CELL.search, above)):
        return None
    lines = _LINE_END.split(text)
    rows: list[list[str]] = [[] for _ in lines]
    header = None
    is_inside = False
    for number, line in enumerate(lines):
        if number and _is_rule(line) and "|" in lines[number - 1]:
            if is_inside:  # Some writers rule off every row.
                continue
            rows[number - 1] = _markdown_cells(lines[number - 1])
            if header not in (None, rows[number - 1]):
                hint = "Put each table in a file of its own."
                raise DataError(f"{source}, line {number}: a second table, with other columns", hint=hint)
            header = rows[number - 1]
            is_inside = True
        elif is_inside := is_inside and "|" in line:
            rows[number] = _markdown_cells(line)
    return Sheet(source, rows, "line", has_header=True) if header else None


def _is_rule(line: str) -> bool:
    return ("--" in line or "|" in line[:1]) and len(line) < 2000 and _RULE.fullmatch(line) is not None


def _markdown_cells(line: str) -> list[str]:
    inner = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
    return [cell.strip().replace("\\|", "|") for cell in _PIPE.split(inner)]


def networkx_sheet(source: str, text: str) -> Sheet | None:
    """What `networkx.write_edgelist` writes, if it is that: `ash elm {'weight': 3}`. Each key becomes a column."""
    first = next((line for line in _LINE_END.split(text[:_START]) if _has_content(line)), "")
    if _split_edge(first) is None:
        return None
    edges: list[dict[str, str]] = []
    for number, line in enumerate(_LINE_END.split(text), 1):
        edge = _split_edge(line) if _has_content(line) else {}
        if edge is None:
            hint = "Write it again with a tab for a delimiter, if its names have spaces in them."
            raise DataError(f"{source}, line {number}: not two names and their attributes: {line!r:.200}", hint=hint)
        edges.append(edge)
    keys = list(dict.fromkeys(key for edge in edges for key in edge))
    rows = [[edge.get(key, "") for key in keys] for edge in edges]
    return Sheet(source, [keys, *rows], "line", has_header=True, first_number=0)


def _has_content(line: str) -> bool:
    return bool(line.strip()) and not line.startswith("#")


def _split_edge(line: str) -> dict[str, str] | None:
    match = _EDGE_WITH_DATA.fullmatch(line.strip())
    if match is None:
        return None
    ends = match[1].split() if match[2] == " " else match[1].split(match[2])
    attributes = _attributes(match[3])
    if len(ends) != 2 or attributes is None:
        return None
    return {NETWORKX.head: ends[0], NETWORKX.tail: ends[1], **attributes}


@lru_cache(maxsize=1024)
def _attributes(text: str) -> dict[str, str] | None:
    """Parsed, never run."""
    try:
        node = ast.parse(text, mode="eval").body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None
    if not isinstance(node, ast.Dict):
        return None
    return {_as_text(key): _as_text(value) for key, value in zip(node.keys, node.values, strict=True) if key}


def _as_text(node: ast.expr) -> str:
    match node:
        case ast.Constant(value) | ast.Call(args=[ast.Constant(value)]):  # The second is numpy's `np.float64(0.5)`.
            return "" if value is None else str(value)
        case _:
            return ast.unparse(node)


def add_interactions(file: Delimited, into: GraphBuilder) -> None:
    """SIF: a line is a head, a relation and any number of tails, or a lone node."""
    facts = _interactions(file, into)
    count = 0
    while chunk := list(islice(facts, ROWS_AT_ONCE)):
        into.add_triples(chunk)
        count += len(chunk)
    into.notes.append(f"{file.source}: {count:,} interactions in Cytoscape's layout")


def _interactions(file: Delimited, into: GraphBuilder) -> Iterator[tuple[str, str, str]]:
    separator = "\t" if any("\t" in line for line in file.lines()) else None
    for number, line in enumerate(file.lines(), 1):
        if line.startswith("# "):
            continue
        cells = list(filter(None, map(str.strip, line.split(separator))))
        match cells:
            case [node]:
                into.add_entity(node)
            case [_, _]:
                raise DataError(f"{file.source}, line {number}: a head, relation or tail is missing ({listed(cells)})")
            case [head, relation, *tails]:
                yield from ((head, relation, tail) for tail in tails)
