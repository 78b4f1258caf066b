"""First-order semantics by enumeration. It shares no code with folq, not even the parser.

A formula is a tuple: ("atom", r, a, b), ("=", a, b), ("not", f), ("and", f, ...), ("or", f, ...),
("->", f, g), ("exists", names, f) or ("forall", names, f). A term is ("name", text) or ("var", text).
"""

from itertools import product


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
