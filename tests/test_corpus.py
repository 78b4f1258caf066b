"""The text corpus in grammar/cases, on every backend."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from lark import Lark

import folq
from folq.backends.registry import backend_class, registered
from folq.engine.exact import answer_rows
from folq.engine.names import resolve
from folq.engine.traversal import Traversal
from folq.language.parser import grammar_text

FOLDER = Path(__file__).parents[1] / "grammar" / "cases"
FILMS = folq.load(FOLDER / "films.tsv")
TYPED_FILMS = folq.load(FOLDER / "films.tsv", nodes=FOLDER / "types.tsv")


def read_cases():
    for path in sorted(FOLDER.glob("*.txt")):
        for block in path.read_text(encoding="utf-8").split("=== ")[1:]:
            title, *lines = block.strip().split("\n")
            case = {"title": title, "graph": TYPED_FILMS if path.stem == "rules" else FILMS}
            for line in lines:
                if line[:8].strip():
                    case[key := line[:8].strip()] = line[8:]
                else:
                    case[key] += "\n" + line[8:]
            yield case


CASES = list(read_cases())
VALID = [case for case in CASES if "error" not in case]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case["title"] for case in cases])


@cache
def trained(backend):
    return None if backend == "exact" else folq.train(FILMS, backend, steps=2, validate=False, progress=False)


def compiled(case):
    return folq.query(case["query"], case.get("union", "dnf"))


def ask(case, backend):
    """With a `min_score`, implausible predictions are not left out."""
    params = json.loads(case.get("params", "{}"))
    return compiled(case).answer(case["graph"], trained(backend), params=params, min_score=float("-inf"))


def count_possible_rows(case):
    """Those that added facts could make true."""
    program = compiled(case).program
    if program.unrefuted is None:
        return len(FILMS.entities) ** len(program.answers)
    ids = resolve(program, FILMS, json.loads(case.get("params", "{}")), None).ids
    found = answer_rows(program.unrefuted, program.answers, Traversal(FILMS.edges(), ids))
    return len({tuple(row) for rows in found for row in rows})


def can_answer(case, backend):
    able = {operator.__name__.lower() for operator in backend_class(backend).operators}
    return able.issuperset(case.get("needs", "anchor").replace("columns", "each").replace("tables", "each").split(", "))


@pytest.mark.parametrize("backend", registered())
@each(VALID)
def test_answers(case, backend):
    if not can_answer(case, backend):
        with pytest.raises(folq.UnsupportedQuery, match=f'(?s){backend} cannot .*"exact"'):
            ask(case, backend)
        return
    answers = ask(case, backend)
    known = [answer for answer in answers if answer.known]
    if answers.columns:
        assert (", ".join(sorted("/".join(map(str, answer.values)) for answer in known)) or "none") == case["answers"]
    else:
        assert ("yes" if answers else "no") == case["answers"]
    if case["graph"] is FILMS:  # The possible rows are known only of a first-order query.
        assert list(answers) == sorted(answers, key=lambda answer: (not answer.known, -answer.score, answer.values))
        predictions = 0 if backend == "exact" else min(10, count_possible_rows(case) - len(known))
        assert len(answers) - len(known) == predictions
    assert not any(answer.why().note for answer in known)


@each([case for case in VALID if case.keys() & {"formula", "normal", "plan"}])
def test_stages(case):
    explained = compiled(case).explain() + "\nend"
    for key, heading, following in [
        ("formula", "formula", "normal form"),
        ("normal", "normal form", "plan"),
        ("plan", "plan", "end"),
    ]:
        if key in case:
            assert f"{heading}\n  " + case[key].replace("\n", "\n  ") + f"\n{following}" in explained


@pytest.mark.parametrize("backend", registered())
@each([case for case in CASES if "error" in case])
def test_errors(case, backend):
    with pytest.raises(getattr(folq, case["error"])) as caught:
        ask(case, backend)
    span = caught.value.span
    assert span.text[span.start : span.end] == case["at"]
    assert f"\n  {' ' * span.start}{'^' * max(1, len(case['at']))}\n" in str(caught.value)
    assert case.get("says", "") in str(caught.value)


@pytest.mark.parametrize("backend", registered())
def test_a_mixed_batch_equals_its_queries_singly(backend):
    queries = [compiled(case) for case in VALID if can_answer(case, backend) and "params" not in case] * 2
    together = folq.answer_all(queries, TYPED_FILMS, trained(backend), top=100)
    for query, batched in zip(queries, together, strict=True):
        alone = {answer.values: answer.score for answer in query.answer(TYPED_FILMS, trained(backend), top=100)}
        assert alone.keys() == {answer.values for answer in batched}
        np.testing.assert_allclose([a.score for a in batched], [alone[a.values] for a in batched], atol=1e-3)


def test_the_corpus_uses_every_rule_and_terminal():
    parser, used = Lark(grammar_text(), parser="lalr", lexer="basic", regex=True), set()
    callbacks = parser.parse_interactive("").parser_state.parse_conf.callbacks
    for rule, build in callbacks.items():
        callbacks[rule] = lambda children, rule=rule, build=build: used.add(rule) or build(children)
    terminals = set()
    for case in [*VALID, *(case for case in CASES if "followed by a query" in case.get("says", ""))]:
        parser.parse(case["query"])
        terminals |= {token.type for token in parser.lex(case["query"], dont_ignore=True)}
    assert used == set(parser.rules)
    assert terminals == {terminal.name for terminal in parser.terminals}
