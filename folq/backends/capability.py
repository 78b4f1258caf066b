"""Refusing a query that a backend cannot represent, with the reason."""

from contextlib import suppress

from folq.backends.registry import backend_class, registered
from folq.compiler.plan import Complement, Each, Everything, Node, Same, Whether, walk
from folq.compiler.program import Program
from folq.errors import ModelError, Span, UnsupportedQuery

_REASONS: dict[type, str] = {
    Each: "represent a cycle, two links between the same variables, or a negated link between variables",
    Whether: "represent a condition that is not linked to the answer variable",
    Same: "represent = or !=",
    Everything: "represent a variable that no chain of relations ties to a named entity",
    Complement: "represent negation (`not`, `forall`, `->`, or a De Morgan union)",
}


def obstacle(program: Program, operators: frozenset[type]) -> tuple[str, Span | None] | None:
    """What keeps a backend with these operators from answering, and where it stands in the text."""
    if Each not in operators and len(program.answers) > 1:
        return "rank several answer variables at once", program.answers[1].span
    if Whether not in operators and not program.answers:
        return "answer a yes/no question", None
    nodes = (node for plan in program.plans for step in plan for node in walk(step.values))
    missing: dict[type, Node] = {}
    for node in nodes:
        if type(node) not in operators:
            missing.setdefault(type(node), node)
    # A cycle brings other operators with it, so the likeliest root cause is named first.
    for kind in [*_REASONS, *missing]:
        if kind in missing:
            return _REASONS.get(kind, f"run the operator {kind.__name__}"), missing[kind].span
    return None


def check_supported(program: Program, name: str, operators: frozenset[type]) -> None:
    if (found := obstacle(program, operators)) is None:
        return
    able = []
    for other in registered():
        with suppress(ModelError):
            able += [] if obstacle(program, backend_class(other).operators) else [f'"{other}"']
    hint = f"Backends that can answer it: {', '.join(able)}. For exact answers, ask without a model."
    name = f"this {name} model" if f'"{name}"' in able else name  # It was built without some operator.
    raise UnsupportedQuery(f"{name} cannot {found[0]}", found[1], hint)
