"""The three ways to run a plan: over sparse sets, over dense rows of link probabilities, and in an embedding."""

from folq.backends.model import Model
from folq.engine.evaluators.base import Evaluator
from folq.engine.evaluators.dense import DenseEvaluator
from folq.engine.evaluators.neural import NeuralEvaluator
from folq.engine.evaluators.sparse import SparseEvaluator
from folq.graph.edges import Edges
from folq.graph.graph import Graph


def evaluator_for(
    model: Model | None, graph: Graph, stored: Edges, beam: int | None = None, caution: float = 1
) -> Evaluator:
    """`stored` has the facts of `graph` that it may consult."""
    if model is None:
        return SparseEvaluator(graph, stored, caution)
    return model.backend.choose_evaluator(
        dense=lambda backend: DenseEvaluator(graph, stored, model.link_scorer(backend, graph, stored), beam, caution),
        neural=lambda backend: NeuralEvaluator(graph, stored, model, backend),
    )
