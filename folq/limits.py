"""Bounds on a query's size and cost, and on how far a file may expand. Environment variables raise them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from attrs import frozen

from folq.errors import FolqError, QueryTooLarge, Span


@frozen
class Limit:
    variable: str
    default: int
    counts: str

    @property
    def value(self) -> int:
        setting = os.environ.get(self.variable)
        if setting is not None and not setting.isdecimal():
            raise FolqError(f"{self.variable} must be a whole number, not {setting!r}")
        return self.default if setting is None else int(setting)

    def check(self, amount: int, span: Span | None = None) -> None:
        if amount > self.value:
            raise QueryTooLarge(
                f"the query needs more than {self.value:,} {self.counts}",
                span,
                f"Narrow or split the query, or raise the limit with the environment variable {self.variable}.",
            )


@contextmanager
def bounded_recursion() -> Iterator[None]:
    """Chains of variables across scopes can make a plan deeper than any one scope is."""
    try:
        yield
    except RecursionError:
        hint = "Split the query, or raise the limit with sys.setrecursionlimit."
        raise QueryTooLarge("the query is nested too deeply", hint=hint) from None


LENGTH = Limit("FOLQ_MAX_LENGTH", 1_000_000, "characters")
NESTING = Limit("FOLQ_MAX_NESTING", 64, "levels of nesting and variables in scope")
CONJUNCTS = Limit("FOLQ_MAX_CONJUNCTS", 4096, "conjuncts in its normal form")
ATOMS = Limit("FOLQ_MAX_ATOMS", 100_000, "atoms in its normal form")
ROWS = Limit("FOLQ_MAX_ROWS", 20_000_000, "rows in one intermediate result")
WORK = Limit("FOLQ_MAX_WORK", 200_000_000, "rows examined")

EXPANSION = Limit("FOLQ_MAX_EXPANSION", 200, "times its packed size")
FREE_EXPANSION = 64 << 20
"""Bytes that any file may expand to, whatever its ratio."""
XML_EXPANSION = Limit("FOLQ_MAX_XML_EXPANSION", 10, "times its size through XML entities")
FREE_XML_EXPANSION = 8 << 20
JSON_LD_NESTING = 256
