"""The results of an evaluation."""

from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

from attrs import Factory, asdict, frozen

from folq.evaluation.shapes import NEGATION_SHAPES, POSITIVE_SHAPES
from folq.extras import optional
from folq.render.tables import Page, Table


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

    def to_pandas(self) -> Any:
        return optional("pandas", "to_pandas").DataFrame(self._records())

    def to_polars(self) -> Any:
        return optional("polars", "to_polars").DataFrame(self._records())

    def __repr__(self) -> str:
        return repr(self._page())

    def _repr_html_(self) -> str:
        return self._page()._repr_html_()

    def _records(self) -> list[dict[str, Any]]:
        return [{"shape": shape, **asdict(metrics)} for shape, metrics in self.shapes.items()]

    def _page(self) -> Page:
        source, rows = "published" if self.published else "sampled", []
        means = {"mean, positive": POSITIVE_SHAPES, "mean, negation": NEGATION_SHAPES}
        for label, shapes in ({shape: (shape,) for shape in self.shapes} | means).items():
            if (row := mean_over(shapes, self.shapes)) is not None:
                others = (mean_over(shapes, baseline) for baseline in self.baselines.values())
                own = _percent(row.mrr, row.hits1, row.hits3, row.hits10)
                rows.append([label, *own, f"{row.queries:,}", *_percent(*(other.mrr for other in others if other))])
        tables: dict[tuple[str, ...], list[list[str]]] = {
            ("shape (figures in %)", "MRR", "Hits@1", "Hits@3", "Hits@10", "queries", *self.baselines): rows,
            ("missing links", "MRR", "answers", "traversal", "frequency"): [
                [str(count), *_percent(part.mrr, part.share, part.traversal_mrr, part.frequency_mrr)]
                for count, part in self.by_missing_links.items()
            ],
            ("aperture and answers", "Spearman", "Pearson"): [
                [shape, f"{found.spearman:.2f}", f"{found.pearson:.2f}"] for shape, found in self.cardinality.items()
            ],
            ("top 10 predictions", "mean score", "share true", "calibration error"): [
                [kind, *(f"{figure:.3f}" for figure in (found.mean_score, found.share_true, found.error))]
                for kind, found in self.calibration.items()
            ],
        }
        parts: list[str | Table] = []
        for header, body in tables.items():
            parts += ["", Table(header, body, numbers=range(1, len(header)))] if body else []
        title = f"{self.model} on {self.split}: {source} queries, stored facts = {self.stored}, unions by {self.union}"
        return Page([title, *parts[1:], *self.notes])


def _percent(*shares: float) -> list[str]:
    return [f"{100 * share:.1f}" for share in shares]
