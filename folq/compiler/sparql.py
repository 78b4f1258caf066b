"""A program as SPARQL 1.1, written from its normal form."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from folq.compiler.conjuncts import Conjunct, Excluded
from folq.compiler.lowering import Slot
from folq.compiler.program import Program
from folq.errors import UnsupportedQuery
from folq.graph.terms import as_term
from folq.language.syntax import Atom, Equal, Term, Variable

# What a folq variable may hold and SPARQL's may not, such as µ.
_NOT_IN_VARIABLES = re.compile("[^0-9A-Za-z_À-ÖØ-öø-˿Ͱ-ͽͿ-῿、-\ud7ff]")


def to_sparql(program: Program, names: Mapping[Slot, str], has_rdf_literals: bool) -> str:
    """`names` has each constant's full name."""
    writer = Writer({slot: as_term(name, has_rdf_literals, slot.is_relation) for slot, name in names.items()})
    for slot, name in names.items():
        check_nameable(slot, name, has_rdf_literals)
    columns = list(map(writer.term, program.answers))
    return whole_query(columns, [writer.group(conjunct, program.answers) for conjunct in program.conjuncts])


def check_nameable(slot: Slot, name: str, has_rdf_literals: bool) -> None:
    if has_rdf_literals and name.startswith(("_:", "<<")):
        hint = "Bind a variable to it by one of its facts."
        raise UnsupportedQuery("SPARQL cannot name a blank node or a quoted triple", slot.name.span, hint)


def whole_query(columns: Sequence[str], groups: Sequence[str]) -> str:
    body = groups[0] if len(groups) == 1 else block([" UNION ".join(groups) or "FILTER(false)"])
    return f"SELECT DISTINCT {' '.join(columns)} WHERE {body}" if columns else f"ASK {body}"


class Writer:
    def __init__(self, constants: dict[Slot, str]) -> None:
        self.constants, self.variables = constants, dict[Variable, str]()

    def group(self, conjunct: Conjunct, answers: tuple[Variable, ...] = ()) -> str:
        atoms = [literal for literal in conjunct.literals if isinstance(literal, Atom)]
        lines = [f"{self.term(a.head)} {self.constants[Slot(a.relation, True)]} {self.term(a.tail)} ." for a in atoms]
        matched = {end for atom in atoms for end in (atom.head, atom.tail)}
        lines += [self.any_entity(variable) for variable in (*answers, *conjunct.variables) if variable not in matched]
        return block([*lines, *self.filters(conjunct)])

    def filters(self, conjunct: Conjunct) -> Iterator[str]:
        for literal in conjunct.literals:
            if isinstance(literal, Equal):
                yield f"FILTER(sameTerm({self.term(literal.head)}, {self.term(literal.tail)}))"
            elif isinstance(literal, Excluded):
                yield self.exclusion(literal)

    def exclusion(self, literal: Excluded) -> str:
        match literal.body:
            case Conjunct((), (Equal(head, tail),)):
                return f"FILTER(!sameTerm({self.term(head)}, {self.term(tail)}))"
            case body:
                return f"FILTER NOT EXISTS {self.group(body)}"

    def constant(self, slot: Slot) -> str:
        return self.constants[slot]

    def any_entity(self, variable: Variable) -> str:
        """folq's variables range over all entities, and SPARQL's only over what a pattern matches."""
        name = self.term(variable)
        link, other = (self.term(Variable(f"{part} {variable.name}")) for part in ("link", "other"))
        return f"{{ SELECT DISTINCT {name} {{ {{ {name} {link} {other} }} UNION {{ {other} {link} {name} }} }} }}"

    def term(self, term: Term) -> str:
        if not isinstance(term, Variable):
            return self.constant(Slot(term, False))
        if term not in self.variables:
            stem, taken = "?" + _NOT_IN_VARIABLES.sub("_", term.name.replace("?", "")), set(self.variables.values())
            self.variables[term] = next(name for n in count() if (name := f"{stem}{n or ''}") not in taken)
        return self.variables[term]


def block(lines: list[str]) -> str:
    # Not textwrap.indent, which also breaks lines at characters that a literal may hold.
    return "{\n  " + "\n".join(lines).replace("\n", "\n  ") + "\n}"
