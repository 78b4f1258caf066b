"""The facts that a model may honestly be measured on: those that it never learned from."""

import numpy as np

from folq.backends.model import Model
from folq.errors import DataError, ModelError, check_choice
from folq.evaluation.splits import digests, fingerprint, learnable, with_valid
from folq.graph.edges import renumber
from folq.graph.graph import Graph
from folq.graph.sets import Ids, Mask, find

EVALUATED_SPLITS = ("valid", "test")
_SPLIT_FIRST = "Split before training, as in train, test = kg.split(0.1), and train on the first part alone."


def held_out_split(graph: Graph, model: Model, split: str | None) -> tuple[Graph, str]:
    """The graph with the split to evaluate, and its name. It is refused if the model has learned from that split.

    A graph with no `valid` gets the facts that training held out. In one with no splits at all, any facts that
    are new to the model are its `test`.
    """
    if len(graph.splits) == 1 and model.seen:
        facts = graph.facts()
        is_old = _was_seen(facts, graph, model, "train", "valid")
        if not is_old.any():
            hint = "Pass the whole graph, or the test part just as kg.split returned it."
            raise ModelError("the model has never seen any of the graph's facts", hint=hint)
        if not is_old.all():
            graph = graph.with_splits({"train": facts[is_old], "test": facts[~is_old]})
    split = split or ("test" if "test" in graph.splits else "valid")
    check_choice("split", split, EVALUATED_SPLITS)
    if split == "valid" and "valid" not in graph.splits and len(model.held_out):
        entity_ids = graph.entity_names.lookup(model.entity_names.names)
        relation_ids = graph.relation_names.lookup(model.relation_names.names)
        graph = with_valid(graph, renumber(model.held_out, entity_ids, relation_ids))

    check_has_split(graph, split)
    if learned := _count_learned(graph, model, split):
        total = len(graph.facts(split))
        raise ModelError(f"the model has learned from {learned:,} of the {total:,} {split} facts", hint=_SPLIT_FIRST)
    return graph, split


def check_has_split(graph: Graph, split: str) -> None:
    if split not in graph.splits:
        others = [other for other in EVALUATED_SPLITS if other in graph.splits]
        hint = f"Evaluate on {others[0]}." if others else _SPLIT_FIRST
        raise DataError(f"the graph has no {split} facts about the entities of train", hint=hint)


def caveats(model: Model, split: str) -> list[str]:
    """What a reader should know of figures on that split."""
    notes = [model.backend.caveat] if model.backend.caveat else []
    if not model.seen:
        notes.append("This model does not record the facts that it learned from. Any of them here would flatter it.")
    if "missing_share" in model.training:
        notes.append(
            f"Scores assume that the stored facts lack {model.training['missing_share']:.1%} of the true ones."
        )
        if split == "valid":
            notes.append("The model was calibrated on valid, so these figures flatter it.")
    elif split == "valid" and model.training.get("queries") == "sampled with guesses":
        notes.append("The model's teacher was calibrated on valid, so these figures flatter it a little.")
    return notes


def _count_learned(graph: Graph, model: Model, split: str) -> int:
    facts = graph.facts(split)
    if model.seen:
        sources = ("train", "valid") if split == "test" else ("train",)
        return int(_was_seen(facts, graph, model, *sources).sum())
    # Without that record there is only the hash of its whole graph, which tells if this is that graph divided anew.
    whole = learnable(graph.with_splits({"train": graph.facts()}))
    if fingerprint(whole) != model.training.get("run", {}).get("graph"):
        return 0
    if split == "test":
        return len(facts)
    return int(np.isin(_digests_in(model, facts, graph), digests(model.held_out), invert=True).sum())


def _was_seen(facts: Ids, graph: Graph, model: Model, *splits: str) -> Mask:
    own = _digests_in(model, facts, graph)
    return np.asarray(np.any([find(model.seen[split], own)[1] for split in splits], axis=0))


def _digests_in(model: Model, facts: Ids, graph: Graph) -> Ids:
    """Under the model's ids, in which a name that it has never seen is -1."""
    entities, relations = model.entity_ids(graph), model.relation_ids(graph)
    return digests(np.stack([entities[facts[:, 0]], relations[facts[:, 1]], entities[facts[:, 2]]], axis=1))
