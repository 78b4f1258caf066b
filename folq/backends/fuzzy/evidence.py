"""The stored facts that raise a predicted link's probability: paths that rules follow, and similar entities."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from attrs import evolve
from numpy.typing import NDArray

from folq.backends.evidence import Evidence, MinedRule, PathEvidence, PeerEvidence
from folq.backends.fuzzy.predictor import Learned
from folq.backends.fuzzy.walks import MEASURES
from folq.graph.directions import directed, inverse, relation_of
from folq.graph.edges import Edges
from folq.graph.sets import Floats, Ids, Sets, distinct_rows

_MOST_PATHS, _MOST_SHARED = 4, 3
_LEAST_SHARE = 0.05  # Of the strongest path's strength.
_EDGES_PER_STEP = 1 << 15  # This bounds the time that a hub takes.
_PEERS_COMPARED = 256
_FROM_OTHER_END = [0, 2, 1]  # The measures, with the two chances swapped.


def weighted_rules(learned: Learned, relation: int) -> dict[MinedRule, Floats]:
    """An undirected relation's rules, each from head to tail, with a weight for each of its measures."""
    own = learned.rule_relations == directed(relation)
    tensors = learned.rule_steps, learned.rule_weights, learned.rule_support, learned.rule_precision
    rules = {}
    for padded, figures, support, precision in zip(*(tensor[own].tolist() for tensor in tensors), strict=True):
        from_head, from_tail = np.reshape(figures, (2, -1))
        rule = MinedRule(relation, tuple(step for step in padded if step >= 0), support or None, precision)
        rules[rule] = from_head[:MEASURES] + from_tail[_FROM_OTHER_END]
    return rules


class _Path(NamedTuple):
    strength: float
    evidence: PathEvidence


class EvidenceFinder:
    """It takes and gives the graph's ids. Ties go to the model's, so that the graph's order cannot matter."""

    def __init__(
        self, learned: Learned, vectors: NDArray[np.float32], stored: Edges, entities: Ids, relations: Ids
    ) -> None:
        """`entities` and the directed `relations` are the model's ids for the graph's. `vectors` is in the model's."""
        self._learned, self._vectors, self._stored = learned, vectors, stored
        self._entities, self._relations = entities, relations
        known = (relations >= 0).nonzero()[0]
        self._directions = known[relations[known].argsort()]
        self._in_graph = dict(zip(relations[known].tolist(), known.tolist(), strict=True))

    def find(self, head: int, relation: int, tail: int) -> list[Evidence]:
        """For an absent fact of an undirected relation, best first."""
        if self._relations[directed(relation)] < 0:
            return []
        # A similar entity moves a score far less than a path does, so it is cited only where there is none.
        if paths := _strongest(self._paths(head, relation, tail)):
            return [path.evidence for path in paths[:_MOST_PATHS]]
        ends = (head, directed(relation), tail), (tail, directed(relation, backward=True), head)
        peers = [peer for end in ends if (peer := self._peer(*end))]
        return [min(peers, key=lambda peer: (not len(peer.shared), -peer.similarity))] if peers else []

    def _rules(self, relation: int) -> dict[MinedRule, Floats]:
        """Those whose relations the graph has."""
        mined = weighted_rules(self._learned, relation_of(int(self._relations[directed(relation)])))
        return {
            evolve(rule, relation=relation, steps=tuple(self._in_graph[step] for step in rule.steps)): weights
            for rule, weights in mined.items()
            if all(step in self._in_graph for step in rule.steps)
        }

    def _paths(self, head: int, relation: int, tail: int) -> Iterator[_Path]:
        """The strongest of each rule."""
        weighted = self._rules(relation)
        for length in sorted({len(rule.steps) for rule in weighted}):
            rules = [rule for rule in weighted if len(rule.steps) == length]
            steps = np.array([rule.steps for rule in rules])
            owners, paths = _paths_between(self._stored, head, tail, steps)
            weights = np.array([weighted[rule] for rule in rules])
            strengths = (weights[owners] * _measures(self._stored, paths, steps[owners])).sum(axis=1)
            order = np.lexsort((*self._entities[paths].T, -strengths, owners))
            numbers, firsts, counts = np.unique(owners[order], return_index=True, return_counts=True)
            for number, best, count in zip(numbers, order[firsts], counts.tolist(), strict=True):
                yield _Path(strengths[best], PathEvidence(rules[number], paths[best], count - 1))

    def _peer(self, entity: int, relation: int, target: int) -> PeerEvidence | None:
        """Of the entities that have this fact, the one that is most like `entity` in its facts and its vector."""
        peers = self._stored.follow(np.array([target]), inverse(relation)).row(0)
        peers = peers[peers != entity]
        if not len(peers):
            return None
        links, neighbours, holders = self._facts_of(entity)
        rarities = 1 / np.log1p(holders.counts)
        facts, sharers = _affordable(holders).pairs()
        overlaps = np.bincount(sharers, rarities[facts], self._stored.entity_count)[peers] / (rarities.sum() or 1)

        compared = np.lexsort((self._entities[peers], -overlaps))[:_PEERS_COMPARED]
        peers, overlaps = peers[compared], overlaps[compared]
        cosines = self._cosines(entity, peers)
        best = np.lexsort((-cosines - overlaps, overlaps == 0))[0]

        common = self._stored.has(np.full(len(links), peers[best]), links, neighbours).nonzero()[0]
        rarest = common[holders.counts[common].argsort(kind="stable")]
        unmirrored = rarest[np.sort(distinct_rows([relation_of(links[rarest]), neighbours[rarest]])[0])]
        shared = np.stack([links, neighbours], axis=1)[unmirrored[:_MOST_SHARED]]
        return PeerEvidence(entity, int(peers[best]), relation, target, shared, float(cosines[best]))

    def _facts_of(self, entity: int) -> tuple[Ids, Ids, Sets]:
        """Each one's directed relation and target, in the model's order, and all the entities that have it."""
        places, targets = self._stored.follow(np.full(len(self._directions), entity), self._directions).pairs()
        order = np.lexsort((self._entities[targets], places))
        relations, targets = self._directions[places[order]], targets[order]
        return relations, targets, self._stored.follow(targets, inverse(relations))

    def _cosines(self, entity: int, others: Ids) -> Floats:
        own, vectors = self._vectors[self._entities[entity]], self._vectors[self._entities[others]]
        return vectors @ own / (np.linalg.norm(vectors, axis=1) * np.linalg.norm(own) + 1e-9)


