"""What the vectors, the path rules and the stored facts say about an absent link.

Every feature is a function of the fact alone, whichever end it is asked from. Each is computed under its name, and a
model gets those that it names. What a name means must never change.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from folq.backends.fuzzy.ends import NORMALISERS, ROLE, Columns, Ends, Table, probe
from folq.backends.fuzzy.feature_names import FeatureNames
from folq.backends.fuzzy.predictor import Learned
from folq.backends.fuzzy.text import TEXT_ROLE, TextFeatures
from folq.backends.fuzzy.vectors import product, products_with, with_new_entities
from folq.backends.fuzzy.walks import END_CHANNELS, IMPOSSIBLE, PAIR_CHANNELS, Adjacency, Found, Scratch
from folq.backends.kernels.launch import kernel_threads
from folq.backends.text.store import EntityTexts
from folq.graph.directions import inverse
from folq.graph.edges import Edges
from folq.graph.sets import Ids

_SCRATCH_ENTITIES = 1 << 22  # Over all threads. Each takes 172 bytes.
_CELLS_AT_ONCE, _FEWEST_ROWS_AT_ONCE = 1 << 21, 16
LEAST_CHANNEL = 1e-4


class Links(NamedTuple):
    """Some targets of some rows, and what the walks found for each."""

    owners: Ids
    """Each one's row."""
    targets: Ids
    channels: Table


class LinkFeatures(NamedTuple):
    relations: Tensor
    """[links, 2]: directed, from the source and from the target."""
    ends: Tensor
    """[links, 2, names.end]"""
    pairs: Tensor
    """[links, names.pair]"""

    def take(self, places: Tensor | slice) -> LinkFeatures:
        return LinkFeatures(self.relations[places], self.ends[places], self.pairs[places])


