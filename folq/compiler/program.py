"""The compiler of first-order queries: a formula to a program of plans with numbered slots."""

from functools import cached_property

from attrs import frozen

from folq.compiler.conjuncts import Conjunct, as_formula, optimistic
from folq.compiler.lowering import Slot, lower
from folq.compiler.normal_form import normalise
from folq.compiler.plan import Plan, show_plan
from folq.errors import QuerySyntaxError, check_choice
from folq.language.parser import parse
from folq.language.printing import show
from folq.language.syntax import (
    And,
    Atom,
    Call,
    Compare,
    Equal,
    Exists,
    Forall,
    Formula,
    Implies,
    Not,
    Or,
    Parameter,
    Variable,
    free_variables,
    subformulas,
)
from folq.limits import bounded_recursion

UNIONS = ("dnf", "de-morgan")


@frozen
class Program:
    """Every stage of one query. Its answers are the union of its plans', one plan per conjunct."""

    formula: Formula
    answers: tuple[Variable, ...]
    slots: dict[Slot, int]
    conjuncts: tuple[Conjunct, ...]
    plans: tuple[Plan, ...]
    union: str

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(variable.name.removeprefix("?") for variable in self.answers)

    @property
    def parameters(self) -> set[str]:
        return {slot.name.name for slot in self.slots if isinstance(slot.name, Parameter)}

    @cached_property
    def arguments(self) -> tuple[tuple[int, int, bool], ...]:
        """For each constant in an atom: its slot, the relation's slot, and whether it is the tail."""
        atoms = [part for part in subformulas(self.formula) if isinstance(part, Atom)]
        return tuple(
            (self.slots[Slot(term, False)], self.slots[Slot(atom.relation, True)], is_tail)
            for atom in atoms
            for term, is_tail in ((atom.head, False), (atom.tail, True))
            if not isinstance(term, Variable)
        )

    @cached_property
    def unrefuted(self) -> tuple[Plan, ...] | None:
        """Plans for the rows that added facts could make true. None if that is every row."""
        relaxed = [optimistic(conjunct) for conjunct in self.conjuncts]
        if not all(conjunct.literals for conjunct in relaxed):
            return None
        return tuple(lower(conjunct, self.answers, self.slots) for conjunct in relaxed)

    def explain(self) -> str:
        stages = {
            "formula": [show(self.formula)],
            "normal form": [show(as_formula(conjunct)) for conjunct in self.conjuncts] or ["false"],
            "plan": [show_plan(plan) for plan in self.plans] or ["nothing"],
        }
        return "\n".join(f"{stage}\n  " + "\n  or ".join(lines) for stage, lines in stages.items())


@bounded_recursion()
def compile_query(text: str, union: str = "dnf") -> Program:
    """For a first-order query with no rules."""
    formula = parse(text)
    return compile_formula(formula, answer_variables(formula), union)


def answer_variables(formula: Formula, subject: str = "query") -> tuple[Variable, ...]:
    """The free variables, each of which every alternative must mention."""
    answers = free_variables(formula)
    for variable in answers:
        if not _always_mentions(formula, variable, positive=True):
            raise QuerySyntaxError(
                f"one alternative of the {subject} says nothing about {variable.name}",
                variable.span,
                "Every entity would be an answer. Use it in each alternative, or bracket the `or` or `->`.",
            )
    return answers


def compile_formula(formula: Formula, answers: tuple[Variable, ...], union: str) -> Program:
    check_choice("union", union, UNIONS)
    slots = _number_slots(formula)
    reserved = [variable.name for variable in answers] + [slot.name.name for slot in slots]
    conjuncts = normalise(formula, reserved, de_morgan=union == "de-morgan")
    plans = tuple(lower(conjunct, answers, slots) for conjunct in conjuncts)
    return Program(formula, answers, slots, conjuncts, plans, union)


def _number_slots(formula: Formula) -> dict[Slot, int]:
    """Number the constants atom by atom, each in the order head, relation, tail."""
    slots: dict[Slot, int] = {}
    for part in subformulas(formula):
        if isinstance(part, Atom | Equal):
            relation = part.relation if isinstance(part, Atom) else None
            for term, is_relation in ((part.head, False), (relation, True), (part.tail, False)):
                if term is not None and not isinstance(term, Variable):
                    slots.setdefault(Slot(term, is_relation), len(slots))
    return slots


def _always_mentions(formula: Formula, variable: Variable, positive: bool) -> bool:
    """Whether every top-level conjunct of the normal form, before any is dropped, mentions `variable`."""
    match formula:
        case Atom() | Equal():
            return variable in (formula.head, formula.tail)
        case Call() | Compare():
            return variable in free_variables(formula)
        case Not(body):
            return _always_mentions(body, variable, not positive)
        case Implies(premise, conclusion):
            return _always_mentions(Or((Not(premise), conclusion)), variable, positive)
        case And(parts) | Or(parts):
            combine = any if isinstance(formula, And) == positive else all
            return combine(_always_mentions(part, variable, positive) for part in parts)
        case Exists(_, body) | Forall(_, body):
            if isinstance(formula, Exists) == positive:
                return _always_mentions(body, variable, positive)
            return variable in free_variables(body)
