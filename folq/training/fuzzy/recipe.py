"""The fuzzy backend's settings, sized to the graph and the budget. Tuned on `valid`."""

import numpy as np
from attrs import evolve, frozen

from folq.graph.graph import Graph
from folq.graph.sets import Mask
from folq.training.budget import MOST_TABLE_FLOATS


@frozen(kw_only=True)
class FuzzyRecipe:
    dim: int
    """Real numbers in an entity's vector."""
    batch_size: int = 1024
    """(source, relation) pairs in a step."""
    positives: int = 8
    """Targets drawn for each pair. More make a step less noisy, but each must be in its softmax."""
    columns: int = 4096
    """Entities in a step's softmax: those of the batch, and random ones."""
    emphasis: float = 0.7
    """A pair is drawn in proportion to this power of its number of targets."""
    learning_rate: float = 0.25
    n3: float = 0.05
    relation_weight: float = 0.5
    """Of the loss that predicts a link's relation."""
    most_epochs: int = 200
    rule_examples: int
    """Stored facts in which to look for rules."""
    hidden: int = 64
    calibration_steps: int
    calibration_facts: int
    """Further folds are drawn until about so many facts have been hidden."""
    focus: tuple[int, ...] = ()
    """The relations that matter most."""

    def focused(self, relation_count: int) -> Mask:
        return np.isin(np.arange(relation_count), self.focus)


def default_minutes(graph: Graph) -> float:
    return round(min(30.0, max(0.3, (len(graph.facts("train")) + 3 * len(graph.entities)) / 90_000)), 1)


def default_recipe(graph: Graph, minutes: float) -> FuzzyRecipe:
    entities = len(graph.entities)
    floats = min(256 * max(minutes, 0.1) ** 0.4, 1024, 16 * entities**0.5, MOST_TABLE_FLOATS / entities)
    recipe = FuzzyRecipe(
        dim=32 * max(1, round(floats / 32)),
        rule_examples=round(30_000 * max(minutes, 0.1)),
        calibration_steps=round(np.clip(2000 * minutes**0.7, 100, 8000)),
        calibration_facts=round(min(25_000 * minutes, 12_000)) if minutes >= 0.1 else 0,
    )
    if entities <= recipe.columns:
        return evolve(recipe, batch_size=512, positives=32, n3=0.03)
    return recipe


def step_seconds(recipe: FuzzyRecipe, entity_count: int) -> float:
    """Roughly what an update takes on two ordinary cores: three matrix products, a softmax, and the calls."""
    logits = recipe.batch_size * min(entity_count, recipe.columns)
    return 3e-3 + logits * (4e-11 * recipe.dim + 2e-9)
