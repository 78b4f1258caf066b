"""Fitting a program with rules to one graph: which names are stored, and what each constant means."""

from collections.abc import Iterator

import numpy as np
from attrs import evolve, frozen

from folq.compiler.conjuncts import Conjunct, Derived, Leaf, Predicate, all_literals, leaf_terms, map_terms
from folq.compiler.lowering import Slot
from folq.compiler.rules.clauses import Clause, Namer, RuleSet, joined, map_leaves, only
from folq.compiler.rules.computed import mark_computed
from folq.compiler.rules.inlining import inline_tests
from folq.compiler.rules.linking import Catalog, wrong_arity
from folq.compiler.rules.planner import Statistics
from folq.compiler.rules.program import RuleProgram
from folq.engine.names import Params, only_match, spelling
from folq.errors import UnknownName
from folq.graph.arguments import meanings
from folq.graph.directions import directed, inverse
from folq.graph.graph import Graph
from folq.graph.sets import Ids, find
from folq.graph.values import value_name
from folq.graph.vocabulary import Vocabulary
from folq.language.printing import quote
from folq.language.syntax import Atom, Call, Compare, Constant, Equal, Name, Term, Variable

_TYPES_SHOWN = 10


@frozen
class GraphCatalog(Catalog):
    graph: Graph
    params: Params

    def full_name(self, name: Name, arity: int) -> str:
        text = spelling(Slot(name, True), self.params)
        found = self._vocabulary(arity).matches(text)
        return found[0] if len(found) == 1 else text

    def is_stored(self, name: Name, arity: int) -> bool:
        return bool(self._vocabulary(arity).matches(spelling(Slot(name, True), self.params)))

    def _vocabulary(self, arity: int) -> Vocabulary:
        if arity > 2:
            return Vocabulary()
        return self.graph.relation_names if arity == 2 else self.graph.entity_types.names


@frozen
class GraphStatistics(Statistics):
    """For atoms in full names."""

    graph: Graph

    def fan_out(self, atom: Atom, source: Term) -> float:
        relation = relation_id(self.graph, atom) if source == atom.head else inverse(relation_id(self.graph, atom))
        if isinstance(source, Variable):
            return float(self.graph.edges().fan_out[relation])
        return len(self.graph.edges().targets(self.graph.entity_names.ids[source.name], relation))

    def size(self, atom: Atom | Call) -> float:
        if isinstance(atom, Call):
            return len(type_members(self.graph, atom.relation.name))
        relation = relation_id(self.graph, atom)
        return float(self.graph.edges().range_of(np.array([relation, inverse(relation)])).counts.sum())


def relation_id(graph: Graph, atom: Atom) -> int:
    """From head to tail, of an atom in full names."""
    return directed(graph.relation_names.ids[atom.relation.name])


def type_members(graph: Graph, name: str) -> Ids:
    return graph.entity_types.members.row(graph.entity_types.names.ids[name])


