"""Finding the variables that hold computed values.

A variable ranges over entities if a positive atom has it. Otherwise an aggregate, an equation or a rule's computed
column may give it a value. After this pass such a variable is a `Computed`, stands only in comparisons and computed
columns, and meets entities only through an equation between their values.
"""

from collections.abc import Collection, Iterator, Sequence

from attrs import evolve, frozen

from folq.compiler.conjuncts import (
    Aggregation,
    Conjunct,
    Derived,
    Excluded,
    LogicalLiteral,
    Predicate,
    leaf_terms,
    map_conjunct,
    map_terms,
)
from folq.compiler.rules.clauses import Clause, Computed, Namer, RuleSet, joined, only
from folq.language.syntax import Atom, Call, Compare, Equal, Expression, Term, Variable, operands

type _Column = tuple[Predicate, int]


def mark_computed(rules: RuleSet) -> RuleSet:
    """A column that any alternative computes is computed in all of them."""
    if not any(isinstance(literal, Compare) for literal in rules.literals()):
        return rules
    columns: set[_Column] = set()
    analysis = _Analysis(columns)
    size = -1
    while size < len(columns):
        size = len(columns)
        for clause in (clause for predicate in rules.component_of for clause in rules.clauses[predicate]):
            found = analysis.computed(clause.body, frozenset(), analysis.in_computed_columns(clause.head))
            columns.update((clause.head.predicate, n) for n, term in enumerate(clause.head.terms) if term in found)
        if len(rules.component_of) == 1 == len(rules.clauses[rules.query]):  # Nothing else can add to it.
            break
    return rules.mapped(analysis.clause)


def expression_variables(expression: Expression) -> set[Variable]:
    return {operand for operand in operands(expression) if isinstance(operand, Variable)}


def equations(literal: LogicalLiteral) -> Iterator[tuple[Variable, Expression]]:
    """Each variable that stands alone on one side of =, with the other side."""
    sides: tuple[Expression, Expression]
    if isinstance(literal, Equal):
        sides = literal.head, literal.tail
    elif isinstance(literal, Compare) and literal.operator == "=":
        sides = literal.left, literal.right
    else:
        return
    for one, other in (sides, sides[::-1]):
        if isinstance(one, Variable):
            yield one, other


def _marked(term: Term, computed: Collection[Term]) -> Term:
    return Computed(term.name, term.span) if term in computed else term


@frozen
class _Analysis:
    columns: set[_Column]

    def in_computed_columns(self, atom: Derived) -> list[Term]:
        return [term for position, term in enumerate(atom.terms) if (atom.predicate, position) in self.columns]

    def computed(self, conjunct: Conjunct, outer: frozenset[Variable], likely: Collection[Term]) -> set[Term]:
        """Those of the scope's own variables. A `likely` one takes a value even from a plain `=`."""
        entities: set[Term] = set(outer)
        given: set[Term] = set()
        for literal in conjunct.literals:
            if isinstance(literal, Atom | Call):
                entities.update(leaf_terms(literal))
            elif isinstance(literal, Derived):
                for position, term in enumerate(literal.terms):
                    (given if (literal.predicate, position) in self.columns else entities).add(term)
        given = {term for term in given - entities if isinstance(term, Variable)}
        # Each way to compute a variable: the variable, and those that it is computed from.
        ways = [(item.result, set(item.outer)) for item in conjunct.literals if isinstance(item, Aggregation)]
        results = {result for result, _ in ways}
        computed = given | results
        size = -1
        while size < len(computed):
            size = len(computed)
            for literal in conjunct.literals:
                for variable, other in equations(literal):
                    has_value = isinstance(literal, Compare) or isinstance(other, Computed) or other in computed
                    if (has_value or variable in likely) and variable not in entities | given | results:
                        computed.add(variable)
                        ways.append((variable, expression_variables(other)))
        return computed - _circular(ways, results)

    def clause(self, clause: Clause) -> Clause:
        shown = self.in_computed_columns(clause.head)
        head = evolve(clause.head, terms=tuple(_marked(term, shown) for term in clause.head.terms))
        return Clause(head, self.scope(clause.body, frozenset(), shown, clause.namer()))

    def scope(self, conjunct: Conjunct, outer: frozenset[Variable], shown: Collection[Term], namer: Namer) -> Conjunct:
        """`shown` are variables of the scope that must end up computed."""
        computed = self.computed(conjunct, outer, shown)
        renaming = {term: _marked(term, computed) for term in computed}
        conversions = []
        for variable in shown:
            if isinstance(variable, Variable) and variable not in computed:
                renaming[variable] = entity = namer.fresh(variable)
                conversions.append(Conjunct((entity,), (Compare("=", _marked(variable, shown), entity),)))
        if renaming:
            conjunct = map_conjunct(conjunct, lambda term: renaming.get(term, term))
        parts = [self.literal(literal, namer) for literal in conjunct.literals]
        return joined(Conjunct(conjunct.variables, ()), *parts, *conversions)

    def literal(self, literal: LogicalLiteral, namer: Namer) -> Conjunct:
        match literal:
            case Equal(head, tail) if isinstance(head, Computed) or isinstance(tail, Computed):
                return only(Compare("=", head, tail, literal.span))
            case Equal() | Compare():
                return only(literal)
            case Excluded(body):
                return only(Excluded(self.scope(body, body.free, (), namer), literal.span))
            case Aggregation(_, _, binders, alternatives):
                found = set().union(*(self.computed(inner, literal.outer, ()) for inner in alternatives))
                shown = [binder for binder in binders if binder in found]
                inner = tuple(self.scope(one, literal.outer, shown, namer) for one in alternatives)
                variables = tuple(Computed(own.name, own.span) if own in shown else own for own in binders)
                return only(evolve(literal, variables=variables, alternatives=inner))
            case Atom() | Call() | Derived():
                return self.atom(literal, namer)

    def atom(self, atom: Atom | Call | Derived, namer: Namer) -> Conjunct:
        """A term of the wrong kind for its column gives way to a variable of equal value."""
        terms: list[Term] = []
        equalities = []
        for position, term in enumerate(leaf_terms(atom)):
            is_computed = isinstance(atom, Derived) and (atom.predicate, position) in self.columns
            if is_computed == isinstance(term, Computed):
                terms.append(term)
            else:
                terms.append(fresh := namer.fresh(Variable("Value"), Computed if is_computed else Variable))
                equalities.append(Conjunct((fresh,), (Compare("=", fresh, term, atom.span),)))
        if not equalities:
            return only(atom)
        in_order = iter(terms)
        return joined(only(map_terms(atom, lambda _: next(in_order))), *equalities)


def _circular(ways: Sequence[tuple[Variable, set[Variable]]], results: Collection[Variable]) -> set[Variable]:
    """The variables that must range over entities after all, because each could only be computed from itself."""
    waiting, circular = dict.fromkeys(variable for variable, _ in ways), set()
    while waiting:
        ready = {variable for variable, inputs in ways if variable in waiting and inputs.isdisjoint(waiting)}
        if not ready:
            ready = {next(variable for variable in waiting if variable not in results)}
            circular |= ready
        waiting = {variable: None for variable in waiting if variable not in ready}
    return circular
