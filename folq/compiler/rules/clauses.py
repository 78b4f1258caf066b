"""Rules in normal form. Every pass takes a `RuleSet` and gives one."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from attrs import evolve, frozen

from folq.compiler.conjuncts import (
    Aggregation,
    Conjunct,
    Derived,
    Excluded,
    Leaf,
    LogicalLiteral,
    Predicate,
    all_literals,
    map_conjunct,
    variables_of,
)
from folq.compiler.normal_form import claim_name
from folq.compiler.rules.components import components
from folq.language.syntax import Term, Variable


class Computed(Variable):
    """A variable that holds a computed number or date, where any other holds an entity."""

    __slots__ = ()


@frozen
class Clause:
    """One alternative of a rule, or of the query."""

    head: Derived
    body: Conjunct

    @property
    def columns(self) -> list[Variable]:
        return [term for term in self.head.terms if isinstance(term, Variable)]

    def namer(self) -> Namer:
        return Namer(self)


@frozen
class Namer:
    """Gives variables that one clause does not have yet."""

    clause: Clause

    @cached_property
    def taken(self) -> set[str]:
        literals = (self.clause.head, *all_literals(self.clause.body))
        return {variable.name for literal in literals for variable in variables_of(literal)}

    def fresh(self, like: Variable, kind: type[Variable] | None = None) -> Variable:
        return (kind or type(like))(claim_name(like.name.removeprefix("?"), self.taken), like.span)

    def applied(self, clause: Clause, terms: tuple[Term, ...]) -> Conjunct:
        """The body of another clause, with these terms for its head's and new names for its other variables."""
        renaming = dict(zip(clause.head.terms, terms, strict=True))

        def rename(term: Term) -> Term:
            if isinstance(term, Variable) and term not in renaming:
                renaming[term] = self.fresh(term)
            return renaming.get(term, term)

        return map_conjunct(clause.body, rename)


@frozen(eq=False)
class RuleSet:
    query: Predicate
    clauses: Mapping[Predicate, tuple[Clause, ...]]

    @property
    def columns(self) -> list[Variable]:
        """The answer variables. A query that contradicts itself has none."""
        return next((clause.columns for clause in self.clauses[self.query]), [])

    @cached_property
    def callees(self) -> dict[Predicate, list[Predicate]]:
        return {
            predicate: [item.predicate for item in self.literals(predicate) if isinstance(item, Derived)]
            for predicate in self.clauses
        }

    @cached_property
    def component_of(self) -> dict[Predicate, list[Predicate]]:
        """For each predicate that the query needs, callees first: those that it is defined together with."""
        found = components([self.query], self.callees.__getitem__)
        return {predicate: component for component in found for predicate in component}

    def is_recursive(self, predicate: Predicate) -> bool:
        return len(self.component_of[predicate]) > 1 or predicate in self.callees[predicate]

    def literals(self, *predicates: Predicate) -> Iterator[LogicalLiteral]:
        """Of these predicates, or of all that the query needs."""
        for predicate in predicates or self.component_of:
            for clause in self.clauses[predicate]:
                yield from all_literals(clause.body)

    def mapped(self, change: Callable[[Clause], Clause]) -> RuleSet:
        return RuleSet(self.query, {own: tuple(map(change, self.clauses[own])) for own in self.component_of})


def joined(*parts: Conjunct) -> Conjunct:
    variables = tuple(variable for part in parts for variable in part.variables)
    return Conjunct(variables, tuple(literal for part in parts for literal in part.literals))


def only(*literals: LogicalLiteral) -> Conjunct:
    return Conjunct((), literals)


def map_leaves(conjunct: Conjunct, change: Callable[[Leaf], Conjunct]) -> Conjunct:
    """With each atom and comparison, at any depth, replaced by a conjunction."""
    parts = [Conjunct(conjunct.variables, ())]
    for literal in conjunct.literals:
        if isinstance(literal, Excluded):
            parts.append(only(Excluded(map_leaves(literal.body, change), literal.span)))
        elif isinstance(literal, Aggregation):
            alternatives = tuple(map_leaves(inner, change) for inner in literal.alternatives)
            parts.append(only(evolve(literal, alternatives=alternatives)))
        else:
            parts.append(change(literal))
    return joined(*parts)
