"""From a table of facts to explained predictions.

python own_csv.py facts.csv 'works_at(?Person, Acme)'

With no arguments it makes a CSV from the embedded graph, with one fact left out.
"""

import sys
import tempfile
from pathlib import Path

import pandas

import folq


def sample_csv(folder: Path) -> Path:
    facts = [fact for fact in folq.load("world").triples() if fact != ("Peru", "speaks", "Spanish")]
    pandas.DataFrame(facts, columns=["subject", "predicate", "object"]).to_csv(folder / "facts.csv", index=False)
    return folder / "facts.csv"


with tempfile.TemporaryDirectory() as scratch:
    path, text = sys.argv[1:] or (sample_csv(Path(scratch)), "speaks(Peru, ?Language)")
    kg = folq.load(path)

print(kg.describe(), end="\n\n")
model = folq.train(kg) if sys.argv[1:] else folq.train(kg, steps=200)
predictions = folq.query(text).answer(kg, model, new_only=True, top=3)
print(predictions.to_text(why=True), end="\n\n")
print(predictions.to_pandas())
