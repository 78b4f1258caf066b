"""The results of an evaluation."""

from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

from attrs import Factory, asdict, frozen

from folq.evaluation.shapes import NEGATION_SHAPES, POSITIVE_SHAPES


@frozen
class Metrics:
    """Filtered MRR and Hits@k, each between 0 and 1."""

    mrr: float
    hits1: float
    hits3: float
    hits10: float
    queries: int


@frozen
class Stratum:
    """The hard answers that need the same number of missing links. Each weighs as it does in the shapes' mean."""

    share: float
    mrr: float
    traversal_mrr: float
    frequency_mrr: float


@frozen
class Reliability:
    """Of each query's 10 best predictions."""

    error: float
    """The expected calibration error, over 10 bins of equal width."""
    mean_score: float
    share_true: float
    predictions: int
    curve: tuple[tuple[float, float], ...]
    """The mean score and the share that are true, for each bin of 10 predictions or more."""


@frozen
class Correlation:
    spearman: float
    pearson: float


def mean_over(shapes: tuple[str, ...], measured: Mapping[str, Metrics]) -> Metrics | None:
    """Every shape that was measured counts equally."""
    parts = [measured[shape] for shape in shapes if shape in measured]
    if not parts:
        return None
    mrr, hits1, hits3, hits10 = (
        fmean(getattr(part, name) for part in parts) for name in ("mrr", "hits1", "hits3", "hits10")
    )
    return Metrics(mrr, hits1, hits3, hits10, sum(part.queries for part in parts))


@frozen(repr=False)
class Results(Mapping[str, Metrics]):
    """Metrics by shape. Shapes that the model cannot represent, or that the graph lacks, are absent."""

    model: str
    split: str
    stored: str
    union: str
    published: bool
    """Whether the queries came with the graph. Otherwise folq sampled them."""
    shapes: dict[str, Metrics]
    baselines: dict[str, dict[str, Metrics]] = Factory(dict)
    """For "traversal" and "frequency", by shape."""
    by_missing_links: dict[int, Stratum] = Factory(dict)
    calibration: dict[str, Reliability] = Factory(dict)
    """For "one hop", "multi-hop" and "negation", where the model's scores run from 0 to 1.

    With ", any" appended: the same for queries that were not chosen for having a hard answer.
    """
    cardinality: dict[str, Correlation] = Factory(dict)
    """By shape, between a query's summed aperture and its number of answers. For CylE and ConE."""
    notes: tuple[str, ...] = ()

    @property
    def positive(self) -> Metrics | None:
        """The mean over the 9 shapes without negation."""
        return mean_over(POSITIVE_SHAPES, self.shapes)

    @property
    def negation(self) -> Metrics | None:
        """The mean over the 5 shapes with negation."""
        return mean_over(NEGATION_SHAPES, self.shapes)

    def __getitem__(self, shape: str) -> Metrics:
        return self.shapes[shape]

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    def to_dict(self) -> dict[str, Any]:
        means = {"positive": self.positive, "negation": self.negation}
        return asdict(self) | {name: mean and asdict(mean) for name, mean in means.items()}
