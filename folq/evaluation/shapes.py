"""The 14 query shapes of the BetaE benchmark (Ren & Leskovec, 2020), written as folq text.

Each is worded so that its slots fall in the order of the benchmark's nested tuples.
"""

from functools import cache

from folq.compiler.program import Program, compile_query

SHAPES = {
    "1p": "r1(a, ?Y)",
    "2p": "exists X: r1(a, X) and r2(X, ?Y)",
    "3p": "exists X, Z: r1(a, X) and r2(X, Z) and r3(Z, ?Y)",
    "2i": "r1(a, ?Y) and r2(b, ?Y)",
    "3i": "r1(a, ?Y) and r2(b, ?Y) and r3(c, ?Y)",
    "pi": "exists X: r1(a, X) and r2(X, ?Y) and r3(b, ?Y)",
    "ip": "exists X: r1(a, X) and r2(b, X) and r3(X, ?Y)",
    "2u": "r1(a, ?Y) or r2(b, ?Y)",
    "up": "exists X: (r1(a, X) or r2(b, X)) and r3(X, ?Y)",
    "2in": "r1(a, ?Y) and not r2(b, ?Y)",
    "3in": "r1(a, ?Y) and r2(b, ?Y) and not r3(c, ?Y)",
    "inp": "exists X: r1(a, X) and not r2(b, X) and r3(X, ?Y)",
    "pin": "exists X: r1(a, X) and r2(X, ?Y) and not r3(b, ?Y)",
    "pni": "(not exists X: r1(a, X) and r2(X, ?Y)) and r3(b, ?Y)",
}
NEGATION_SHAPES = ("2in", "3in", "inp", "pin", "pni")
POSITIVE_SHAPES = tuple(shape for shape in SHAPES if shape not in NEGATION_SHAPES)


@cache
def template(shape: str, union: str = "dnf") -> Program:
    return compile_query(SHAPES[shape], union)
