"""Time to the same one-hop validation MRR, against PyKEEN's ComplEx. It needs `pip install pykeen`.

    python benchmarks/link_prediction.py DATA [--minutes M] [--dim D] [--rate R] [--penalty P] [--batch-size B]

PyKEEN trains for M minutes, not counting its evaluation after each epoch. Its best MRR is the target, and its time is
that of the epoch that set it. folq then trains anew, with growing budgets, until it gets there. Its time is the whole
call, rules and calibration included, but only its vectors are scored: its calibrator has seen the validation facts.
"""

import argparse
from time import perf_counter

import torch
from pykeen.models import ComplEx
from pykeen.training import LCWATrainingLoop
from pykeen.triples import CoreTriplesFactory
from timing import finish, meets

import folq
from folq.backends.fuzzy.vectors import product
from folq.evaluation.protocol import held_out_queries, metrics_of, ranks_of
from folq.evaluation.splits import learnable


@torch.no_grad()
def valid_mrr(queries, score):
    chunks = (score(torch.tensor(part.ids)).numpy() for part in queries.parts(256))
    return 100 * metrics_of(queries, ranks_of(queries, chunks)).mrr


def theirs(graph, queries, given):
    """The recipe of Lacroix et al. (2018): inverse relations, a softmax over all targets, Adagrad, a cubic penalty."""
    forward = torch.tensor(graph.facts("train")) * torch.tensor([1, 2, 1])
    triples = torch.cat([forward, forward.flip(1) + torch.tensor([0, 1, 0])])
    factory = CoreTriplesFactory(triples, len(graph.entities), 2 * len(graph.relations))
    small = {f"{kind}_initializer": lambda table: table.normal_(0, 1e-3) for kind in ("entity", "relation")}
    penalty = {"weight": given.penalty, "p": 3, "normalize": False}
    model = ComplEx(
        triples_factory=factory,
        embedding_dim=given.dim,
        loss="crossentropy",
        regularizer="powersum",
        regularizer_kwargs=penalty,
        random_seed=0,
        **small,
    )
    loop = LCWATrainingLoop(
        model=model,
        triples_factory=factory,
        optimizer=torch.optim.Adagrad(model.parameters(), lr=given.rate),
        automatic_memory_optimization=False,
    )
    spent, history = 0.0, []
    while spent < 60 * given.minutes:
        start, done = perf_counter(), len(history)
        loop.train(factory, done + 1, given.batch_size, continue_training=done > 0, use_tqdm=False, pin_memory=False)
        spent += perf_counter() - start
        history.append((valid_mrr(queries, model.eval().score_t), spent))
        print(f"PyKEEN  {spent:7.1f} s  MRR {history[-1][0]:.2f}", flush=True)
    return max(history)


def ours(graph, queries, seconds):
    start = perf_counter()
    vectors = folq.train(graph, minutes=seconds / 60, validate=False, progress=False).backend
    spent, entities = perf_counter() - start, vectors.entity_vectors
    mrr = valid_mrr(queries, lambda ids: product(entities[ids[:, 0]], vectors.relation_vectors[ids[:, 1]]) @ entities.T)
    print(f"folq    {spent:7.1f} s  MRR {mrr:.2f}", flush=True)
    return mrr, spent


def compare(given):
    graph = learnable(folq.load(given.data))
    (queries,), _ = held_out_queries(graph, "valid", ["1p"])
    target, their_time = theirs(graph, queries, given)
    folq.train("world", steps=1, validate=False, progress=False)  # Compiles the kernels.
    for share in (0.05, 0.1, 0.15, 0.2, 0.4, 1):
        mrr, our_time = ours(graph, queries, share * their_time)
        if mrr >= target:
            return meets(f"to an MRR of {target:.2f}", their_time, our_time, bar=5, unit="s")
    return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--minutes", type=float, default=8)
    parser.add_argument("--dim", type=int, default=128, help="complex numbers in a vector")
    parser.add_argument("--rate", type=float, default=0.1)
    parser.add_argument("--penalty", type=float, default=0.02)
    parser.add_argument("--batch-size", type=int, default=1024)
    finish([compare(parser.parse_args())])
