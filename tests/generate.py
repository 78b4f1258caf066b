"""Random queries, derived by expanding the rules of grammar/folq.lark, each with its meaning for brute force."""

import json
import random
from collections import defaultdict

from folq.language.parser import lark_parser

ENTITIES = ["a", "b", "c", "नाम", "007"]
RELATIONS = ["r", "order", "not_s"]
PARAMS = {f"p{i}": name for i, name in enumerate(ENTITIES + RELATIONS)}
SPELLINGS = {
    "NOT": ["not", "NOT", "¬"],
    "_AND": ["and", "AND", "∧"],
    "_OR": ["or", "OR", "∨"],
    "EXISTS": ["exists", "EXISTS", "∃"],
    "FORALL": ["forall", "FORALL", "∀"],
    "_IMPLIES": ["->", "→"],
    "_EQUAL": ["="],
    "_UNEQUAL": ["!=", "≠"],
    "_COLON": [":"],
    "_COMMA": [","],
    "OPEN": ["("],
    "CLOSE": [")"],
}
WEIGHTS = {"atom": 5, "equality": 0.4, "inequality": 0.6, "implication": 0.15, "exists": 2, "negation": 1.5}
RULES = defaultdict(list)
# What is not first-order is drawn by programs.py.
_BEYOND = {"rule", "path", "comparison", "arithmetic", "opposite", "group", "aggregate", "DECIMAL"}
for _rule in lark_parser().rules:
    _names = {str(_rule.origin.name), _rule.alias, *(str(part.name) for part in _rule.expansion)}
    if _BEYOND.isdisjoint(_names) and not any(str(name).startswith(("__start", "__arguments")) for name in _names):
        RULES[str(_rule.origin.name)].append(_rule)


def random_facts(rng):
    density = rng.choice([0.1, 0.3, 0.6])
    facts = {(h, r, t) for h in ENTITIES for r in RELATIONS for t in ENTITIES if rng.random() < density}
    # Every name must be in the graph.
    return facts | {(name, RELATIONS[i % 3], rng.choice(ENTITIES)) for i, name in enumerate(ENTITIES)}


class Derivation:
    """Expands a symbol to a list of meanings, and appends the tokens it chose to `words`."""

    def __init__(self, rng, size):
        self.rng, self.fuel = rng, size
        self.words, self.scope, self.free, self.params = [], [], [], {}
        self.unused, self.rules_used = set(), set()
        self.pool = ["?X", "?Y", "?Z"][: rng.choice([0, 1, 1, 1, 2, 2, 3])]
        self.valid = True
        (self.formula,) = self.expand("start", last=True)
        self.text = " ".join(self.words)

    def choose(self, symbol, last):
        def weight(rule):
            names = [str(part.name) for part in rule.expansion]
            if rule.alias in ("exists", "forall") and (not last or len(self.scope) > 2):
                return 0  # With text to its right, the body would swallow that too.
            if symbol == "term":
                return 4 * bool(self.scope or self.pool) if names == ["VARIABLE"] else 1
            if symbol == "unary":
                nests = "formula" in names or "unary" in names
                return 0 if nests and self.fuel <= 0 else WEIGHTS.get(rule.alias or names[0], 1.5)
            repeats = any(name.startswith("__") for name in names) or rule.alias
            if not repeats:
                return 1
            return 0 if self.fuel <= 0 else WEIGHTS.get(rule.alias, 1.2 if "conjunction" in symbol else 0.3)

        (rule,) = self.rng.choices(RULES[symbol], [weight(rule) for rule in RULES[symbol]])
        self.rules_used.add(rule)
        return rule

    def expand(self, symbol, last, role=None):
        if symbol == "arguments":
            head = self.expand("argument", False)
            self.words.append(",")
            return head + self.expand("argument", False)
        rule, outer, parts = self.choose(symbol, last), len(self.scope), []
        self.fuel -= symbol == "unary"
        for i, part in enumerate(rule.expansion):
            name = str(part.name)
            if name in SPELLINGS:
                self.words.append(self.rng.choice(SPELLINGS[name]))
            elif part.is_term:
                parts.append(self.bind(name) if symbol == "binder" else self.leaf(name, role))
            else:
                is_last = rule.alias == "brackets" or (last and i == len(rule.expansion) - 1)
                parts += self.expand(name, is_last, "relation" if symbol == "atom" and i == 0 else role)
        match rule.alias or symbol:
            case "atom":
                return [("atom", parts[0][1], *parts[1:])]
            case "equality":
                return [("=", *parts)]
            case "inequality":
                return [("not", ("=", *parts))]
            case "negation":
                return [("not", *parts)]
            case "implication":
                return [("->", *parts)]
            case "conjunction" | "disjunction":
                return [("and" if symbol == "conjunction" else "or", *parts)]
            case "exists" | "forall":
                self.valid &= self.unused.isdisjoint(self.scope[outer:])
                del self.scope[outer:]
                return [(str(rule.alias), parts[:-1], parts[-1])]
        return parts

    def bind(self, terminal):
        name = f"{'?' if terminal == 'VARIABLE' else ''}V{len(self.scope)}"  # Sibling scopes reuse names.
        self.scope.append(name)
        self.unused.add(name)
        self.words.append(name)
        return name

    def leaf(self, terminal, role):
        if terminal == "VARIABLE":
            waiting = [name for name in self.scope if name in self.unused]
            name = self.rng.choice(waiting or self.scope + self.pool)
            self.unused.discard(name)
            if name in self.pool and name not in self.free:
                self.free.append(name)
            self.words.append(name)
            return "var", name
        name = self.rng.choice(RELATIONS if role == "relation" else ENTITIES)
        key = next(key for key, value in PARAMS.items() if value == name)
        if terminal == "PARAMETER":
            self.params[key] = name
        spellings = {"DOUBLE_QUOTED": json.dumps(name), "SINGLE_QUOTED": f"'{name}'", "IRI": f"<{name}>"}
        self.words.append({**spellings, "BARE": name, "PARAMETER": f"${key}"}[terminal])
        return "name", name


