"""Where a `not` holds only because nothing of that relation is recorded about an entity."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from folq.compiler.conjuncts import Conjunct, Excluded, LogicalLiteral
from folq.compiler.lowering import Slot
from folq.compiler.program import Program
from folq.graph.directions import directed, inverse, is_backward, relation_of
from folq.graph.graph import Graph
from folq.graph.sets import Ids, distinct
from folq.language.printing import printable, quote
from folq.language.syntax import Atom, Constant, Term, Variable

_NAMES_SHOWN = 3


def rows_without_data(program: Program, ids: Sequence[int], graph: Graph, rows: Ids) -> Iterator[str]:
    """Notes on a result. `rows` are those that hold by absence."""
    if not len(rows):
        return
    values: Mapping[Term, Ids] = dict(zip(program.answers, rows.T, strict=True))
    for atom in dict.fromkeys(atom for conjunct in program.conjuncts for atom in _denied(conjunct)):
        forward = ids[program.slots[Slot(atom.relation, True)]]
        for term, relation in ((atom.head, forward), (atom.tail, inverse(forward))):
            if not isinstance(term, Variable):
                entities = np.array([ids[program.slots[Slot(term, False)]]])
            elif term in values:
                entities = values[term]
            else:
                continue
            if len(lacking := entities[graph.edges().follow(entities, relation).counts == 0]):
                yield printable(f"by absence of data: {_no_fact(graph, relation, lacking)}")


def premise_without_data(literal: LogicalLiteral, graph: Graph) -> str:
    """A note on one premise of a proof, whose constants are full names. It is empty if there is nothing to say."""
    notes = []
    for atom in _denied(Conjunct((), (literal,))):
        forward = directed(graph.relation_names.ids[atom.relation.name])
        for term, relation in ((atom.head, forward), (atom.tail, inverse(forward))):
            if isinstance(term, Constant):
                entity = graph.entity_names.ids[term.name]
                if not graph.edges().has_any(entity, relation):
                    notes.append(_no_fact(graph, relation, np.array([entity])))
    return "; ".join(dict.fromkeys(notes))


def _denied(conjunct: Conjunct, positive: bool = True) -> Iterator[Atom]:
    """The atoms that a new fact could turn against the conjunct."""
    for literal in conjunct.literals:
        if isinstance(literal, Excluded):
            yield from _denied(literal.body, not positive)
        elif isinstance(literal, Atom) and not positive:
            yield literal


def _no_fact(graph: Graph, relation: int, entities: Ids) -> str:
    names, entities = graph.entity_names, distinct(entities)
    first = entities[names.sort_keys[entities].argsort()[:_NAMES_SHOWN]]
    listed = ", ".join(map(names.aliases.shown, names.spell(first)))
    if len(entities) > _NAMES_SHOWN:
        listed += f" and {len(entities) - _NAMES_SHOWN:,} more"
    link = quote(graph.relation_names.readable(graph.relations[relation_of(relation)]))
    words = f"{listed} {'has' if len(entities) == 1 else 'have'} no {link} fact at all"
    if graph.edges().follow(entities, inverse(relation)).counts.any():
        words += f" as {'second' if is_backward(relation) else 'first'} argument"
    return words
