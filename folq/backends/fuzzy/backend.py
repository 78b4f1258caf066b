"""The fuzzy backend: a link predictor, as the engine meets it."""

import copy
from typing import Any, Self

import torch

from folq.backends.evidence import MinedRule
from folq.backends.fuzzy.calibrator import Calibrator
from folq.backends.fuzzy.evidence import weighted_rules
from folq.backends.fuzzy.feature_names import FeatureNames
from folq.backends.fuzzy.links import PredictedLinks
from folq.backends.fuzzy.migration import from_format_1
from folq.backends.fuzzy.predictor import Learned
from folq.backends.fuzzy.text_maps import TextMaps
from folq.backends.protocol import LinkBackend, Scores
from folq.backends.text.store import TextStore
from folq.graph.directions import relation_of
from folq.graph.edges import Edges
from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.graph.types import Types


class Fuzzy(Learned, LinkBackend):
    earlier: Learned | None
    """What it had learned before it learned the facts that were held out. The vectors have 16 bits."""
    texts: TextStore | None

    def __init__(
        self,
        entities: int,
        directions: int,
        dim: int,
        hidden: int,
        rules: int,
        profiled: int,
        features: dict[str, list[str]],
        earlier_rules: int | None = None,
        text: dict[str, Any] | None = None,
    ) -> None:
        """`features` holds the fields of `FeatureNames`, and `text` the arguments of `TextStore`."""
        super().__init__(entities, directions, dim, rules, profiled)
        names = FeatureNames(**features)
        names.check_known()
        self.calibrator = Calibrator(directions, hidden, names)
        self.earlier = None
        if earlier_rules is not None:
            self.earlier = Learned(entities, directions, dim, earlier_rules, profiled, torch.float16)
        self.texts = None
        if text is not None:
            self.texts = TextStore(entities, **text)
            for learned in filter(None, [self, self.earlier]):
                learned.text_maps = TextMaps(relation_of(directions), text["dim"])

    @classmethod
    def upgrade(cls, version: int, sizes: dict[str, Any], tensors: dict[str, Any]) -> None:
        if version == 1:
            from_format_1(sizes, tensors)

    @property
    def caveat(self) -> str:
        if self.calibrator.term_weights.any():
            return ""
        return "uncalibrated: this model is unfinished, from release 0.1.0 or from too few facts; train it again"

    def before_held_out(self) -> Self:
        if self.earlier is None:
            return self
        before = copy.copy(self)
        before._buffers = dict(self._buffers)  # A shallow copy would share the dictionaries.
        before._modules = dict(self._modules)
        before.take(self.earlier)
        return before

    def link_scorer(
        self, stored: Edges, entity_ids: Ids, relation_ids: Ids, types: Types, graph: Graph | None = None
    ) -> PredictedLinks:
        texts = None
        if self.texts is not None and graph is not None:
            texts = self.texts.with_unseen(graph, (entity_ids < 0).nonzero()[0])
        return PredictedLinks(self, self.calibrator, stored, entity_ids, relation_ids, types, texts)

    def path_rules(self) -> list[MinedRule]:
        relations = range(relation_of(len(self.relation_vectors)))
        return [rule for relation in relations for rule in weighted_rules(self, relation)]

    def vectors(self, stored: Edges, entity_ids: Ids, relation_ids: Ids) -> Scores:
        return self.link_scorer(stored, entity_ids, relation_ids, Types()).vectors()
