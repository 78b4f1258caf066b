"""Plans over tables. Each operator takes a table with a column for each variable bound so far, and gives another.

A table never has a row twice.
"""

from typing import assert_never

from attrs import frozen

from folq.compiler.conjuncts import Aggregation, Derived, Excluded, Predicate, literal_formula
from folq.compiler.rules.linking import show_predicate
from folq.language.printing import show, show_expression, show_term
from folq.language.syntax import Atom, Call, Compare, Equal, Expression, Variable

GROUP = Variable("(group)")  # No query can spell this name.
"""In an inner plan, the column that says which row of the outer table a row is about."""


@frozen
class Join:
    """Match the stored facts of a relation. An end that is `unused` need only exist."""

    literal: Atom
    unused: frozenset[Variable]


@frozen
class OfType:
    """Match the members of a type."""

    literal: Call


@frozen
class Solve:
    """Match what rules derive, from the values of the arguments at the positions `given`."""

    literal: Derived
    given: tuple[int, ...]


@frozen
class Recall:
    """Match the rows that a recursion has found so far."""

    literal: Derived


@frozen
class Range:
    """Put every entity for a variable that nothing else binds."""

    variable: Variable


@frozen
class Bind:
    """Give a variable what `literal` says that it equals."""

    literal: Equal | Compare
    variable: Variable
    source: Expression


@frozen
class Filter:
    literal: Equal | Compare


@frozen
class AntiJoin:
    """Keep the rows for whose `keys` the plan finds nothing."""

    literal: Excluded
    keys: tuple[Variable, ...]
    plan: TablePlan


@frozen
class GroupBy:
    """Aggregate what the plans find for each row's `keys`. They also find the outer variables that are `found`."""

    literal: Aggregation
    keys: tuple[Variable, ...]
    found: tuple[Variable, ...]
    plans: tuple[TablePlan, ...]


@frozen
class Keep:
    """Drop the other columns."""

    variables: tuple[Variable, ...]


type Operator = Join | OfType | Solve | Recall | Range | Bind | Filter | AntiJoin | GroupBy | Keep
"""Every match on it ends in `assert_never`."""
type TablePlan = tuple[Operator, ...]


def inner_plans(operator: Operator) -> tuple[TablePlan, ...]:
    if isinstance(operator, AntiJoin):
        return (operator.plan,)
    return operator.plans if isinstance(operator, GroupBy) else ()


def show_predicate_table(predicate: Predicate) -> str:
    return show_predicate(predicate) + (f"[{predicate.role}]" if predicate.role else "")


def show_derived(atom: Derived) -> str:
    return f"{show_predicate_table(atom.predicate)}({', '.join(map(show_term, atom.terms))})"


def operator_label(operator: Operator) -> str:
    """The operator and what it holds, without its inner plans."""
    match operator:
        case Join(literal):
            return f"join {show(literal)}"
        case OfType(literal):
            return f"type {show(literal)}"
        case Solve(literal, given):
            sources = ", ".join(show_term(literal.terms[position]) for position in given)
            return f"solve {show_derived(literal)}" + (f" from {sources}" if given else "")
        case Recall(literal):
            return f"recall {show_derived(literal)}"
        case Range(variable):
            return f"range {variable.name}"
        case Bind(_, variable, source):
            return f"bind {variable.name} = {show_expression(source)}"
        case Filter(literal):
            return f"filter {show(literal_formula(literal))}"
        case AntiJoin():
            return "antijoin"
        case GroupBy(literal, keys, found):
            groups = f" by {_names((*keys, *found))}" if keys or found else ""
            return f"group {literal.result.name} = {literal.function} of {_names(literal.variables)}{groups}"
        case Keep(variables):
            return f"keep {_names(variables) or 'no column'}"
        case _:
            assert_never(operator)


def show_table_plan(plan: TablePlan) -> str:
    def shown(operator: Operator) -> str:
        inner = " or ".join(map(show_table_plan, inner_plans(operator)))
        return f"{operator_label(operator)} [{inner}]" if inner else operator_label(operator)

    return "; ".join(map(shown, plan))


def _names(variables: tuple[Variable, ...]) -> str:
    return ", ".join(variable.name for variable in variables if variable != GROUP)
