"""A step's cost with 20,000 entities and with a million, at equal sizes. The larger may cost half as much again.

    python benchmarks/growth.py

Both graphs are random, with three facts an entity. A step includes its share of drawing the queries.
"""

import numpy as np
from timing import finish, meets, side_by_side
from update import CPU

import folq
from folq.backends.devices.hardware import has_fast_bf16
from folq.backends.registry import backend_class
from folq.evaluation.protocol import supported_shapes
from folq.training.embedding.learner import Learner
from folq.training.embedding.pools import QuerySampler
from folq.training.embedding.recipes import default_recipe
from folq.training.fuzzy import recipe as fuzzy_recipe
from folq.training.fuzzy.learner import VectorLearner
from folq.training.rng import StepRng

STEPS = 255


def stepper(name, graph, sized_for):
    if name == "fuzzy":
        recipe, rng = fuzzy_recipe.default_recipe(sized_for, 30), np.random.default_rng(0)
        learner = VectorLearner(graph.edges("train"), recipe, rng, StepRng(0, CPU), has_fast_bf16(CPU))
    else:
        recipe = default_recipe(name, sized_for, 30)
        backend = backend_class(name)(len(graph.entities), 2 * len(graph.relations), **recipe.sizes)
        backend.init_near_identity()
        learner = Learner(
            backend,
            QuerySampler(graph, recipe, supported_shapes(backend.operators), 0, steps=STEPS),
            has_fast_bf16(CPU),
        )
    return lambda: sum(learner.step(0.1).item() for _ in range(STEPS))


def compare(name, small, large):
    times = side_by_side(1, small=stepper(name, small, large), large=stepper(name, large, large))
    return meets(f"{name}: few entities, and many", times["small"] / STEPS, times["large"] / STEPS, bar=0.67)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    graphs = [folq.load(rng.integers([n, 100, n], size=(3 * n, 3)).tolist()) for n in (20_000, 1_000_000)]
    finish(compare(name, *graphs) for name in ("bidag", "cyle", "fuzzy"))
