"""`folq.complete`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import track

from folq.api.answers import Answer
from folq.api.graph import load, relation_ids
from folq.api.models import ModelLike, as_model
from folq.api.proofs import Fact
from folq.api.queries import check_top, query
from folq.errors import ModelError
from folq.graph.sets import distinct
from folq.language.printing import printable

DEFAULT_FACTS = 100


def complete(
    kg: Any,
    model: ModelLike,
    relations: Iterable[str] | None = None,
    *,
    top: int = DEFAULT_FACTS,
    progress: bool = True,
) -> list[Fact]:
    """The `top` likeliest facts that the graph lacks, in all its relations or in those named, with their evidence."""
    check_top(top)
    graph, model = load(kg), as_model(model)
    if not model.backend.gives_probabilities:
        raise ModelError(f"{model.name} cannot compare the facts of a whole graph", hint="Use a fuzzy model.")
    names = (
        graph.relations if relations is None else graph.relation_names.spell(distinct(relation_ids(graph, relations)))
    )
    pairs = query("$relation(?Head, ?Tail)")
    best: list[Answer] = []
    for name in _reporting(sorted(names)) if progress else sorted(names):
        found = pairs.answer(graph, model, params={"relation": name}, new_only=True, top=top)
        best = sorted([*best, *found], key=lambda answer: -answer.score)[:top]
    return [answer.why().facts[0] for answer in best]


def _reporting(relations: Sequence[str]) -> Iterator[str]:
    """A live bar in a terminal or notebook, and a line for each relation in a log."""
    console = Console(stderr=True)
    if console.is_terminal or console.is_jupyter:
        yield from track(relations, "searching the relations", console=console, transient=True)
        return
    for number, name in enumerate(relations, 1):
        console.out(f"relation {number} of {len(relations)}: {printable(name)}", highlight=False)
        yield name
