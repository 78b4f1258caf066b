"""Random programs with rules, paths, types, comparisons and aggregates, and their meaning by enumeration.

It shares no code with folq. A formula is a tuple, as in brute_force.py, with these too: ("atom", name, *terms) of any
arity, ("path", sign, name, a, b), ("compare", operator, x, y) and ("let", name, x, formula). An expression is a term,
("number", n), (operator, x, y) or (aggregate, names, formula). A program's answer may be a ("show", name, x, formula).
"""

import operator
from datetime import date, timedelta
from functools import cache
from itertools import product
from typing import NamedTuple

import pandas

import folq

ENTITIES = ["a", "b", "2", "5", "2020-01-31"]
VALUES = {"2": 2, "5": 5, "2020-01-31": date(2020, 1, 31)}
RELATIONS = ["r", "s"]
ORDERS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SUMS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
AGGREGATES = ["count", "count", "count", "sum", "min", "max", "avg"]


class Program(NamedTuple):
    strata: list
    """Each is a list of rules (name, variables, body) that may use each other."""
    columns: list
    formula: tuple
    shown: tuple | None = None
    """The expression of a last, computed column."""


def spell(item):
    match item:
        case ("var", name):
            return name
        case ("name", name):
            return f'"{name}"'
        case ("number", number):
            return str(number)
        case ("any",):
            return "_"
        case ("atom", name, *terms):
            return f"{name}({', '.join(map(spell, terms))})"
        case ("path", sign, name, head, tail):
            return f"{name}{sign}({spell(head)}, {spell(tail)})"
        case ("=", left, right):
            return f"{spell(left)} = {spell(right)}"
        case ("compare", sign, left, right):
            return f"{spell(left)} {sign} {spell(right)}"
        case ("let", name, expression, body):
            return f"(exists {name}: {name} = {spell(expression)} and {spell(body)})"
        case ("not", body):
            return f"not {spell(body)}"
        case ("and" | "or" as word, *parts):
            return f"({f' {word} '.join(map(spell, parts))})"
        case ("exists" | "forall" as word, names, body):
            return f"({word} {', '.join(names)}: {spell(body)})"
        case (sign, left, right) if sign in SUMS:
            return f"({spell(left)} {sign} {spell(right)})"
        case (function, names, body):
            return f"{function}({', '.join(names)}: {spell(body)})"


def text_of(program):
    rules = [
        f"{name}({', '.join(head)}) := {spell(body)};" for stratum in program.strata for name, head, body in stratum
    ]
    return "\n".join(
        [*rules, spell(program.formula) + (f" and ?Value = {spell(program.shown)}" if program.shown else "")]
    )


class World:
    """`facts` are (name, *arguments), for types and relations alike. The rules are applied until nothing is new."""

    def __init__(self, facts, strata, entities=ENTITIES):
        self.facts, self.entities = set(facts), entities
        for stratum in strata:
            size = None
            while size != len(self.facts):
                size = len(self.facts)
                self.closure = cache(self._closure)
                self.facts |= {(name, *row) for name, head, body in stratum for row in self.rows(head, body)}
        self.closure = cache(self._closure)

    def _closure(self, name):
        pairs = {fact[1:] for fact in self.facts if fact[0] == name and len(fact) == 3}
        for middle, first, last in product(self.entities, repeat=3):
            if (first, middle) in pairs and (middle, last) in pairs:
                pairs.add((first, last))
        return pairs

    def rows(self, names, formula, outer={}):  # noqa: B006
        rows = product(self.entities, repeat=len(names))
        return [row for row in rows if self.holds(formula, outer | dict(zip(names, row, strict=True)))]

    def holds(self, formula, values):
        def entities(term):
            return self.entities if term == ("any",) else [values[term[1]] if term[0] == "var" else term[1]]

        match formula:
            case ("atom", name, *terms):
                return any((name, *row) in self.facts for row in product(*map(entities, terms)))
            case ("path", sign, name, *ends):
                pairs = product(*map(entities, ends))
                return any(pair in self.closure(name) or (sign == "*" and pair[0] == pair[1]) for pair in pairs)
            case ("=", left, right):
                return entities(left) == entities(right)
            case ("compare", sign, left, right):
                left, right = self.value(left, values), self.value(right, values)
                is_alike = None not in (left, right) and isinstance(left, date) == isinstance(right, date)
                return is_alike and ORDERS[sign](left, right)
            case ("let", name, expression, body):
                value = self.value(expression, values)
                return value is not None and self.holds(body, values | {name: value})
            case ("not", body):
                return not self.holds(body, values)
            case ("and", *parts):
                return all(self.holds(part, values) for part in parts)
            case ("or", *parts):
                return any(self.holds(part, values) for part in parts)
            case ("exists", names, body):
                return bool(self.rows(names, body, values))
            case ("forall", names, body):
                return not self.rows(names, ("not", body), values)

    def value(self, expression, values):
        match expression:
            case ("var", name):
                return VALUES.get(values[name]) if isinstance(values[name], str) else values[name]
            case ("name", name):
                return VALUES.get(name)
            case ("number", number):
                return number
            case (sign, left, right) if sign in SUMS:
                return calculate(sign, self.value(left, values), self.value(right, values))
            case (function, names, body):
                return aggregate(function, [VALUES.get(row[0]) for row in self.rows(names, body, values)])

    def answers(self, program):
        rows = self.rows(program.columns, program.formula)
        if program.shown is None:
            return set(rows)
        shown = [self.value(program.shown, dict(zip(program.columns, row, strict=True))) for row in rows]
        return {(*row, value) for row, value in zip(rows, shown, strict=True) if value is not None}


