"""Telling which atoms are stored and which are defined by rules, and refusing rules that have no meaning."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from attrs import evolve

from folq.compiler.conjuncts import Conjunct, Derived, Excluded, Leaf, Predicate, all_literals, scopes_of
from folq.compiler.rules.clauses import Clause, RuleSet, map_leaves, only
from folq.compiler.rules.components import components
from folq.errors import QuerySyntaxError, Span
from folq.language.printing import show_term
from folq.language.syntax import Atom, Call, Constant, Equal, Name, Rule, Term, Variable, terms_of
lazy from folq.language.hints import ARITY

_FROM, _VIA, _TO = Variable("?From"), Variable("Via"), Variable("?To")


class NormalRule(NamedTuple):
    rule: Rule
    conjuncts: tuple[Conjunct, ...]


class Catalog:
    """What is known of the names of relations and types. With no graph, each is taken as written."""

    def full_name(self, name: Name, arity: int) -> str:
        """The same for all spellings of one relation, type or rule."""
        return name.name if isinstance(name, Constant) else show_term(name)

    def is_stored(self, name: Name, arity: int) -> bool:
        return False


def link(query: NormalRule, rules: Sequence[NormalRule], catalog: Catalog, keep_unused: bool = False) -> RuleSet:
    """A path becomes a recursive rule, and a rule named like a stored relation gets that as one more alternative."""
    linker = _Linker(rules, catalog)
    root = Predicate("", len(query.rule.variables), role="query")
    clauses = {root: linker.clauses(root, query)}
    if keep_unused:
        linker.wanted.extend(linker.rules)
    while linker.wanted:
        if (predicate := linker.wanted.popleft()) not in clauses:
            clauses[predicate] = linker.define(predicate)
    linked = RuleSet(root, clauses)
    _check_stratified(linked)
    return linked


class _Linker:
    def __init__(self, rules: Sequence[NormalRule], catalog: Catalog) -> None:
        self.catalog = catalog
        self.rules: dict[Predicate, list[NormalRule]] = defaultdict(list)
        self.arities: dict[str, int] = {}
        self.wanted: deque[Predicate] = deque()
        for own in rules:
            name, arity = own.rule.name, len(own.rule.variables)
            self.rules[self.predicate(name, arity)].append(own)
            if (first := self.arities.setdefault(name.name, arity)) != arity:
                message = f"an earlier rule gives {show_term(name)} {_arguments(first)}, and this one {arity}"
                raise QuerySyntaxError(message, own.rule.span, "Rules with one name are alternatives. Rename one.")

    def predicate(self, name: Name, arity: int, repeat: str = "") -> Predicate:
        return Predicate(self.catalog.full_name(name, arity), arity, repeat, written=name)

    def clauses(self, predicate: Predicate, own: NormalRule) -> tuple[Clause, ...]:
        head = Derived(predicate, own.rule.variables, own.rule.span)
        return tuple(
            Clause(head, map_leaves(conjunct, lambda leaf: only(self.leaf(leaf)))) for conjunct in own.conjuncts
        )

    def leaf(self, leaf: Leaf) -> Leaf:
        if not isinstance(leaf, Atom | Call):
            return leaf
        terms = terms_of(leaf)
        predicate = self.predicate(leaf.relation, len(terms), leaf.repeat if isinstance(leaf, Call) else "")
        if predicate.repeat or predicate in self.rules:
            self.wanted.append(predicate)
            return Derived(predicate, terms, leaf.span)
        if len(terms) > 2 and isinstance(leaf.relation, Constant):
            if (arity := self.arities.get(leaf.relation.name)) is not None:
                raise wrong_arity(leaf, arity)
            raise QuerySyntaxError(f"no rule defines {show_term(leaf.relation)}", _comma_before(terms[2]), ARITY)
        return leaf

    def define(self, predicate: Predicate) -> tuple[Clause, ...]:
        name = predicate.written
        if predicate.repeat:
            head = Derived(predicate, (_FROM, _TO), name.span)
            first = self.leaf(Atom(name, _FROM, _TO, name.span)) if predicate.repeat == "+" else Equal(_FROM, _TO)
            further = Derived(predicate, (_FROM, _VIA), name.span), self.leaf(Atom(name, _VIA, _TO, name.span))
            return Clause(head, only(first)), Clause(head, Conjunct((_VIA,), further))
        clauses = [clause for own in self.rules[predicate] for clause in self.clauses(predicate, own)]
        if self.catalog.is_stored(name, predicate.arity):
            terms = self.rules[predicate][0].rule.variables
            stored = Atom(name, terms[0], terms[1], name.span) if len(terms) == 2 else Call(name, terms, "", name.span)
            clauses.insert(0, Clause(Derived(predicate, terms), only(stored)))
        return tuple(clauses)


def wrong_arity(atom: Atom | Call, arity: int) -> QuerySyntaxError:
    message = f"the rule {show_term(atom.relation)} takes {_arguments(arity)}, not {len(terms_of(atom))}"
    return QuerySyntaxError(message, atom.span, "Write _ for an argument that does not matter.")


def _arguments(count: int) -> str:
    return "1 argument" if count == 1 else f"{count} arguments"


def _comma_before(term: Term) -> Span | None:
    if (span := term.span) is None:
        return None
    comma = span.text.rindex(",", 0, span.start)
    return evolve(span, start=comma, end=comma + 1)


def _check_stratified(rules: RuleSet) -> None:
    """A rule can only deny or count what is complete without it."""
    for component in components(rules.clauses, rules.callees.__getitem__):
        members = set(component)
        for predicate in component:
            for literal in (literal for clause in rules.clauses[predicate] for literal in clause.body.literals):
                inner = (item for scope in scopes_of(literal) for item in all_literals(scope))
                for item in inner:
                    if isinstance(item, Derived) and item.predicate in members:
                        word = "not" if isinstance(literal, Excluded) else getattr(literal, "function", "")
                        loop = " -> ".join(map(show_predicate, _route(rules, item.predicate, predicate)))
                        name = show_predicate(predicate)
                        raise QuerySyntaxError(
                            f"{name} depends on itself through `{word}`: {name} -> {word} {loop}",
                            item.span,
                            "Recursion cannot pass through `not`, `forall`, `->` or an aggregate. "
                            "Define what is denied or counted by rules that do not use this one.",
                        )


def _route(rules: RuleSet, start: Predicate, end: Predicate) -> list[Predicate]:
    """The shortest chain of calls."""
    routes, waiting = {start: [start]}, deque([start])
    while end not in routes:
        caller = waiting.popleft()
        for callee in rules.callees[caller]:
            if callee not in routes:
                routes[callee] = [*routes[caller], callee]
                waiting.append(callee)
    return routes[end]


def show_predicate(predicate: Predicate) -> str:
    return show_term(predicate.written) + predicate.repeat
