"""Drug repurposing: from edge and node files, through a held-out check, to candidates with their evidence.

python drug_repurposing.py edges.sif.gz nodes.tsv.gz --relation CtD --disease asthma --out candidates.csv

With no arguments it makes up a tiny graph, in which a compound treats the disease whose genes it binds.
"""

import argparse
import csv
import random
import tempfile
from pathlib import Path

import folq


def repurpose(edges, nodes, labels, relation, disease, out, steps):
    kg = folq.load(edges, nodes=nodes, labels=labels)
    print(kg.describe(), end="\n\n")

    # Ask once without a model, so that a misspelt name shows before any training.
    question = folq.query("$treats(?Compound, $disease)")
    params = {"treats": relation, "disease": disease}
    print(f"{disease} has {len(question.answer(kg, params=params))} known treatments\n")

    train, test = kg.split(0.2, relations=[relation], seed=0)
    trial = folq.train(train, focus=[relation], steps=steps)
    print(folq.evaluate_links(trial, test), end="\n\n")

    model = folq.train(kg, focus=[relation], steps=steps)
    print(model.rules(relation)[:5], end="\n\n")

    candidates = question.answer(kg, model, params=params, new_only=True, top=20)
    print(candidates.to_text(3, why=True))
    candidates.save(out, why=True)
    print(f"\nWrote {len(candidates)} candidates and their evidence to {out}")


def make_up_files(folder: Path) -> tuple[Path, Path]:
    """Twelve diseases with three genes and six compounds each. The treatment of every sixth compound is unknown."""
    rng = random.Random(0)
    edges = [(f"D{gene // 3}", "associates", f"G{gene}") for gene in range(36)]
    for compound in range(72):
        disease = compound // 6
        edges += [(f"C{compound}", "binds", f"G{3 * disease + gene}") for gene in rng.sample(range(3), 2)]
        edges += [(f"C{compound}", "causes", f"E{effect}") for effect in rng.sample(range(10), 2)]
        if compound % 6:
            edges.append((f"C{compound}", "treats", f"D{disease}"))
    kinds = {"C": "compound", "D": "disease", "E": "effect", "G": "gene"}
    names = sorted({name for edge in edges for name in edge[::2]})
    nodes = [(name, f"{kinds[name[0]]} {name[1:]}", kinds[name[0]]) for name in names]
    tables = {"edges.csv": [("source", "relation", "target"), *edges], "nodes.csv": [("id", "name", "kind"), *nodes]}
    for name, rows in tables.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    return folder / "edges.csv", folder / "nodes.csv"


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("edges", nargs="?", help="a table of source, relation and target")
parser.add_argument("nodes", nargs="?", help="a table of id, name and kind")
parser.add_argument("--labels", help="a table of relations and the verbs to show for them")
parser.add_argument("--relation", default="treats", help="from a compound to the disease that it treats")
parser.add_argument("--disease", help="its name or id")
parser.add_argument("--out", type=Path, default="candidates.csv", help="a new .csv or .json file")
parser.add_argument("--steps", type=int, help="of each training run (default: sized to the graph)")
options = parser.parse_args()

if options.edges is None:
    with tempfile.TemporaryDirectory() as scratch:
        repurpose(*make_up_files(Path(scratch)), None, "treats", "disease 0", Path(scratch, "candidates.csv"), 100)
elif options.disease is None:
    parser.error("name a disease with --disease")
elif options.out.exists():
    parser.error(f"{options.out} already exists: choose another with --out")
else:
    repurpose(**vars(options))