def calculate(sign, left, right):
    if left is None or right is None or (sign == "/" and right == 0):
        return None
    match isinstance(left, date), isinstance(right, date), sign:
        case False, False, _:
            return SUMS[sign](left, right)
        case True, True, "-":
            return (left - right).days
        case True, False, "+" | "-":
            return SUMS[sign](left, timedelta(right))
        case False, True, "+":
            return right + timedelta(left)
    return None


def aggregate(function, values):
    numbers = [value for value in values if isinstance(value, int)]
    dates = [value for value in values if isinstance(value, date)]
    if function in ("count", "sum"):
        return len(values) if function == "count" else sum(numbers)
    if not numbers:
        return dates[0] if dates else None  # There is only one date.
    return {"min": min(numbers), "max": max(numbers), "avg": sum(numbers) / len(numbers)}[function]


class Drawer:
    """With `is_plain`, only what SPARQL can say of numbers, and no date."""

    def __init__(self, rng, is_plain=False):
        self.rng, self.is_plain, self.count = rng, is_plain, 0
        self.lower = {"r": 2, "s": 2, "T": 1}
        self.own = {}

    def fresh(self):
        self.count += 1
        return f"V{self.count}"

    def program(self):
        rng, strata = self.rng, []
        for level in range(rng.choice([0, 1, 1, 2])):
            self.own = {f"p{level}{n}": rng.choice([1, 2, 2, 2, 3]) for n in range(rng.choice([1, 1, 2]))}
            if level == 0 and rng.random() < 0.25:  # These add to what is stored.
                self.own |= rng.choice([{"s": 2}, {"T": 1}])
            self.lower = {name: arity for name, arity in self.lower.items() if name not in self.own}
            strata.append([self.rule(name, n) for name in self.own for n in range(rng.randint(1, 3))])
            self.lower, self.own = self.lower | self.own, {}
        columns = ["?X", "?Y"][: rng.choice([0, 1, 1, 1, 2, 2])]
        newest = strata[-1][0][0] if strata else "r"
        formula = self.conjunction(columns, [], 2, False, newest)
        if rng.random() < 0.15:
            formula = ("or", formula, self.conjunction(columns, [], 1, False))
        return Program(strata, columns, formula, self.computed(columns, 1) if rng.random() < 0.3 else None)

    def rule(self, name, number):
        rng, head = self.rng, ["?A", "?B", "?C"][: self.own[name]]
        if len(head) == 2 and number and rng.random() < 0.6:  # The shapes that are evaluated in their own ways.
            a, b, c = ("var", "?A"), ("var", "?B"), ("var", "C")
            other = rng.choice([own for own, arity in self.own.items() if arity == 2])
            first, second = rng.choice([(other, "r"), ("r", other), (name, name)])
            chain = ("exists", ["C"], ("and", ("atom", first, a, c), ("atom", second, c, b)))
            return name, head, rng.choice([chain, chain, chain, ("atom", other, b, a)])
        return name, head, self.conjunction(head, [], 1, number > 0)

    def conjunction(self, needed, outer, depth, may_recur, first=None):
        """It mentions each of `needed`."""
        rng, inner = self.rng, [self.fresh() for _ in range(self.rng.choice([0, 0, 1]))]
        scope, waiting, parts = outer + needed + inner, needed + inner, []
        while waiting or not parts or rng.random() < 0.25:
            parts.append(self.literal(scope, waiting, depth, may_recur, None if parts else first))
        body = ("and", *parts) if len(parts) > 1 else parts[0]
        return ("exists", inner, body) if inner else body

    def literal(self, scope, waiting, depth, may_recur, name):
        rng = self.rng

        def term(may_be_any=False):
            if waiting and rng.random() < 0.75:
                return "var", waiting.pop(0)
            if may_be_any and rng.random() < 0.15:
                return ("any",)
            return ("var", rng.choice(scope)) if scope and rng.random() < 0.6 else ("name", rng.choice(ENTITIES[:4]))

        names = self.lower | (self.own if may_recur else {})
        kinds = ["atom", "path", "=", "compare", "not", "forall", "or", "aggregate", "let"]
        kind = (
            "atom"
            if name
            else rng.choices(kinds, [9, 2, 0.5, 1.5, *([2, 0.4, 0.5, 2.5, 0.7] if depth else [0] * 5)])[0]
        )
        passed = [waiting.pop(0)] if waiting and kind in kinds[4:] and kind != "let" and rng.random() < 0.6 else []
        match kind:
            case "atom":
                name = name or rng.choice([*names, *(self.own if may_recur else ())])
                terms = [term(True) for _ in range(names[name])]
                return "atom", name, *rng.sample(terms, len(terms))
            case "path":
                name = rng.choice([own for own, arity in names.items() if arity == 2])
                return "path", rng.choice("+*"), name, *rng.sample([term(True), term(True)], 2)
            case "=":
                return "=", term(), term()
            case "compare":
                return "compare", rng.choice(["<", "<=", ">", ">="]), term(), self.operand(scope)
            case "not":
                return "not", self.conjunction(passed, scope, depth - 1, False)
            case "forall":
                binder = self.fresh()
                sides = [self.conjunction([binder, *passed], scope, 0, False) for _ in range(2)]
                return "forall", [binder], ("or", ("not", sides[0]), sides[1])
            case "or":
                return "or", *(self.conjunction(passed, scope, depth - 1, may_recur) for _ in range(2))
            case "aggregate":
                total = self.aggregate(passed, scope, depth - 1)
                return "compare", rng.choice(list(ORDERS)), total, ("number", rng.choice([0, 1, 2, 3, 5]))
            case "let":
                binder = self.fresh()
                test = "compare", rng.choice(["<", ">="]), ("var", binder), self.operand(scope)
                return "let", binder, self.computed(scope, depth - 1), test

    def operand(self, scope):
        rng = self.rng
        plain = [("number", 2), ("number", 3), ("number", -1.5), *(("var", name) for name in scope)]
        if rng.random() < 0.3:
            return rng.choice(list(SUMS)), rng.choice(plain[:2] + plain[3:]), rng.choice([plain[0], *plain[3:]])
        return rng.choice(plain if self.is_plain else [*plain, ("name", "2020-01-31")])

    def aggregate(self, needed, scope, depth):
        binders = [self.fresh() for _ in range(self.rng.choice([1, 1, 2]))]
        body = self.conjunction(binders + needed, scope, depth, False)
        if self.rng.random() < 0.15:
            body = ("or", body, self.conjunction(binders, scope, 0, False))
        return self.rng.choice(AGGREGATES), binders, body

    def computed(self, scope, depth):
        total = self.aggregate([], scope, depth)
        if total[0] != "avg" and self.rng.random() < 0.3:
            return self.rng.choice(list(SUMS)), *self.rng.sample([total, ("number", 2)], 2)
        return total


def random_facts(rng, entities=ENTITIES):
    density = rng.choice([0.08, 0.15, 0.3])
    facts = {
        (name, head, tail) for name in RELATIONS for head in entities for tail in entities if rng.random() < density
    }
    return facts | {("r", "a", "b"), ("s", "b", "2"), ("T", "a"), ("T", rng.choice(entities))}


def graph_of(facts, confidences={}, entities=ENTITIES):  # noqa: B006
    nodes = {"id": entities, "type": ["T" if ("T", entity) in facts else "U" for entity in entities]}
    triples = [(fact[1], fact[0], fact[2], confidences.get(fact, 1.0)) for fact in sorted(facts) if len(fact) == 3]
    return folq.load(triples, nodes=pandas.DataFrame(nodes))


def rows_by_column(answers, program):
    """Each answer under its row, with the columns in the program's order."""
    titles = [name[1:] for name in program.columns] + ["Value"] * (program.shown is not None)
    return {tuple(answer.values[answers.columns.index(title)] for title in titles): answer for answer in answers}
