"""The fuzzy backend: a link predictor, as the engine meets it."""

from typing import ClassVar

from folq.backends.fuzzy.links import PredictedLinks
from folq.backends.fuzzy.predictor import LinkPredictor
from folq.backends.protocol import SEARCH_OPERATORS, LinkScorer
from folq.graph.edges import Edges
from folq.graph.sets import Ids


class Fuzzy(LinkPredictor):
    operators: ClassVar[frozenset[type]] = SEARCH_OPERATORS

    def link_scorer(self, stored: Edges, entity_ids: Ids, relation_ids: Ids) -> LinkScorer:
        return PredictedLinks(self, stored, entity_ids, relation_ids)
