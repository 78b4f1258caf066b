"""Why a set holds an entity: a formula of and, or and not over links, unfolded a level at a time.

A reading walks it, and unfolds only what it needs. Grounding makes a circuit of it, a proof follows the best
alternative of each `AnyOf`, and hardness counts the missing links along the cheapest.
"""

from collections.abc import Sequence
from typing import assert_never

import numpy as np
from attrs import frozen

from folq.backends.protocol import Scores
from folq.compiler.conjuncts import LogicalLiteral
from folq.compiler.plan import Anchor, Complement, Each, Everything, Intersect, Node, Project, Ref, Same, Step, Whether
from folq.engine.confidences import Links, StoredFacts
from folq.engine.traversal import Bindings, Traversal
from folq.graph.sets import Floats, Ids, Mask
from folq.language.syntax import Atom, Equal, Term, Variable

_TARGET = Variable("(target)")  # No query can spell this name.


@frozen(eq=False)
class Claims:
    """That `node` holds each of `entities`, under the one of `rows` that `owners` gives."""

    node: Node
    rows: Bindings
    owners: Ids
    entities: Ids
    terms: tuple[Term, ...] = ()
    """The terms of the query that the entities stand for."""

    def __len__(self) -> int:
        return len(self.entities)

    @property
    def bindings(self) -> Bindings:
        """A row for each claim."""
        return self.rows.take(self.owners)

    def take(self, places: Ids | Mask) -> Claims:
        return Claims(self.node, self.rows, self.owners[places], self.entities[places], self.terms)

    def about(self, node: Node, terms: tuple[Term, ...] = ()) -> Claims:
        return Claims(node, self.rows, self.owners, self.entities, terms)


def claims_of(plan: Sequence[Step], answers: Sequence[Variable], rows: Ids) -> list[Claims]:
    """What each step must give for `plan` to give each of `rows`, which is [rows, answers]."""
    fixed = Bindings(len(rows), {})
    claims, owners = [], np.arange(len(rows))
    for step in plan:
        if step.variable is None:
            claims.append(Claims(step.values, fixed, owners, np.zeros_like(owners)))
        else:
            entities = rows[:, answers.index(step.variable)]
            claims.append(Claims(step.values, fixed, owners, entities, (step.variable,)))
            fixed = fixed.fixing(step.variable, entities)
    return claims


@frozen(eq=False)
class AllOf:
    """Each claim rests on its counterpart in every part. With no parts, it is given."""

    parts: tuple[Claims, ...]


@frozen(eq=False)
class NoneOf:
    """Each claim rests on its counterpart in `excluded` being false."""

    excluded: Claims


@frozen(eq=False)
class AnyOf:
    """Alternative i supports the claim `supported[i]` by premise i and, under a projection, by link i."""

    supported: Ids
    premises: Claims
    premise_scores: Scores
    links: Links | None
    link_probabilities: Floats
    """1 where there is no link."""

    def take(self, places: Ids) -> AnyOf:
        links = None if self.links is None else self.links.take(places)
        premises, scores = self.premises.take(places), self.premise_scores[places]
        return AnyOf(self.supported[places], premises, scores, links, self.link_probabilities[places])


class Lineage:
    """Over stored facts, each taken as true. Subclasses allow for their confidences, and add predicted links."""

    def __init__(self, traversal: Traversal, stored: StoredFacts | None = None, caution: float = 1) -> None:
        """Without `stored`, every link has probability 1."""
        self.traversal, self.caution = traversal, caution
        self._stored = stored

    def unfold(self, claims: Claims) -> AllOf | AnyOf | NoneOf:
        """What the claims rest on directly. Each must score above 0."""
        match node := claims.node:
            case Anchor() | Ref() | Everything():
                return AllOf(())
            case Same(operand):
                return AllOf((claims.about(operand, _ends(node.literal)),))
            case Intersect(parts):
                return AllOf(tuple(map(claims.about, parts)))
            case Each(variable, _, body):
                fixed = claims.bindings.fixing(variable, claims.entities)
                return AllOf((Claims(body, fixed, np.arange(fixed.size), claims.entities),))
            case Complement(operand):
                return NoneOf(claims.about(operand))
            case Whether(operand):
                supported, entities, scores = self.members(operand, claims.bindings)
                chosen = () if node.chooses is None else (node.chooses,)
                premises = Claims(operand, claims.rows, claims.owners[supported], entities, chosen)
                return AnyOf(supported, premises, scores, None, np.ones(len(supported)))
            case Project(source):
                supported, links, probabilities, scores = self.links_into(node, claims)
                head, tail = _ends(node.literal)
                terms = (tail if node.inverse else head,)
                premises = Claims(source, claims.rows, claims.owners[supported], links.sources, terms)
                return AnyOf(supported, premises, scores, links, probabilities)
            case _:
                assert_never(node)

    def scores(self, claims: Claims) -> Scores:
        """A cheap figure that is 0 only for what cannot hold."""
        return self.traversal.contains(claims.node, claims.bindings, claims.entities).astype(np.float32)

    def probabilities(self, claims: Claims) -> Floats:
        return self.scores(claims).astype(np.float64)

    def premise_bounds(self, gate: AnyOf) -> Floats:
        """For each premise, about the most that a proof of it can score."""
        return gate.premise_scores.astype(np.float64)

    def members(self, node: Node, rows: Bindings) -> tuple[Ids, Ids, Scores]:
        """The row, entity and score of everything that scores above 0."""
        owners, entities = self.traversal.expand(self.traversal.members(node, rows))
        return owners, entities, np.ones(len(owners), np.float32)

    def links_into(self, node: Project, claims: Claims) -> tuple[Ids, Links, Floats, Scores]:
        """For each link from a member of the source to a claim's entity: the claim, the link, and their two scores."""
        linked = node.source  # A lone source has the link, as the claims hold.
        if not isinstance(linked, Anchor | Ref):
            # An intersection is drawn from the source or from the entity's links, whichever are fewer.
            linked = Intersect((Project(Ref(_TARGET), node.slot, not node.inverse), linked))
        places, sources, scores = self.members(linked, claims.bindings.fixing(_TARGET, claims.entities))
        relations = self.traversal.directions(node, claims.rows)[claims.owners[places]]
        links = Links(sources, relations, claims.entities[places])
        return places, links, np.ones(len(places)) if self._stored is None else self._stored.confidences(links), scores


def _ends(literal: LogicalLiteral | None) -> tuple[Term, Term]:
    assert isinstance(literal, Atom | Equal)
    return literal.head, literal.tail