def top_level_mentions(formula, positive=True):
    """For each conjunct of the fully expanded top-level normal form, the variables written in it."""
    match formula:
        case ("atom", *terms) | ("=", *terms):
            return [{text for kind, text in terms[-2:] if kind == "var"}]
        case ("not", body):
            return top_level_mentions(body, not positive)
        case ("->", premise, conclusion):
            return top_level_mentions(("or", ("not", premise), conclusion), positive)
        case ("and" | "or" as word, *parts):
            choices = [top_level_mentions(part, positive) for part in parts]
            if (word == "or") == positive:
                return [conjunct for choice in choices for conjunct in choice]
            conjuncts = [set()]
            for choice in choices:
                conjuncts = [left | right for left in conjuncts for right in choice]
            return conjuncts
        case (quantifier, _, body):
            inner = top_level_mentions(body, positive)
            return inner if (quantifier == "exists") == positive else [set().union(*inner)]


def derivations(seed, count):
    rng = random.Random(seed)
    while count:
        derived = Derivation(rng, size=rng.randint(1, 10))
        if derived.valid:
            count -= 1
            yield derived, random_facts(rng)


def is_legal(derived):
    return all(conjunct.issuperset(derived.free) for conjunct in top_level_mentions(derived.formula))


def dense_pattern(rng):
    """The text and meaning of a query rich in cycles, cliques and negated links."""
    return _pattern(rng, ["?X", "?Y", "?Z"][: rng.randint(1, 3)], ["A", "B", "C"][: rng.randint(0, 3)], 0)


def _pattern(rng, outer, inner, depth):
    literals = []
    for head in inner + rng.choices(outer + inner, k=rng.randint(1, 3)):
        ends = [("var", head), rng.choice([("var", name) for name in outer + inner] * 2 + [("name", "a")])]
        rng.shuffle(ends)
        relation, (left, right) = rng.choice([*RELATIONS * 2, "="]), ends
        text = f"{left[1]} = {right[1]}" if relation == "=" else f"{relation}({left[1]}, {right[1]})"
        meaning = ("=", *ends) if relation == "=" else ("atom", relation, *ends)
        literals.append((f"not {text}", ("not", meaning)) if rng.random() < 0.2 else (text, meaning))
    if depth < 2 and rng.random() < 0.3:
        text, meaning = _pattern(rng, outer + inner, [f"N{depth}"], depth + 1)
        literals.append((f"(not {text})", ("not", meaning)))
    rng.shuffle(literals)
    text, meaning = " and ".join(text for text, _ in literals), ("and", *(meaning for _, meaning in literals))
    return (f"exists {', '.join(inner)}: {text}", ("exists", inner, meaning)) if inner else (text, meaning)
