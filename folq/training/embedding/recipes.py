"""What to train and how: the papers' settings, and a default sized to the graph and the budget."""

from collections.abc import Mapping
from inspect import signature
from math import inf
from typing import Any

from attrs import evolve, frozen
from torch import nn

from folq.backends.embedding import Embedding
from folq.errors import ModelError, check_choice
from folq.evaluation.shapes import NEGATION_SHAPES
from folq.graph.graph import Graph
from folq.io.download import BENCHMARKS
from folq.training.budget import MOST_TABLE_FLOATS

_PAPER_SHARES = dict.fromkeys(("1p", "2p", "3p", "2i", "3i"), 1.0) | dict.fromkeys(NEGATION_SHAPES, 0.1)
_DEFAULT_SHARES = {"1p": 1.0, "2p": 0.5, "3p": 0.5, "2i": 1.0, "3i": 1.0} | dict.fromkeys(NEGATION_SHAPES, 0.05)
_FACTS_PER_MINUTE = 25_000
_LEAST_MINUTES_FOR_TEACHER = 2
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
_LEAST_SIZES = {"dim": 1, "hidden": 1, "heads": 1, "layers": 0, "gamma": 0}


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
    loss: str = "softmax"
    """"softmax" over filtered negatives that the batch shares, or "margin" on each query's own, unfiltered."""
    sparse_updates: bool = True
    """Whether a step updates only the rows of the entity table that it uses."""
    near_identity: bool = True
    """Whether projections start by passing their input on."""
    keeps_best: bool = True
    """Whether the run ends with the parameters that did best on `valid`, rather than the last."""
    hidden_follows_dim: bool = True
    """Whether a user's `dim` also scales the hidden layers."""
    steps: int | None = None
    positives: int = 1
    table_rate: float = 1.0
    """How many times faster the entity and relation tables learn than the networks."""
    margin_weight: float = 1.0
    """Of the margin loss, beside the softmax."""
    borrowed_share: float = 0.0
    """At most this share of the negatives are other queries' answers, which are the likelier rivals."""
    emphasis: float = 0.0
    """A one-hop query is drawn in proportion to this power of its number of answers."""
    guessing: float = 0.0
    """How many times as many of a teacher's guesses join the facts as it expects to be true. 0 is no teacher."""

    @property
    def in_stages(self) -> bool:
        """BetaE's schedule: two updates in three are on paths, and the rate falls fivefold at 50% and 75%."""
        return self.warmup is None


# By benchmark. BiDAG: layers, batch, γ, peak rate. CylE: γ, rate, steps of three updates each.
_BIDAG = {"FB15k": (3, 2048, 30, 3e-4), "FB15k-237": (3, 2048, 30, 2e-4), "NELL995": (2, 512, 24, 2e-4)}
_CYLE = {"FB15k": (30, 5e-5, 450_000), "FB15k-237": (20, 5e-5, 350_000), "NELL995": (20, 1e-4, 350_000)}
# ConE: γ, rate, steps, dropout.
_CONE = {"FB15k": (30, 5e-5, 450_000, 0.05), "FB15k-237": (30, 5e-5, 300_000, 0.1), "NELL995": (20, 1e-4, 300_000, 0.2)}
_SAME_EVERYWHERE = {
    "gqe": {"dim": 800, "gamma": 24},
    "query2box": {"dim": 400, "gamma": 24},
    "betae": {"dim": 400, "gamma": 60, "hidden": 1600},
}


def benchmark_of(graph: Graph) -> str | None:
    """A benchmark is recognised by its size."""
    size = len(graph.entities), len(graph.relations)
    return next((name for name, known in BENCHMARKS.items() if (known.entities, known.relations) == size), None)


