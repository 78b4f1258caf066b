"""Text that does not parse because it is SPARQL, Cypher or Prolog, and what it would be in folq.

Only plain patterns are translated. For anything more, the hint shows an example of the same kind.
"""

import re
from collections.abc import Callable, Iterable, Sequence

from folq.language.printing import quote

_LONGEST_TRANSLATED = 2000
_SPARQL = re.compile(r"\s*(?:PREFIX\s|BASE\s|ASK\s*(?:WHERE\s*)?\{|(?:SELECT|CONSTRUCT|DESCRIBE)\s+[^=<>\s])", re.I)
_CYPHER = re.compile(r"\s*(?:OPTIONAL\s+)?MATCH\s*(?:\w+\s*=\s*)?\(.*(?:\bRETURN\b|-\[|\(\w*:)", re.I | re.S)
_PROLOG = re.compile(r"\)\s*:-|^\s*\?-|\)\s*\.\s*$|\)\s*,\s*\w+\(")

_SELECT = re.compile(r"SELECT\s+(?:DISTINCT\s+)?([?\w\s*]+?)\s*(?:WHERE\s*)?\{([^{}]*)\}\s*\Z", re.I)
_SPARQL_TERM = r"""(\?\w+|<[^<>\s]+>|"[^"]*"|[\w-]*:[\w-]+|\w+)"""
_TRIPLE = re.compile(rf"\s*{_SPARQL_TERM}\s+{_SPARQL_TERM}([+*]?)\s+{_SPARQL_TERM}\s*(?:\.|\Z)")
_MATCH = re.compile(r"\s*MATCH\s*(.*?)\s*RETURN\s+(?:DISTINCT\s+)?([\w\s,.]+?)\s*;?\s*\Z", re.I | re.S)
_NODE = re.compile(r"""\(\s*(\w*)\s*(?::\s*(\w+))?\s*(?:\{\s*(?:name|id)\s*:\s*("[^"]*"|'[^']*')\s*\})?\s*\)""")
_ARROW = re.compile(r"\s*(<?)-\[\s*\w*:(\w+)(\*?)\s*\]-(>?)\s*")
_CLAUSE = re.compile(r"\s*(?:(\w+\([^()]*\))\s*:-|\?-)?(.+?)(?:\.(?=\s|\Z)|;(?=\s*\w+\(\?)|\Z)\s*", re.S)
_GOAL = re.compile(r"\s*(\\\+|not\s)?\s*(\w+)\(([^()]*)\)\s*(?:,|\Z)")


def translation_hint(text: str) -> str:
    """Empty unless the text looks like one of the three."""
    start = text[:_LONGEST_TRANSLATED]
    for language, pattern, translate, theirs, ours in _LANGUAGES:
        if pattern.search(start) if pattern is _PROLOG else pattern.match(start):
            if start == text and (translated := translate(text)):
                return f"This looks like {language}. In folq, write:\n  {translated}"
            return f"This looks like {language}, where you would write\n  {theirs}\nIn folq that is\n  {ours}"
    return ""


def _pieces(pattern: re.Pattern[str], text: str) -> list[tuple[str, ...]]:
    """The groups of matches that follow one another and cover the text; none if there are no such."""
    found, position = [], 0
    while text[position:].strip():
        if not (match := pattern.match(text, position)):
            return []
        found.append(match.groups(""))
        position = match.end()
    return found


def _conjunction(inner: Iterable[str], atoms: Sequence[str]) -> str:
    binders = ", ".join(dict.fromkeys(inner))
    return f"exists {binders}: {' and '.join(atoms)}" if binders and atoms else " and ".join(atoms)


def _from_sparql(text: str) -> str:
    if not (match := _SELECT.search(text)):
        return ""
    atoms = []
    for *triple, repeat, tail in _pieces(_TRIPLE, match[2]):
        head, relation, tail = (_local_name(term) for term in (*triple, tail))
        if relation.startswith("?"):
            return ""
        atoms.append(f"{tail}({head})" if relation == "a" else f"{relation}{repeat}({head}, {tail})")
    shown = re.findall(r"\?\w+", match[2] if "*" in match[1] else match[1])
    return _conjunction((name for name in re.findall(r"\?\w+", match[2]) if name not in shown), atoms)


