"""One conjunct to one plan.

Variables are the nodes of a graph and literals its links. Where that graph is a tree it is read inward to
the target. Where it is not, `Each` fixes a variable, which cuts the graph there as a constant does.
"""

from collections.abc import Iterable, Mapping, Sequence

from attrs import frozen

from folq.compiler.conjuncts import Conjunct, Excluded, LogicalLiteral, variables_of
from folq.compiler.plan import (
    Anchor,
    Complement,
    Each,
    Everything,
    Intersect,
    Node,
    Plan,
    Project,
    Ref,
    Same,
    Step,
    Whether,
)
from folq.language.printing import show_term
from folq.language.syntax import Atom, Equal, Name, Term, Variable

_Fixed = frozenset[Variable]


@frozen(cache_hash=True)
class Slot:
    """A constant of the query, in the role of an entity or of a relation."""

    name: Name
    is_relation: bool


def lower(conjunct: Conjunct, answers: Sequence[Variable], slots: Mapping[Slot, int]) -> Plan:
    """Plan one step per answer variable. Each literal is checked at the first step that can."""
    lowering, fixed = _Lowering(slots), _Fixed()
    if not answers:
        return (Step(None, lowering.condition(conjunct.literals, fixed)),)
    steps, waiting, pending = [], list(answers), list(conjunct.literals)
    while waiting:
        target = _best_start(waiting, pending, fixed)
        waiting.remove(target)
        ready: list[LogicalLiteral] = []
        later: list[LogicalLiteral] = []
        for group in connected(pending, frozenset(answers)) if waiting else [pending]:
            (ready if all(variables_of(item).isdisjoint(waiting) for item in group) else later).extend(group)
        values = lowering.values(ready, target, fixed)
        # Next to a fixed variable there are few values already, and a guide that ignores it is computed once.
        guide = lowering.candidates(later, target, _Fixed() if _touches(ready, target, fixed) else fixed)
        if not isinstance(guide, Everything):
            values = _intersect([values, Each(target, guide, Everything())])
        steps.append(Step(target, values))
        fixed, pending = fixed | {target}, later
    return tuple(steps)


@frozen
class _Lowering:
    slots: Mapping[Slot, int]

    def values(self, literals: Sequence[LogicalLiteral], target: Variable, fixed: _Fixed) -> Node:
        """The values of `target` for which the other unfixed variables can satisfy all `literals`."""
        branches = [self.branch(group, target, fixed) for group in connected(literals, fixed | {target})]
        return _intersect(branches) if branches else Everything(span=target.span)

    def branch(self, group: Sequence[LogicalLiteral], target: Variable, fixed: _Fixed) -> Node:
        links = [literal for literal in group if target in variables_of(literal)]
        match links:
            case []:
                return self.condition(group, fixed)
            case [Excluded(body) as link] if body.free - fixed == {target}:
                return Complement(self.values(body.literals, target, fixed), span=link.span, literal=link)
            case [Atom() | Equal() as link] if link.head != link.tail:
                other = link.head if link.tail == target else link.tail
                if isinstance(other, Variable) and other not in fixed:
                    source = self.values([item for item in group if item is not link], other, fixed)
                    return self.cross(link, source, target)
                return self.cross(link, self.leaf(other), target)
        culprit = next((link for link in links if not isinstance(link, Atom)), links[-1])
        body_plan = self.condition(group, fixed | {target})
        return Each(target, self.candidates(group, target, fixed), body_plan, span=culprit.span)

    def condition(self, literals: Sequence[LogicalLiteral], fixed: _Fixed) -> Node:
        """Everything if the unfixed variables can satisfy all `literals`, else nothing."""
        parts: list[Node] = []
        for group in connected(literals, fixed):
            first = group[0]
            unfixed = sorted(frozenset().union(*map(variables_of, group)) - fixed, key=lambda v: v.name)
            if unfixed:
                start = _best_start(unfixed, group, fixed)
                parts.append(Whether(self.values(group, start, fixed), start, span=first.span))
            elif isinstance(first, Excluded):
                parts.append(Complement(self.condition(first.body.literals, fixed), span=first.span, literal=first))
            else:
                assert isinstance(first, Atom | Equal)
                reached = self.cross(first, self.leaf(first.head), first.tail)
                parts.append(Whether(Intersect((self.leaf(first.tail), reached)), span=first.span))
        return _intersect(parts)

    def candidates(self, literals: Sequence[LogicalLiteral], target: Variable, fixed: _Fixed) -> Node:
        """A cheap superset of `values`: a spanning tree of the positive links, with the others left dangling."""
        unused = [literal for literal in literals if isinstance(literal, Atom | Equal)]
        visited = {target}

        def grow(variable: Variable) -> Node:
            links = [link for link in unused if variable in (link.head, link.tail)]
            unused[:] = [link for link in unused if variable not in (link.head, link.tail)]
            branches = []
            for link in links:
                other = link.head if link.tail == variable else link.tail
                source: Node = Everything()
                if not isinstance(other, Variable) or other in fixed:
                    source = self.leaf(other)
                elif other not in visited:
                    visited.add(other)
                    source = grow(other)
                branches.append(self.cross(link, source, variable))
            return _intersect(branches)

        return grow(target)

    def cross(self, link: Atom | Equal, source: Node, toward: Term) -> Node:
        if isinstance(link, Equal):
            return Same(source, span=link.span, literal=link)
        slot = self.slots[Slot(link.relation, is_relation=True)]
        return Project(source, slot, link.tail != toward, show_term(link.relation), span=link.span, literal=link)

    def leaf(self, term: Term) -> Node:
        if isinstance(term, Variable):
            return Ref(term)
        return Anchor(self.slots[Slot(term, is_relation=False)], show_term(term))