class Resolution:
    """`rules` has the graph's full name for every constant but those in comparisons, which may be any value."""

    def __init__(self, program: RuleProgram, graph: Graph, params: Params) -> None:
        self._program, self._graph, self._params = program, graph, params
        self.linked = program.linked(GraphCatalog(graph, params))
        self.notes: list[str] = []
        self.arguments: list[tuple[int, int]] = []
        """Each entity that stands in an argument of a stored relation, and that argument."""
        self._marked = mark_computed(inline_tests(self.linked))
        self.rules: RuleSet = self._marked.mapped(self._clause)

    def _clause(self, clause: Clause) -> Clause:
        namer = clause.namer()
        return Clause(clause.head, map_leaves(clause.body, lambda leaf: self._leaf(leaf, clause, namer)))

    def _leaf(self, leaf: Leaf, clause: Clause, namer: Namer) -> Conjunct:
        if isinstance(leaf, Compare):
            return only(map_terms(leaf, self._value))
        if isinstance(leaf, Atom | Call):
            leaf = evolve(leaf, relation=Constant(self._stored_name(leaf), leaf.relation.span))
        terms, equalities = list(leaf_terms(leaf)), []
        for position, term in enumerate(terms):
            if isinstance(term, Variable):
                continue
            if (name := self._entity(term, leaf, position, clause)) is not None:
                terms[position] = Constant(name, term.span)
            else:  # A value with several spellings, or with none in the graph.
                terms[position] = variable = namer.fresh(Variable("Value"))
                equalities.append(Conjunct((variable,), (Compare("=", variable, self._value(term), leaf.span),)))
        if all(isinstance(term, Variable) for term in leaf_terms(leaf)):
            return only(leaf)
        in_order = iter(terms)
        return joined(only(map_terms(leaf, lambda _: next(in_order))), *equalities)

    def _value(self, term: Term) -> Term:
        if isinstance(term, Variable):
            return term
        text = spelling(slot := Slot(term, False), self._params)
        name = value_name(text) or only_match(self._graph.entity_names.matches(text), slot, text, self._graph)
        return Constant(name, term.span)

    def _entity(self, term: Name, leaf: Leaf, position: int, clause: Clause) -> str | None:
        graph, text = self._graph, spelling(slot := Slot(term, False), self._params)
        argument = next(self._stored_arguments(leaf, position, clause, set()), None)
        found, are_one_value = meanings(graph, text, argument)
        if are_one_value and len(found) != 1:
            if not found:
                self.notes.append(f"no fact has the value {text}")
            return None
        if len(found) > 1 and isinstance(leaf, Call):
            has_type = find(type_members(graph, leaf.relation.name), graph.entity_names.lookup(found))[1]
            found = [found[int(has_type.argmax())]] if has_type.sum() == 1 else found
        name = only_match(found, slot, text, graph)
        if argument is not None and not isinstance(leaf, Equal):
            self.arguments.append((graph.entity_names.ids[name], argument))
        return name

    def _stored_arguments(
        self, leaf: Leaf, position: int, clause: Clause, seen: set[tuple[Predicate, int]]
    ) -> Iterator[int]:
        """The arguments of stored relations that this one leads to, through rules and equalities."""
        if isinstance(leaf, Atom):
            forward = directed(self._graph.relation_names.ids[self._stored_name(leaf)])
            yield inverse(forward) if position else forward
        elif isinstance(leaf, Equal):
            yield from self._arguments_of(leaf_terms(leaf)[1 - position], clause, seen)
        elif isinstance(leaf, Derived) and (leaf.predicate, position) not in seen:
            seen.add((leaf.predicate, position))
            for own in self._marked.clauses[leaf.predicate]:
                yield from self._arguments_of(own.head.terms[position], own, seen)
                if leaf.predicate.repeat == "*" and position == 0:  # No stored atom has its start.
                    steps = (item for item in own.body.literals if isinstance(item, Atom))
                    yield from (found for step in steps for found in self._stored_arguments(step, 0, own, seen))

    def _arguments_of(self, term: Term, clause: Clause, seen: set[tuple[Predicate, int]]) -> Iterator[int]:
        for literal in all_literals(clause.body):
            if isinstance(literal, Atom | Derived) and term in (terms := leaf_terms(literal)):
                yield from self._stored_arguments(literal, terms.index(term), clause, seen)

    def _stored_name(self, atom: Atom | Call) -> str:
        graph, text = self._graph, spelling(slot := Slot(atom.relation, True), self._params)
        names = graph.relation_names if isinstance(atom, Atom) else graph.entity_types.names
        found = names.matches(text) if len(leaf_terms(atom)) <= 2 else []
        if len(found) == 1:
            return found[0]
        defined = {own.rule.name.name: len(own.rule.variables) for own in self._program.rules}
        if not found and text in defined:
            raise wrong_arity(atom, defined[text])
        try:
            return only_match(found, slot, text, graph) if isinstance(atom, Atom) else _only_type(atom, text, graph)
        except UnknownName as error:
            if not found and (near := Vocabulary(defined).near(text, 1)):
                error.hint = f"Did you mean the rule {quote(near[0])}? {error.hint}"
            raise


def _only_type(atom: Call, text: str, graph: Graph) -> str:
    types, span = graph.entity_types.names, atom.relation.span
    if len(atom.terms) > 2:
        raise UnknownName(f"no rule defines {text!r:.200}", span)
    if found := types.matches(text):
        hint = f"Write one of: {', '.join(quote(types.readable(name)) for name in found[:_TYPES_SHOWN])}"
        raise UnknownName(f"the type {text!r:.200} is ambiguous: {len(found):,} match", span, hint)
    if graph.relation_names.matches(text):
        hint = f"It is a relation, and takes two arguments: {quote(text)}(?X, _)."
    elif near := types.near(text, 5):
        hint = f"Did you mean {', '.join(quote(types.readable(name)) for name in near)}?"
    elif len(types):
        hint = f"Its types include {', '.join(quote(types.readable(name)) for name in types.names[:_TYPES_SHOWN])}."
    else:
        hint = "It has none: types come from a node table or rdf:type. A relation takes two arguments."
    raise UnknownName(f"the graph has no type {text!r:.200}", span, hint)
