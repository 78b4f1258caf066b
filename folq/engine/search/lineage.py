"""A row's lineage under a search: the stored links, and the predicted ones from the sources in its beam."""

import numpy as np

from folq.backends.devices.host import BELOW_ONE
from folq.backends.protocol import Scores
from folq.compiler.plan import Anchor, Node, Project, Ref, Step
from folq.engine.confidences import Links
from folq.engine.grounding import Grounding
from folq.engine.lineage import AnyOf, Claims, Lineage
from folq.engine.probability import TRUE, Estimates, Wires
from folq.engine.search.repeats import may_repeat
from folq.engine.search.scores import Search
from folq.engine.traversal import Bindings
from folq.graph.directions import inverse
from folq.graph.sets import Floats, Ids, Sets

_NEGLIGIBLE_MASS = 0.004
"""Divided by the beam's width, it is the least chance for which an alternative is traced to its facts."""
_MOST_TRACED, _MOST_TRACED_CELLS = 1 << 15, 1 << 22
_ROUGH_EFFORT, _ROUGH_WORDS = 1 << 16, 64


class SearchLineage(Lineage):
    def __init__(self, search: Search) -> None:
        super().__init__(search.traversal, search.links.stored, search.setting.caution)
        self.search = search

    def scores(self, claims: Claims) -> Scores:
        return self.search.score_claims(claims)

    def probabilities(self, claims: Claims) -> Floats:
        if not may_repeat(((Step(None, claims.node),),), self.search.constants):
            return super().probabilities(claims)
        grounding = SearchGrounding(self.search)
        return grounding.count(grounding.of_claims(claims)).probabilities

    def members(self, node: Node, rows: Bindings) -> tuple[Ids, Ids, Scores]:
        found = []
        for chunk in self.search.chunks(rows.size):
            scores = self.search.arrays.to_numpy(self.search.scores(node, rows.take(chunk)))
            owners, entities = scores.nonzero()
            found.append((chunk[owners], entities, scores[owners, entities]))
        owners, entities, scores = map(np.concatenate, zip(*found, strict=True))
        return owners, entities, scores

    def links_into(self, node: Project, claims: Claims) -> tuple[Ids, Links, Floats, Scores]:
        relations = self.traversal.directions(node, claims.rows)[claims.owners]
        parts = [self._stored_links(node, claims, relations)]
        for rows, places, kinds in self.search.by_kind(node, claims.rows, claims.owners):
            own, sources, probabilities, scores = self._predicted_links(node, rows, kinds, claims.entities[places])
            parts.append((places[own], sources, probabilities, scores))
        places, sources, probabilities, scores = map(np.concatenate, zip(*parts, strict=True))
        return places, Links(sources, relations[places], claims.entities[places]), probabilities, scores

    def _stored_links(self, node: Project, claims: Claims, relations: Ids) -> tuple[Ids, Ids, Floats, Scores]:
        if isinstance(node.source, Anchor | Ref):
            sources = self.traversal.members(node.source, claims.bindings).members()
            places = self.traversal.relations.has(sources, relations, claims.entities).nonzero()[0]
            sources, scores = sources[places], np.ones(len(places), np.float32)
        else:
            places, sources = self.traversal.expand(
                self.traversal.relations.follow(claims.entities, inverse(relations))
            )
            scores = self.search.look_up(node.source, claims.rows, claims.owners[places], sources)
            kept = scores.nonzero()[0]
            places, sources, scores = places[kept], sources[kept], scores[kept]
        links = Links(sources, relations[places], claims.entities[places])
        return places, sources, self.search.links.stored.confidences(links), scores

    def _predicted_links(
        self, node: Project, rows: Bindings, kinds: Ids, targets: Ids
    ) -> tuple[Ids, Ids, Floats, Scores]:
        """From the beam of its row to each of `targets`. `kinds` gives their rows."""
        arrays = self.search.arrays
        owners, sources, weights = self.search.beam(node, rows)
        relations = self.traversal.directions(node, rows)[owners]
        served = Sets.from_pairs(kinds, np.arange(len(kinds)), rows.size).take(owners)
        entries, places = served.pairs()
        predicted = self.search.links.scorer.rows(sources, relations)
        picked = [arrays.columns(row, targets[served.row(entry)]) for entry, row in enumerate(predicted)]
        probabilities = arrays.to_numpy(arrays.xp.concatenate([arrays.full((0,), 0), *picked]))
        is_stored = self.traversal.relations.has(sources[entries], relations[entries], targets[places])
        kept = (~is_stored & (probabilities > 0)).nonzero()[0]
        return places[kept], sources[entries[kept]], probabilities[kept].astype(np.float64), weights[entries[kept]]


class SearchGrounding(Grounding):
    """Under a model every link is possible. So a claim's least likely alternatives are pooled in one made-up fact."""

    def __init__(self, search: Search) -> None:
        super().__init__(SearchLineage(search), search.links.stored)
        self._search = search

    def count(self, wires: Wires) -> Estimates:
        if self._search.is_approximate():  # Exact counting would then be wasted.
            return self.circuit.probabilities(wires, _ROUGH_EFFORT, _ROUGH_WORDS)
        return super().count(wires)

    def _any_of(self, claims: Claims, gate: AnyOf) -> Wires:
        chances = gate.premise_scores * gate.link_probabilities
        is_traced = (chances > self._least_traced(claims.node, gate.premises, chances)) | (chances == 1)
        # A claim that something certain supports needs nothing else.
        is_settled = np.bincount(gate.supported[chances == 1], minlength=len(claims)) > 0
        is_open = ~is_settled[gate.supported]
        traced = super()._any_of(claims, gate.take((is_traced & is_open).nonzero()[0]))

        pooled = (~is_traced & is_open).nonzero()[0]
        pools = -np.expm1(np.bincount(gate.supported[pooled], np.log1p(-chances[pooled]), len(claims)))
        self._search.leave_out(pools.sum())
        pools = np.where(is_settled, 1, np.minimum(pools, BELOW_ONE))
        return self.circuit.either(traced, self.circuit.facts(self._keys_for("pool", claims), pools))

    def _premises(self, gate: AnyOf) -> Wires:
        wires = np.full(len(gate.premises), TRUE)
        uncertain = (gate.premise_scores < 1).nonzero()[0]
        wires[uncertain] = self._of_possible(gate.premises.take(uncertain))
        return wires

    def _least_traced(self, node: Node, premises: Claims, chances: Floats) -> float:
        search = self._search
        most = _MOST_TRACED
        if premises.rows.vary(premises.node) or not premises.node.is_tree:  # Each may cost a row of scores.
            most = _MOST_TRACED_CELLS // search.entity_count
        most = max(most, search.breadth())
        least = _NEGLIGIBLE_MASS / search.width_at(node) if len(chances) > search.breadth() else 0
        if len(above := chances[(chances > least) & (chances < 1)]) > most:
            return float(np.partition(above, -most)[-most])
        return least
