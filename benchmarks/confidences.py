"""Probabilities over stored confidences, with no model, against ProbLog (the extra `benchmarks`).

    python benchmarks/confidences.py DATA [QUERIES_PER_SHAPE] [SECONDS]

Each fact of DATA gets a random confidence. Both sides load the facts once, untimed, and then go from a query's text to
every row's probability. ProbLog is stopped after SECONDS on a query, which is then left out. Times are processor time.
"""

import os
import signal
import subprocess
import sys
from time import process_time

import numpy as np
from problog import get_evaluatable
from problog.engine import DefaultEngine
from problog.logic import Term
from problog.program import PrologString
from timing import finish, meets

import folq
from folq.compiler.conjuncts import Excluded
from folq.language.syntax import Variable


def as_prolog(query):
    """Its rules. A negated sub-query becomes a predicate of its own, and follows the atoms that bind its variables."""
    rules = []

    def term(own):
        return f"V{own.name.removeprefix('?')}" if isinstance(own, Variable) else own.name

    def define(name, variables, conjunct):
        atoms = [item for item in conjunct.literals if not isinstance(item, Excluded)]
        goals, bound = [], set()
        while atoms:  # Prolog runs goals as written, so each comes when one of its ends is known.
            atom = min(atoms, key=lambda atom: sum(isinstance(end, Variable) for end in {atom.head, atom.tail} - bound))
            atoms.remove(atom)
            bound |= {atom.head, atom.tail}
            goals.append(f"{atom.relation.name}({term(atom.head)}, {term(atom.tail)})")
        for number, item in enumerate(conjunct.literals):
            if isinstance(item, Excluded):
                goals.append("\\+ " + define(f"{name}_{number}", sorted(item.body.free, key=term), item.body))
        head = f"{name}({', '.join(map(term, variables))})"
        rules.append(f"{head} :- {', '.join(goals)}.")
        return head

    for conjunct in query.program.conjuncts:
        define("answer", query.program.answers, conjunct)
    return "\n".join(rules)


def ask_problog(facts, rules):
    engine = DefaultEngine()
    program = facts.extend()
    for clause in PrologString(rules):
        program += clause
    found = get_evaluatable().create_from(engine.ground_all(program, queries=[Term("answer", None)])).evaluate()
    return {str(row.args[0]): probability for row, probability in found.items() if probability}


def give_up(*_):
    subprocess.run(["pkill", "-P", str(os.getpid())])  # ProbLog's compiler would go on alone, and fill the memory.
    raise TimeoutError


def main(data, per_shape="5", patience="3"):
    ids, rng = folq.load(data).facts().tolist(), np.random.default_rng(0)
    triples = [(f"e{h}", f"r{r}", f"e{t}", round(rng.uniform(0.1, 0.95), 3)) for h, r, t in ids]
    graph = folq.load(triples)
    facts = DefaultEngine().prepare(PrologString("\n".join(f"{p}::{r}({h}, {t})." for h, r, t, p in triples)))
    queries = [query for own in folq.sample(graph, count=int(per_shape)).values() for query in own]
    queries[-1].answer(graph)  # Builds the indexes.
    signal.signal(signal.SIGALRM, give_up)
    times, errors, unfinished = [], {False: [0], True: [0]}, []
    for query in queries:
        started = process_time()
        answers = folq.query(query.text).answer(graph, top=len(graph.entities))
        ours, rules = process_time() - started, as_prolog(query)
        signal.alarm(int(patience))
        try:
            started = process_time()
            expected = ask_problog(facts, rules)
            times.append((process_time() - started, ours))
        except TimeoutError:
            unfinished.append(ours)
            continue
        finally:
            signal.alarm(0)
        found = {row.entity: row.score for row in answers}
        errors[answers.approximate] += [abs(found.get(row, 0) - expected.get(row, 0)) for row in found | expected]
    print(
        f"ProbLog finished {len(times)} of {len(queries)}; on the rest folq took at most {max([0, *unfinished]):.2f} s"
    )
    print(f"largest difference: {max(errors[False]):.1e} where exact, {max(errors[True]):.1e} where approximate")
    print(f"median ratio for one query: {np.median([theirs / ours for theirs, ours in times]):.1f}x")
    yield max(errors[False]) <= 0.001 and max(errors[True]) <= 0.03
    yield meets("mean of the queries that both finish", *np.mean(times, axis=0), 10)


if __name__ == "__main__":
    finish(main(*sys.argv[1:]))
