"""What a reader should know beside a query's rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from folq.backends.model import Model
from folq.compiler.lowering import Slot
from folq.compiler.program import Program
from folq.graph.directions import count_directions, inverse, is_backward, relation_of
from folq.graph.graph import Graph
from folq.language.printing import printable, quote
from folq.language.syntax import Atom, Variable, subformulas


def unseen_names(program: Program, ids: Sequence[int], graph: Graph, model: Model) -> Iterator[str]:
    if program.plans and len(unseen := model.entity_alignment(graph).unseen):
        remedy = "judges them by their stored facts" if model.backend.is_inductive else "cannot predict them"
        example = f"such as {graph.entities[unseen[0]]!r:.60}"
        yield f"the model has never seen {len(unseen):,} of the graph's entities, {example}, and {remedy}"
    for slot, number in zip(program.slots, ids, strict=True):
        if slot.is_relation and model.relation_ids(graph)[relation_of(number)] < 0:
            name = graph.relations[relation_of(number)]
            yield f"the model has never seen the relation {name!r}, so only its stored facts count"


def likely_slips(program: Program, ids: Sequence[int], graph: Graph) -> Iterator[str]:
    """Why a query with no stored answer may not be the one that was meant."""
    for atom in (part for part in subformulas(program.formula) if isinstance(part, Atom)):
        forward = ids[program.slots[Slot(atom.relation, True)]]
        for term, relation in ((atom.head, forward), (atom.tail, inverse(forward))):
            if isinstance(term, Variable):
                continue
            if slip := _slip(graph, ids[program.slots[Slot(term, False)]], relation):
                yield printable(slip)


def _slip(graph: Graph, entity: int, relation: int) -> str | None:
    edges, names = graph.edges(), graph.entity_names
    both_ways = np.array([relation, inverse(relation)])
    as_written, swapped = edges.follow(np.full(2, entity), both_ways).counts
    if as_written:
        return None
    spelt = quote(names.readable(graph.entities[entity]))
    # Where one entity can stand on either side, as with `parent`, the other way round is just another question.
    ranges = edges.range_of(both_ways)
    if swapped and not np.isin(ranges.row(0), ranges.row(1)).any():
        link = quote(graph.relation_names.readable(graph.relations[relation_of(relation)]))
        return (
            f"{link} has {spelt} only as its {'first' if is_backward(relation) else 'second'} argument: swap the two?"
        )
    if names.aliases.literal_text(graph.entities[entity]) is not None:
        every_relation = np.arange(count_directions(len(graph.relations)))
        holders = edges.follow(np.full(len(every_relation), entity), every_relation).members()
        if len(fitting := holders[edges.follow(holders, relation).counts > 0]):
            return f"{spelt} is a literal: did you mean {quote(names.readable(graph.entities[fitting[0]]))}?"
    return None
