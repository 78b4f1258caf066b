"""What a name means in one argument of a relation.

An argument is the directed relation that leads away from it: forward for the head, and backward for the tail.
"""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
lazy from rapidfuzz import fuzz, process

from folq.graph.aliases import fold
from folq.graph.directions import inverse
from folq.graph.edges import Edges
from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.graph.values import value_name

_NEARLY_THE_SAME = 92  # Out of 100. Anaemia is nearly anemia, but Ireland is not nearly Iceland.
_MOST_COMPARED = 10_000  # Among more fillers than this, a query with no answer would wait for its note.
_FILLER_SPELLINGS: WeakKeyDictionary[Edges, dict[int, tuple[list[str], list[str]]]] = WeakKeyDictionary()


class Meanings(NamedTuple):
    names: Sequence[str]
    are_one_value: bool = False
    """Whether all are meant, as spellings of one value. There may then be none. Otherwise only one can be meant."""


def meanings(graph: Graph, text: str, argument: int | None) -> Meanings:
    """The names that `text` matches, narrowed to the only one that fills the argument or to its value."""
    names = graph.entity_names
    found = names.matches(text)
    if argument is None:
        return Meanings(found)
    filling = [name for name in found if fills(graph, name, argument)]
    if len(filling) == 1:
        return Meanings(filling)
    if names.has_values and (value := value_name(text)) is not None:
        equal = [name for name in names.equal_values(text) if fills(graph, name, argument)]
        if equal and set(filling) <= set(equal):
            return Meanings(equal, are_one_value=True)
        if holds_values(graph, argument):
            return Meanings([value] if value in names.ids else [], are_one_value=True)
    return Meanings(found)


def fills(graph: Graph, name: str, argument: int) -> bool:
    """Whether any fact has this name there."""
    return graph.edges().has_any(graph.entity_names.ids[name], argument)


def holds_values(graph: Graph, argument: int) -> bool:
    """Whether the argument is filled by values alone."""
    if not graph.entity_names.has_values:
        return False
    fillers = _fillers(graph, argument)
    return len(fillers) > 0 and bool(graph.entity_names.is_value[fillers].all())


def near_filler(graph: Graph, name: str, argument: int) -> str | None:
    """A name that fills the argument, and is spelt or labelled almost as this one is."""
    names = graph.entity_names
    spellings = names.aliases.all_spellings(name)
    for spelling in spellings:
        for other in names.alike(spelling):
            if fills(graph, other, argument):
                return other
    # A slip of one digit is no misspelling: it names something else.
    for word in (fold(spelling) for spelling in spellings if not any(map(str.isdigit, spelling))):
        candidates, owners = _filler_spellings(graph, argument)
        if best := process.extractOne(word, candidates, scorer=fuzz.ratio, score_cutoff=_NEARLY_THE_SAME):
            return owners[best[2]]
    return None


def _fillers(graph: Graph, argument: int) -> Ids:
    return graph.edges().range_of(np.array([inverse(argument)])).row(0)


def _filler_spellings(graph: Graph, argument: int) -> tuple[list[str], list[str]]:
    """Folded, and the name that each belongs to."""
    cache, names = _FILLER_SPELLINGS.setdefault(graph.edges(), {}), graph.entity_names
    if argument not in cache:
        fillers = _fillers(graph, argument)
        compared = names.spell(fillers) if len(fillers) <= _MOST_COMPARED else []
        pairs = [(fold(text), name) for name in compared for text in names.aliases.all_spellings(name)]
        cache[argument] = [text for text, _ in pairs], [name for _, name in pairs]
    return cache[argument]
