"""Time and peak memory of `folq.load`: on 100,000 to 10 million facts, and on 100,000 to a million nodes.

    python benchmarks/loading.py [MOST_FACTS] [MOST_NODES]

Each size loads in a fresh process, and times are of the processor. Exits with 1 if a row costs over twice as much in
the largest file as in the smallest, or if a node with five attributes costs more than ten facts. Run it on Linux.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

GROWTH_BAR = 2
FACTS_A_NODE_BAR = 10
ROWS_AT_ONCE = 100_000
MEASURE = """
import sys, time, folq
def peak():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
path, argument = sys.argv[1:]
before, started = peak(), time.process_time()
graph = folq.load(**{argument: path})
seconds, grown = time.process_time() - started, peak() - before
graph.save(path + ".folq", overwrite=True)
del graph
started = time.process_time()
folq.load(path + ".folq")
print(seconds, grown, time.process_time() - started)
"""


def write_facts(path, size):
    """Ten facts an entity, drawn uniformly, which is the worst case for the processor's caches."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        for _ in range(size // ROWS_AT_ONCE):
            facts = rng.integers([size // 10, 100, size // 10], size=(ROWS_AT_ONCE, 3)).tolist()
            file.writelines(
                f"entity_{head:07}\trelation_{relation}\tentity_{tail:07}\n" for head, relation, tail in facts
            )


def write_nodes(path, size):
    """An id, a label, a type and five attributes: two whole numbers, a fraction, a date and a name."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("id\tname\ttype\tage\tincome\tscore\tborn\tcity\n")
        for start in range(0, size, ROWS_AT_ONCE):
            ages, incomes, cities, days = rng.integers([100, 10**6, 1000, 30_000], size=(ROWS_AT_ONCE, 4)).T
            dates = (np.datetime64("1940-01-01") + days).astype(str)
            columns = ages, incomes, rng.random(ROWS_AT_ONCE), dates, cities
            rows = zip(*(column.tolist() for column in columns), strict=True)
            file.writelines(
                f"n{node}\tNode {node}\tkind_{node % 10}\t{age}\t{income}\t{score:.6f}\t{born}\tcity_{city}\n"
                for node, (age, income, score, born, city) in enumerate(rows, start)
            )


def measure(unit, argument, write, largest):
    """The seconds that a row of the largest file costs, and by how much its time or memory grew."""
    costs = []
    print(f"{unit + 's':>12}{'seconds':>9}{'MB':>7}{'µs each':>9}{'bytes each':>12}{'reopening, s':>14}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.tsv")
        for size in (size for size in (10**5, 10**6, 10**7, 10**8) if size <= largest):
            write(path, size)
            command = [sys.executable, "-c", MEASURE, path, argument]
            seconds, memory, reopening = map(float, subprocess.check_output(command).split())
            costs.append((seconds / size, memory / size))
            print(
                f"{size:12,}{seconds:9.2f}{memory / 1e6:7.0f}"
                f"{1e6 * seconds / size:9.2f}{memory / size:12.0f}{reopening:14.3f}"
            )
    time_ratio, memory_ratio = np.divide(costs[-1], costs[0])
    print(f"a {unit} costs {time_ratio:.2f}x the time and {memory_ratio:.2f}x the memory (bar {GROWTH_BAR})")
    return costs[-1][0], max(time_ratio, memory_ratio)


def main(most_facts="10000000", most_nodes="1000000"):
    fact_seconds, fact_growth = measure("fact", "source", write_facts, int(most_facts))
    node_seconds, node_growth = measure("node", "nodes", write_nodes, int(most_nodes))
    facts_a_node = node_seconds / fact_seconds
    print(f"a node takes the time of {facts_a_node:.1f} facts (bar {FACTS_A_NODE_BAR})")
    return int(max(fact_growth, node_growth) > GROWTH_BAR or facts_a_node > FACTS_A_NODE_BAR)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
