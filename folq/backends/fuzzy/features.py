"""What the vectors, the path rules and the stored facts say about each absent link.

Each feature is computed under its name, and a model gets those that it names. What a name means must never change.
"""

import math

import numpy as np
import torch
from attrs import frozen
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from folq.backends.devices.hardware import upload
from folq.backends.fuzzy.feature_names import FeatureNames
from folq.backends.fuzzy.predictor import LinkPredictor
from folq.backends.fuzzy.vectors import product, products_with, softmax_in_place, sums_over, with_new_entities
from folq.backends.fuzzy.walks import (
    CHANNELS,
    MEASURE_NAMES,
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

type Columns = dict[str, Tensor]


@frozen(eq=False)
class LinkFeatures:
    """For some (source, relation) rows: a cheap figure for every target, and full features for likely ones."""

    names: FeatureNames
    sources: Tensor
    """[rows, names.source]"""
    log_shares: Tensor
    """[rows, entities]: the vectors' softmax over the absent targets. Only this is on the model's device."""
    owners: Ids
    """Each candidate's row."""
    candidates: Ids
    pairs: Tensor
    """[candidates, names.pair]"""

    def pair(self, name: str) -> Tensor:
        return self.pairs[:, self.names.pair.index(name)]


class FeatureExtractor:
    """A trained predictor and a graph in its ids. Entities that it has never seen come last."""

    def __init__(self, predictor: LinkPredictor, edges: Edges) -> None:
        self.edges = edges
        self.rows_at_once = min(256, max(_FEWEST_ROWS_AT_ONCE, _CELLS_AT_ONCE // edges.entity_count))
        self._names = predictor.calibrator.features
        self._device = predictor.entity_vectors.device
        self._adjacency = Adjacency.of(edges)
        self._scratch = Scratch.of(0, 0)

        self._relations = predictor.relation_vectors.cpu()
        self._table = with_new_entities(predictor.entity_vectors.cpu(), self._relations, edges)
        self._score_all = products_with(self._table.to(self._device))
        norms = self._table.norm(dim=1).clamp(min=1e-6)
        self._inverse_norms = 1 / norms

        first_rule = predictor.rule_relations.cpu().numpy().searchsorted(np.arange(edges.direction_count + 1))
        self._rules = first_rule, predictor.rule_steps.cpu().numpy(), predictor.rule_weights.cpu().numpy()
        self._profiled, self._profiles = predictor.profiled.cpu().numpy(), predictor.profiles.cpu().numpy()
        self._log_degrees = signature(edges.groups.counts)[1].copy()

        degrees = np.bincount(edges.group_sources, edges.groups.counts, edges.entity_count)
        self._of_entities = {
            "log_total_degree": np.log1p(degrees).astype(np.float32),
            "log_relation_count": np.log1p(edges.groups_of_entity.counts).astype(np.float32),
            "vector_norm": norms.numpy(),
        }
        sizes = np.bincount(edges.group_relations, edges.groups.counts, edges.direction_count)
        self._of_relations = {
            "log_relation_size": np.log1p(sizes).astype(np.float32),
            "log_fan_out": np.log1p(edges.fan_out).astype(np.float32),
            "log_fan_in": np.log1p(edges.fan_out[inverse(np.arange(edges.direction_count))]).astype(np.float32),
        }
        groups, targets = edges.groups.pairs()
        looping = edges.group_relations[groups[edges.group_sources[groups] == targets]]
        self._reflexive = np.bincount(looping, minlength=edges.direction_count) > 0

    def source_prior(self, relation: int) -> NDArray[np.float32]:
        """Roughly how likely each entity is to have the relation at all. Never 0."""
        degree, likely, expected = self._profile(relation, np.arange(self.edges.entity_count))
        return (degree.sign() + likely.clamp(0, 1) + 0.1 * (degree + expected.clamp(min=0)) + 0.01).numpy()

    def describe_targets(self, relations: Ids | int, targets: Ids) -> Tensor:
        """[targets, names.target]"""
        return _matrix(self._role(inverse(relations), targets), self._names.target)

    def describe(self, sources: Ids, relations: Ids) -> LinkFeatures:
        stored = self.edges.follow(sources, relations)
        log_shares, summary = self._softmax(sources, relations, stored)
        on_host = log_shares.cpu()
        owners, candidates, found = self._candidates(sources, relations, stored, on_host)

        of_rows = self._role(relations, sources) | summary | _take(self._of_relations, relations)
        missing = 0.1 * (torch.from_numpy(stored.counts) + of_rows["presence_profile"].clamp(0, 1) + 0.01)
        of_rows["log_missing"] = missing.log()
        chances = found[:, MEASURE_NAMES.index("chance") : RULE_CHANNELS : MEASURES].sum(1)
        total_chances = torch.zeros(len(sources)).index_add_(0, torch.from_numpy(owners), chances)
        of_rows["log_total_rule_chance"] = (total_chances + 1e-3).log()

        of_pairs = self._role(inverse(relations[owners]), candidates) | self._from_walks(found, candidates)
        of_pairs["log_share"] = on_host[owners, candidates]
        of_pairs["is_source"] = torch.from_numpy(sources[owners] == candidates).float()
        rows, pairs = _matrix(of_rows, self._names.source), _matrix(of_pairs, self._names.pair)
        return LinkFeatures(self._names, rows, log_shares, owners, candidates, pairs)

    def _softmax(self, sources: Ids, relations: Ids, stored: Sets) -> tuple[Tensor, Columns]:
        """The vectors' log share for each absent target, and figures that sum up each row."""
        holders, held, counts = (upload(np.array(ids), self._device) for ids in (*stored.pairs(), stored.counts))
        scores = self._score_all(product(self._table[sources], self._relations[relations]).to(self._device))
        stored_scores = scores[holders, held]
        scores[holders, held] = STORED
        # Vectors find every entity like itself. Nobody is their own sibling unless the graph has such facts.
        irreflexive = (~self._reflexive[relations]).nonzero()[0]
        scores[irreflexive, sources[irreflexive]] = STORED
        top_score = scores.amax(1)
        log_shares = softmax_in_place(scores, log=True)
        top_share, zeros = log_shares.amax(1), scores.new_zeros(len(sources))
        absent_total = (top_score - top_share).clamp(min=-50)
        stored_mass = zeros.index_add(0, holders, (stored_scores - absent_total[holders]).clamp(max=50).exp())
        stored_mean = zeros.index_add(0, holders, stored_scores) / counts.clamp(min=1)
        summary = {
            "log_absent_total": absent_total,
            "log_top_share": top_share.clamp(min=-20),
            "log_stored_mass": stored_mass.log1p(),
            "mean_stored_score": stored_mean,
        }
        on_host = torch.stack(list(summary.values())).cpu()  # One transfer for all.
        return log_shares, dict(zip(summary, on_host, strict=True))

    def _candidates(self, sources: Ids, relations: Ids, stored: Sets, log_shares: Tensor) -> tuple[Ids, Ids, Tensor]:
        """The row and the target of each, and what the kernel found out about it."""
        count, own = self.edges.entity_count, self._table[sources]
        backward = product(self._relations[inverse(relations)], own, conjugate_left=True)
        stored_centre = normalize(sums_over(self._table, stored, self._inverse_norms))
        probes = torch.stack([backward, stored_centre, normalize(own)], 1)
        offsets = np.append(0, np.minimum(count, _CANDIDATES + _CANDIDATES_PER_STORED_TARGET * stored.counts).cumsum())
        targets = np.full(offsets[-1], -1)
        found = np.empty((offsets[-1], CHANNELS + probes.shape[1]), np.float32)
        floor = -math.log(count) - 20 * _CANDIDATES / count  # An even share or, in a small graph, far less.
        inputs = self._table.numpy(), sources, relations, log_shares.numpy(), probes.numpy(), max(floor, STORED / 4)
        with kernel_threads() as available:
            threads = min(available, len(sources), max(2, _SCRATCH_ENTITIES // count))
            if len(self._scratch.mass) < threads:
                self._scratch = Scratch.of(threads, count)
            describe_candidates(self._adjacency, self._rules, self._scratch, *inputs, offsets, targets, found, threads)
        places = (targets >= 0).nonzero()[0]
        return offsets.searchsorted(places, side="right") - 1, targets[places], torch.from_numpy(found[places])

    def _from_walks(self, found: Tensor, targets: Ids) -> Columns:
        best_precision, direct_links, inverse_score, like_stored, like_source = found[:, RULE_CHANNELS:].T
        inverse_norms = self._inverse_norms[targets]
        columns = {
            "log_best_precision": (best_precision + 1e-3).log(),
            "inverse_score": inverse_score,
            "similarity_to_stored": like_stored * inverse_norms,
            "similarity_to_source": like_source * inverse_norms,
            "log_direct_links": direct_links.log1p(),
            "has_direct_link": direct_links.clamp(max=1),
        }
        measures = found[:, :RULE_CHANNELS].unflatten(1, (-1, MEASURES))  # [candidates, length of rule, measure]
        totals, by_length = (measures.sum(1) + 1e-5).log(), (measures + 1e-4).log()
        for measure, name in enumerate(MEASURE_NAMES):
            columns[f"log_rule_{name}"] = totals[:, measure]
            for length, column in enumerate(by_length[:, :, measure].T, start=1):
                columns[f"log_rule_{name}_{length}"] = column
        return columns

    def _role(self, relations: Ids | int, entities: Ids) -> Columns:
        """What each entity is like as a source of its relation."""
        degree, by_presence, by_degree = self._profile(relations, entities)
        return _take(self._of_entities, entities) | {
            "log_degree": degree,
            "has_relation": degree.sign(),
            "presence_profile": by_presence,
            "degree_profile": by_degree,
        }

    def _profile(self, relations: Ids | int, entities: Ids) -> Tensor:
        """[3, entities]: the log degree, and two guesses at it from the other relations. Rounded to 16 bits."""
        out = np.empty((3, len(entities)), np.float32)
        tables = self._adjacency, self._log_degrees, self._profiled, self._profiles
        with kernel_threads():
            describe_roles(*tables, np.full(len(entities), relations), entities.copy(), out)
        return torch.from_numpy(out).half().float()


def _take(columns: dict[str, NDArray[np.float32]], ids: Ids) -> Columns:
    return {name: torch.from_numpy(column.take(ids)) for name, column in columns.items()}


def _matrix(columns: Columns, names: list[str]) -> Tensor:
    return torch.stack([columns[name] for name in names], 1)


def signature(degrees: Ids) -> NDArray[np.float32]:
    """[2, groups]: the two ways in which a profile counts a relation that an entity has."""
    return np.stack([np.ones(len(degrees)), np.log1p(degrees)], dtype=np.float32)
