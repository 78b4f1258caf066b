"""Why a set holds an entity: a formula of and, or and not over links, unfolded a level at a time.

A reading walks it, and unfolds only what it needs. A proof follows the best alternative of each `AnyOf`, and
hardness counts the missing links along the cheapest.
"""

from typing import NamedTuple, assert_never

import numpy as np
from attrs import frozen

from folq.backends.protocol import Scores
from folq.compiler.conjuncts import LogicalLiteral
from folq.compiler.plan import Anchor, Complement, Each, Everything, Intersect, Node, Project, Ref, Same, Whether
from folq.engine.traversal import Bindings, Traversal
from folq.graph.directions import inverse
from folq.graph.sets import Ids, Mask
from folq.language.syntax import Atom, Equal, Term


@frozen(eq=False)
class Claims:
    """That `node` holds each of `entities`, under the one of `rows` that `owners` gives."""

    node: Node
    rows: Bindings
    owners: Ids
    entities: Ids
    terms: tuple[Term, ...] = ()
    """The terms of the query that the entities stand for."""

    def take(self, places: Ids | Mask) -> Claims:
        return Claims(self.node, self.rows, self.owners[places], self.entities[places], self.terms)

    def about(self, node: Node, terms: tuple[Term, ...] = ()) -> Claims:
        return Claims(node, self.rows, self.owners, self.entities, terms)


class ScoredLinks(NamedTuple):
    sources: Ids
    relations: Ids
    targets: Ids
    probabilities: Scores

    def take(self, places: Ids) -> ScoredLinks:
        return ScoredLinks(
            self.sources[places], self.relations[places], self.targets[places], self.probabilities[places]
        )

    def joined(self, other: ScoredLinks) -> ScoredLinks:
        return ScoredLinks._make(np.concatenate([self[field], other[field]]) for field in range(len(self)))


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
    links: ScoredLinks | None = None


class Lineage:
    """Over certain links. The dense evaluator's adds the uncertain ones that its search follows."""

    def __init__(self, traversal: Traversal) -> None:
        self.traversal = traversal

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
                fixed = claims.rows.take(claims.owners).fixing(variable, claims.entities)
                return AllOf((Claims(body, fixed, np.arange(fixed.size), claims.entities),))
            case Complement(operand):
                return NoneOf(claims.about(operand))
            case Whether(operand):
                supported, entities, scores = self.members(operand, claims.rows.take(claims.owners))
                chosen = () if node.chooses is None else (node.chooses,)
                premises = Claims(operand, claims.rows, claims.owners[supported], entities, chosen)
                return AnyOf(supported, premises, scores)
            case Project(source):
                supported, links = self.links_into(node, claims)
                head, tail = _ends(node.literal)
                terms = (tail if node.inverse else head,)
                premises = Claims(source, claims.rows, claims.owners[supported], links.sources, terms)
                scores = self.scores(premises)
                kept = scores.nonzero()[0]
                return AnyOf(supported[kept], premises.take(kept), scores[kept], links.take(kept))
            case _:
                assert_never(node)

    def scores(self, claims: Claims) -> Scores:
        holds = self.traversal.contains(claims.node, claims.rows.take(claims.owners), claims.entities)
        return holds.astype(np.float32)

    def members(self, node: Node, rows: Bindings) -> tuple[Ids, Ids, Scores]:
        """The row, entity and score of everything that scores above 0."""
        owners, entities = self.traversal.expand(self.traversal.members(node, rows))
        return owners, entities, np.ones(len(owners), np.float32)

    def links_into(self, node: Project, claims: Claims) -> tuple[Ids, ScoredLinks]:
        """The links that end in the claims' entities, and the claim that each belongs to."""
        relations = self.traversal.directions(node, claims.rows)[claims.owners]
        places, sources = self.traversal.expand(self.traversal.relations.follow(claims.entities, inverse(relations)))
        return places, ScoredLinks(
            sources, relations[places], claims.entities[places], np.ones(len(places), np.float32)
        )


def _ends(literal: LogicalLiteral | None) -> tuple[Term, Term]:
    assert isinstance(literal, Atom | Equal)
    return literal.head, literal.tail
