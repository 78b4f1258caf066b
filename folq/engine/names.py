"""Filling a program's slots: parameters to names, and names to a graph's ids."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
from attrs import evolve

from folq.backends.model import Model
from folq.compiler.lowering import Slot
from folq.compiler.program import Program, compile_formula
from folq.compiler.text import AnyProgram
from folq.errors import UnknownName
from folq.graph.arguments import meanings
from folq.graph.directions import directed, inverse
from folq.graph.graph import Graph
from folq.graph.values import cell_text, value_name
from folq.io.tables.records import as_name
from folq.language.printing import quote
from folq.language.syntax import (
    Atom,
    Constant,
    Equal,
    Formula,
    Name,
    Or,
    Term,
    Variable,
    map_links,
    subformulas,
)

type Params = Mapping[str, object]
_CANDIDATES_SHOWN = 20


class Resolved(NamedTuple):
    program: Program
    """The query's own, unless a constant means different things in different places, or other than one thing."""
    ids: list[int]
    """The graph's id for each slot, directed for a relation."""
    notes: Sequence[str] = ()


def resolve(program: Program, graph: Graph, params: Params, model: Model | None) -> Resolved:
    """A model that is not inductive must know each name too."""
    names: dict[Slot, str] = {}
    for slot in program.slots:
        text = spelling(slot, params)
        found = (graph.relation_names if slot.is_relation else graph.entity_names).matches(text)
        if slot.is_relation or not _depends_on_argument(text, found, graph):
            names[slot] = only_match(found, slot, text, graph)
    notes: list[str] = []
    if len(names) < len(program.slots):
        program, names, notes = _ByArgument(program, graph, params, names).resolve()
    return Resolved(program, [_id(slot, names[slot], graph, model) for slot in program.slots], notes)


def _depends_on_argument(text: str, found: Sequence[str], graph: Graph) -> bool:
    return len(found) > 1 or (graph.entity_names.has_values and value_name(text) is not None)


def only_match(found: Sequence[str], slot: Slot, text: str, graph: Graph) -> str:
    if len(found) == 1:
        return found[0]
    names, kind = (graph.relation_names, "relation") if slot.is_relation else (graph.entity_names, "entity")
    if not found:
        raise UnknownName(f"the graph has no {kind} {text!r:.200}", slot.name.span, _advice(slot, text, graph))
    listed = [quote(names.readable(candidate)) for candidate in found[:_CANDIDATES_SHOWN]]
    hint = f"Write one of: {', '.join([*listed, '...'] if len(found) > len(listed) else listed)}"
    raise UnknownName(f"the {kind} {text!r:.200} is ambiguous: {len(found):,} match", slot.name.span, hint)


def _id(slot: Slot, name: str, graph: Graph, model: Model | None) -> int:
    names, kind = (graph.relation_names, "relation") if slot.is_relation else (graph.entity_names, "entity")
    number = names.ids[name]
    if model is not None and not model.backend.is_inductive:
        model_ids = model.relation_ids(graph) if slot.is_relation else model.entity_ids(graph)
        if model_ids[number] < 0:
            hint = "It was not among the training facts. Train again, or ask without the model."
            raise UnknownName(f"the model has never seen the {kind} {names.readable(name)!r}", slot.name.span, hint)
    return directed(number) if slot.is_relation else number


class _ByArgument:
    """Resolves the constants that `settled` lacks, each by the argument that it stands in."""

    def __init__(self, program: Program, graph: Graph, params: Params, settled: Mapping[Slot, str]) -> None:
        self.program, self.graph, self.params, self.settled = program, graph, params, settled
        self.links = [part for part in subformulas(program.formula) if isinstance(part, Atom | Equal)]
        self.arguments: dict[Term, int] = {}
        """The first argument that each variable fills. What is compared with the variable stands there too."""
        for atom in (link for link in self.links if isinstance(link, Atom)):
            for term, argument in self._ends(atom):
                if isinstance(term, Variable) and argument is not None:
                    self.arguments.setdefault(term, argument)

    def resolve(self) -> tuple[Program, dict[Slot, str], list[str]]:
        """The program, the full name in each of its slots, and notes."""
        meant: dict[Slot, set[tuple[str, ...]]] = defaultdict(set)
        for term, argument in (end for link in self.links for end in self._ends(link)):
            if not isinstance(term, Variable):
                meant[Slot(term, False)].add(self._meanings(term, argument))
        names = {slot: found[0] for slot, (found, *others) in meant.items() if len(found) == 1 and not others}
        if len(names) == len(meant):
            return self.program, {**self.settled, **names}, []
        formula = map_links(self.program.formula, self._in_full_names)
        program = compile_formula(formula, self.program.answers, self.program.union)
        names = {slot: self.settled[slot] if slot.is_relation else slot.name.name for slot in program.slots}
        absent = [spelling(slot, self.params) for slot, found in meant.items() if () in found]
        return program, names, [f"no fact has the value {text}" for text in absent]

    def _ends(self, link: Atom | Equal) -> list[tuple[Term, int | None]]:
        if isinstance(link, Equal):
            return [(link.head, self.arguments.get(link.tail)), (link.tail, self.arguments.get(link.head))]
        forward = directed(self.graph.relation_names.ids[self.settled[Slot(link.relation, True)]])
        return [(link.head, forward), (link.tail, inverse(forward))]

    def _meanings(self, term: Name, argument: int | None) -> tuple[str, ...]:
        if (slot := Slot(term, False)) in self.settled:
            return (self.settled[slot],)
        text = spelling(slot, self.params)
        found, are_one_value = meanings(self.graph, text, argument)
        return tuple(found) if are_one_value else (only_match(found, slot, text, self.graph),)

    def _in_full_names(self, link: Atom | Equal) -> Formula:
        """One alternative for each spelling of a value, so none for a value that the graph lacks."""
        heads, tails = (self._terms(term, argument) for term, argument in self._ends(link))
        links = tuple(evolve(link, head=head, tail=tail) for head in heads for tail in tails)
        return links[0] if len(links) == 1 else Or(links)

    def _terms(self, term: Term, argument: int | None) -> Sequence[Term]:
        if isinstance(term, Variable):
            return [term]
        return [Constant(name, term.span, quoted=True) for name in self._meanings(term, argument)]


def check_all_used(programs: Sequence[AnyProgram], params: Params) -> None:
    """A value that nothing reads is a slip, such as `genre` written for `$genre`."""
    if not isinstance(params, Mapping):
        raise UnknownName(f"params must be a mapping, not {type(params).__name__}", hint='As in {"genre": "jazz"}.')
    if not params or not programs:
        return
    used = {name for program in programs for name in program.parameters}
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
    given = params[written.name]
    if not (name := cell_text(given) if isinstance(given, float | np.floating | date) else as_name(given)):
        raise UnknownName(f"${written.name} must be one name, number or date, not {given!r:.200}", written.span)
    return name


def _advice(slot: Slot, name: str, graph: Graph) -> str:
    if graph.entity_types.names.matches(name) and not graph.entity_names.matches(name):
        return f"It is a type, and takes one argument: {quote(name)}(?X)."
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
