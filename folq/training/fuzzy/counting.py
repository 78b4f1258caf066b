"""The parts of a link predictor that are found by counting: path rules, profiles and text maps."""

from collections.abc import Callable

import numpy as np
import torch

from folq.backends.fuzzy.predictor import Learned
from folq.backends.text.store import EntityTexts
from folq.graph.directions import relation_of
from folq.graph.edges import Edges
from folq.graph.sets import Ids
from folq.training.fuzzy.profiles import fit_profiles
from folq.training.fuzzy.recipe import FuzzyRecipe
from folq.training.fuzzy.rules import mine_rules
from folq.training.fuzzy.text_maps import fit_text_maps


def count(
    edges: Edges,
    facts: Ids,
    reach: int,
    recipe: FuzzyRecipe,
    rng: np.random.Generator,
    progress: Callable[[float], float],
    texts: EntityTexts | None,
) -> Learned:
    """With rules for the relations of `facts`, and with vectors of 0."""
    focused = recipe.focused(relation_of(edges.direction_count))
    rules = mine_rules(edges, facts, recipe.rule_examples, focused, rng, progress)
    profiled, profiles = fit_profiles(edges)
    learned = Learned(edges.entity_count, edges.direction_count, 2, len(rules.steps), profiles.shape[1])
    learned.entity_vectors.zero_()
    learned.relation_vectors.zero_()
    for name, field in rules._asdict().items():
        setattr(learned, f"rule_{name}", torch.tensor(field))
    learned.reach = torch.tensor(reach)
    learned.profiled, learned.profiles = profiled, profiles
    if texts is not None:
        learned.text_maps = fit_text_maps(texts, edges)
    return learned
