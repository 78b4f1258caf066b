"""What a reader should know beside a query's rows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from folq.backends.model import Model
from folq.compiler.conjuncts import needs_absence
from folq.compiler.program import Program
from folq.graph.arguments import near_filler
from folq.graph.directions import count_directions, inverse, is_backward, relation_of
from folq.graph.graph import Graph
from folq.language.printing import printable, quote

_TYPES_SHOWN = 3


def unseen_names(program: Program, ids: Sequence[int], graph: Graph, model: Model) -> Iterator[str]:
    if program.plans:
        yield from model_caveats(graph, model)
    relations = (number for slot, number in zip(program.slots, ids, strict=True) if slot.is_relation)
    yield from unseen_relations(relations, graph, model)


def model_caveats(graph: Graph, model: Model) -> Iterator[str]:
    if model.backend.caveat:
        yield model.backend.caveat
    if len(unseen := model.entity_alignment(graph).unseen):
        remedy = "judges them by their stored facts" if model.backend.is_inductive else "cannot predict them"
        if "text" in model.sizes:
            remedy += " and their text"
        example = f"such as {graph.entities[unseen[0]]!r:.60}"
        yield f"the model has never seen {len(unseen):,} of the graph's entities, {example}, and {remedy}"


def unseen_relations(relations: Iterable[int], graph: Graph, model: Model) -> Iterator[str]:
    for number in relations:
        if model.relation_ids(graph)[relation_of(number)] < 0:
            name = graph.relations[relation_of(number)]
            yield f"the model has never seen the relation {name!r}, so only its stored facts count"


def likely_slips(program: Program, ids: Sequence[int], graph: Graph, has_rows: bool) -> Iterator[str]:
    """Why a query may not be the one that was meant: a name stands where no fact has it."""
    if has_rows and len(program.conjuncts) == 1 and not needs_absence(program.conjuncts[0]):
        return  # Each atom has a fact.
    arguments = ((ids[own], inverse(ids[link]) if is_tail else ids[link]) for own, link, is_tail in program.arguments)
    yield from slips(arguments, graph, has_rows)


def slips(arguments: Iterable[tuple[int, int]], graph: Graph, has_rows: bool) -> Iterator[str]:
    """For entities, each with the directed relation that leads away from its argument."""
    edges = graph.edges()
    for entity, relation in arguments:
        if edges.has_any(entity, relation):
            continue
        if slip := _near_match(graph, entity, relation) or (None if has_rows else _slip(graph, entity, relation)):
            yield printable(slip)


def _near_match(graph: Graph, entity: int, relation: int) -> str | None:
    if (near := near_filler(graph, graph.entities[entity], relation)) is None:
        return None
    link = quote(graph.relation_names.readable(graph.relations[relation_of(relation)]))
    place = f"the {'second' if is_backward(relation) else 'first'} argument of {link}"
    return f"{_with_types(graph, graph.entities[entity])} is never {place}: did you mean {_with_types(graph, near)}?"


def _with_types(graph: Graph, name: str) -> str:
    names, types = graph.entity_names, graph.entity_types
    spelt = quote(names.readable(name))
    own = ", ".join(map(types.names.readable, types.of(names.ids[name])[:_TYPES_SHOWN]))
    return f"{spelt} ({own})" if own else spelt


def _slip(graph: Graph, entity: int, relation: int) -> str | None:
    edges, names, name = graph.edges(), graph.entity_names, graph.entities[entity]
    if edges.has_any(entity, inverse(relation)):
        # Where one entity can stand on either side, as with `parent`, the other way round is just another question.
        ranges = edges.range_of(np.array([relation, inverse(relation)]))
        if not np.isin(ranges.row(0), ranges.row(1)).any():
            link = quote(graph.relation_names.readable(graph.relations[relation_of(relation)]))
            place = "first" if is_backward(relation) else "second"
            return f"{link} has {quote(names.readable(name))} only as its {place} argument: swap the two?"
    if names.aliases.literal_text(name) is not None:
        every_relation = np.arange(count_directions(len(graph.relations)))
        holders = edges.follow(np.full(len(every_relation), entity), every_relation).members()
        if len(fitting := holders[edges.follow(holders, relation).counts > 0]):
            literal, holder = (quote(names.readable(graph.entities[one])) for one in (entity, fitting[0]))
            return f"{literal} is a literal: did you mean {holder}?"
    return None
