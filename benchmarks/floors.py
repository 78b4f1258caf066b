"""Each CPU kernel against the least time that arithmetic and memory bandwidth allow.

    python benchmarks/floors.py

The peak rates are measured here: those of a large matrix product, and of reading 1 GB. A floor is the longer of two
times: the kernel's additions and multiplications at the first rate, and the bytes that it reads at the second.
Comparisons, selections and writes count as free.
"""

import numpy as np
import torch
from timing import random_graph, side_by_side
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode
from update import CPU, updater, updates_timed

import folq
from folq.backends.devices.hardware import has_fast_bf16
from folq.backends.fuzzy.features import FeatureExtractor
from folq.backends.fuzzy.vectors import products_with
from folq.backends.fuzzy.walks import choose_candidates
from folq.backends.registry import backend_class
from folq.evaluation.ranking import filtered_ranks
from folq.evaluation.splits import learnable
from folq.graph.sets import Sets
from folq.training.embedding.recipes import paper_recipe
from folq.training.optimisers import Adam, RowAdam

ENTITIES, MANY_ENTITIES, WIDTH = 14_505, 1_000_000, 400
DISTANCES = ("bidag", "cyle", "query2box", "betae", "cone")


def time_of(work):
    return side_by_side(5, work=work)["work"]


class Operations(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, _, arguments=(), options=None):
        self.count += function.overloadpacket.__name__ in ("add", "sub", "rsub", "mul")
        return function(*arguments, **(options or {}))


def operations(distance):
    """For one coordinate of one pair, forward and backward, with the additions to the totals."""
    query, entity = (torch.ones(count, 1).unbind() for count in (distance.query_channels, distance.entity_channels))
    weight = torch.ones(1)
    with Operations() as forward:
        distance.term(query, entity)
    with Operations() as backward:
        distance.slopes(query, entity, weight)
    return forward.count + 1, backward.count + len(query) + len(entity)


class Machine:
    def __init__(self):
        square, gigabyte = torch.randn(2048, 2048), torch.ones(1 << 28)
        product, narrow = products_with(square), square.bfloat16()
        self.rate, self.bandwidth = 2 * 2048**3 / time_of(lambda: product(square)), 2**30 / time_of(gigabyte.sum)
        self.bf16_rate = 2 * 2048**3 / time_of(lambda: narrow @ narrow) if has_fast_bf16(CPU) else 0
        print(f"fp32 {self.rate / 1e9:.0f} GFLOP/s, bf16 {self.bf16_rate / 1e9:.0f}, {self.bandwidth / 1e9:.0f} GB/s")

    def report(self, label, work, count=0, size=0):
        arithmetic, memory = count / self.rate, size / self.bandwidth
        show(label, time_of(work), max(arithmetic, memory), "arithmetic" if arithmetic > memory else "memory")


def show(label, seconds, floor, bound):
    print(
        f"{label:<52}{1000 * seconds:9.1f} ms  floor {1000 * floor:7.1f} ms  {floor / seconds:5.0%}  {bound}",
        flush=True,
    )


@torch.no_grad()
def distances(machine, name):
    distance = backend_class(name).distance
    forward, backward = operations(distance)
    queries, table = (
        torch.randn(512, distance.query_channels, WIDTH),
        torch.randn(ENTITIES, distance.entity_channels, WIDTH),
    )
    terms = 512 * WIDTH
    machine.report(f"{name}: 512 queries, all entities", lambda: distance(queries, table), forward * terms * ENTITIES)
    one, large = queries[:1, :, :64], torch.randn(MANY_ENTITIES, distance.entity_channels, 64)
    work = forward * 64 * MANY_ENTITIES, large.nbytes
    machine.report(f"{name}: one query, a million entities", lambda: distance(one, large), *work)
    with torch.enable_grad():
        inputs = queries.requires_grad_(), table[:2048].requires_grad_()
        rows, columns = torch.randint(512, (512 * 129,)), torch.randint(2048, (512 * 129,)).sort().values
        for label, measure, pairs in (
            ("shared", lambda: distance(*inputs), 2048),
            ("listed", lambda: distance.paired(*inputs, rows, columns), 129),
        ):
            machine.report(
                f"{name}: {pairs} {label} negatives, both passes",
                lambda measure=measure: torch.autograd.grad(measure().sum(), inputs),
                (forward + backward) * terms * pairs,
            )


def walks(machine, graph):
    """They read each entity's rough log odds twice. The walking itself counts as free."""
    backend, edges = folq.train(graph, steps=1, validate=False, progress=False).backend, learnable(graph).edges("train")
    extractor = FeatureExtractor(backend, backend.calibrator.features, edges)
    rows = edges.group_sources[:256], edges.group_relations[:256]
    odds, wanted = extractor.scores(*rows, 1).numpy() - 20, np.full(256, 128)
    machine.report(
        "fuzzy: rule walks for 256 sources on world",
        lambda: extractor.walk(choose_candidates, *rows, odds, 0.0, -7.0, wanted),
        size=2 * odds.nbytes,
    )


def other_kernels(machine):
    table, rate = torch.ones(MANY_ENTITIES, 128), torch.tensor(1e-3)
    table.grad, dense, by_rows = torch.ones_like(table), Adam([table]), RowAdam(table)
    machine.report("Adam: a 512 MB table", lambda: dense.step(rate), size=4 * table.nbytes)
    ids = iter(torch.randint(MANY_ENTITIES, (6, 8192)))
    gradients = torch.ones(8192, 128)
    machine.report(
        "Adam: 8,192 of its rows", lambda: by_rows.step(rate, next(ids), gradients), size=3 * gradients.nbytes
    )
    score, queries = products_with(table), torch.ones(16, 128)
    machine.report("fuzzy: 16 sources, a million targets", lambda: score(queries), 32 * table.numel(), table.nbytes)
    scores, answers = np.ones((64, MANY_ENTITIES), np.float32), Sets.repeated(np.arange(1), 64)
    machine.report(
        "ranks: 64 answers, a million rivals", lambda: filtered_ranks(scores, answers, answers), size=scores.nbytes
    )


def update(machine, name, graph):
    """Its matrix products, its distances and Adam, one after another."""
    kind, sizes = "bf16" if machine.bf16_rate else "fp32", paper_recipe(name, graph).sizes
    work, backend = updater(name, kind, graph), backend_class(name)(ENTITIES, 2 * len(graph.relations), **sizes)
    with FlopCounterMode(display=False) as counter:
        work()
    products = counter.get_total_flops() / updates_timed(CPU) / (machine.bf16_rate or machine.rate)
    pairs = sum(operations(backend.distance)) * 512 * 129 * sizes["dim"] / machine.rate
    adam = 4 * sum(parameter.nbytes for parameter in backend.parameters()) / machine.bandwidth
    show(f"{name}: a whole update, {kind}", time_of(work) / updates_timed(CPU), products + pairs + adam, "both")


if __name__ == "__main__":
    machine, graph = Machine(), random_graph()
    for name in DISTANCES:
        distances(machine, name)
    other_kernels(machine)
    walks(machine, folq.load("world"))
    for name in DISTANCES[:2]:
        update(machine, name, graph)
