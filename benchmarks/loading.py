"""Time and peak memory of `folq.load` on a TSV, from 100,000 to 10 million facts.

    python benchmarks/loading.py [LARGEST]

Each size loads in a fresh process. Exits with 1 if a fact costs over twice as much in the largest graph as in the
smallest. Run it on a quiet Linux machine.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

BAR = 2
MEASURE = """
import sys, time, folq
def peak():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
before, started = peak(), time.perf_counter()
graph = folq.load(sys.argv[1])
seconds, grown = time.perf_counter() - started, peak() - before
graph.save(sys.argv[1] + ".folq", overwrite=True)
del graph
started = time.perf_counter()
folq.load(sys.argv[1] + ".folq")
print(seconds, grown, time.perf_counter() - started)
"""


def write_graph(path, size):
    """Ten facts an entity, drawn uniformly, which is the worst case for the processor's caches."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        for _ in range(size // 100_000):
            facts = rng.integers([size // 10, 100, size // 10], size=(100_000, 3)).tolist()
            file.writelines(
                f"entity_{head:07}\trelation_{relation}\tentity_{tail:07}\n" for head, relation, tail in facts
            )


def main(largest="10000000"):
    costs = []
    print(f"{'facts':>12}{'seconds':>9}{'MB':>7}{'µs a fact':>11}{'bytes a fact':>14}{'reopening, s':>14}")
    with tempfile.TemporaryDirectory() as folder:
        for size in (size for size in (10**5, 10**6, 10**7, 10**8) if size <= int(largest)):
            write_graph(path := Path(folder, "graph.tsv"), size)
            printed = subprocess.run([sys.executable, "-c", MEASURE, path], capture_output=True, check=True).stdout
            seconds, memory, reopening = map(float, printed.split())
            costs.append((seconds / size, memory / size))
            print(
                f"{size:12,}{seconds:9.2f}{memory / 1e6:7.0f}"
                f"{1e6 * seconds / size:11.2f}{memory / size:14.0f}{reopening:14.3f}"
            )
    time_ratio, memory_ratio = np.divide(costs[-1], costs[0])
    print(f"a fact costs {time_ratio:.2f}x the time and {memory_ratio:.2f}x the memory (bar {BAR})")
    return int(max(time_ratio, memory_ratio) > BAR)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
