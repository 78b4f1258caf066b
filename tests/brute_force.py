"""First-order semantics by enumeration. It shares no code with folq, not even the parser.

A formula is a tuple: ("atom", r, a, b), ("=", a, b), ("not", f), ("and", f, ...), ("or", f, ...),
("->", f, g), ("exists", names, f) or ("forall", names, f). A term is ("name", text) or ("var", text).
"""

from functools import reduce
from itertools import product

import numpy as np


def holds(formula, facts, entities, values):
    def term(kind, text):
        return values[text] if kind == "var" else text

    def each(parts):
        return (holds(part, facts, entities, values) for part in parts)

    match formula:
        case ("atom", relation, head, tail):
            return (term(*head), relation, term(*tail)) in facts
        case ("=", left, right):
            return term(*left) == term(*right)
        case ("not", body):
            return not holds(body, facts, entities, values)
        case ("and", *parts):
            return all(each(parts))
        case ("or", *parts):
            return any(each(parts))
        case ("->", *parts):
            premise, conclusion = each(parts)
            return conclusion or not premise
        case (quantifier, names, body):
            choices = product(entities, repeat=len(names))
            results = (holds(body, facts, entities, values | dict(zip(names, c, strict=True))) for c in choices)
            return any(results) if quantifier == "exists" else all(results)


def answers(formula, free, facts, entities):
    rows = product(entities, repeat=len(free))
    return {row for row in rows if holds(formula, facts, entities, dict(zip(free, row, strict=True)))}


def probabilities(formula, free, chances, entities):
    """For each possible row, the total weight of the worlds in which it is an answer. `chances` maps facts."""
    uncertain = [fact for fact, chance in chances.items() if 0 < chance < 1]
    worlds = np.array(list(product([False, True], repeat=len(uncertain))), bool)
    weights = np.prod([np.where(worlds[:, i], chances[f], 1 - chances[f]) for i, f in enumerate(uncertain)], axis=0)
    truths = {fact: np.bool_(chance == 1) for fact, chance in chances.items()}
    truths |= dict(zip(uncertain, worlds.T, strict=True))

    def in_worlds(formula, values):
        match formula:
            case ("atom", relation, *ends):
                head, tail = (values[text] if kind == "var" else text for kind, text in ends)
                return truths.get((head, relation, tail), np.False_)
            case ("=", *_):
                return np.bool_(holds(formula, (), entities, values))
            case ("not", body):
                return ~in_worlds(body, values)
            case ("->", premise, conclusion):
                return ~in_worlds(premise, values) | in_worlds(conclusion, values)
            case ("and" | "or" as word, *parts):
                results = [in_worlds(part, values) for part in parts]
            case (word, names, body):
                choices = product(entities, repeat=len(names))
                results = [in_worlds(body, values | dict(zip(names, c, strict=True))) for c in choices]
        return reduce(np.logical_or if word in ("or", "exists") else np.logical_and, results)

    found = {row: in_worlds(formula, dict(zip(free, row, strict=True))) for row in product(entities, repeat=len(free))}
    return {row: 1.0 if np.all(own) else float(np.sum(weights * own)) for row, own in found.items() if np.any(own)}
