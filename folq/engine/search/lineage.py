"""A row's lineage under a search: the certain links, and the uncertain ones from the sources in its beam."""

import numpy as np

from folq.backends.protocol import Scores
from folq.compiler.plan import Node, Project
from folq.engine.lineage import Claims, Lineage, ScoredLinks
from folq.engine.search.scores import Search
from folq.engine.traversal import Bindings
from folq.graph.sets import Ids


class SearchLineage(Lineage):
    def __init__(self, search: Search) -> None:
        super().__init__(search.traversal)
        self._search = search

    def scores(self, claims: Claims) -> Scores:
        return self._search.scores(claims.node, claims.rows)[claims.owners, claims.entities]

    def members(self, node: Node, rows: Bindings) -> tuple[Ids, Ids, Scores]:
        scores = self._search.scores(node, rows)
        owners, entities = scores.nonzero()
        return owners, entities, scores[owners, entities]

    def links_into(self, node: Project, claims: Claims) -> tuple[Ids, ScoredLinks]:
        certain_places, certain = super().links_into(node, claims)
        rows = claims.rows.take(claims.owners)
        places, sources, _ = self._search.beam(node, rows)
        relations, targets = self.traversal.directions(node, rows)[places], claims.entities[places]
        probabilities = self._search.relations.uncertain_probabilities(sources, relations, targets)
        kept = np.flatnonzero(~self.traversal.relations.has(sources, relations, targets))
        uncertain = ScoredLinks(sources, relations, targets, probabilities).take(kept)
        return np.concatenate([certain_places, places[kept]]), certain.joined(uncertain)