def _intersect(nodes: Iterable[Node]) -> Node:
    parts: list[Node] = []
    for node in nodes:
        if not isinstance(node, Everything):
            parts.extend(node.parts if isinstance(node, Intersect) else [node])
    if len(parts) == 1:
        return parts[0]
    return Intersect(tuple(parts)) if parts else Everything()


def connected(literals: Sequence[LogicalLiteral], cut: _Fixed) -> list[list[LogicalLiteral]]:
    """Group the literals that are joined through variables outside `cut`, keeping the order written."""
    groups: dict[int, list[int]] = {}
    group_of: dict[Variable, int] = {}
    for position, literal in enumerate(literals):
        variables = variables_of(literal) - cut
        joined = {group_of[variable] for variable in variables if variable in group_of}
        first = min(joined, default=position)
        members = groups.setdefault(first, [])
        members.append(position)
        for other in joined - {first}:
            members += groups.pop(other)
            group_of = {variable: first if at == other else at for variable, at in group_of.items()}
        group_of.update(dict.fromkeys(variables, first))
    return [[literals[position] for position in sorted(members)] for members in groups.values()]


def _touches(literals: Sequence[LogicalLiteral], variable: Variable, others: _Fixed) -> bool:
    """Whether a positive link joins `variable` to one of `others`."""
    ends = (variables_of(link) for link in literals if not isinstance(link, Excluded))
    return any(variable in pair and not pair.isdisjoint(others) for pair in ends)


def _best_start(choices: Sequence[Variable], literals: Sequence[LogicalLiteral], fixed: _Fixed) -> Variable:
    """The variable likely to have fewest values: the nearest to a fixed variable, else to a constant."""
    if len(choices) == 1:
        return choices[0]
    links = [variables_of(link) for link in literals if not isinstance(link, Excluded)]
    anchored = frozenset().union(*(ends for ends in links if len(ends) == 1))
    for reached in (fixed, anchored):
        while reached:
            if near := [choice for choice in choices if choice in reached]:
                return near[0]
            wider = reached.union(*(ends for ends in links if not ends.isdisjoint(reached)))
            reached = wider if wider != reached else _Fixed()
    return choices[0]
