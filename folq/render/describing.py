"""A graph, an entity, a relation or a type at a glance. Names are spelt as a query would spell them."""

from collections.abc import Sequence, Sized

import numpy as np

from folq.errors import UnknownName
from folq.graph import values
from folq.graph.directions import directed, inverse, is_backward, relation_of
from folq.graph.graph import Graph
from folq.graph.sets import Floats, Ids
from folq.graph.vocabulary import Vocabulary
from folq.language.printing import quote
from folq.render.tables import Page, Table

type _Parts = list[str | Table]
_RELATIONS_SHOWN, _TYPES_SHOWN, _LINKS_SHOWN, _FACTS_SHOWN, _NEIGHBOURS_SHOWN = 20, 20, 40, 8, 3
_LONGEST_NAME = 60


def describe_graph(graph: Graph, every_row: bool = False) -> Page:
    lines = [f"{len(graph):,} facts, {len(graph.entities):,} entities, {len(graph.relations):,} relations"]
    lines += graph.notes
    facts, names = graph.facts(), graph.entity_names
    counts = {
        "entities are values: numbers or dates": int(names.is_value.sum()),
        "entities have no facts": len(graph.unlinked()),
        "names have labels": len(names.aliases.labels),
        "names have descriptions": len(graph.descriptions),
    }
    lines += [f"{count:,} {what}" for what, count in counts.items() if count]
    lines += _confidence_lines(graph.confidences())
    if len(graph.splits) > 1:
        lines.append("splits: " + ", ".join(f"{split} {len(own):,}" for split, own in graph.splits.items()))
    return Page([*lines, *_types(graph, every_row), *_relations(graph, facts, every_row)])


def _types(graph: Graph, every_row: bool) -> _Parts:
    if not (types := graph.entity_types):
        return []
    commonest = np.argsort(-types.members.counts, kind="stable")[: None if every_row else _TYPES_SHOWN]
    rows = [
        (f"{types.members.counts[kind]:,}", _with_id(types.names, kind), _examples(graph, types.members.row(kind)[:1]))
        for kind in commonest
    ]
    return ["", Table(("entities", "type", "for example"), rows, numbers=[0]), *_more(types, rows, "types")]


def _relations(graph: Graph, facts: Ids, every_row: bool) -> _Parts:
    relations, examples, counts = np.unique(facts[:, 1], return_index=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: None if every_row else _RELATIONS_SHOWN]
    columns = {
        "facts": [f"{count:,}" for count in counts[commonest]],
        "for example": [_atom(graph, fact) for fact in facts[examples[commonest]]],
        "by id": [_atom_by_id(graph, fact) for fact in facts[examples[commonest]]],
        "attribute": [_kind_of_value(graph.entities[tail]) for tail in facts[examples[commonest], 2]],
    }
    return ["", filled_table(columns, numbers=[0]), *_more(relations, commonest, "relations")] if len(facts) else []


def describe_name(graph: Graph, text: str, every_row: bool = False) -> Page:
    """Of every entity, relation and type that `text` stands for."""
    entities, relations, types = graph.entity_names, graph.relation_names, graph.entity_types.names
    matches = list(dict.fromkeys([*entities.matches(text), *entities.equal_values(text)]))
    pages = [_entity(graph, entities.ids[name], every_row) for name in matches[: None if every_row else _FACTS_SHOWN]]
    pages += [_relation(graph, relations.ids[name]) for name in relations.matches(text)]
    pages += [_type(graph, types.ids[name]) for name in types.matches(text)]
    if not pages:
        near = [quote(names.readable(name)) for names in (entities, relations, types) for name in names.near(text, 4)]
        raise UnknownName(f"the graph has no {text!r:.200}", hint=f"Did you mean {', '.join(near)}?" if near else "")
    return Page([part for page in pages for part in ("", *page)][1:])


def _entity(graph: Graph, entity: int, every_row: bool) -> _Parts:
    name, edges = graph.entities[entity], graph.edges()
    what = f"a {_kind_of_value(name)}" if values.is_value(name) else "an entity"
    if types := type_names(graph, entity):
        what += f" of the type{'s' if len(types) > 1 else ''} {', '.join(types)}"
    heading = _heading(graph, graph.entity_names, entity, what)
    if not len(groups := edges.groups_of_entity.row(entity)):
        return [*heading, "It has no facts."]
    outward_first = np.argsort(is_backward(edges.group_relations[groups]), kind="stable")
    shown = groups[outward_first][: None if every_row else _LINKS_SHOWN]
    directions = edges.group_relations[shown]
    columns = {
        "query": [_question(graph, entity, direction) for direction in directions],
        "answers": [f"{count:,}" for count in edges.groups.counts[shown]],
        "for example": [_neighbours(graph, group) for group in shown],
        "relation's id": [_id(graph.relation_names, relation) for relation in relation_of(directions)],
    }
    return [*heading, filled_table(columns, numbers=[1]), *_more(groups, shown, "queries")]


