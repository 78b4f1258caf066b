"""An evaluation as a page of tables."""

from folq.evaluation.metrics import LinkMetrics, LinkResults, Results, mean_over
from folq.evaluation.shapes import NEGATION_SHAPES, POSITIVE_SHAPES
from folq.render.tables import Page, Table

_RELATIONS_SHOWN = 20


def evaluation_page(results: Results) -> Page:
    tables: dict[tuple[str, ...], list[list[str]]] = {
        ("shape (figures in %)", "MRR", "Hits@1", "Hits@3", "Hits@10", "queries", *results.baselines): _shapes(results),
        ("missing links", "MRR", "answers", "traversal", "frequency"): [
            [str(count), *_percent(part.mrr, part.share, part.traversal_mrr, part.frequency_mrr)]
            for count, part in results.by_missing_links.items()
        ],
        ("aperture and answers", "Spearman", "Pearson"): [
            [shape, f"{found.spearman:.2f}", f"{found.pearson:.2f}"] for shape, found in results.cardinality.items()
        ],
        ("top 10 predictions", "mean score", "share true", "calibration error", "predictions"): [
            [
                kind,
                *(f"{figure:.3f}" for figure in (found.mean_score, found.share_true, found.error)),
                f"{found.predictions:,}",
            ]
            for kind, found in results.calibration.items()
        ],
    }
    parts: list[str | Table] = []
    for header, rows in tables.items():
        if rows:
            parts += ["", Table(header, rows, numbers=range(1, len(header)))]
    source = "published" if results.published else "sampled"
    method = f"{source} queries, stored facts = {results.stored}, unions by {results.union}"
    basis = _basis(sum(metrics.queries for metrics in results.values()), results.facts, results.left_out)
    return Page([f"{results.model} on {results.split}: {method}", basis, *parts[1:], *results.notes])


def links_page(results: LinkResults) -> Page:
    def row(label: str, own: LinkMetrics, baseline: LinkMetrics) -> list[str]:
        figures = own.mrr, own.hits1, own.hits3, own.hits10, own.average_precision
        return [label, *_percent(*figures), f"{own.facts:,}", *_percent(baseline.mrr, baseline.average_precision)]

    commonest = sorted(results.relations.items(), key=lambda item: -item[1].facts)[:_RELATIONS_SHOWN]
    rows = [row(name, own, results.frequency[name]) for name, own in commonest]
    if len(results.relations) > 1:
        rows.append(row(f"all {len(results.relations):,} relations", results, results.baseline))
    header = "relation (figures in %)", "MRR", "Hits@1", "Hits@3", "Hits@10", "AP", "facts", "frequency MRR", "its AP"
    title = f"{results.model} on {results.split}: links from both ends, filtered, stored facts = {results.stored}"
    basis = _basis(results.queries, results.facts, results.left_out)
    return Page([title, basis, Table(header, rows, numbers=range(1, len(header))), *results.notes])


def _basis(queries: int, facts: int, left_out: int) -> str:
    return f"{queries:,} queries on {facts:,} held-out facts; {left_out:,} more facts were left out"


def _shapes(results: Results) -> list[list[str]]:
    groups: dict[str, tuple[str, ...]] = {shape: (shape,) for shape in results}
    groups |= {"mean, positive": POSITIVE_SHAPES, "mean, negation": NEGATION_SHAPES}
    rows = []
    for label, shapes in groups.items():
        if own := mean_over(shapes, results):
            baselines = [mean.mrr for other in results.baselines.values() if (mean := mean_over(shapes, other))]
            figures = _percent(own.mrr, own.hits1, own.hits3, own.hits10)
            rows.append([label, *figures, f"{own.queries:,}", *_percent(*baselines)])
    return rows


def _percent(*shares: float) -> list[str]:
    return [f"{100 * share:.1f}" for share in shares]
