"""Filling a program's slots: parameters to names, and names to a graph's ids."""

from collections.abc import Mapping, Sequence

from folq.backends.model import Model
from folq.compiler.lowering import Slot
from folq.compiler.program import Program
from folq.errors import UnknownName
from folq.graph.directions import directed
from folq.graph.graph import Graph
from folq.io.tables.records import as_name
from folq.language.printing import quote
from folq.language.syntax import Constant, Parameter

type Params = Mapping[str, object]
_CANDIDATES_SHOWN = 20


def resolve(program: Program, graph: Graph, params: Params, model: Model | None) -> list[int]:
    """The graph's id for each slot, directed for a relation. A model that is not inductive must know each name too."""
    ids = []
    for slot in program.slots:
        name = spelling(slot, params)
        names, kind = (graph.relation_names, "relation") if slot.is_relation else (graph.entity_names, "entity")
        if not (found := names.matches(name)):
            raise UnknownName(f"the graph has no {kind} {name!r:.200}", slot.name.span, _advice(slot, name, graph))
        if len(found) > 1:
            listed = ", ".join(quote(names.readable(candidate)) for candidate in found[:_CANDIDATES_SHOWN])
            hint = f"Write one of: {listed}{', ...' * (len(found) > _CANDIDATES_SHOWN)}"
            raise UnknownName(f"the {kind} {name!r:.200} is ambiguous: {len(found):,} match", slot.name.span, hint)
        number = names.ids[found[0]]
        if model is not None and not model.backend.is_inductive:
            model_ids = model.relation_ids(graph) if slot.is_relation else model.entity_ids(graph)
            if model_ids[number] < 0:
                hint = "It was not among the training facts. Train again, or ask without the model."
                raise UnknownName(f"the model has never seen the {kind} {name!r}", slot.name.span, hint)
        ids.append(directed(number) if slot.is_relation else number)
    return ids


def check_all_used(programs: Sequence[Program], params: Params) -> None:
    """A value that nothing reads is a slip, such as `genre` written for `$genre`."""
    if not isinstance(params, Mapping):
        raise UnknownName(f"params must be a mapping, not {type(params).__name__}", hint='As in {"genre": "jazz"}.')
    if not params or not programs:
        return
    used = {slot.name.name for program in programs for slot in program.slots if isinstance(slot.name, Parameter)}
    for name in params:
        if name not in used:
            hint = f"It has: {', '.join(sorted(used))}." if used else f"Write ${name} where its value belongs."
            raise UnknownName(f"the query has no parameter {name!r}", hint=hint)


def spelling(slot: Slot, params: Params) -> str:
    written = slot.name
    if isinstance(written, Constant):
        return written.name
    if written.name not in params:
        hint = f'Pass params={{"{written.name}": ...}}, or --param {written.name}=... on the command line.'
        raise UnknownName(f"${written.name} has no value", written.span, hint)
    if (name := as_name(params[written.name])) is None:
        raise UnknownName(f"${written.name} must be one name, not {params[written.name]!r:.200}", written.span)
    return name


def _advice(slot: Slot, name: str, graph: Graph) -> str:
    own, other = graph.entity_names, graph.relation_names
    if slot.is_relation:
        own, other = other, own
    advice = []
    if near := own.near(name, 5):
        advice.append(f"Did you mean {', '.join(quote(own.readable(found)[:200]) for found in near)}?")
    elif slot.is_relation:
        advice.append(f"Its relations include {', '.join(quote(own.readable(found)) for found in own.names[:10])}.")
    if other.matches(name):
        advice.append(f"It is {'an entity' if slot.is_relation else 'a relation'}: write relation(head, tail).")
    elif not slot.is_relation and isinstance(slot.name, Constant) and not slot.name.quoted:
        advice.append(f"For an answer variable write ?{name}; for an inner one, begin with `exists {name}:`.")
    return " ".join(advice) or "Search for it with kg.find(...)."