def _local_name(term: str) -> str:
    return term if term[0] in '?<"' else quote(term.rpartition(":")[2])


def _from_cypher(text: str) -> str:
    if not (match := _MATCH.match(text)):
        return ""
    shown = [column.strip().partition(".")[0] for column in match[2].split(",")]
    terms: dict[str, str] = {}
    inner, atoms = [], []
    for path in re.split(r"(?<=\))\s*,\s*", match[1]):
        parts, ends = _ARROW.split(path), []
        for written in parts[::5]:
            if not (node := _NODE.fullmatch(written)):
                return ""
            variable = node[1] or f"V{len(terms) + 1}"
            term = terms.setdefault(variable, node[3] or (f"?{variable}" if variable in shown else variable))
            ends.append(term)
            if term == variable:
                inner.append(term)
            if node[2] and not node[3]:
                atoms.append(f"{node[2]}({term})")
        for number in range(len(ends) - 1):
            is_backward, relation, repeats, is_forward = parts[5 * number + 1 : 5 * number + 5]
            if bool(is_backward) == bool(is_forward):
                return ""
            head, tail = (ends[number + 1], ends[number]) if is_backward else (ends[number], ends[number + 1])
            atoms.append(f"{relation}{'+' if repeats else ''}({head}, {tail})")
    return _conjunction(inner, atoms)


def _from_prolog(text: str) -> str:
    lines = [_prolog_clause(head, body) for head, body in _pieces(_CLAUSE, text)]
    is_one_query = sum(not line.endswith(";") for line in lines) <= 1
    return "\n  ".join(lines) if all(lines) and is_one_query else ""


def _prolog_clause(head: str, body: str) -> str:
    goals = _pieces(_GOAL, body)
    # With ? variables it is a folq query with Prolog's punctuation, and its capitalised words are names.
    words = [] if "?" in body else [word.strip() for *_, terms in goals for word in terms.split(",")]
    variables = [word for word in words if word[:1].isupper()]
    shown = [word for word in variables if not head or word in re.findall(r"\w+", head)]

    def atom(negation: str, name: str, terms: str) -> str:
        spelt = (f"?{word}" if word in shown else word for word in map(str.strip, terms.split(",")))
        return f"{'not ' if negation else ''}{name}({', '.join(spelt)})"

    formula = _conjunction((word for word in variables if word not in shown), [atom(*goal) for goal in goals])
    return f"{atom(*_pieces(_GOAL, head)[0])} := {formula};" if head and formula else formula


_LANGUAGES: tuple[tuple[str, re.Pattern[str], Callable[[str], str], str, str], ...] = (
    (
        "SPARQL",
        _SPARQL,
        _from_sparql,
        "SELECT ?C (COUNT(?N) AS ?K) { ?C a :Country ; :borders ?N } GROUP BY ?C HAVING (COUNT(?N) > 2)",
        "Country(?C) and ?K = count(N: borders(?C, N)) and ?K > 2",
    ),
    (
        "Cypher",
        _CYPHER,
        _from_cypher,
        "MATCH (c:Country)-[:borders]->(n) WITH c, count(n) AS k WHERE k > 2 RETURN c, k",
        "Country(?c) and ?k = count(n: borders(?c, n)) and ?k > 2",
    ),
    (
        "Prolog or Datalog",
        _PROLOG,
        _from_prolog,
        "ancestor(A, B) :- parent(A, B) ; parent(A, C), ancestor(C, B).  ?- ancestor(ada, X).",
        "ancestor(?A, ?B) := parent(?A, ?B) or exists C: parent(?A, C) and ancestor(C, ?B);  ancestor(ada, ?X)",
    ),
)
