"""What to train and how: the papers' settings, and a default sized to the graph and the budget."""

from typing import Any

from attrs import evolve, frozen

from folq.compiler.shapes import NEGATION_SHAPES
from folq.errors import ModelError
from folq.graph.download import BENCHMARKS
from folq.graph.graph import Graph

_PAPER_SHARES = dict.fromkeys(("1p", "2p", "3p", "2i", "3i"), 1.0) | dict.fromkeys(NEGATION_SHAPES, 0.1)
_DEFAULT_SHARES = {"1p": 1.0, "2p": 0.5, "3p": 0.5, "2i": 1.0, "3i": 1.0} | dict.fromkeys(NEGATION_SHAPES, 0.05)
_FACTS_PER_MINUTE = 25_000
_STEPS_PER_MINUTE = 2000  # On two cores, roughly. It sizes a model whose budget is in steps.
_MOST_TABLE_FLOATS = 1 << 27


@frozen(kw_only=True)
class Recipe:
    sizes: dict[str, Any]
    """The arguments of the backend's constructor."""
    shares: dict[str, float]
    """How often each shape is drawn, of those that the backend can represent."""
    batch_size: int
    negatives: int
    learning_rate: float
    warmup: float | None
    """The share of the run over which the rate rises, before it falls linearly to 0. None is `in_stages`."""
    paper: bool = False
    """The margin loss on unfiltered negatives drawn for each query, dense Adam, and the last model kept.

    Otherwise: a head start, a softmax over filtered negatives that the batch shares, and the best model kept.
    """
    steps: int | None = None
    positives: int = 1
    table_rate: float = 1.0
    """How many times faster the entity and relation tables learn than the networks."""

    @property
    def in_stages(self) -> bool:
        """BetaE's schedule: two updates in three are on paths, and the rate falls fivefold at 50% and 75%."""
        return self.warmup is None


# By benchmark. BiDAG: layers, batch, γ, peak rate. CylE: γ, rate, steps of three updates each.
_BIDAG = {"FB15k": (3, 2048, 30, 3e-4), "FB15k-237": (3, 2048, 30, 2e-4), "NELL995": (2, 512, 24, 2e-4)}
_CYLE = {"FB15k": (30, 5e-5, 450_000), "FB15k-237": (20, 5e-5, 350_000), "NELL995": (20, 1e-4, 350_000)}


def paper_recipe(model: str, graph: Graph) -> Recipe:
    """A benchmark is recognised by its size. Any other graph takes FB15k-237's settings."""
    size = len(graph.entities), len(graph.relations)
    benchmark = next((name for name, b in BENCHMARKS.items() if (b.entities, b.relations) == size), "FB15k-237")
    common: dict[str, Any] = {"shares": _PAPER_SHARES, "negatives": 128, "paper": True}
    if model == "bidag":
        layers, batch_size, gamma, rate = _BIDAG[benchmark]
        sizes = {"dim": 400, "gamma": gamma, "layers": layers, "heads": 6}
        return Recipe(sizes=sizes, batch_size=batch_size, learning_rate=rate, warmup=0.2, steps=500_000, **common)
    if model == "cyle":
        gamma, rate, steps = _CYLE[benchmark]
        sizes = {"dim": 800, "gamma": gamma, "hidden": 1600}
        return Recipe(sizes=sizes, batch_size=512, learning_rate=rate, warmup=None, steps=3 * steps, **common)
    raise ModelError(
        f"there is no paper preset for {model!r}", hint="Leave the preset out, or choose the model bidag or cyle."
    )


def default_minutes(graph: Graph) -> float:
    return round(min(30.0, max(0.3, len(graph.facts("train")) / _FACTS_PER_MINUTE)), 1)


def default_recipe(model: str, graph: Graph, minutes: float | None, steps: int | None) -> Recipe:
    """Wider as the budget grows, but no wider than the graph can use or memory can hold. Tuned on `valid`."""
    minutes = minutes or (steps or 1) / _STEPS_PER_MINUTE
    entities = len(graph.entities)
    floats = min(128 * minutes**0.3, 4 * entities**0.5, 384)
    floats = 32 * max(1, min(max(2, round(floats / 32)), _MOST_TABLE_FLOATS // (32 * entities)))  # For each entity.
    # A narrow margin keeps a small graph from being learned by heart, missing facts included.
    gamma = round(min(20, max(3, 0.06 * len(graph.facts("train")) ** 0.5)))
    recipe = Recipe(
        sizes={"dim": floats, "gamma": gamma},
        shares=_DEFAULT_SHARES,
        batch_size=512,
        positives=8,
        negatives=min(8 * floats, max(128, entities // 8)),
        # Rates that suit a minute leave a longer run noisy until its last steps.
        learning_rate=min(3e-3, 0.384 / floats) * max(1, minutes) ** -0.15,
        table_rate=max(1, 8 * max(1, minutes) ** -0.35),
        warmup=0.05,
    )
    if model == "bidag":
        return evolve(recipe, sizes={**recipe.sizes, "layers": 1, "heads": 1})
    if model == "cyle":  # Two floats a coordinate, and a distance that costs more.
        sizes = {**recipe.sizes, "dim": floats // 2, "hidden": 2 * floats}
        return evolve(
            recipe,
            sizes=sizes,
            positives=4,
            negatives=max(128, recipe.negatives // 2),
            learning_rate=recipe.learning_rate / 2,
            table_rate=recipe.table_rate * 2,
        )
    return recipe
