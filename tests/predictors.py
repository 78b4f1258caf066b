"""A predictor whose every probability the test knows, and random queries to put to it."""

import random

import numpy as np
from generate import dense_pattern, derivations, is_legal, random_facts

import folq
from folq.backends.devices.arrays import HOST
from folq.backends.protocol import LinkBackend

WIDE = 10**9
EVERY_ROW = 10**4


class Table(LinkBackend):
    """Predicts each triple with the probability given, and all others with 0."""

    arrays = HOST

    def __init__(self, graph, probabilities):
        entities, relations = graph.entity_names.ids, graph.relation_names.ids
        self.table = np.zeros((2 * len(relations), len(entities), len(entities)), np.float32)
        for (head, relation, tail), probability in probabilities.items():
            self.table[2 * relations[relation], entities[head], entities[tail]] = probability
            self.table[2 * relations[relation] + 1, entities[tail], entities[head]] = probability

    def link_scorer(self, *_):
        return self

    def rows(self, sources, relations):
        return iter(self.table[relations, sources])

    def evidence(self, head, relation, tail):
        return []

    def source_prior(self, relation):
        return np.ones(self.table.shape[1], np.float32)


def predicting(graph, probabilities):
    return folq.Model("table", Table(graph, probabilities), {}, graph.entity_names, graph.relation_names, None)


def cases(seed, count):
    """Formulas from the grammar, then dense patterns: the query, its parameters, meaning and facts."""
    for derived, facts in derivations(seed, count):
        if is_legal(derived):
            union = "de-morgan" if len(derived.text) % 3 == 0 else "dnf"
            yield folq.query(derived.text, union), derived.params, derived.formula, facts
    rng = random.Random(seed)
    for _ in range(count // 3):
        text, meaning = dense_pattern(rng)
        yield folq.query(text), {}, meaning, random_facts(rng)


def scores_of(answers):
    return {answer.values: answer.score for answer in answers}
