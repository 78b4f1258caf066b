"""The results of an evaluation."""

from collections.abc import Collection, Iterator, Mapping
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
class LinkMetrics(Metrics):
    """Each fact is two queries, one from each end."""

    average_precision: float
    facts: int

    @classmethod
    def mean(cls, parts: Collection[LinkMetrics]) -> LinkMetrics:
        """Every fact counts equally."""
        weights = [part.facts for part in parts]
        names = ("mrr", "hits1", "hits3", "hits10", "average_precision")
        means = {name: fmean([getattr(part, name) for part in parts], weights) for name in names}
        return cls(queries=2 * sum(weights), facts=sum(weights), **means)


@frozen(repr=False)
class LinkResults(LinkMetrics):
    """The metrics of all the evaluated facts, and of each relation's."""

    model: str
    split: str
    stored: str
    relations: dict[str, LinkMetrics]
    frequency: dict[str, LinkMetrics]
    """The same for a baseline that takes each target to be as likely as its share of the relation's facts."""
    left_out: int
    """Facts of the split that were not evaluated, being of other relations or beyond the sample."""
    notes: tuple[str, ...]

    @property
    def baseline(self) -> LinkMetrics:
        return LinkMetrics.mean(self.frequency.values())

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"baseline": asdict(self.baseline)}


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
    facts: int = 0
    """The held-out facts that the queries rest on."""
    left_out: int = 0
    """Those of the split that they do not: with names that `train` lacks, or of other relations."""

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
