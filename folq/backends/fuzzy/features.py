"""What the vectors, the path rules and the stored facts say about each absent link.

A saved calibrator expects exactly these features, so they are part of the model format.
"""

import math

import numpy as np
import torch
from attrs import frozen
from numpy.typing import NDArray
from torch import Tensor

from folq.backends.devices.hardware import upload
from folq.backends.fuzzy.predictor import LinkPredictor
from folq.backends.fuzzy.vectors import product, products_with, sums_over, with_new_entities
from folq.backends.fuzzy.walks import (
    CHANNELS,
    MEASURES,
    RULE_CHANNELS,
    STORED,
    Adjacency,
    Scratch,
    describe_candidates,
    describe_roles,
)
from folq.backends.kernels.launch import kernel_threads
from folq.graph.directions import inverse
from folq.graph.edges import Edges
from folq.graph.sets import Ids, Sets

_CANDIDATES, _CANDIDATES_PER_STORED_TARGET = 400, 10
_SCRATCH_ENTITIES = 1 << 22  # Over all threads. Each takes 116 bytes.
_CELLS_AT_ONCE, _FEWEST_ROWS_AT_ONCE = 1 << 22, 16


@frozen(eq=False)
class LinkFeatures:
    """For some (source, relation) pairs: a cheap figure for every target, and full features for likely ones."""

    sources: Tensor
    """[rows, SOURCE_FEATURES]. The first is the log of a rough number of missing targets."""
    log_shares: Tensor
    """[rows, entities]: the vectors' softmax over the absent targets. Only this is on the model's device."""
    owners: Ids
    candidates: Ids
    pairs: Tensor
    """[candidates, PAIR_FEATURES]. The first is the log share, and the third the log chance of a rule's walk."""


