"""Link prediction with the defaults, against its bars. Exits with 1 if one is missed.

    python benchmarks/links.py [GRAPH ...]

The graphs are in the folder that FOLQ_DATA names. With no argument it takes all, which is about an hour on two cores.
WN18RR-text needs the extra `text`, and downloads the default encoder.
"""

import os
import sys
import time
from pathlib import Path
from statistics import mean

import folq

GRAIL = [f"{name}_{version}_ind" for name in ("fb237", "WN18RR", "nell") for version in ("v1", "v3")]
BARS = {
    "Kinship": 92,
    "CoDEx-S": 50,
    "GraIL": 62,
    "WN18RR": 57.5,
    "FB15k-237-resampled": 43,
    "Hetionet-part": 27.5,
    "WN18RR-text": 66,
}
"""In percent: MRR on test, or for Hetionet a tenth more than the average precision of release 0.1.0."""
HETIONET_SPLITS = 5


def measure(name, train, test, **options):
    wall, processor = time.perf_counter(), time.process_time()
    model = folq.train(train, **options, progress=False)
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    found = folq.evaluate_links(model, test)
    figures = f"MRR {100 * found.mrr:.1f}, average precision {100 * found.average_precision:.1f}"
    print(f"  {name}: {figures}, trained in {wall:.0f} s ({processor:.0f} s of processor time)", flush=True)
    return found


def inductive(folder):
    """Trained on the graph alone, and tested on all that it holds out."""
    train, valid, test = (
        [line.split("\t") for line in (folder / f"{split}.txt").read_text().splitlines()]
        for split in ("train", "valid", "test")
    )
    graph = folq.Graph.from_names({"train": train, "test": valid + test})
    return measure(folder.name, graph, graph).mrr


def treatments(folder):
    graph = folq.load(folder / "edges.sif.gz", nodes=folder / "nodes.tsv.gz")
    splits = (graph.split(0.2, relations=["CtD"], seed=seed) for seed in range(HETIONET_SPLITS))
    return mean(measure("CtD", *split, focus=["CtD"]).average_precision for split in splits)


def figure(data, name):
    if name == "GraIL":
        return mean(inductive(data / name / part) for part in GRAIL)
    if name == "Hetionet-part":
        return treatments(data / name)
    graph = folq.load(data / name.removesuffix("-text"))
    return measure(name, graph, graph, text=name.endswith("-text")).mrr


def main(names):
    if set(names) - set(BARS) or "FOLQ_DATA" not in os.environ:
        sys.exit(f"{__doc__}\nGraphs: {', '.join(BARS)}")
    missed = False
    for name in names or BARS:
        found = 100 * figure(Path(os.environ["FOLQ_DATA"]), name)
        missed |= found < BARS[name]
        print(f"{name}: {found:.1f}, bar {BARS[name]}: {'met' if found >= BARS[name] else 'MISSED'}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