def _strongest(paths: Iterable[_Path]) -> list[_Path]:
    """Paths that differ only in which way round they take a mirrored fact count as one."""
    merged: dict[tuple[int, ...], _Path] = {}
    for strength, evidence in sorted(paths, key=lambda path: -path.strength):
        route = *evidence.entities.tolist(), *map(relation_of, evidence.rule.steps)
        before = merged.get(route, _Path(0, evidence))
        merged[route] = _Path(before.strength + strength, before.evidence)
    best = sorted(merged.values(), key=lambda path: -path.strength)
    return [path for path in best if path.strength >= _LEAST_SHARE * best[0].strength]


def _paths_between(stored: Edges, head: int, tail: int, steps: Ids) -> tuple[Ids, Ids]:
    """For [rules, length] steps: each path's rule, and its [paths, length + 1] distinct entities from the head."""
    heads, tails, back = np.full(len(steps), head), np.full(len(steps), tail), inverse(steps[:, ::-1])
    from_tail = stored.follow(tails, back[:, 0]).counts < stored.follow(heads, steps[:, 0]).counts
    walked = np.where(from_tail[:, None], back, steps)
    owners, paths = np.arange(len(steps)), np.where(from_tail, tail, head)[:, None]
    for relations in walked.T[:-1]:
        places, reached = _affordable(stored.follow(paths[:, -1], relations[owners])).pairs()
        onward = (reached != head) & (reached != tail) & (paths[places] != reached[:, None]).all(axis=1)
        owners = owners[places[onward]]
        paths = np.column_stack([paths[places[onward]], reached[onward]])
    ends = np.where(from_tail, head, tail)[owners]
    arrived = stored.has(paths[:, -1], walked[owners, -1], ends)
    owners, paths = owners[arrived], np.column_stack([paths[arrived], ends[arrived]])
    return owners, np.where(from_tail[owners, None], paths[:, ::-1], paths)


def _measures(stored: Edges, paths: Ids, steps: Ids) -> Floats:
    """[paths, measures]: each counts once, and a random walk takes it with some chance from either end."""
    forward = stored.follow(paths[:, :-1].ravel(), steps.ravel()).counts.reshape(steps.shape)
    backward = stored.follow(paths[:, 1:].ravel(), inverse(steps).ravel()).counts.reshape(steps.shape)
    return np.stack([np.ones(len(paths)), (1 / forward).prod(axis=1), (1 / backward).prod(axis=1)], axis=1)


def _affordable(groups: Sets) -> Sets:
    """With the largest emptied, until the rest can be read quickly. A path through a hub says the least."""
    sizes = np.sort(groups.counts)
    too_large = sizes[sizes.cumsum() > _EDGES_PER_STEP]
    if not len(too_large):
        return groups
    return Sets(groups.values, groups.starts, np.where(groups.counts < too_large[0], groups.counts, 0))
