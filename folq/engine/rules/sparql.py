"""SPARQL for a program with rules, in a graph's names if there is one."""

from typing import override

from folq.compiler.lowering import Slot
from folq.compiler.rules.computed import mark_computed
from folq.compiler.rules.inlining import inline_tests
from folq.compiler.rules.linking import Catalog
from folq.compiler.rules.program import RuleProgram
from folq.compiler.rules.sparql import to_sparql
from folq.engine.names import Params, spelling
from folq.engine.rules.names import Resolution
from folq.graph.graph import Graph
from folq.language.syntax import Name, Parameter


class _AnyStore(Catalog):
    """A rule may be named like a relation of the store. If it is not, that pattern only matches nothing."""

    @override
    def is_stored(self, name: Name, arity: int) -> bool:
        return arity <= 2


def rules_to_sparql(program: RuleProgram, graph: Graph | None, params: Params) -> str:
    if graph is not None:
        return to_sparql(Resolution(program, graph, params).rules, program.answers, {}, graph)
    names: dict[Name, str] = {own: spelling(Slot(own, False), params) for own in map(Parameter, program.parameters)}
    return to_sparql(mark_computed(inline_tests(program.linked(_AnyStore()))), program.answers, names, None)
