"""A training run as one HTML file that needs nothing outside itself."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from folq.backends.model import Model
from folq.evaluation.metrics import Results
from folq.evaluation.shapes import NEGATION_SHAPES
from folq.extras import optional
from folq.render.evaluation import evaluation_page
from folq.render.tables import Table, paragraphs

_STYLE = """body{font:15px sans-serif;max-width:70em;margin:2em auto;padding:0 1em;color:#222}
img{max-width:100%}
table{border-collapse:collapse;margin:1em 0} td,th{padding:.2em .8em;border-bottom:1px solid #ddd}"""

type _Lines = Mapping[str, Sequence[tuple[float, float]]]


def report_page(model: Model, evaluation: Results | None) -> str:
    training = model.training
    settings: dict[str, Any] = {
        key: training[key] for key in ("seconds", "seed", "device", "precision") if key in training
    }
    settings |= {"steps": training.get("recipe", {}).get("steps"), **model.sizes}
    settings.pop("features", None)  # Fifty names would not fit in a cell.
    parts = [
        f"<!doctype html><html lang=en><meta charset=utf-8><title>folq report</title><style>{_STYLE}</style>",
        "<h1>Training report</h1>",
        paragraphs(
            [f"{model.name}, on {len(model.entity_names):,} entities and {len(model.relation_names):,} relations"]
        ),
        Table(list(settings), [list(map(str, settings.values()))])._repr_html_(),
        *_charts(model, evaluation),
        f"<h2>Evaluation</h2>{evaluation_page(evaluation)._repr_html_()}" if evaluation else "",
    ]
    return "\n".join([*parts, "</html>\n"])


def _charts(model: Model, evaluation: Results | None) -> Iterator[str]:
    history = model.training.get("history", [])
    yield _chart("Loss", "step", {"loss": [(entry["step"], entry["loss"]) for entry in history]})
    mrr: dict[str, list[tuple[float, float]]] = {}
    change: dict[str, list[tuple[float, float]]] = {}
    for entry in history:
        for shape, value in entry["valid_mrr"].items():
            mrr.setdefault(shape, []).append((entry["step"], 100 * value))
        for layer, value in enumerate(entry.get("layer_change", ()), 1):
            change.setdefault(f"layer {layer}", []).append((entry["step"], value))
    whose = ", of the vectors alone" if model.backend.gives_probabilities else ""
    yield _chart(f"Validation MRR in %{whose}", "step", {s: mrr[s] for s in mrr if s not in NEGATION_SHAPES})
    yield _chart("Validation MRR in %, with negation", "step", {s: mrr[s] for s in mrr if s in NEGATION_SHAPES})
    yield _chart("Each layer's relative change to the target", "step", change)
    if evaluation and evaluation.calibration:
        curves = {kind: found.curve for kind, found in evaluation.calibration.items()}
        yield _chart("Calibration: the share of predictions that are true", "score", curves, diagonal=True)
        yield paragraphs(["Only held-out facts count as true. If the graph lacks others too, the curves lie too low."])
    elif model.backend.gives_probabilities:
        yield paragraphs(["The calibration curve needs an evaluation: folq eval DATA --model DIR --report FILE."])


def _chart(title: str, across: str, lines: _Lines, diagonal: bool = False) -> str:
    if not any(lines.values()):
        return ""
    # A bare Figure, since pyplot would change the caller's backend and list of figures.
    figure: Any = optional("matplotlib.figure", "a report").Figure(figsize=(5.4, 3.6), layout="constrained")
    axes = figure.subplots()
    if diagonal:
        axes.axline((0, 0), (1, 1), color="grey", linestyle=":", label="ideal")
    for label, points in lines.items():
        axes.plot([x for x, _ in points], [y for _, y in points], marker=".", label=label)
    axes.set(title=title, xlabel=across)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False, fontsize="small")
    figure.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None})
    return f'<img alt="{title}" src="data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}">'
