"""The links that may hold, each with the gate that says in which worlds it does."""

from typing import NamedTuple

import numpy as np

from folq.backends.model import Model
from folq.backends.protocol import LinkBackend, LinkScorer
from folq.engine.confidences import Links, StoredFacts
from folq.engine.rules.gates import FALSE, TRUE, Fact, Gates
from folq.engine.search.scores import choose_beam
from folq.graph.directions import inverse
from folq.graph.graph import Graph
from folq.graph.sets import Floats, Ids, Mask, Sets, distinct

_BEAMS_OF_SOURCES = 32
"""One query predicts links from this many beams of sources in all."""
_TOLERANCE = 0.001


class Predictor(NamedTuple):
    scorer: LinkScorer
    beam: int
    width: int
    """How many links it follows from one source."""


def predictor_of(model: Model | None, graph: Graph, beam: int | None) -> Predictor | None:
    """None unless the model scores single links."""
    if model is None or not isinstance(model.backend, LinkBackend):
        return None
    width, _ = choose_beam(beam, len(graph.entities))
    return Predictor(model.link_scorer(model.backend, graph, graph.edges()), width, width)


class PossibleLinks:
    """Stored links with their confidences and, from the most promising sources, the likeliest predicted ones."""

    def __init__(self, stored: StoredFacts, predictor: Predictor | None, gates: Gates, has_doubts: bool = True) -> None:
        """Without `has_doubts`, every stored link is taken as certain."""
        self._stored, self._predictor, self._gates, self._has_doubts = stored, predictor, gates, has_doubts
        self._facts: dict[int, int] = {}
        self._likeliest: dict[tuple[int, int], tuple[Ids, Floats, float]] = {}
        """For a source and relation: targets, their probabilities, and the sum of those left out."""
        self._sources_left = 0 if predictor is None else _BEAMS_OF_SOURCES * predictor.beam
        self._left_out = 0.0
        self.has_unscored_sources = False

    @property
    def are_incomplete(self) -> bool:
        """Whether the predicted links that were left out could move a score."""
        return self._left_out > _TOLERANCE

    def follow(self, sources: Ids, relation: int, promises: Floats) -> tuple[Sets, Ids]:
        """The targets of each of these distinct sources, and the gates of those links in the same places."""
        relations = np.full(len(sources), relation)
        owners, targets = self._stored.index.follow(sources, relations).pairs()
        gates = self._stored_gates(Links(sources[owners], relations[owners], targets))
        if self._predictor is not None:
            new_owners, new_targets, chances = self._predicted(sources, relation, promises, self._predictor)
            new_gates = self._gates_of(Links(sources[new_owners], relations[new_owners], new_targets), chances, False)
            order = (owners := np.concatenate([owners, new_owners])).argsort(kind="stable")
            targets, gates = np.concatenate([targets, new_targets])[order], np.concatenate([gates, new_gates])[order]
        return Sets.packed(targets, np.bincount(owners, minlength=len(sources))), gates

    def between(self, links: Links, promises: Floats) -> Ids:
        """The gate of each link. All have one relation."""
        gates, is_stored = np.full(len(promises), FALSE), self._stored.index.has(*links)
        gates[is_stored] = self._stored_gates(links.take(is_stored))
        if self._predictor is not None and not is_stored.all():
            absent = links.take(~is_stored)
            chances = self._probabilities(absent, promises[~is_stored], self._predictor)
            gates[~is_stored] = self._gates_of(absent, chances, False)
        return gates

    def _stored_gates(self, links: Links) -> Ids:
        if not self._has_doubts:
            return np.full(len(links.sources), TRUE)
        return self._gates_of(links, self._stored.confidences(links), True)

    def _gates_of(self, links: Links, chances: Floats, are_stored: bool) -> Ids:
        gates = np.where(chances >= 1, TRUE, FALSE)
        uncertain = ((chances < 1) & ((chances > 0) | are_stored)).nonzero()[0]
        if len(uncertain):
            keys = self._stored.keys(links.take(uncertain)).tolist()
            for key, chance in zip(keys, chances[uncertain].tolist(), strict=True):
                if key not in self._facts:
                    self._facts[key] = self._gates.add(Fact(key, chance, are_stored), chance)
            gates[uncertain] = list(map(self._facts.__getitem__, keys))
        return np.asarray(gates)

    def _affordable(self, sources: Ids, relation: int, promises: Floats, predictor: Predictor) -> Ids:
        """The places of those to score. One operator gets half of what is left, so that later ones get some too."""
        prior = predictor.scorer.arrays.to_numpy(predictor.scorer.source_prior(relation))[sources]
        order = np.lexsort((self._stored.graph.entity_names.sort_keys[sources], -promises * prior))
        order = order[prior[order] > 0]
        count = min(int((promises[order] >= _least(predictor)).sum()), (self._sources_left + 1) // 2)
        self._sources_left -= count
        self._left_out += float(promises[order[count:]].sum())
        self.has_unscored_sources |= count < len(order)
        return np.asarray(np.sort(order[:count]))

    def _predicted(
        self, sources: Ids, relation: int, promises: Floats, predictor: Predictor
    ) -> tuple[Ids, Ids, Floats]:
        is_new: Mask = np.array([(source, relation) not in self._likeliest for source in sources.tolist()], bool)
        chosen = sources[is_new][self._affordable(sources[is_new], relation, promises[is_new], predictor)]
        relations = np.full(len(chosen), relation)
        stored = self._stored.index.follow(chosen, relations)
        for place, row in enumerate(predictor.scorer.rows(chosen, relations) if len(chosen) else ()):
            chances = np.array(predictor.scorer.arrays.to_numpy(row), np.float64)
            chances[stored.row(place)] = 0
            best = (chances >= _least(predictor)).nonzero()[0]
            best = best[np.argsort(-chances[best], kind="stable")[: predictor.width]]
            self._likeliest[int(chosen[place]), relation] = best, chances[best], chances.sum() - chances[best].sum()
        owners, targets, found = [sources[:0]], [sources[:0]], [promises[:0]]
        for place, (source, promise) in enumerate(zip(sources.tolist(), promises.tolist(), strict=True)):
            if (source, relation) in self._likeliest:
                best, chances, rest = self._likeliest[source, relation]
                count = int((promise * chances >= _least(predictor)).sum())
                self._left_out += promise * (rest + chances[count:].sum())
                owners.append(np.full(count, place))
                targets.append(best[:count])
                found.append(chances[:count])
        return np.concatenate(owners), np.concatenate(targets), np.concatenate(found)

    def _probabilities(self, links: Links, promises: Floats, predictor: Predictor) -> Floats:
        """Scored from the end that has fewer entities. A link whose source is not scored gets 0."""
        if len(distinct(links.targets)) < len(distinct(links.sources)):
            links = Links(links.targets, inverse(links.relations), links.sources)
        sources, kinds = np.unique(links.sources, return_inverse=True)
        chosen = self._affordable(sources, int(links.relations[0]), highest(kinds, promises, len(sources)), predictor)
        by_source = Sets.from_pairs(kinds, np.arange(len(kinds)), len(sources))
        chances = np.zeros(len(kinds))
        rows = predictor.scorer.rows(sources[chosen], links.relations[: len(chosen)]) if len(chosen) else ()
        for kind, row in zip(chosen.tolist(), rows, strict=True):
            places = by_source.row(kind)
            chances[places] = predictor.scorer.arrays.to_numpy(row)[links.targets[places]]
        return chances


def highest(kinds: Ids, promises: Floats, size: int) -> Floats:
    """For each kind."""
    best = np.zeros(size)
    np.maximum.at(best, kinds, promises)
    return best


def _least(predictor: Predictor) -> float:
    """A source's worth of paths this likely would move a score by the tolerance."""
    return _TOLERANCE / predictor.width
