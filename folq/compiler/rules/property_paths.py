"""Recursive rules as SPARQL property paths, where they are that regular."""

from collections.abc import Callable, Sequence

from folq.compiler.conjuncts import Conjunct, Derived, Predicate, leaf_terms
from folq.compiler.rules.clauses import RuleSet
from folq.language.syntax import Atom, Equal, Name, Term

_ITSELF, _ITS_MIRROR = "(itself)", "^(itself)"


def property_path(predicate: Predicate, rules: RuleSet, iri_of: Callable[[Name], str]) -> str | None:
    """Each clause must be a chain, which may have the rule itself at one end; or say it is symmetric or transitive."""
    if predicate.arity != 2 or len(rules.component_of[predicate]) > 1:
        return None

    def step(atom: Atom | Derived) -> str | None:
        if isinstance(atom, Atom):
            return iri_of(atom.relation)
        return _ITSELF if atom.predicate == predicate else property_path(atom.predicate, rules, iri_of)

    starts: list[str] = []
    before: list[str] = []
    after: list[str] = []
    is_transitive = is_symmetric = is_reflexive = False
    for clause in rules.clauses[predicate]:
        match _chain(clause.body, clause.head.terms[0], clause.head.terms[1], step):
            case None:
                return None
            case []:
                is_reflexive = True
            case steps if steps == [_ITSELF, _ITSELF]:
                is_transitive = True
            case steps if steps == [_ITS_MIRROR]:
                is_symmetric = True
            case steps if all(map(_is_other, steps)):
                starts.append("/".join(steps))
            case [first, *rest] if first == _ITSELF and all(map(_is_other, rest)):
                after += ["/".join(rest)] if rest else []
            case [*rest, last] if last == _ITSELF and all(map(_is_other, rest)):
                before.append("/".join(rest))
            case _:
                return None
    if is_symmetric and (before or after):
        return None
    path = _repeated(starts + [f"^({start})" for start in starts if is_symmetric], before, after, is_reflexive)
    return f"({path})+" if path and is_transitive else path and f"({path})"


def _is_other(step: str) -> bool:
    return step not in (_ITSELF, _ITS_MIRROR)


def _repeated(starts: Sequence[str], before: Sequence[str], after: Sequence[str], is_reflexive: bool) -> str | None:
    if not is_reflexive and starts and {tuple(before), tuple(after)} == {tuple(starts), ()}:
        return f"{_any(starts)}+"
    if not starts and not is_reflexive:
        return None
    parts = (before, "*"), (starts, "?" if is_reflexive else ""), (after, "*")
    return "/".join(_any(paths) + sign for paths, sign in parts if paths) or None


def _any(paths: Sequence[str]) -> str:
    is_one_iri = len(paths) == 1 and paths[0].startswith("<") and paths[0].count(">") == 1
    return paths[0] if is_one_iri else f"({' | '.join(paths)})"


def _chain(body: Conjunct, first: Term, last: Term, step: Callable[[Atom | Derived], str | None]) -> list[str] | None:
    """The steps from `first` to `last`, if the body is nothing but those."""
    if body.literals in ((Equal(first, last),), (Equal(last, first),)):
        return []
    waiting = [atom for atom in body.literals if isinstance(atom, Atom | Derived) and len(set(leaf_terms(atom))) == 2]
    steps: list[str] = []
    here = first
    while len(links := [atom for atom in waiting if here in leaf_terms(atom)]) == 1:
        if (path := step(links[0])) is None or (steps and here not in body.variables):
            return None
        head, tail = leaf_terms(links[0])[:2]
        steps.append(path if head == here else f"^{path}")
        here = tail if head == here else head
        waiting.remove(links[0])
    return steps if here == last and len(steps) == len(body.literals) else None
