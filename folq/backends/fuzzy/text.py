"""What labels and descriptions say about an absent link. All of it is the same from both ends.

An entity is its text's vector beside the sum of its neighbours'. Each direction of a relation maps that to the
canonical variates (Hotelling, 1936) that its two ends share, and a link's text score is their cosine.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn.functional import normalize

from folq.backends.cache import ArrayCache
from folq.backends.fuzzy.ends import Columns, Table, dot, probe
from folq.backends.fuzzy.text_maps import TOPIC_DIM, TextMaps
from folq.backends.fuzzy.vectors import products_with, sums_over
from folq.backends.fuzzy.walks import Adjacency
from folq.backends.kernels.launch import cached_kernel, kernel_threads
from folq.backends.text.store import EntityTexts
from folq.backends.text.words import LABEL_WORDS, OVERLAPS, find_overlaps
from folq.graph.directions import directed, inverse, is_backward, relation_of
from folq.graph.edges import Edges
from folq.graph.sets import Ids, Sets, distinct, distinct_rows

TEXT_ROLE = "text_profile", "has_text", "log_namesakes"
TEXT_END = *OVERLAPS, "text_like_stored", "text_like_neighbours"
TEXT_PAIR = "text_score", "text_similarity", "topic_similarity"

_PROFILE_PRIOR = 20  # Sources that count as average ones.
_COMPARED = 16  # Of a relation's stored targets.
_CACHE_MEGABYTES = 384
_ENTITIES_AT_ONCE = 1 << 13


class Contexts:
    """Each entity's text, and the leading part, or topic, of its neighbours'."""

    def __init__(self, texts: EntityTexts, edges: Edges) -> None:
        self.dim = texts.vectors.shape[1]
        self.topics = texts.vectors[:, :TOPIC_DIM].float()
        groups, targets = edges.groups.pairs()
        neighbours = Sets.from_pairs(edges.group_sources[groups], targets, edges.entity_count)
        self._counts = torch.from_numpy(neighbours.counts).float()[:, None]
        around = sums_over(self.topics, neighbours) / self._counts.clamp(min=1).sqrt()
        self.table = torch.cat([texts.vectors, around], 1)

    def without(self, entities: Ids, neighbours: Ids) -> Tensor:
        """Their rows of `table` as they would be if each lacked that neighbour."""
        rows, counts = self.table[entities], self._counts[entities]
        around = rows[:, self.dim :]
        around.mul_(counts.sqrt()).sub_(self.topics[neighbours]).div_((counts - 1).clamp(min=1).sqrt())
        return rows


class TextFeatures:
    def __init__(self, texts: EntityTexts, maps: TextMaps, edges: Edges, adjacency: Adjacency) -> None:
        self._edges, self._adjacency = edges, adjacency
        self._words = texts.words.numpy()
        contexts = Contexts(texts, edges)
        self._table, self._topics, self._dim = contexts.table, contexts.topics, contexts.dim
        self._score_all = products_with(self._table)
        self._text_norms = self._table[:, : self._dim].norm(dim=1)
        self.unit_topics = normalize(self._topics).numpy()

        directions = np.arange(edges.direction_count)
        self._places = directed(maps.slots.cpu().numpy()[relation_of(directions)], is_backward(directions))
        self._maps, self._centres, self._scales = maps.maps.cpu().float(), maps.centres.cpu(), maps.scales.cpu()
        self._inverse_norms = ArrayCache(_CACHE_MEGABYTES)

        sources = edges.range_of(inverse(directions))
        self._source_sums = sums_over(self._topics, sources)
        self._source_counts = torch.from_numpy(sources.counts).float()
        labels = distinct_rows(list(self._words[:, :LABEL_WORDS].T.astype(np.int64)))[1]
        namesakes = np.where(self._words[:, 0], np.bincount(labels)[labels], 1)
        self._of_entities = np.stack([self._text_norms.numpy() > 0, np.log(namesakes)], 1, dtype=np.float32)

    def roles(self, entities: Ids, relations: Ids | int) -> Table:
        """[entities, TEXT_ROLE]. The profile is how much its text is like those of the relation's other sources."""
        relations = np.full(len(entities), relations)
        topics = self._topics[entities]
        sums, counts = self._source_sums[relations], self._source_counts[relations]
        is_source = torch.from_numpy(self._edges.group(entities, relations)[1])
        sums[is_source] -= topics[is_source]
        counts[is_source] -= 1
        means = sums.div_(counts[:, None] + _PROFILE_PRIOR)
        log_ratio = torch.linalg.vecdot(topics - means / 2, means)  # Of two Gaussians with a spread of 1.
        return np.hstack([log_ratio.asinh().numpy()[:, None], self._of_entities[entities]])

    def scores(self, sources: Ids, relations: Ids, scale: float) -> Tensor:
        """[rows, entities]: `scale` times the text score."""
        queries, offsets = self._queries(sources, relations)
        scores = self._score_all(scale * queries).sub_(scale * offsets[:, None])
        for row, place in zip(scores.numpy(), self._places[inverse(relations)].tolist(), strict=True):
            row *= self._inverse_norms_of(place)
        return scores

    def describe(self, sources: Ids, relations: Ids, owners: Ids, targets: Ids) -> tuple[Columns, Columns]:
        """For each link, `TEXT_ROLE` and `TEXT_END` as [2, links] and `TEXT_PAIR`."""
        queries, offsets = self._queries(sources, relations)
        own = self._table[sources]
        own[:, self._dim :] = 0
        probes = torch.stack([queries, normalize(own)], 1)
        entities, others = np.concatenate([sources[owners], targets]), np.concatenate([targets, sources[owners]])
        directions = np.concatenate([relations[owners], inverse(relations[owners])])
        products = torch.empty(2, len(targets))
        ends = torch.empty(len(TEXT_END), len(entities))
        overlaps, likeness = np.split(ends.numpy(), [len(OVERLAPS)])
        with kernel_threads():
            probe(probes.numpy(), owners, self._table.numpy(), targets, products.numpy())
            find_overlaps(self._words, entities, others, overlaps)
            _find_likeness(self._adjacency, self.unit_topics, entities, directions, others, likeness)

        places = self._places[inverse(relations[owners])]
        inverse_norms = np.empty(len(targets), np.float32)
        for place in distinct(places).tolist():
            inverse_norms[places == place] = self._inverse_norms_of(place)[targets[places == place]]
        pairs = (
            (products[0] - offsets[owners]) * torch.from_numpy(inverse_norms),
            products[1] / self._text_norms[targets].clamp(min=1e-6),
            torch.from_numpy(np.vecdot(self.unit_topics[sources[owners]], self.unit_topics[targets])),
        )
        roles = np.vstack([self.roles(sources, relations)[owners], self.roles(targets, inverse(relations[owners]))])
        by_end = torch.cat([torch.from_numpy(roles).T, ends]).unflatten(1, (2, len(targets)))
        return dict(zip(TEXT_ROLE + TEXT_END, by_end, strict=True)), dict(zip(TEXT_PAIR, pairs, strict=True))

    def _queries(self, sources: Ids, relations: Ids) -> tuple[Tensor, Tensor]:
        """A target's score is its row's product with the query, less the offset, over the norm of its variates."""
        queries, offsets = torch.empty(len(sources), self._table.shape[1]), torch.empty(len(sources))
        places = self._places[relations]
        for place in distinct(places).tolist():
            rows = torch.from_numpy(places == place)
            variates = self._variates(self._table[sources[places == place]], place)
            variates = normalize(variates) * self._scales[relation_of(place)]
            queries[rows] = variates @ self._maps[inverse(place)].T
            offsets[rows] = variates @ self._centres[inverse(place)]
        return queries, offsets

    def _variates(self, rows: Tensor, place: int) -> Tensor:
        return rows @ self._maps[place] - self._centres[place]

    def _inverse_norms_of(self, place: int) -> Table:
        if (found := self._inverse_norms.get(place)) is None:
            parts = [self._variates(rows, place).norm(dim=1) for rows in self._table.split(_ENTITIES_AT_ONCE)]
            found = self._inverse_norms.keep(place, torch.cat(parts).clamp(min=1e-3).reciprocal().numpy())
        return np.asarray(found)


@cached_kernel
def _find_likeness(graph: Any, topics: Any, entities: Any, relations: Any, others: Any, out: Any) -> None:
    """The other's best cosine with the entity's stored targets: of this relation, and of the rest. At least 0."""
    for i in prange(len(entities)):
        out[:, i] = 0
        low, high = graph.first[entities[i]], graph.first[entities[i] + 1]
        for group in range(low, high):
            is_own = graph.relations[group] == relations[i]
            column, most = (0, _COMPARED) if is_own else (1, 1 + _COMPARED // (high - low))
            start, count = graph.starts[group], graph.counts[group]
            for target in graph.targets[start : start + count : 1 + (count - 1) // most]:
                if target != others[i]:
                    out[column, i] = max(out[column, i], dot(topics[target], topics[others[i]]))
