"""A program with rules as SPARQL 1.1. Rules are put in place, and recursion becomes a property path."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import cached_property
from typing import override

import numpy as np

from folq.compiler.conjuncts import Aggregation, Conjunct, Derived, Excluded, LogicalLiteral, leaf_terms, variables_of
from folq.compiler.lowering import Slot
from folq.compiler.rules.clauses import Computed, RuleSet
from folq.compiler.rules.computed import equations, expression_variables
from folq.compiler.rules.inlining import inline_all
from folq.compiler.rules.linking import show_predicate
from folq.compiler.rules.planner import rejects_empty
from folq.compiler.rules.property_paths import property_path
from folq.compiler.sparql import Writer, block, check_nameable, whole_query
from folq.errors import Span, UnsupportedQuery
from folq.graph.directions import directed
from folq.graph.graph import Graph
from folq.graph.terms import PLAIN_NAMES, RDF_TYPE, as_term, is_rdf_class, type_predicate
from folq.graph.values import XSD, Value, as_utc, value_of
from folq.language.syntax import (
    Arithmetic,
    Atom,
    Call,
    Compare,
    Constant,
    Expression,
    Name,
    Parameter,
    Term,
    Variable,
    operands,
)

_NUMBER = "^-?(0|[1-9][0-9]*)([.][0-9]+)?([eE][+-]?[0-9]+)?$"
_DAY = "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"
_NO_VALUE = "1 / 0"


def to_sparql(rules: RuleSet, answers: Sequence[Variable], names: Mapping[Name, str], graph: Graph | None) -> str:
    """`names` has the text of each parameter. With a graph, the rules must be in its full names."""
    rules = inline_all(rules)
    writer = _RuleWriter(rules, names, graph)
    columns = list(map(writer.term, rules.columns or answers))
    return whole_query(
        columns, [writer.group(clause.body, tuple(clause.columns)) for clause in rules.clauses[rules.query]]
    )


class _RuleWriter(Writer):
    def __init__(self, rules: RuleSet, names: Mapping[Name, str], graph: Graph | None) -> None:
        super().__init__({})
        self._rules, self._names, self._graph = rules, names, graph
        self._dated: set[Term] = set()
        """The variables that may hold a date."""
        self._has_literals = graph is not None and graph.entity_names.aliases.has_literals

    def _text(self, name: Name) -> str:
        return self._names.get(name, name.name)

    @override
    def constant(self, slot: Slot) -> str:
        check_nameable(slot, self._text(slot.name), self._has_literals)
        return as_term(self._text(slot.name), self._has_literals, slot.is_relation)

    @override
    def group(self, conjunct: Conjunct, answers: tuple[Variable, ...] = ()) -> str:
        atoms = [literal for literal in conjunct.literals if isinstance(literal, Atom | Call | Derived)]
        aggregations = [literal for literal in conjunct.literals if isinstance(literal, Aggregation)]
        lines = list(map(self._pattern, atoms))
        matched = {term for atom in atoms for term in leaf_terms(atom)}
        lines += [self._groups(own) for own in aggregations if rejects_empty(own, conjunct.literals)]
        matched.update(*(own.outer for own in aggregations if rejects_empty(own, conjunct.literals)))
        own_variables = (*answers, *conjunct.variables)
        lines += [self.any_entity(own) for own in own_variables if own not in matched and not isinstance(own, Computed)]
        for aggregation in aggregations:
            if not rejects_empty(aggregation, conjunct.literals):
                found = Variable(f"found {aggregation.result.name}")
                lines.append(f"OPTIONAL {self._groups(aggregation, found)}")
                lines.append(f"BIND(COALESCE({self.term(found)}, 0) AS {self.term(aggregation.result)})")
        unbound = {own for own in own_variables if isinstance(own, Computed)} - {own.result for own in aggregations}
        return block([*lines, *self._comparisons(conjunct.literals, set(unbound)), *self.filters(conjunct)])

    def _pattern(self, atom: Atom | Call | Derived) -> str:
        if isinstance(atom, Call):
            entity, name = self.term(atom.terms[0]), self._text(atom.relation)
            if is_rdf_class(name, [RDF_TYPE] if self._graph is None else self._graph.relation_names.ids):
                return f"{entity} a <{name}> ."
            return f"{entity} {type_predicate(name)} {entity} ."
        self._note_dates(atom)
        path = (
            self._iri(atom.relation)
            if isinstance(atom, Atom)
            else property_path(atom.predicate, self._rules, self._iri)
        )
        if path is None:
            assert isinstance(atom, Derived)
            hint = "It has only property paths: rules of two arguments that repeat chains of relations."
            raise UnsupportedQuery(
                f"SPARQL 1.1 cannot express the recursion of {show_predicate(atom.predicate)}", atom.span, hint
            )
        head, tail = map(self.term, leaf_terms(atom))
        return f"{head} {path} {tail} ."

    def _iri(self, relation: Name) -> str:
        return self.constant(Slot(relation, True))

    def _note_dates(self, atom: Atom | Derived) -> None:
        if self._graph is not None and isinstance(atom, Atom):
            forward = directed(self._graph.relation_names.ids[atom.relation.name])
            if not np.isnan(self._graph.entity_names.days[self._graph.edges().ranges.row(forward)]).all():
                self._dated.add(atom.tail)

    def _groups(self, aggregation: Aggregation, result: Variable | None = None) -> str:
        """A subquery with a row for each group that has a binding. It cannot see the variables outside it."""
        if any(isinstance(variable, Computed) for variable in aggregation.outer):
            raise UnsupportedQuery("SPARQL 1.1 cannot pass a computed value into an aggregate", aggregation.span)
        outer, first = sorted(aggregation.outer, key=lambda variable: variable.name), aggregation.variables[0]
        variables = (*outer, *aggregation.variables)
        alternatives = (
            " UNION ".join(self.group(inner, variables) for inner in aggregation.alternatives) or "FILTER(false)"
        )
        lines = [f"{{ SELECT DISTINCT {' '.join(map(self.term, variables))} {block([alternatives])} }}"]
        amount = "*"
        if aggregation.function != "count":
            amount = self.term(Variable(f"value of {first.name}"))
            test = "isNumeric" if aggregation.function in ("sum", "avg") else "BOUND"
            lines += [f"BIND({self._value(first)} AS {amount})", f"FILTER({test}({amount}))"]
            if first in self._dated and aggregation.function == "avg":
                raise _no_date_arithmetic(aggregation.span)
            if first in self._dated and test == "BOUND":
                self._dated.add(aggregation.result)
        keys = "".join(f"{self.term(variable)} " for variable in outer)
        selected = f"{keys}({aggregation.function.upper()}({amount}) AS {self.term(result or aggregation.result)})"
        return f"{{ SELECT {selected} {block(lines)} {f'GROUP BY {keys}' if keys else ''}HAVING(COUNT(*) > 0) }}"

    def _comparisons(self, literals: Sequence[LogicalLiteral], unbound: set[Variable]) -> Iterator[str]:
        waiting = [literal for literal in literals if isinstance(literal, Compare)]
        while unbound:
            literal, variable, source = next(
                (literal, variable, source)
                for literal in waiting
                for variable, source in equations(literal)
                if variable in unbound and unbound.isdisjoint(expression_variables(source))
            )
            yield f"BIND({self._expression(source, literal.span)} AS {self.term(variable)})"
            yield f"FILTER(BOUND({self.term(variable)}))"
            if self._may_be_date(source):
                self._dated.add(variable)
            unbound.remove(variable)
            waiting.remove(literal)
        for literal in waiting:
            yield f"FILTER({self._comparison(literal)})"

    @override
    def exclusion(self, literal: Excluded) -> str:
        if (
            len(literal.body.literals) == 1
            and isinstance(inner := literal.body.literals[0], Compare)
            and not literal.body.variables
        ):
            return f"FILTER(!COALESCE({self._comparison(inner)}, false))"
        return super().exclusion(literal)

    def _comparison(self, literal: Compare) -> str:
        # Beside a constant, what is no value fails by itself.
        is_checked = len(variables_of(literal)) <= 1 and literal.left != literal.right
        left, right = (self._expression(side, literal.span, is_checked) for side in (literal.left, literal.right))
        return (
            f"{left} < {right} || {left} > {right}"
            if literal.operator == "!="
            else f"{left} {literal.operator} {right}"
        )

    def _expression(self, expression: Expression, span: Span | None, is_checked: bool = False) -> str:
        if isinstance(expression, Arithmetic):
            if any(map(self._may_be_date, operands(expression))):
                raise _no_date_arithmetic(span)
            left, right = (self._expression(side, span, True) for side in (expression.left, expression.right))
            result = f"({left} {expression.operator} {right})"
            return f"IF({right} = 0, {_NO_VALUE}, {result})" if expression.operator == "/" else result
        if isinstance(expression, Variable):
            return self._value(expression, is_checked)
        value = self._constant_value(expression)
        if not isinstance(value, date):
            is_decimal = isinstance(value, float) and "e" not in repr(value)  # Which SPARQL would not round as a float.
            return f"({_NO_VALUE})" if value is None else f"{value!r}e0" if is_decimal else repr(value)
        if type(value) is date and not self._has_moments:
            return f'"{value.isoformat()}"^^<{XSD}date>'
        return f'"{as_utc(value).replace(tzinfo=None).isoformat()}"^^<{XSD}dateTime>'

    def _constant_value(self, expression: Expression) -> Value | None:
        assert isinstance(expression, Constant | Parameter)
        return value_of(self._text(expression))

    def _may_be_date(self, expression: Expression) -> bool:
        if isinstance(expression, Variable | Arithmetic):
            return expression in self._dated
        return isinstance(self._constant_value(expression), date)

    @cached_property
    def _has_moments(self) -> bool:
        """Whether some date is an xsd:dateTime. SPARQL cannot compare that with a day, so days must become such too."""
        if self._graph is None:
            return False
        names = self._graph.entity_names
        return any("T" in name for name in names.spell((~np.isnan(names.days)).nonzero()[0]))

    def _value(self, variable: Variable, is_checked: bool = False) -> str:
        """What an entity is worth. With `is_checked`, a term that is no value may be left as it is."""
        term = self.term(variable)
        if isinstance(variable, Computed):
            return term
        # Pairs of a test and the value that it gives, the first that applies.
        cases = []
        is_day, is_moment = (f"DATATYPE({term}) = <{XSD}{kind}>" for kind in ("date", "dateTime"))
        if self._has_spelt_values:
            text = f'STRAFTER(STR({term}), "{PLAIN_NAMES}")'
            number = f'REGEX({text}, "{_NUMBER}")', f"<{XSD}double>({text})"
            cases.append((f"isIRI({term})", _first([(f'REGEX({text}, "{_DAY}")', self._day(text)), number], _NO_VALUE)))
        if self._has_years:
            cases.append((f"DATATYPE({term}) = <{XSD}gYear>", f"<{XSD}integer>(STR({term}))"))
        if self._has_moments:
            cases += [(is_day, self._day(f"STR({term})")), (is_moment, f"<{XSD}dateTime>(SUBSTR(STR({term}), 1, 19))")]
        if is_checked:
            return _first(cases, term)
        return _first([*cases, (f"isNumeric({term}) || {is_day} || {is_moment}", term)], _NO_VALUE)

    def _day(self, text: str) -> str:
        if self._has_moments:
            return f'<{XSD}dateTime>(CONCAT(SUBSTR({text}, 1, 10), "T00:00:00"))'
        return f"STRDT({text}, <{XSD}date>)"

    @cached_property
    def _has_years(self) -> bool:
        return self._graph is None or any(name.endswith("gYear>") for name in self._graph.entities)

    @cached_property
    def _has_spelt_values(self) -> bool:
        """Whether a name that is written as an IRI may count as a number or a date."""
        if self._graph is None:
            return True
        names = self._graph.entity_names
        valued = (~(np.isnan(names.numbers) & np.isnan(names.days)) & ~names.is_value).nonzero()[0]
        return any(not name.startswith('"') for name in names.spell(valued))


def _first(cases: Sequence[tuple[str, str]], otherwise: str) -> str:
    for test, value in reversed(cases):
        otherwise = f"IF({test}, {value}, {otherwise})"
    return otherwise


def _no_date_arithmetic(span: Span | None) -> UnsupportedQuery:
    return UnsupportedQuery("SPARQL 1.1 has no arithmetic on dates", span, "It can only compare them.")
