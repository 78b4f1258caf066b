"""A query with rules, types, values or aggregates, in normal form."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from attrs import frozen

from folq.compiler.conjuncts import as_formula
from folq.compiler.normal_form import normalise
from folq.compiler.program import answer_variables
from folq.compiler.rules.clauses import RuleSet
from folq.compiler.rules.computed import mark_computed
from folq.compiler.rules.demand import Trigger, procedure
from folq.compiler.rules.inlining import inline_small, inline_tests
from folq.compiler.rules.linking import Catalog, NormalRule, link
from folq.compiler.rules.operators import Solve, TablePlan, inner_plans, show_derived, show_table_plan
from folq.compiler.rules.planner import Planner, Statistics
from folq.language.printing import show, show_rule
from folq.language.syntax import (
    And,
    Atom,
    Call,
    Constant,
    Equal,
    Formula,
    Name,
    Parameter,
    Rule,
    Variable,
    subformulas,
    terms_of,
)
from folq.limits import bounded_recursion


@frozen
class RuleProgram:
    """A query that is more than first-order, or has rules. Its plans depend on the graph that it is asked of."""

    query: NormalRule
    """As a rule with no name."""
    rules: tuple[NormalRule, ...]
    union: str

    @property
    def answers(self) -> tuple[Variable, ...]:
        return self.query.rule.variables

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(variable.name.removeprefix("?") for variable in self.answers)

    @property
    def parameters(self) -> set[str]:
        names = (name for own in (self.query, *self.rules) for name in _names(own.rule.body))
        return {name.name for name in names if isinstance(name, Parameter)}

    def linked(self, catalog: Catalog) -> RuleSet:
        return link(self.query, self.rules, catalog)

    @cached_property
    def planned(self) -> tuple[list[TablePlan], list[Trigger]]:
        """With no graph to measure: a plan for each alternative of the query, and the triggers of the rules."""
        planner = Planner(inline_small(mark_computed(inline_tests(self.linked(Catalog())))), Statistics())
        plans = query_plans(planner)
        triggers: list[Trigger] = []
        waiting, seen = list(plans), set()
        for plan in waiting:  # The list grows as it is read.
            for operator in plan:
                waiting += inner_plans(operator)
                if isinstance(operator, Solve) and (key := (operator.literal.predicate, operator.given)) not in seen:
                    seen.add(key)
                    triggers += (own := procedure(*key, planner).triggers)
                    waiting += (trigger.plan for trigger in own)
        return plans, triggers

    def explain(self) -> str:
        plans, triggers = self.planned
        normal_rules = [
            f"{show(Call(own.rule.name, own.rule.variables))} := {_normal(own, '    ')};" for own in self.rules
        ]
        stages = {
            "formula": [*(show_rule(own.rule) for own in self.rules), show(self.query.rule.body)],
            "normal form": [*normal_rules, _normal(self.query, "  ")],
            "plan": [*map(_show_trigger, triggers), "\n  or ".join(map(show_table_plan, plans)) or "nothing"],
        }
        return "\n".join(f"{stage}\n  " + "\n  ".join(lines) for stage, lines in stages.items())


def query_plans(planner: Planner) -> list[TablePlan]:
    clauses = planner.rules.clauses[planner.rules.query]
    return [planner.plan(clause.body.literals, frozenset(), clause.columns) for clause in clauses]


def compile_rules(formula: Formula, answers: tuple[Variable, ...], rules: Sequence[Rule], union: str) -> RuleProgram:
    for rule in rules:
        answer_variables(rule.body, "rule")
    program = RuleProgram(_normalised(Rule(Constant(""), answers, formula)), tuple(map(_normalised, rules)), union)
    if rules or any(isinstance(part, Call) and len(part.terms) > 2 for part in subformulas(formula)):
        link(program.query, program.rules, Catalog(), keep_unused=True)  # For its errors.
    return program


@bounded_recursion()
def check_rules(rules: Sequence[Rule]) -> None:
    """Refuse rules that no query could use."""
    compile_rules(And(()), (), rules, "dnf")


def _normalised(rule: Rule) -> NormalRule:
    return NormalRule(rule, normalise(rule.body, (term.name for term in (*rule.variables, *_names(rule.body)))))


def _names(formula: Formula) -> Iterator[Name]:
    for part in subformulas(formula):
        if isinstance(part, Constant | Parameter):
            yield part
        if isinstance(part, Atom | Call):
            yield part.relation
        if isinstance(part, Atom | Call | Equal):
            yield from (term for term in terms_of(part) if not isinstance(term, Variable))


def _normal(own: NormalRule, margin: str) -> str:
    return f"\n{margin}or ".join(show(as_formula(conjunct)) for conjunct in own.conjuncts) or "false"


def _show_trigger(trigger: Trigger) -> str:
    steps = [f"new {show_derived(trigger.source)}", show_table_plan(trigger.plan), f"add {show_derived(trigger.head)}"]
    return "; ".join(filter(None, steps))
