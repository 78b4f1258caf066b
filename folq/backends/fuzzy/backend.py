"""The fuzzy backend: a link predictor, as the engine meets it."""

from folq.backends.evidence import MinedRule
from folq.backends.fuzzy.evidence import weighted_rules
from folq.backends.fuzzy.links import PredictedLinks
from folq.backends.fuzzy.predictor import LinkPredictor
from folq.backends.protocol import LinkBackend, LinkScorer
from folq.graph.edges import Edges
from folq.graph.sets import Ids


class Fuzzy(LinkPredictor, LinkBackend):
    def link_scorer(self, stored: Edges, entity_ids: Ids, relation_ids: Ids) -> LinkScorer:
        return PredictedLinks(self, stored, entity_ids, relation_ids)

    def path_rules(self) -> list[MinedRule]:
        return list(weighted_rules(self))