def _relation(graph: Graph, relation: int) -> _Parts:
    own = graph.facts()[:, 1] == relation
    facts, confidences = graph.facts()[own], graph.confidences()[own]
    tails, heads = map(graph.edges().ranges.row, (directed(relation), inverse(directed(relation))))
    what = f"a relation with {len(facts):,} facts, from {len(heads):,} heads to {len(tails):,} tails"
    lines = _heading(graph, graph.relation_names, relation, what)
    lines += [*_filler_lines(graph, "heads", heads), *_filler_lines(graph, "tails", tails)]
    examples = np.arange(len(facts))[:: max(1, len(facts) // _FACTS_SHOWN)][:_FACTS_SHOWN]
    columns = {
        "for example": [_atom(graph, fact) for fact in facts[examples]],
        "by id": [_atom_by_id(graph, fact) for fact in facts[examples]],
        "confidence": [f"{confidence:.6g}" if confidence < 1 else "" for confidence in confidences[examples]],
    }
    return [*lines, *_confidence_lines(confidences), filled_table(columns)]


def _type(graph: Graph, kind: int) -> _Parts:
    members = graph.entity_types.members.row(kind)
    heading = _heading(graph, graph.entity_types.names, kind, f"a type with {len(members):,} entities")
    return [*heading, Table(["for example"], [[_with_id(graph.entity_names, one)] for one in members[:_FACTS_SHOWN]])]


def _heading(graph: Graph, names: Vocabulary, number: int, what: str) -> list[str]:
    title = f"{names.aliases.shown(name := names.names[number])}: {what}"
    return [title, graph.descriptions[name]] if name in graph.descriptions else [title]


def _filler_lines(graph: Graph, argument: str, fillers: Ids) -> list[str]:
    """The commonest types in an argument, and the range of its values."""
    types, names = graph.entity_types, graph.entity_names
    kinds, members = types.members.pairs()
    counts = np.bincount(kinds[np.isin(members, fillers)], minlength=len(types))
    commonest = np.argsort(-counts, kind="stable")[:_NEIGHBOURS_SHOWN]
    parts = [f"{counts[kind]:,} of the type {_spelt(types.names, kind)}" for kind in commonest if counts[kind]]
    literals = [name for name in names.spell(fillers) if "^^" in name]
    found = [value for value in map(values.value_of, literals) if value is not None]
    for kind, measure in (("numbers", values.as_number), ("dates", values.as_days)):
        if own := [value for value in found if not np.isnan(measure(value))]:
            parts.append(f"{kind} from {min(own, key=measure)} to {max(own, key=measure)}")
    return [f"{argument}: {', '.join(parts)}"] if parts else []


def _confidence_lines(confidences: Floats) -> list[str]:
    if not len(uncertain := confidences[confidences < 1]):
        return []
    return [f"{len(uncertain):,} facts have a confidence below 1, from {uncertain.min():.6g} to {uncertain.max():.6g}"]


def _question(graph: Graph, entity: int, direction: int) -> str:
    spelt = _spelt(graph.entity_names, entity)
    ends = f"?X, {spelt}" if is_backward(direction) else f"{spelt}, ?X"
    return f"{_relation_spelt(graph, relation_of(direction))}({ends})"


def _neighbours(graph: Graph, group: int) -> str:
    groups = graph.edges().groups
    confidences = graph.edge_confidences()[groups.starts[group] :] if graph.split_confidences else None
    return _examples(graph, groups.row(group), confidences)


def _examples(graph: Graph, entities: Ids, confidences: Floats | None = None) -> str:
    shown = [_with_id(graph.entity_names, entity) for entity in entities[:_NEIGHBOURS_SHOWN]]
    if confidences is not None:
        shown = [f"{text} [confidence {p:.6g}]" if p < 1 else text for text, p in zip(shown, confidences, strict=False)]
    return ", ".join([*shown, "..."] if len(entities) > len(shown) else shown)


def _atom(graph: Graph, fact: Ids) -> str:
    head, tail = (_spelt(graph.entity_names, end) for end in fact[::2])
    return f"{_relation_spelt(graph, fact[1])}({head}, {tail})"


def _atom_by_id(graph: Graph, fact: Ids) -> str:
    """Empty where `_atom` shows no label."""
    parts = list(zip((graph.entity_names, graph.relation_names, graph.entity_names), fact, strict=True))
    if not any(_id(*part) for part in parts):
        return ""
    head, relation, tail = (_id(*part) or _spelt(*part) for part in parts)
    return f"{relation}({head}, {tail})"


def _kind_of_value(name: str) -> str:
    if (value := values.value_of(name) if "^^" in name else None) is None:
        return ""
    return "number" if isinstance(value, int | float) else "date"


def type_names(graph: Graph, entity: int) -> list[str]:
    return [graph.entity_types.names.readable(name) for name in graph.entity_types.of(entity)]


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"


def _spelt(names: Vocabulary, number: int) -> str:
    return shortened(quote(names.readable(names.names[number])))


def _relation_spelt(graph: Graph, relation: int) -> str:
    return quote(graph.relation_names.readable(graph.relations[relation]))


def _id(names: Vocabulary, number: int) -> str:
    """The name, if `_spelt` gives its label instead."""
    name = names.names[number]
    is_hidden = name in names.aliases.labels and names.readable(name) == names.aliases.label(name) != name
    return shortened(quote(names.aliases.prefixed(name))) if is_hidden else ""


def _with_id(names: Vocabulary, number: int) -> str:
    """As a query would spell it, and beside that whichever of its name and label is not."""
    name, spelt = names.names[number], _spelt(names, number)
    other = _id(names, number) or shortened(quote(names.aliases.label(name)))
    return f"{spelt} ({other})" if name in names.aliases.labels and other != spelt else spelt


def filled_table(columns: dict[str, list[str]], numbers: Sequence[int] = ()) -> Table:
    """Without the columns that are empty."""
    filled = {title: cells for title, cells in columns.items() if any(cells)}
    return Table(list(filled), list(zip(*filled.values(), strict=True)), numbers)


def _more(all_of_them: Sized, shown: Sized, kind: str) -> list[str]:
    hidden = len(all_of_them) - len(shown)
    return [f"... and {hidden:,} more {kind}; --all or all=True lists them"] if hidden else []
