"""Plans: operators that each denote a set of entities.

Constants are numbered slots. Names, spans and literals take no part in equality, so two queries that differ only
in their constants have equal plans and can run as one batch.
"""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import assert_never, cast

from attrs import field, frozen

from folq.compiler.conjuncts import LogicalLiteral
from folq.errors import Span
from folq.language.syntax import Variable

type Input = int | Variable
"""What a plan reads from outside: a slot, or a variable that has been fixed."""


@frozen
class _Operator:
    span: Span | None = field(default=None, eq=False, repr=False, kw_only=True)
    literal: LogicalLiteral | None = field(default=None, eq=False, repr=False, kw_only=True)
    """The one that this operator checks, for proofs."""

    @property
    @abstractmethod
    def operands(self) -> tuple[Node, ...]: ...

    @cached_property
    def inputs(self) -> frozenset[Input]:
        below: frozenset[Input] = frozenset().union(*(operand.inputs for operand in self.operands))
        match node := cast(Node, self):
            case Anchor(slot) | Project(_, slot):
                return below | {slot}
            case Ref(variable):
                return frozenset([variable])
            case Each(variable):
                return below - {variable}
            case Intersect() | Complement() | Everything() | Same() | Whether():
                return below
            case _:
                assert_never(node)

    @cached_property
    def is_tree(self) -> bool:
        """Whether one pass from the leaves computes it, with no variable to fix on the way."""
        match node := cast(Node, self):
            case Project() | Anchor() | Intersect() | Complement() | Ref() | Everything() | Same() | Whether():
                return all(operand.is_tree for operand in self.operands)
            case Each():
                return False
            case _:
                assert_never(node)


class _Leaf(_Operator):
    __slots__ = ()

    @property
    def operands(self) -> tuple[Node, ...]:
        return ()


@frozen(cache_hash=True)
class Anchor(_Leaf):
    """The one entity in `slot`."""

    slot: int
    label: str = field(default="", eq=False)


@frozen(cache_hash=True)
class Ref(_Leaf):
    """The one entity that `variable` is fixed to."""

    variable: Variable


@frozen(cache_hash=True)
class Everything(_Leaf):
    """All entities."""


@frozen(cache_hash=True)
class Project(_Operator):
    """What the relation in `slot` leads to from `source`; from tail to head if `inverse`."""

    source: Node
    slot: int
    inverse: bool = False
    label: str = field(default="", eq=False)

    @property
    def operands(self) -> tuple[Node, ...]:
        return (self.source,)


@frozen(cache_hash=True)
class _Unary(_Operator):
    operand: Node

    @property
    def operands(self) -> tuple[Node, ...]:
        return (self.operand,)


class Complement(_Unary):
    """The entities not in `operand`."""


class Same(_Unary):
    """`operand`, reached through an equality. An operator of its own so that a backend can refuse it."""


@frozen(cache_hash=True)
class Whether(_Unary):
    """All entities if `operand` has any, else none: a condition."""

    chooses: Variable | None = field(default=None, eq=False, repr=False)
    """The variable whose values `operand` gives."""


@frozen(cache_hash=True)
class Intersect(_Operator):
    """The entities in all `parts`."""

    parts: tuple[Node, ...]

    @property
    def operands(self) -> tuple[Node, ...]:
        return self.parts


@frozen(cache_hash=True)
class Each(_Operator):
    """The `candidates` for which the condition `body` holds once `variable` is fixed to them.

    Candidates only narrow the search: every atom in them is also checked by the body or a later step.
    """

    variable: Variable
    candidates: Node
    body: Node

    @property
    def operands(self) -> tuple[Node, ...]:
        return (self.candidates, self.body)


Node = Anchor | Ref | Everything | Project | Complement | Same | Whether | Intersect | Each
"""Every match on it ends in `assert_never`, so mypy lists the places that a new operator must reach."""


@frozen
class Step:
    """Fix one answer variable to each of `values`. A yes/no plan has one step, with no variable."""

    variable: Variable | None
    values: Node


type Plan = tuple[Step, ...]
"""One conjunct. Later steps refer to the variables of earlier ones."""


def walk(node: Node) -> Iterator[Node]:
    """The node, then everything below it, left to right."""
    yield node
    for operand in node.operands:
        yield from walk(operand)


def node_label(node: Node) -> str:
    """The operator and what it holds, without its operands."""
    match node:
        case Anchor():
            return node.label
        case Ref(variable):
            return variable.name
        case Project():
            return f"project ~{node.label}" if node.inverse else f"project {node.label}"
        case Each(variable):
            return f"each {variable.name}"
        case Everything() | Complement() | Same() | Whether() | Intersect():
            return type(node).__name__.lower()
        case _:
            assert_never(node)


def show_node(node: Node) -> str:
    if not node.operands:
        return node_label(node)
    operator, _, held = node_label(node).partition(" ")
    operands = list(map(show_node, node.operands))
    arguments = [held, *operands] if isinstance(node, Each) else [*operands, held]
    return f"{operator}({', '.join(filter(None, arguments))})"


def show_plan(plan: Plan) -> str:
    return "; ".join(
        f"{step.variable.name} in {show_node(step.values)}" if step.variable else show_node(step.values)
        for step in plan
    )
