"""What bf16 costs in validation MRR. The bar is 0.1.

    python benchmarks/precision.py DATA [--model NAME]... [--steps N] [--seeds N]

Each seed trains once in each precision, on the same batches. Answering is always in fp32. Any change of rounding
sends fuzzy's vectors elsewhere, as another seed would, so it needs the most seeds.
"""

import argparse
from statistics import mean, stdev

from timing import finish

import folq

BAR = 0.1


def valid_mrr(graph, name, **options):
    model = folq.train(graph, name, validate=False, progress=False, **options)
    result = folq.evaluate(model, graph, "valid", per_shape=500, detailed=False)
    return 100 * mean(metrics.mrr for metrics in result.values())


def compare(graph, name, steps, seeds):
    full, narrow = [], []
    for seed in range(seeds):
        full.append(valid_mrr(graph, name, steps=steps, seed=seed, precision="fp32"))
        narrow.append(valid_mrr(graph, name, steps=steps, seed=seed, precision="auto"))
        print(f"  seed {seed}   fp32 {full[-1]:.2f}  bf16 {narrow[-1]:.2f}", flush=True)
    costs = [a - b for a, b in zip(full, narrow, strict=True)]
    cost = f"costs {mean(costs):.3f} ± {stdev(costs) / seeds**0.5:.3f}"
    verdict = "meets" if mean(costs) <= BAR else "MISSES"
    print(f"{name:<10} fp32 {mean(full):.2f}  bf16 {mean(narrow):.2f}  {cost}  {verdict} {BAR}", flush=True)
    return mean(costs) <= BAR


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--model", action="append", help="default: bidag, cyle and fuzzy")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    graph = folq.load(given.data)
    finish(compare(graph, name, given.steps, given.seeds) for name in given.model or ("bidag", "cyle", "fuzzy"))
