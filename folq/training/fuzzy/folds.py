"""Hiding facts, so that the calibrator can learn what a missing one looks like.

The vectors are learned without the first fold. The others have no vectors, and cost little: rules are mined anew for
each, so that between them every fact of a small graph is seen from outside once.
"""

import numpy as np
from attrs import frozen

from folq.evaluation.splits import are_among, choose_held_out, find_twins
from folq.graph.directions import directed, relation_of
from folq.graph.edges import Edges
from folq.graph.graph import Graph
from folq.graph.sets import Floats, Ids, Mask

FOLDS = 10
_MOST_HIDDEN = 20_000  # In one fold.
_LEAST_MISSING = 0.1  # For each stored fact.
_HIDDEN_ALONE = 0.15, 0.9  # The least and the most.
_WHOLE_GROUPS, _LARGE_GROUP, _LARGEST_GROUP_SHARE = 0.2, 20, 0.02
_FACTS_OF_DOUBT = 100


@frozen(eq=False)
class Fold:
    stored: Ids
    hidden: Ids
    ratios: Floats
    """For each relation, how many facts are hidden for each one in `train`. A relation with 0 takes no part."""


class Folds:
    def __init__(self, graph: Graph, held_out: Ids, focused: Mask, seed: int) -> None:
        """The graph's `valid` is its own, unless training has `held_out` some facts to make one."""
        self.facts = np.concatenate([graph.facts("train"), held_out])
        """All that may be learned."""
        self._valid = graph.facts("valid")[:0] if len(held_out) else graph.facts("valid")
        self._entity_count = len(graph.entities)
        self.focused = focused
        self.wanted = focused if focused.any() else ~focused
        """The relations that the later folds hide facts of."""
        self._sizes, valid_sizes = (np.bincount(f[:, 1], minlength=len(focused)) for f in (self.facts, self._valid))
        self._valid_ratios = valid_sizes / np.maximum(self._sizes, 1)
        self._shares = np.where(focused, 1 / FOLDS, min(1 / FOLDS, _MOST_HIDDEN / len(self.facts)))
        rng = np.random.default_rng([seed, FOLDS])
        lots, self._is_wholesale = _draw_lots(self.facts, self.index(self.facts), rng)
        firsts, is_parted = _part_twins(self.facts, rng)
        self._lots = np.where(is_parted, lots, lots[firsts])

        if _is_representative(valid_sizes, self._sizes):
            overall = len(self._valid) / len(self.facts)
            self._valid_ratios = (valid_sizes + _FACTS_OF_DOUBT * overall) / (self._sizes + _FACTS_OF_DOUBT)
            self.missing = np.maximum(_LEAST_MISSING, 2 * self._valid_ratios)  # As many again are in `test`.
            """For each relation, how many facts are taken to be missing for each one in `train`."""
            self.first = Fold(self.facts, self._valid, self._valid_ratios)
        else:
            self.missing = np.maximum(_LEAST_MISSING, self._valid_ratios)
            if not len(held_out):
                held_out = choose_held_out(self.facts, rng, _MOST_HIDDEN)
            is_held_out = are_among(self.facts, held_out)
            shares = self._shares[self.facts[:, 1]]
            is_drawn = self._lots < np.where(self._is_wholesale, shares, shares - is_held_out.mean())
            # Facts are always held out with their twins, so only some of those may be marked.
            self.first = self._fold(is_drawn | is_held_out, is_drawn | (is_held_out & ~is_parted))

    @property
    def unmarked(self) -> Floats:
        """The part of `missing` that is not in `valid`."""
        return np.maximum(self.missing - self._valid_ratios, _LEAST_MISSING / 2)

    def index(self, facts: Ids) -> Edges:
        return Edges(facts, self._entity_count, len(self._sizes))

    def later(self, number: int) -> Fold:
        wanted = self.wanted
        is_hidden = ((self._lots * FOLDS).astype(np.int64) == number) & wanted[self.facts[:, 1]]
        fold = self._fold(is_hidden, is_hidden)
        return Fold(fold.stored, fold.hidden[wanted[fold.hidden[:, 1]]], np.where(wanted, fold.ratios, 0))

    def _fold(self, is_hidden: Mask, is_marked: Mask) -> Fold:
        if is_hidden.all():
            return Fold(self.facts, self.facts[:0], np.full(len(self._sizes), 1 / FOLDS))
        # Groups that go missing whole come on top of the usual share.
        usual = np.bincount(self.facts[:, 1], is_marked & ~self._is_wholesale, len(self._sizes))
        ratios = (usual + _FACTS_OF_DOUBT * self._shares) / (self._sizes + _FACTS_OF_DOUBT) + self._valid_ratios
        return Fold(self.facts[~is_hidden], np.concatenate([self.facts[is_marked], self._valid]), ratios)


def _is_representative(valid_sizes: Ids, sizes: Ids) -> bool:
    """Whether `valid` is a fair part of the graph, with nearly every relation that chance would have put in it."""
    expected = sizes * valid_sizes.sum() / sizes.sum()
    is_ample = valid_sizes.sum() >= min(0.02 * sizes.sum(), 2000)
    is_due = expected >= 3
    return bool(is_ample and np.count_nonzero(is_due & (valid_sizes == 0)) <= 0.1 * np.count_nonzero(is_due))


def _draw_lots(facts: Ids, edges: Edges, rng: np.random.Generator) -> tuple[Floats, Mask]:
    """A uniform number for each fact, which some whole groups share; and whether it is in one of those."""
    heads, kinds, tails = facts.T
    lots, is_wholesale = rng.random(len(facts)), np.zeros(len(facts), bool)
    sizes, counts = np.bincount(kinds), edges.groups.counts
    chances = _WHOLE_GROUPS * ((counts - 2) / _LARGE_GROUP).clip(0, 1)
    chances[counts > _LARGEST_GROUP_SHARE * sizes[relation_of(edges.group_relations)]] = 0
    is_whole, group_lots = rng.random(len(counts)) < chances, rng.random(len(counts))
    for sources, backward in ((tails, True), (heads, False)):
        groups = edges.group(sources, directed(kinds, backward))[0]
        lots = np.where(is_whole[groups], group_lots[groups], lots)
        is_wholesale |= is_whole[groups]
    return lots, is_wholesale


def _part_twins(facts: Ids, rng: np.random.Generator) -> tuple[Ids, Mask]:
    """The place of each fact or of its mirror or inverse, whichever is first; and whether the two go missing apart.

    They do so the more often, the more facts of the relation have lost theirs already.
    """
    places, kinds, twins = np.arange(len(facts)), facts[:, 1], find_twins(facts)
    lonely = np.bincount(kinds, twins == places)[kinds] / np.bincount(kinds)[kinds]
    is_apart = rng.random(len(facts)) < np.clip(2 * lonely / _LEAST_MISSING, *_HIDDEN_ALONE)
    firsts = np.minimum(twins, places)
    return firsts, (twins != places) & is_apart[firsts]