def paper_recipe(model: str, graph: Graph) -> Recipe:
    """Any graph but the three benchmarks takes FB15k-237's settings."""
    benchmark = benchmark_of(graph) or "FB15k-237"
    common: dict[str, Any] = {"shares": _PAPER_SHARES, "negatives": 128, "loss": "margin"}
    common |= dict.fromkeys(("sparse_updates", "near_identity", "keeps_best", "hidden_follows_dim"), False)
    sizes: dict[str, Any]
    if model == "bidag":
        layers, batch_size, gamma, rate = _BIDAG[benchmark]
        sizes = {"dim": 400, "gamma": gamma, "layers": layers, "heads": 6}
        return Recipe(sizes=sizes, batch_size=batch_size, learning_rate=rate, warmup=0.2, steps=500_000, **common)
    if model == "cyle":
        gamma, rate, steps = _CYLE[benchmark]
        sizes = {"dim": 800, "gamma": gamma, "hidden": 1600}
    elif model == "cone":
        gamma, rate, steps, dropout = _CONE[benchmark]
        sizes = {"dim": 800, "gamma": gamma, "hidden": 1600, "dropout": dropout}
    elif model in _SAME_EVERYWHERE:
        sizes, rate, steps = dict(_SAME_EVERYWHERE[model]), 1e-4, 450_000
    else:
        hint = f"Leave the preset out, or choose one of: bidag, cyle, cone, {', '.join(_SAME_EVERYWHERE)}."
        raise ModelError(f"there is no paper preset for {model!r}", hint=hint)
    return Recipe(sizes=sizes, batch_size=512, learning_rate=rate, warmup=None, steps=3 * steps, **common)


def with_sizes(recipe: Recipe, backend: Any, sizes: Mapping[str, Any]) -> Recipe:
    """The recipe with some of the backend's constructor arguments replaced."""
    _, _, *settable = signature(backend, eval_str=True).parameters.values()
    kinds = {parameter.name: parameter.annotation for parameter in settable}
    for name, value in sizes.items():
        check_choice("size", name, kinds, ModelError)
        _check_size(name, value, kinds[name])
    changed = recipe.sizes | dict(sizes)
    if recipe.hidden_follows_dim and "hidden" in recipe.sizes and "hidden" not in sizes:
        changed["hidden"] = recipe.sizes["hidden"] * changed["dim"] // recipe.sizes["dim"]
    return evolve(recipe, sizes=changed)


def _check_size(name: str, value: Any, kind: Any) -> None:
    if kind in _KINDS and type(value) not in ((int, float) if kind is float else (kind,)):
        raise ModelError(f"{name} must be {_KINDS[kind]}, not {value!r}")
    if name in _LEAST_SIZES and not _LEAST_SIZES[name] <= value < inf:
        raise ModelError(f"{name} must be at least {_LEAST_SIZES[name]}, not {value!r}")
    if name == "dropout" and not 0 <= value < 1:
        raise ModelError(f"dropout must be at least 0 and below 1, not {value!r}")


def default_minutes(graph: Graph) -> float:
    return round(min(30.0, max(0.3, len(graph.facts("train")) / _FACTS_PER_MINUTE)), 1)


def step_seconds(recipe: Recipe, backend: Embedding) -> float:
    """Roughly what an update takes on two ordinary cores: the distances, the networks, and the calls."""
    width = backend.entities.embedding_dim
    weights = sum(part.weight.numel() for part in backend.modules() if isinstance(part, nn.Linear))
    return 0.012 + recipe.batch_size * (8e-11 * recipe.negatives * width + 8e-11 * weights)


def _affords_teacher(graph: Graph, minutes: float) -> bool:
    """By a rough cost of guessing on two cores, which scores every entity for about as many sources as facts."""
    seconds = len(graph.facts("train")) * (1.5e-4 + 6e-9 * len(graph.entities))
    return minutes >= max(_LEAST_MINUTES_FOR_TEACHER, seconds / 60 / 0.15)


def default_recipe(model: str, graph: Graph, minutes: float) -> Recipe:
    """Wider as the budget grows, but no wider than the graph can use or memory can hold. Tuned on `valid`."""
    entities = len(graph.entities)
    floats = min(128 * minutes**0.25, 4 * entities**0.5, 384)
    floats = 32 * max(1, min(max(2, round(floats / 32)), MOST_TABLE_FLOATS // (32 * entities)))  # For each entity.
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
    if _affords_teacher(graph, minutes):
        # These gain with a teacher. Without one they cost a sparse graph a fifth of its one-hop MRR.
        recipe = evolve(recipe, guessing=2, emphasis=0.6, borrowed_share=0.5, margin_weight=0.2, table_rate=3)
    if model == "bidag":
        return evolve(recipe, sizes={**recipe.sizes, "layers": 1, "heads": 1, "negation": True})
    if model in ("cyle", "betae", "cone"):  # A projection by a network, and a distance that costs more.
        sizes = {**recipe.sizes, "dim": floats if model == "cone" else floats // 2, "hidden": 2 * floats}
        return evolve(
            recipe,
            sizes=sizes,
            positives=4,
            negatives=max(128, 3 * recipe.negatives // 4),
            learning_rate=recipe.learning_rate / 2,
            table_rate=recipe.table_rate * 2,
        )
    return recipe
