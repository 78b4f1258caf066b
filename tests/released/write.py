"""How commit b0bdc07 wrote the files in this folder. It runs only with that commit on PYTHONPATH."""

import json
import random
import signal
import warnings
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from folq.training.learner import Learner

import folq
from folq.training import recipes
from folq.training.fuzzy.learner import VectorLearner

HERE = Path(__file__).parent
QUERIES = [
    "works_at(p0, ?X)",
    "exists Y: knows(p1, Y) and lives_in(Y, ?X)",
    "lives_in(?X, town0) and not works_at(?X, firm0)",
    "knows(p2, ?X) or knows(?X, p3)",
]
MODELS = {
    "fuzzy": {"model": "fuzzy", "steps": 200},
    "bidag": {"model": "bidag", "steps": 40, "sizes": {"dim": 8}},
    "cyle": {"model": "cyle", "steps": 40, "sizes": {"dim": 8, "hidden": 8}},
}
UNFINISHED = {
    "fuzzy-unfinished": {"model": "fuzzy", "steps": 40},
    "fuzzy-no-budget": {"model": "fuzzy"},
    "cyle-unfinished": MODELS["cyle"],
    "cyle-in-teacher": MODELS["cyle"] | {"steps": 100},
}
TURTLE = """@prefix : <http://example.org/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:ada rdfs:label "Ada"@en, "Adèle"@fr ; :born 1815 ; :motto "a \\"quoted\\"\\nline" ; :knows :bob, [ :knows :ada ] .
:knows rdfs:label "is a friend of" ."""


def invented_facts():
    rng = random.Random(0)
    facts = [(f"firm{i}", "based_in", f"town{i % 3}") for i in range(6)]
    for i in range(24):
        facts += [(f"p{i}", "works_at", f"firm{i % 6}"), (f"p{i}", "lives_in", f"town{i % 3}")]
        facts += [(f"p{i}", "knows", f"p{(i + hop) % 24}") for hop in (6, 12, 18)]
    return [fact for fact in facts if rng.random() < 0.85]


def interrupting(learner):
    def step(self, progress, original=learner.step):
        if self.steps == 3:
            signal.raise_signal(signal.SIGINT)
        return original(self, progress)

    return patch.object(learner, "step", step)


def record(folder, options):
    with warnings.catch_warnings(action="ignore"):
        model = folq.load_model(HERE / folder)
    answers = {text: folq.query(text).answer(facts, model, top=33) for text in QUERIES}
    rows = {text: [[row.entity, row.score, row.known] for row in found] for text, found in answers.items()}
    return {"options": options, "answers": rows}


signal.signal(signal.SIGINT, signal.default_int_handler)
facts, expected = invented_facts(), {}
(HERE / "facts.tsv").write_text("".join("\t".join(fact) + "\n" for fact in facts))
for folder, options in MODELS.items():
    folq.train(facts, **options, out=HERE / folder)
    expected[folder] = record(folder, options)
for folder, options in UNFINISHED.items():
    least = 0 if folder == "cyle-in-teacher" else recipes._LEAST_MINUTES_FOR_TEACHER
    teacher = patch.object(recipes, "_LEAST_MINUTES_FOR_TEACHER", least)
    with teacher, interrupting(Learner), interrupting(VectorLearner), suppress(KeyboardInterrupt):
        folq.train(facts, **options, out=HERE / folder)
    expected[folder] = record(folder, options)
(HERE / "models.json").write_text(json.dumps(expected) + "\n")

with TemporaryDirectory() as scratch:
    Path(scratch, "train.ttl").write_text(TURTLE)
    Path(scratch, "valid.ttl").write_text(TURTLE.partition("\n")[0] + ":bob :knows :ada .")
    Path(scratch, "test.ttl").write_text(TURTLE.partition("\n")[0] + ":bob :born 1815 .")
    graph = folq.load(scratch)
graph.save(HERE / "graph.folq")
texts = ["born(Ada, ?X)", "motto(':ada', ?X)", '"is a friend of"(?X, "Adèle")', 'born(?X, "1815")']
contents = {
    "entities": graph.entities,
    "relations": graph.relations,
    "labels": graph.labels,
    "splits": {split: list(graph.triples(split)) for split in graph.splits},
    "answers": {text: sorted(row.entity for row in folq.query(text).answer(graph)) for text in texts},
}
(HERE / "graph.json").write_text(json.dumps(contents) + "\n")
