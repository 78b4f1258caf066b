"""The fuzzy backend's settings, sized to the graph and the budget. Tuned on `valid`."""

from attrs import frozen

from folq.graph.graph import Graph
from folq.training.budget import MOST_TABLE_FLOATS


@frozen(kw_only=True)
class FuzzyRecipe:
    dim: int
    """Real numbers in an entity's vector."""
    batch_size: int = 1024
    """(source, relation) pairs in a step."""
    positives: int = 4
    columns: int = 4096
    """Entities in a step's softmax: those of the batch, and random ones."""
    emphasis: float = 0.7
    """A pair is drawn in proportion to this power of its number of targets."""
    learning_rate: float = 0.25
    n3: float = 0.05
    most_epochs: int = 200
    rule_examples: int
    """Stored edges in which to look for rules."""
    hidden: int = 64


def default_minutes(graph: Graph) -> float:
    return round(min(30.0, max(0.3, (len(graph.facts("train")) + 3 * len(graph.entities)) / 90_000)), 1)


def default_recipe(graph: Graph, minutes: float) -> FuzzyRecipe:
    entities = len(graph.entities)
    floats = min(256 * max(minutes, 0.1) ** 0.4, 1024, 16 * entities**0.5, MOST_TABLE_FLOATS / entities)
    return FuzzyRecipe(dim=32 * max(1, round(floats / 32)), rule_examples=round(60_000 * max(minutes, 0.1)))


def step_seconds(recipe: FuzzyRecipe, entity_count: int) -> float:
    """Roughly what an update takes on two ordinary cores: three matrix products, a softmax, and the calls."""
    logits = recipe.batch_size * min(entity_count, recipe.columns)
    return 3e-3 + logits * (4e-11 * recipe.dim + 2e-9)
