"""What the benchmarks share. Run them on a quiet machine: each exits with 1 if a ratio is below its bar."""

import resource
import sys
from statistics import median
from time import perf_counter

import numpy as np

import folq


def seconds(work):
    start = perf_counter()
    work()
    return perf_counter() - start


def side_by_side(rounds, **works):
    """Each one's median time. They take turns, after a round that warms the caches."""
    timings = [{label: seconds(work) for label, work in works.items()} for _ in range(rounds + 1)][1:]
    return {label: median(timing[label] for timing in timings) for label in works}


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def meets(label, theirs, ours, bar, unit="ms"):
    """Print the ratio of two times in seconds, or of two sizes in `unit`."""
    scale, ratio = 1000 if unit == "ms" else 1, theirs / ours
    verdict = f"{'meets' if ratio >= bar else 'MISSES'} {bar:g}x"
    print(f"{label:<44}{scale * theirs:10.2f} {unit}{scale * ours:10.2f} {unit}{ratio:8.1f}x  {verdict}", flush=True)
    return ratio >= bar


def finish(results):
    sys.exit(0 if all(list(results)) else 1)


def random_graph():
    """With FB15k-237's sizes."""
    return folq.load(np.random.default_rng(0).integers([14_505, 237, 14_505], size=(272_115, 3)).tolist())