class FeatureExtractor:
    """A trained backend and a graph in its ids. Entities that it has never seen come last."""

    def __init__(self, predictor: LinkPredictor, edges: Edges) -> None:
        self.edges, self._adjacency = edges, Adjacency.of(edges)
        self._device, self._relations = predictor.entity_vectors.device, predictor.relation_vectors.cpu()
        self._table = with_new_entities(predictor.entity_vectors.cpu(), self._relations, edges)
        self._score_all = products_with(self._table.to(self._device))
        norms = self._table.norm(dim=1).clamp(min=1e-6)
        self._inverse_norms = 1 / norms
        first_rule = predictor.rule_relations.cpu().numpy().searchsorted(np.arange(edges.direction_count + 1))
        self._rules = first_rule, predictor.rule_steps.cpu().numpy(), predictor.rule_weights.cpu().numpy()
        self._profiled, self._profiles = predictor.profiled.cpu().numpy(), predictor.profiles.cpu().numpy()
        self._log_degrees = signature(edges.groups.counts)[1].copy()
        degrees = np.bincount(edges.group_sources, edges.groups.counts, edges.entity_count)
        self._whatever_relation = np.stack(
            [np.log1p(degrees), np.log1p(edges.groups_of_entity.counts), norms.numpy()], 1, dtype=np.float32
        )
        sizes = np.bincount(edges.group_relations, edges.groups.counts, edges.direction_count)
        backward = edges.fan_out[inverse(np.arange(edges.direction_count))]
        self._relation_sizes = torch.from_numpy(np.log1p(np.stack([sizes, edges.fan_out, backward], 1))).float()
        groups, targets = edges.groups.pairs()
        looping = edges.group_relations[groups[edges.group_sources[groups] == targets]]
        self._reflexive = np.bincount(looping, minlength=edges.direction_count) > 0
        self._scratch = Scratch.of(0, 0)
        self.rows_at_once = min(256, max(_FEWEST_ROWS_AT_ONCE, _CELLS_AT_ONCE // edges.entity_count))

    def roles(self, relations: Ids | int, entities: Ids) -> Tensor:
        """[entities, ROLE_FEATURES]: what each is like as a source of its relation."""
        role = self._role(relations, entities)
        return torch.cat([role, role[:, :1].sign(), torch.from_numpy(self._whatever_relation.take(entities, 0))], 1)

    def source_prior(self, relation: int) -> NDArray[np.float32]:
        """Roughly how likely each entity is to have the relation at all. Never 0."""
        degree, likely, expected = self._role(relation, np.arange(self.edges.entity_count)).T.contiguous()
        return (degree.sign() + likely.clamp(0, 1) + 0.1 * (degree + expected.clamp(min=0)) + 0.01).numpy()

    def describe(self, sources: Ids, relations: Ids) -> LinkFeatures:
        stored = self.edges.follow(sources, relations)
        log_shares, summary = self._softmax(sources, relations, stored)
        owners, candidates, found = self._candidates(sources, relations, stored, on_host := log_shares.cpu())
        role = self.roles(relations, sources)
        missing = 0.1 * (torch.from_numpy(stored.counts) + role[:, 1].clamp(0, 1) + 0.01)
        chances = found[:, 1:RULE_CHANNELS:MEASURES].sum(1)
        row_chances = torch.zeros(len(sources)).index_add_(0, torch.from_numpy(owners), chances) + 1e-3
        columns = [missing.log()[:, None], role, summary, row_chances.log()[:, None], self._relation_sizes[relations]]
        pairs = self._pair_features(found, on_host[owners, candidates], relations[owners], sources[owners], candidates)
        return LinkFeatures(torch.cat(columns, 1), log_shares, owners, candidates, pairs)

    def _softmax(self, sources: Ids, relations: Ids, stored: Sets) -> tuple[Tensor, Tensor]:
        """The vectors' log share for each absent target, and four figures that sum up each row."""
        holders, held, counts = (upload(np.array(ids), self._device) for ids in (*stored.pairs(), stored.counts))
        scores = self._score_all(product(self._table[sources], self._relations[relations]).to(self._device))
        stored_scores = scores[holders, held]
        scores[holders, held] = STORED
        # Vectors find every entity like itself. Nobody is their own sibling unless the graph has such facts.
        irreflexive = (~self._reflexive[relations]).nonzero()[0]
        scores[irreflexive, sources[irreflexive]] = STORED
        top_score = scores.amax(1)
        log_shares = torch.log_softmax(scores, 1, out=scores if scores.is_cpu else None)
        top_share, zeros = log_shares.amax(1), scores.new_zeros(len(sources))
        absent_total = (top_score - top_share).clamp(min=-50)
        stored_mass = zeros.index_add(0, holders, (stored_scores - absent_total[holders]).clamp(max=50).exp())
        stored_mean = zeros.index_add(0, holders, stored_scores) / counts.clamp(min=1)
        summary = [absent_total, top_share.clamp(min=-20), stored_mass.log1p(), stored_mean]
        return log_shares, torch.stack(summary, 1).cpu()

    def _candidates(self, sources: Ids, relations: Ids, stored: Sets, log_shares: Tensor) -> tuple[Ids, Ids, Tensor]:
        """The row and the target of each, and what the kernel found out about it."""
        count, own, unit = self.edges.entity_count, self._table[sources], torch.nn.functional.normalize
        backward = product(self._relations[inverse(relations)], own, conjugate_left=True)
        probes = torch.stack([backward, unit(sums_over(self._table, stored, self._inverse_norms)), unit(own)], 1)
        offsets = np.append(0, np.minimum(count, _CANDIDATES + _CANDIDATES_PER_STORED_TARGET * stored.counts).cumsum())
        targets, found = np.full(offsets[-1], -1), np.empty((offsets[-1], CHANNELS + probes.shape[1]), np.float32)
        floor = -math.log(count) - 20 * _CANDIDATES / count  # An even share or, in a small graph, far less.
        inputs = self._table.numpy(), sources, relations, log_shares.numpy(), probes.numpy(), max(floor, STORED / 4)
        with kernel_threads() as threads:
            if len(self._scratch.mass) < (threads := min(threads, len(sources), max(2, _SCRATCH_ENTITIES // count))):
                self._scratch = Scratch.of(threads, count)
            describe_candidates(self._adjacency, self._rules, self._scratch, *inputs, offsets, targets, found, threads)
        places = (targets >= 0).nonzero()[0]
        return offsets.searchsorted(places, side="right") - 1, targets[places], torch.from_numpy(found[places])

    def _pair_features(self, found: Tensor, log_shares: Tensor, relations: Ids, sources: Ids, targets: Ids) -> Tensor:
        paths, inverse_norms = found[:, :RULE_CHANNELS], self._inverse_norms[targets]
        surest, direct, backward, like_stored, like_source = found[:, RULE_CHANNELS:].T
        columns = [
            log_shares,
            *(paths.unflatten(1, (-1, MEASURES)).sum(1) + 1e-5).log().T,
            (surest + 1e-3).log(),
            backward,
            like_stored * inverse_norms,
            like_source * inverse_norms,
            direct.log1p(),
            direct.clamp(max=1),
            torch.from_numpy(sources == targets).float(),
        ]
        return torch.cat([torch.stack(columns, 1), (paths + 1e-4).log(), self.roles(inverse(relations), targets)], 1)

    def _role(self, relations: Ids | int, entities: Ids) -> Tensor:
        """For each entity: its degree, and two guesses at that from its other relations. Rounded to 16 bits."""
        role, relations = np.empty((len(entities), 3), np.float32), np.full(len(entities), relations)
        with kernel_threads():
            describe_roles(
                self._adjacency, self._log_degrees, self._profiled, self._profiles, relations, entities.copy(), role
            )
        return torch.from_numpy(role).half().float()


def signature(degrees: Ids) -> NDArray[np.float32]:
    """[2, groups]: the two ways in which a profile counts a relation that an entity has."""
    return np.stack([np.ones(len(degrees)), np.log1p(degrees)], dtype=np.float32)
