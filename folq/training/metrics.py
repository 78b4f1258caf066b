"""The results of an evaluation."""

from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

from attrs import Factory, asdict, frozen

from folq.compiler.shapes import NEGATION_SHAPES, POSITIVE_SHAPES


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
class Calibration:
    """Of each query's 10 best predictions."""

    error: float
    """The expected calibration error, over 10 bins of equal width."""
    mean_score: float
    share_true: float
    predictions: int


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
class Evaluation(Mapping[str, Metrics]):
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
    calibration: dict[str, Calibration] = Factory(dict)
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

    def __repr__(self) -> str:
        source = "published" if self.published else "sampled"
        lines = [
            f"{self.model} on {self.split}: {source} queries, stored facts = {self.stored}, unions by {self.union}",
            f"{'shape (figures in %)':<20}{'MRR':>7}{'Hits@1':>8}{'Hits@3':>8}{'Hits@10':>9}{'queries':>9}"
            + "".join(f"{name:>11}" for name in self.baselines),
        ]
        means = {"mean, positive": POSITIVE_SHAPES, "mean, negation": NEGATION_SHAPES}
        for label, shapes in ({shape: (shape,) for shape in self.shapes} | means).items():
            if (row := mean_over(shapes, self.shapes)) is not None:
                figures = f"{100 * row.mrr:7.1f}{100 * row.hits1:8.1f}{100 * row.hits3:8.1f}{100 * row.hits10:9.1f}"
                others = (mean_over(shapes, baseline) for baseline in self.baselines.values())
                baselines = "".join(f"{100 * other.mrr:11.1f}" for other in others if other)
                lines.append(f"{label:<20}{figures}{row.queries:9,}{baselines}")
        return "\n".join([*lines, *self._details(), *self.notes])

    def _details(self) -> Iterator[str]:
        if self.by_missing_links:
            yield f"\n{'missing links':<20}{'MRR':>7}{'answers':>9}{'traversal':>11}{'frequency':>11}"
        for count, part in self.by_missing_links.items():
            baselines = f"{100 * part.traversal_mrr:11.1f}{100 * part.frequency_mrr:11.1f}"
            yield f"{count:<20}{100 * part.mrr:7.1f}{100 * part.share:9.1f}{baselines}"
        if self.cardinality:
            yield f"\n{'aperture and answers':<20}{'Spearman':>10}{'Pearson':>9}"
        for shape, correlation in self.cardinality.items():
            yield f"{shape:<20}{correlation.spearman:10.2f}{correlation.pearson:9.2f}"
        if self.calibration:
            yield f"\n{'top 10 predictions':<20}{'mean score':>11}{'share true':>12}{'calibration error':>19}"
        for kind, found in self.calibration.items():
            yield f"{kind:<20}{found.mean_score:11.3f}{found.share_true:12.3f}{found.error:19.3f}"
