"""Which relations an entity should have, going by the others that it has."""

import numpy as np
import torch
from torch import Tensor

from folq.backends.fuzzy.ends import signature
from folq.graph.edges import Edges

_MOST_RELATIONS = 2048
_RIDGE = 10.0
_ENTITIES_AT_ONCE = 4096


def fit_profiles(edges: Edges) -> tuple[Tensor, Tensor]:
    """Each directed relation's place, and the ridge regression of each on all the others, in closed form."""
    commonest = np.argsort(-edges.groups_of_relation.counts, kind="stable")[:_MOST_RELATIONS]
    count = len(commonest)
    places = np.full(edges.direction_count, count)
    places[commonest] = np.arange(count)
    columns, profiles = places[edges.group_relations], torch.zeros(2, count + 1, count + 1)
    rows = min(_ENTITIES_AT_ONCE, edges.entity_count)
    cuts = edges.group_sources.searchsorted(np.arange(_ENTITIES_AT_ONCE, edges.entity_count, _ENTITIES_AT_ONCE))
    for profile, values in zip(profiles, signature(edges.groups.counts), strict=True):
        gram = _RIDGE * torch.eye(count, dtype=torch.float64)
        for groups in np.split(np.arange(len(values)), cuts):
            block = torch.zeros(rows, count + 1)
            block[edges.group_sources[groups] % _ENTITIES_AT_ONCE, columns[groups]] = torch.from_numpy(values[groups])
            gram += (block.T @ block)[:count, :count]
        inverse = torch.linalg.inv(gram)
        profile[:count, :count] = (-inverse / inverse.diag()[:, None]).fill_diagonal_(0)
    return torch.from_numpy(places), profiles
