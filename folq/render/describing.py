"""A graph, an entity or a relation at a glance. Names are spelt as a query would spell them."""

from collections.abc import Sized

import numpy as np

from folq.errors import UnknownName
from folq.graph.directions import is_backward, relation_of
from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.language.printing import quote
from folq.render.tables import Page, Table

_RELATIONS_SHOWN, _LINKS_SHOWN, _FACTS_SHOWN, _NEIGHBOURS_SHOWN = 20, 40, 8, 3
_LONGEST_NAME = 60


def describe_graph(graph: Graph) -> Page:
    lines = [f"{len(graph):,} facts, {len(graph.entities):,} entities, {len(graph.relations):,} relations"]
    lines += graph.notes
    if labels := graph.entity_names.aliases.labels:
        lines.append(f"{len(labels):,} names have labels")
    if len(graph.splits) > 1:
        lines.append("splits: " + ", ".join(f"{split} {len(facts):,}" for split, facts in graph.splits.items()))
    facts = graph.facts()
    _, examples, counts = np.unique(facts[:, 1], return_index=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_RELATIONS_SHOWN]
    rows = [(f"{counts[row]:,}", _atom(graph, facts[examples[row]])) for row in commonest]
    return Page([*lines, "", Table(("facts", "for example"), rows, numbers=[0]), *_more(counts, rows, "relations")])


def describe_name(graph: Graph, text: str) -> Page:
    """Of every entity and relation that `text` stands for."""
    entities, relations = graph.entity_names, graph.relation_names
    pages = [_entity(graph, entities.ids[name]) for name in entities.matches(text)[:_FACTS_SHOWN]]
    pages += [_relation(graph, relations.ids[name]) for name in relations.matches(text)]
    if not pages:
        near = [quote(names.readable(name)) for names in (entities, relations) for name in names.near(text, 4)]
        raise UnknownName(f"the graph has no {text!r:.200}", hint=f"Did you mean {', '.join(near)}?" if near else "")
    return Page([part for page in pages for part in ("", *page)][1:])


def _entity(graph: Graph, entity: int) -> list[str | Table]:
    edges, rows = graph.edges(), []
    groups = edges.groups_of_entity.row(entity)
    for group in groups[np.argsort(is_backward(edges.group_relations[groups]), kind="stable")][:_LINKS_SHOWN]:
        direction, others = edges.group_relations[group], edges.groups.row(group)
        ends = ", ".join([_spelt(graph, entity), "?X"][:: -1 if is_backward(direction) else 1])
        shown = ", ".join(_spelt(graph, other) for other in others[:_NEIGHBOURS_SHOWN])
        shown += ", ..." * (len(others) > _NEIGHBOURS_SHOWN)
        rows.append((f"{_relation_spelt(graph, relation_of(direction))}({ends})", f"{len(others):,}", shown))
    title = f"{graph.entity_names.aliases.shown(graph.entities[entity])}: an entity"
    return [title, Table(("query", "answers", "for example"), rows, numbers=[1]), *_more(groups, rows, "queries")]


def _relation(graph: Graph, relation: int) -> list[str | Table]:
    facts = graph.facts()
    facts = facts[facts[:, 1] == relation]
    heads, tails = (len(np.unique(ends)) for ends in facts[:, ::2].T)
    title = f"{graph.relation_names.aliases.shown(graph.relations[relation])}: a relation"
    examples = facts[:: max(1, len(facts) // _FACTS_SHOWN)][:_FACTS_SHOWN]
    table = Table(["for example"], [[_atom(graph, fact)] for fact in examples])
    return [f"{title} with {len(facts):,} facts, from {heads:,} heads to {tails:,} tails", table]


def _atom(graph: Graph, fact: Ids) -> str:
    return f"{_relation_spelt(graph, fact[1])}({_spelt(graph, fact[0])}, {_spelt(graph, fact[2])})"


def _spelt(graph: Graph, entity: int) -> str:
    text = quote(graph.entity_names.readable(graph.entities[entity]))
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"


def _relation_spelt(graph: Graph, relation: int) -> str:
    return quote(graph.relation_names.readable(graph.relations[relation]))


def _more(all_of_them: Sized, rows: Sized, kind: str) -> list[str]:
    return [f"... and {len(all_of_them) - len(rows):,} more {kind}"] * (len(all_of_them) > len(rows))
