"""The results of an evaluation."""

from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

from attrs import asdict, frozen

from folq.compiler.shapes import NEGATION_SHAPES, POSITIVE_SHAPES


@frozen
class Metrics:
    """Filtered MRR and Hits@k, each between 0 and 1."""

    mrr: float
    hits1: float
    hits3: float
    hits10: float
    queries: int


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
            f"{'shape (figures in %)':<20}{'MRR':>7}{'Hits@1':>8}{'Hits@3':>8}{'Hits@10':>9}{'queries':>9}",
        ]
        for label, row in {**self.shapes, "mean, positive": self.positive, "mean, negation": self.negation}.items():
            if row is not None:
                figures = f"{100 * row.mrr:7.1f}{100 * row.hits1:8.1f}{100 * row.hits3:8.1f}{100 * row.hits10:9.1f}"
                lines.append(f"{label:<20}{figures}{row.queries:9,}")
        return "\n".join(lines)