class FeatureExtractor:
    """What was learned, and a graph in its ids. Entities that it has never seen come last."""

    def __init__(self, learned: Learned, names: FeatureNames, edges: Edges, texts: EntityTexts | None = None) -> None:
        self.edges = edges
        self.rows_at_once = min(512, max(_FEWEST_ROWS_AT_ONCE, _CELLS_AT_ONCE // edges.entity_count))
        self._names = names
        self._device = learned.entity_vectors.device
        self._adjacency = Adjacency.of(edges)
        self._scratch, self._found = Scratch.of(0, 0), Found.of(0, 0)

        self._relations = learned.relation_vectors.cpu()
        self.table = with_new_entities(learned.entity_vectors.cpu().float(), self._relations, edges)
        """Each entity's vector, which is 0 if it has no facts."""
        if len(edges.linked) < edges.entity_count:
            self.table = self.table * torch.from_numpy(edges.groups_of_entity.counts > 0)[:, None]
        self._score_all = products_with(self.table.to(self._device))
        self.ends = Ends(learned, edges, self._adjacency, self.table)
        self.text = None
        if texts is not None and learned.text_maps is not None:
            self.text = TextFeatures(texts, learned.text_maps, edges, self._adjacency)

        first_rule = learned.rule_relations.cpu().numpy().searchsorted(np.arange(edges.direction_count + 1))
        steps, weights = learned.rule_steps.cpu().numpy(), learned.rule_weights.cpu().numpy()
        self._rules = first_rule, steps, weights, int(learned.reach)
        groups, targets = edges.groups.pairs()
        looping = edges.group_relations[groups[edges.group_sources[groups] == targets]]
        self._reflexive = np.bincount(looping, minlength=edges.direction_count) > 0

    def roles(self, entities: Ids, relations: Ids | int) -> Tensor:
        """[entities, names.role]"""
        roles = self.ends.roles(entities, relations)
        if self.text:
            roles = np.hstack([roles, self.text.roles(entities, relations)])
        return torch.from_numpy(roles[:, list(map((ROLE + TEXT_ROLE).index, self._names.role))])

    def scores(self, sources: Ids, relations: Ids, scale: float) -> Tensor:
        """[rows, entities], on the CPU: `scale` times the mean of the vectors' scores from both ends."""
        queries = self._probes(sources, relations)[:, :2].sum(1) * (scale / 2)
        return self._score_all(queries.to(self._device)).cpu()

    def rule_out(self, values: Table, sources: Ids, relations: Ids) -> None:
        """Mark each row's stored targets, and its source unless the relation has such facts."""
        values[self.edges.follow(sources, relations).pairs()] = IMPOSSIBLE
        irreflexive = np.flatnonzero(~self._reflexive[relations])
        values[irreflexive, sources[irreflexive]] = IMPOSSIBLE

    def walk(self, kernel: Any, sources: Ids, relations: Ids, *arguments: Any) -> Links:
        """The links that a kernel of `walks.py` keeps from at most `rows_at_once` rows, in order."""
        count, rows = self.edges.entity_count, np.stack([sources, relations], 1)
        with kernel_threads() as available:
            most = min(available, max(2, _SCRATCH_ENTITIES // count))
            if len(self._found.counts) != most:
                self._scratch = Scratch.of(most, count)
                self._found = Found.of(most, count * -(-self.rows_at_once // most))
            found = self._found
            found.counts[:] = 0
            kernel(self._adjacency, self._rules, self._scratch, rows, found, *arguments)
            links = np.concatenate([own[:size] for own, size in zip(found.links, found.counts, strict=True)])
            channels = np.concatenate([own[:size] for own, size in zip(found.channels, found.counts, strict=True)])
        order = links[:, 0].argsort(kind="stable")  # So that the number of threads cannot matter.
        owners, targets = links[order].T.astype(np.int64, order="C")
        return Links(owners, targets, channels[order])

    def describe(self, sources: Ids, relations: Ids, links: Links) -> LinkFeatures:
        owners, targets, channels = links
        directions = np.stack([relations[owners], inverse(relations[owners])])
        entities, roles = np.concatenate([sources, targets]), np.concatenate([relations, directions[1]])
        described = np.hstack([self.ends.roles(entities, roles), self.ends.normalisers(entities, roles)])
        places = np.stack([owners, len(sources) + np.arange(len(targets))])
        by_name = torch.from_numpy(described.T.take(places, axis=1))
        ends: Columns = dict(zip((*ROLE, *NORMALISERS), by_name, strict=True))  # Each is [2, links].

        found = torch.from_numpy(channels).T.contiguous()
        logs = (found + LEAST_CHANNEL).log_()
        of_ends, of_pairs = logs.split([2 * len(END_CHANNELS), len(PAIR_CHANNELS)])
        of_ends = of_ends.unflatten(0, (2, len(END_CHANNELS))).transpose(0, 1)
        ends |= {f"log_{name}": column for name, column in zip(END_CHANNELS, of_ends, strict=True)}
        pairs = {f"log_{name}": column for name, column in zip(PAIR_CHANNELS, of_pairs, strict=True)}
        pairs["strength"] = found[-len(PAIR_CHANNELS)]
        pairs["is_loop"] = torch.from_numpy(sources[owners] == targets).float()

        products = torch.empty(3, len(targets))
        with kernel_threads():
            probe(self._probes(sources, relations).numpy(), owners, self.table.numpy(), targets, products.numpy())
        pairs["similarity"] = products[2] / ends["vector_norm"][1].clamp(min=1e-6)
        ends |= _from_scores(products[:2], ends)
        if self.text:
            text_ends, text_pairs = self.text.describe(sources, relations, owners, targets)
            ends |= text_ends
            pairs |= text_pairs

        return LinkFeatures(
            torch.from_numpy(directions.T),
            torch.stack([ends[name] for name in self._names.end]).permute(2, 1, 0),
            torch.stack([pairs[name] for name in self._names.pair]).T,
        )

    def _probes(self, sources: Ids, relations: Ids) -> Tensor:
        """[rows, 3, dim]. With a target's vector they give the score from the source, from the target, and a cosine."""
        own = self.table[sources]
        backward = product(self._relations[inverse(relations)], own, conjugate_left=True)
        return torch.stack([product(own, self._relations[relations]), backward, normalize(own)], 1)


def _from_scores(scores: Tensor, ends: Columns) -> Columns:
    return {
        "score": scores,
        "log_share": torch.nn.functional.logsigmoid(scores - ends["log_absent_total"]),
        "score_over_stored": ends["has_relation"] * (scores - ends["mean_stored_score"]),
    }
