"""What a reader should know beside a query's rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from folq.backends.model import Model
from folq.compiler.lowering import Slot
from folq.compiler.program import Program
from folq.graph.graph import Graph
from folq.language.printing import printable, quote
from folq.language.syntax import Atom, Variable, subformulas


def unseen_names(program: Program, ids: Sequence[int], graph: Graph, model: Model) -> Iterator[str]:
    if program.plans and len(unseen := model.unseen_entities(graph)):
        remedy = "judges them by their stored facts" if model.searches else "cannot predict them"
        example = f"such as {graph.entities[unseen[0]]!r:.60}"
        yield f"the model has never seen {len(unseen):,} of the graph's entities, {example}, and {remedy}"
    for slot, number in zip(program.slots, ids, strict=True):
        if slot.is_relation and model.relation_ids(graph)[number // 2] < 0:
            name = graph.relations[number // 2]
            yield f"the model has never seen the relation {name!r}, so only its stored facts count"


def likely_slips(program: Program, ids: Sequence[int], graph: Graph) -> Iterator[str]:
    """Why a query with no stored answer may not be the one that was meant."""
    for atom in (part for part in subformulas(program.formula) if isinstance(part, Atom)):
        for backward, term in enumerate((atom.head, atom.tail)):
            if not isinstance(term, Variable):
                relation = ids[program.slots[Slot(atom.relation, True)]] + backward
                if slip := _slip(graph, ids[program.slots[Slot(term, False)]], relation):
                    yield printable(slip)


def _slip(graph: Graph, entity: int, relation: int) -> str | None:
    edges, names = graph.edges(), graph.entity_names
    groups = edges.groups_of_entity.row(entity)
    if relation in (own := edges.group_relations[groups]):
        return None
    spelt, link = quote(names.readable(graph.entities[entity])), graph.relations[relation // 2]
    # Where one entity can stand on either side, as with `parent`, the other way round is just another question.
    if relation ^ 1 in own and not np.isin(edges.ranges.row(relation), edges.ranges.row(relation ^ 1)).any():
        place = "first" if relation & 1 else "second"
        return f"{quote(graph.relation_names.readable(link))} has {spelt} only as its {place} argument: swap the two?"
    if names.aliases.literal_text(graph.entities[entity]) is not None:
        holders = edges.groups.take(groups).members()
        if len(fitting := holders[edges.group(holders, relation)[1]]):
            return f"{spelt} is a literal: did you mean {quote(names.readable(graph.entities[fitting[0]]))}?"
    return None
