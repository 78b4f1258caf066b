"""The plans of a query with rules, as a picture."""

from folq.compiler.conjuncts import Predicate
from folq.compiler.rules.demand import found_table
from folq.compiler.rules.operators import Recall, Solve, TablePlan, inner_plans, operator_label, show_predicate_table
from folq.compiler.rules.program import RuleProgram
from folq.render.diagrams import ANSWER_FILL, CONSTANT_FILL, PLAIN_FILL, Diagram


def draw_table_plans(program: RuleProgram) -> Diagram:
    """Each plan is a chain of operators. A recursion shows as a loop through its working tables."""
    diagram, tables = Diagram(), dict[Predicate, str]()

    def table(predicate: Predicate) -> str:
        if predicate not in tables:
            tables[predicate] = diagram.add_box(show_predicate_table(predicate), CONSTANT_FILL)
        return tables[predicate]

    def chain(plan: TablePlan, source: str | None, target: str) -> None:
        for operator in plan:
            node = diagram.add_box(operator_label(operator), PLAIN_FILL)
            if source is not None:
                diagram.add_arrow(source, node)
            for inner in inner_plans(operator):
                chain(inner, None, node)
            if isinstance(operator, Solve):
                diagram.add_arrow(table(found_table(operator.literal.predicate, operator.given)), node, style="dashed")
            elif isinstance(operator, Recall):
                diagram.add_arrow(table(operator.literal.predicate), node, style="dashed")
            source = node
        if source is not None:
            diagram.add_arrow(source, target)

    plans, triggers = program.planned
    end = diagram.add_box(", ".join(variable.name for variable in program.answers) or "yes or no", ANSWER_FILL)
    for plan in plans:
        chain(plan, None, end)
    for trigger in triggers:
        chain(trigger.plan, table(trigger.source.predicate), table(trigger.head.predicate))
    return diagram
