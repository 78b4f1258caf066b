"""What is learned from the facts themselves: vectors, path rules and profiles."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from folq.backends.fuzzy.text_maps import TextMaps
from folq.backends.fuzzy.validation import check_indices
from folq.backends.fuzzy.walks import LONGEST_RULE, WEIGHTS
from folq.graph.directions import inverse
from folq.graph.sets import Ids


class PathRules(NamedTuple):
    """The fields are those of `Learned`."""

    relations: Ids
    steps: Ids
    weights: NDArray[np.float32]
    support: Ids
    precision: NDArray[np.float32]

    def both_ways(self) -> PathRules:
        """With each rule also as the other end of its relation walks it, and sorted."""
        mirrored = self._replace(
            relations=inverse(self.relations), steps=reverse(self.steps), weights=np.roll(self.weights, WEIGHTS, 1)
        )
        rules = PathRules._make(np.concatenate([self[field], mirrored[field]]) for field in range(len(self)))
        return rules.take(np.lexsort((*rules.steps.T[::-1], rules.relations)))

    def take(self, places: Ids) -> PathRules:
        return PathRules._make(field[places] for field in self)


def reverse(steps: Ids) -> Ids:
    """The same paths, from their other end."""
    places = (steps >= 0).sum(1, keepdims=True) - 1 - np.arange(steps.shape[1])
    return np.where(places >= 0, inverse(np.take_along_axis(steps, places, 1)), -1)


class Learned(nn.Module):
    entity_vectors: Tensor
    relation_vectors: Tensor
    rule_relations: Tensor
    """Directed. Every rule is there for both directions."""
    rule_steps: Tensor
    """Directed relations, then -1."""
    rule_weights: Tensor
    """One for each measure, then the precision: the share of the rule's paths from a source of the relation that end
    in a stored target. Then the same four from the other end."""
    rule_support: Tensor
    """About how many stored facts have such a path. It is 0 where a model of format 1 did not record it."""
    rule_precision: Tensor
    """As users are shown it: the share of stored facts among the pairs that it joins, whose head has the relation."""
    reach: Tensor
    """The most steps that nearness counts."""
    profiled: Tensor
    """Each directed relation's place in `profiles`. The rarest share the last, which is all zeros."""
    profiles: Tensor
    """[2, relation, other relation]: how well an entity's other relations foretell each one."""
    text_maps: TextMaps | None

    def __init__(
        self, entities: int, directions: int, dim: int, rules: int, profiled: int, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        self.register_buffer("entity_vectors", torch.empty(entities, dim, dtype=dtype))
        self.register_buffer("relation_vectors", torch.empty(directions, dim))
        self.register_buffer("rule_relations", torch.empty(rules, dtype=torch.int64))
        self.register_buffer("rule_steps", torch.empty(rules, LONGEST_RULE, dtype=torch.int64))
        self.register_buffer("rule_weights", torch.empty(rules, 2 * WEIGHTS))
        self.register_buffer("rule_support", torch.empty(rules, dtype=torch.int64))
        self.register_buffer("rule_precision", torch.empty(rules))
        self.register_buffer("reach", torch.empty((), dtype=torch.int64))
        self.register_buffer("profiled", torch.empty(directions, dtype=torch.int64))
        self.register_buffer("profiles", torch.empty(2, profiled, profiled))
        self.text_maps = None
        self.register_load_state_dict_post_hook(check_indices)

    def take(self, other: Learned) -> None:
        """Share all that the other has learned."""
        for name, tensor in other.named_buffers(recurse=False):
            setattr(self, name, tensor)
        self.text_maps = other.text_maps
