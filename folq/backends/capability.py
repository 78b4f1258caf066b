"""Refusing a query that a backend cannot represent, with the reason."""

from typing import assert_never

from folq.backends.registry import backend_class, registered
from folq.compiler.plan import Anchor, Complement, Each, Everything, Intersect, Node, Project, Ref, Same, Whether, walk
from folq.compiler.program import Program
from folq.errors import ModelError, Span, UnsupportedQuery


def obstacle(program: Program, operators: frozenset[type]) -> tuple[str, Span | None] | None:
    """What keeps a backend with these operators from answering, and where it stands in the text."""
    if Each not in operators and len(program.answers) > 1:
        return "rank several answer variables at once", program.answers[1].span
    if Whether not in operators and not program.answers:
        return "answer a yes/no question", None
    nodes = (node for plan in program.plans for step in plan for node in walk(step.values))
    missing = [node for node in nodes if type(node) not in operators]
    if not missing:
        return None
    cause = min(missing, key=lambda node: _reason(node)[0])
    return _reason(cause)[1], cause.span


def _reason(node: Node) -> tuple[int, str]:
    """With its rank as a root cause: a cycle, for one, brings other operators with it."""
    match node:
        case Each():
            return 0, "represent a cycle, two links between the same variables, or a negated link between variables"
        case Whether():
            return 1, "represent a condition that is not linked to the answer variable"
        case Same():
            return 2, "represent = or !="
        case Everything():
            return 3, "represent a variable that no chain of relations ties to a named entity"
        case Complement():
            return 4, "represent negation (`not`, `forall`, `->`, or a De Morgan union)"
        case Anchor() | Ref() | Project() | Intersect():
            return 5, f"run the operator {type(node).__name__}"
        case _:
            assert_never(node)


def check_supported(program: Program, name: str, operators: frozenset[type]) -> None:
    if (found := obstacle(program, operators)) is None:
        return
    reason, span = found
    able = [other for other in registered() if _can_answer(other, program)]
    listed = ", ".join(f'"{other}"' for other in able)
    hint = f"Backends that can answer it: {listed}. For exact answers, ask without a model."
    subject = f"this {name} model" if name in able else name  # It was built without some operator.
    raise UnsupportedQuery(f"{subject} cannot {reason}", span, hint)


def _can_answer(backend: str, program: Program) -> bool:
    try:
        return obstacle(program, backend_class(backend).operators) is None
    except ModelError:  # A broken plug-in.
        return False
