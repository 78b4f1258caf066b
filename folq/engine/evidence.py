"""A model's evidence for a predicted fact, and its path rules, in the graph's names and in words."""

from collections.abc import Sequence
from itertools import pairwise
from string import ascii_uppercase
from typing import assert_never

import numpy as np
from attrs import frozen

from folq.backends.evidence import Evidence, MinedRule, PathEvidence, PeerEvidence
from folq.backends.model import Model
from folq.backends.protocol import LinkBackend
from folq.graph.directions import is_backward, relation_of
from folq.graph.graph import Graph, Triple
from folq.graph.vocabulary import Vocabulary
from folq.language.printing import printable, show
from folq.language.syntax import And, Atom, Constant, Exists, Variable

type _Fact = tuple[int, int, int]


@frozen
class PathRule:
    """A mined rule: the chain of relations in its body tends to join the same entities as `relation`."""

    relation: str
    text: str
    """As a rule of the query language."""
    support: int | None
    """How many stored facts have such a path. None where it was not counted, as by release 0.1.0."""
    precision: float
    """The share of stored facts among the pairs that it joins, whose head has some fact of the relation."""

    def __str__(self) -> str:
        return f"{printable(self.text)}  # precision {self.precision:.3g}{_support(self)}"


@frozen
class Reason:
    """One piece of evidence for a predicted fact."""

    text: str
    """A sentence, with labels."""
    facts: tuple[Triple, ...]
    """The stored triples behind it. A path's run from the predicted fact's head to its tail; any mirrors follow."""
    labels: tuple[Triple, ...]
    """The same triples, as `text` spells their names."""
    rule: PathRule | None
    """The one that a path follows. None for a similar entity."""

    def __str__(self) -> str:
        return printable(self.text)


def reasons_for(triple: Triple, graph: Graph, model: Model | None) -> tuple[Reason, ...]:
    """For a fact that is not stored, best first."""
    if model is None or not isinstance(model.backend, LinkBackend):
        return ()
    head, relation, tail = triple
    entities, relations = graph.entity_names.ids, graph.relation_names.ids
    scorer = model.link_scorer(model.backend, graph, graph.edges())
    found = scorer.evidence(entities[head], relations[relation], entities[tail])
    return tuple(_reason(evidence, graph) for evidence in found)


def named_rule(rule: MinedRule, relations: Vocabulary) -> PathRule:
    def atom(source: Variable, relation: int, target: Variable) -> Atom:
        head, _, tail = _as_stored(source, relation, target)
        return Atom(Constant(relations.readable(relations.names[relation_of(relation)])), head, tail)

    first, last = Variable("?A"), Variable("?B")
    inner = tuple(map(Variable, ascii_uppercase[2 : len(rule.steps) + 1]))
    hops = zip(pairwise([first, *inner, last]), rule.steps, strict=True)
    chain = And(tuple(atom(source, step, target) for (source, target), step in hops))
    name = relations.names[rule.relation]
    conclusion = Atom(Constant(relations.readable(name)), first, last)
    text = f"{show(conclusion)} := {show(Exists(inner, chain) if inner else chain)};"
    return PathRule(name, text, rule.support, rule.precision)


def _reason(evidence: Evidence, graph: Graph) -> Reason:
    match evidence:
        case PathEvidence(rule, entities, others):
            hops = zip(pairwise(entities.tolist()), rule.steps, strict=True)
            facts = [_as_stored(source, step, target) for (source, target), step in hops]
            more = f"; {others:,} more {'path' if others == 1 else 'paths'} like it" if others else ""
            figures = f"rule precision {_percent(rule.precision)}{_support(rule)}{more}"
            text = f"{_path_words(_labelled(facts, graph))} ({figures})"
            return _citing(facts, graph, text, named_rule(rule, graph.relation_names))
        case PeerEvidence(entity, peer, relation, target, shared, similarity):
            its_fact = _as_stored(peer, relation, target)
            own, its = ([_as_stored(holder, *link) for link in shared.tolist()] for holder in (entity, peer))
            entity_label, peer_label = (_label(graph.entity_names, number) for number in (entity, peer))
            its_labels, *own_labels = _labelled([its_fact, *own], graph)
            text = _peer_words(entity_label, peer_label, its_labels, own_labels, similarity)
            return _citing([its_fact, *own, *its], graph, text, None)
        case _:
            assert_never(evidence)


def _citing(facts: Sequence[_Fact], graph: Graph, text: str, rule: PathRule | None) -> Reason:
    """A fact that is stored both ways round is cited both ways, as either would serve."""
    mirrors = np.array(facts)[:, ::-1]
    cited = list(dict.fromkeys([*facts, *map(tuple, mirrors[graph.has_facts(mirrors)].tolist())]))
    names = tuple((graph.entities[h], graph.relations[r], graph.entities[t]) for h, r, t in cited)
    return Reason(text, names, _labelled(cited, graph), rule)


def _support(rule: MinedRule | PathRule) -> str:
    return "" if rule.support is None else f", support {rule.support:,}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"


def _path_words(facts: Sequence[Triple]) -> str:
    """Each fact reads as it is stored, and leaves out what it shares with the one before."""
    words = " ".join(facts[0])
    last_named = facts[0][2]
    for before, (head, relation, tail) in pairwise(facts):
        if before[1:] == (relation, tail):
            words += f", as does {head}"
            last_named = head
            continue
        if head == last_named:
            words += f", which {relation} {tail}"
        elif before[:2] == (head, relation):
            words += f" and {tail}"
        else:
            words += f", and {head} {relation} {tail}"
        last_named = tail
    return words


def _peer_words(entity: str, peer: str, its_fact: Triple, shared: Sequence[Triple], similarity: float) -> str:
    """`shared` has those facts of `entity` that `peer` has too."""
    head, relation, tail = its_fact
    if not shared:
        likeness = f"their learned vectors have similarity {similarity:.2f}"
        return f"{head} {relation} {tail}; {entity} shares no fact with {peer}, and {likeness}"
    clause = f"which {relation} {tail}" if head == peer else f"and {head} {relation} {tail}"
    common = [f"each {link} {end}" if start == entity else f"{start} {link} both" for start, link, end in shared]
    return f"{entity} is like {peer}, {clause} (similarity {similarity:.2f}; {'; '.join(common)})"


def _as_stored[T](source: T, relation: int, target: T) -> tuple[T, int, T]:
    """From a link of a directed relation to head, undirected relation and tail."""
    return (target, relation_of(relation), source) if is_backward(relation) else (source, relation_of(relation), target)


def _labelled(facts: Sequence[_Fact], graph: Graph) -> tuple[Triple, ...]:
    entities, relations = graph.entity_names, graph.relation_names
    return tuple((_label(entities, h), _label(relations, r), _label(entities, t)) for h, r, t in facts)


def _label(names: Vocabulary, number: int) -> str:
    """A label that others share keeps its name beside it."""
    name = names.names[number]
    readable = names.readable(name)
    return readable if names.aliases.label(name) in (name, readable) else names.aliases.shown(name)
