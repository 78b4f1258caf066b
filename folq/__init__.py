"""First-order-logic queries over incomplete knowledge graphs."""

from folq.api.answers import Answer, Answers
from folq.api.completing import complete
from folq.api.distribution import distributed
from folq.api.evaluating import Evaluation, LinkEvaluation, evaluate, evaluate_links, report
from folq.api.graph import Graph, load
from folq.api.models import Model, load_model
from folq.api.proofs import Fact, Proof
from folq.api.queries import Query, answer_all, query
from folq.api.sampling import sample
from folq.api.training import train
from folq.backends.registry import register_backend
from folq.engine.evidence import PathRule, Reason
from folq.errors import (
    DataError,
    FolqError,
    ModelError,
    QuerySyntaxError,
    QueryTooLarge,
    UnknownName,
    UnsupportedQuery,
)
from folq.evaluation.metrics import Metrics
from folq.render.diagrams import Diagram

__version__ = "0.1.0"

__all__ = [
    "Answer",
    "Answers",
    "DataError",
    "Diagram",
    "Evaluation",
    "Fact",
    "FolqError",
    "Graph",
    "LinkEvaluation",
    "Metrics",
    "Model",
    "ModelError",
    "PathRule",
    "Proof",
    "Query",
    "QuerySyntaxError",
    "QueryTooLarge",
    "Reason",
    "UnknownName",
    "UnsupportedQuery",
    "answer_all",
    "complete",
    "distributed",
    "evaluate",
    "evaluate_links",
    "load",
    "load_model",
    "query",
    "register_backend",
    "report",
    "sample",
    "train",
]
