"""Sending each query to its executor: first-order ones run in batches, and those with rules one by one."""

from collections.abc import Sequence

from folq.backends.protocol import Scores
from folq.compiler.plan import Same
from folq.compiler.program import Program, compile_formula
from folq.compiler.text import AnyProgram
from folq.engine.columns import check_sortable
from folq.engine.executor import Executor, Request, Result
from folq.engine.names import check_all_used
from folq.engine.rows import Selection
from folq.language.syntax import Equal, Not, is_first_order, subformulas
lazy from folq.compiler.rules.program import compile_rules
lazy from folq.engine.rules.executor import RuleExecutor
lazy from folq.engine.rules.names import GraphCatalog


def results(programs: Sequence[AnyProgram], request: Request, selection: Selection) -> list[Result]:
    """None is run unless all can be."""
    check_all_used(programs, request.params)
    for program in programs:
        check_sortable(selection.order_by, program.columns)
    routed = [_routed(program, request) for program in programs]
    batch = Executor([program for program in routed if isinstance(program, Program)], request)
    executors = [None if isinstance(program, Program) else RuleExecutor(program, request) for program in routed]
    batched = iter(batch.results(selection))
    return [next(batched) if executor is None else executor.result(selection) for executor in executors]


def scores(program: AnyProgram, request: Request) -> Scores:
    """Of every entity, for a program with one answer variable."""
    check_all_used([program], request.params)
    routed = _routed(program, request)
    return (
        next(Executor([routed], request).scores())
        if isinstance(routed, Program)
        else RuleExecutor(routed, request).scores()
    )


def _routed(program: AnyProgram, request: Request) -> AnyProgram:
    if isinstance(program, Program):
        model = request.model
        if (
            model is None
            or Same in model.backend.operators
            or len(program.answers) != 1
            or not _has_inequality(program)
        ):
            return program
        return compile_rules(program.formula, program.answers, (), program.union)  # There it filters the ranking.
    formula = program.query.rule.body
    if is_first_order(formula) and len(program.linked(GraphCatalog(request.graph, request.params)).clauses) == 1:
        return _routed(compile_formula(formula, program.answers, program.union), request)  # It uses none of its rules.
    return program


def _has_inequality(program: Program) -> bool:
    return any(isinstance(part, Not) and isinstance(part.body, Equal) for part in subformulas(program.formula))
