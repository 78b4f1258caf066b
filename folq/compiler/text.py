"""Text to a program of either kind. The compiler of rules is imported only for a query that needs it."""

from collections.abc import Sequence

from folq.compiler.program import UNIONS, Program, answer_variables, compile_formula
from folq.errors import QuerySyntaxError, Span, check_choice
from folq.language.parser import parse_source
from folq.language.syntax import Rule
from folq.limits import bounded_recursion
lazy from folq.compiler.rules.program import RuleProgram, compile_rules

type AnyProgram = Program | RuleProgram


@bounded_recursion()
def compile_text(text: str, union: str = "dnf", shared: Sequence[Rule] = ()) -> AnyProgram:
    """`shared` are rules that come before the text's own."""
    check_choice("union", union, UNIONS)
    own, formula, is_first_order = parse_source(text)
    if formula is None:
        end = len(text.rstrip())
        hint = "Write it after the last rule's semicolon."
        raise QuerySyntaxError("the rules are not followed by a query", Span(text, end, end + 1), hint)
    answers = answer_variables(formula)
    if is_first_order and not own and not shared:
        return compile_formula(formula, answers, union)
    return compile_rules(formula, answers, (*shared, *own), union)
