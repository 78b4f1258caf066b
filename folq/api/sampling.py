"""Random queries, as text."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import regex

from folq.api.graph import load
from folq.api.queries import Query, query
from folq.errors import FolqError, check_choice
from folq.evaluation import sampler
from folq.evaluation.shapes import SHAPES, template
from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.language.printing import quote

_TEMPLATE_ATOM = regex.compile(r"(\w+)\((\??\w+), (\??\w+)\)")


def sample(kg: Any, shapes: str | Iterable[str] | None = None, count: int = 1, seed: int = 0) -> dict[str, list[Query]]:
    """Up to `count` random queries with answers, for each of the benchmark's 14 shapes or of those named."""
    if not (isinstance(count, Integral) and isinstance(seed, Integral) and count > 0 and seed >= 0):
        raise FolqError(f"count must be a whole number from 1, and seed from 0, not {count!r} and {seed!r}")
    graph, rng, drawn = load(kg), np.random.default_rng(seed), {}
    for shape in [shapes] if isinstance(shapes, str) else shapes or SHAPES:
        check_choice("shape", shape, SHAPES)
        drawn[shape] = [query(spell(shape, ids, graph)) for ids in sampler.sample(shape, count, rng, graph.edges()).ids]
    return drawn


def spell(shape: str, ids: Ids, graph: Graph) -> str:
    """The shape's text with the graph's names in its slots."""
    filled = {slot.name.name: int(ids[number]) for slot, number in template(shape).slots.items()}

    def term(written: str) -> str:
        if written not in filled:
            return written
        name = graph.entities[filled[written]]
        return quote(name, always=name in ("X", "Z"))  # The shapes bind these two.

    def atom(match: Any) -> str:
        relation, backward = divmod(filled[match[1]], 2)
        ends = term(match[2]), term(match[3])
        return f"{quote(graph.relations[relation])}({ends[backward]}, {ends[1 - backward]})"

    return str(_TEMPLATE_ATOM.sub(atom, SHAPES[shape]))
