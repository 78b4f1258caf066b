"""What `devices.py` runs. A check takes the device's name, and yields a label, a figure and the most that it may be.

Errors are relative. A check may change its process as it likes.
"""

import os
import signal
import tempfile
import warnings
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from attrs import evolve
from timing import random_graph
from update import seconds_per_update

import folq
from folq.backends.devices.hardware import CPU, choose_device, has_fast_bf16
from folq.backends.embedding.gqe import GQE
from folq.backends.kernels import distance as kernels
from folq.backends.registry import backend_class
from folq.evaluation.protocol import supported_shapes
from folq.training.checkpoints import Checkpoints
from folq.training.embedding.batches import BatchLoader, TrainingBatch
from folq.training.embedding.cuda_graphs import _Recording
from folq.training.embedding.losses import backpropagate
from folq.training.embedding.pools import QuerySampler
from folq.training.embedding.recipes import default_recipe, paper_recipe

EMBEDDINGS = ["cyle", "bidag", "gqe", "query2box", "betae", "cone"]
UPDATES = {"cyle": (512, 3), "bidag": (2048, 6)}  # The batch, and the bar in milliseconds on an H100.

warnings.filterwarnings("error", "cannot use")  # A fallback would hide the failure of what is being checked.


def checks_for(device):
    checks = {"device": describe}
    for check in (answers, training, checkpoints):
        checks |= {f"{check.__name__}, {name}": partial(check, name) for name in ["fuzzy", *EMBEDDINGS]}
    checks |= {f"gradients, {name}": partial(gradients, name) for name in EMBEDDINGS}
    checks["processes"] = two_processes
    if device.startswith(("cuda", "simulated")):
        checks |= {f"recorded steps, {name}": partial(recorded_steps, name) for name in EMBEDDINGS}
        checks |= {"triton": triton_kernels, "fallback from recording": failed_recording}
    if device.startswith("cuda"):
        checks["fallback from triton"] = failed_triton
        checks |= {f"speed, {name}": partial(speed, name) for name in UPDATES}
    return checks


def train(name, device, **options):
    return folq.train("world", name, device=device, **{"validate": False, "progress": False, **options})


def error(found, expected):
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def flat(tensors):
    return np.concatenate([tensor.detach().cpu().numpy().ravel() for tensor in tensors])


def weights_after(steps, name, device):
    sizes = {"dim": 16} | ({"dropout": 0.1} if name == "cone" else {})
    return flat(train(name, device, steps=steps, batch_size=512, precision="fp32", sizes=sizes).backend.parameters())


def spying_on(owner, name):
    return patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def describe(device):
    chosen = choose_device(device)
    print(f"torch {torch.__version__} on {chosen}, {'with' if has_fast_bf16(chosen) else 'without'} bf16")
    if chosen.type == "cuda":
        print(torch.cuda.get_device_properties(chosen))
    if torch.cuda.is_available():
        yield "GPUs passed over by default", choose_device("auto").type != "cuda", 0


def answers(name, device):
    """One model, loaded on the CPU and on the device."""
    world = folq.load("world")
    with tempfile.TemporaryDirectory() as folder:
        train(name, "cpu", steps=30, batch_size=64, out=folder)
        models = [folq.load_model(folder, place) for place in (device, "cpu")]
    queries = [query for (query,) in folq.sample(world, supported_shapes(models[0].backend.operators)).values()]

    def scores(model):
        return np.array([query.scores(world, model) for query in queries])

    def best_scores(model):
        found = folq.answer_all([query.text for query in queries], world, model, new_only=True, top=3)
        return np.array([row.score for rows in found for row in rows])

    def mrr(model):
        return folq.evaluate(model, world, per_shape=10, detailed=False).positive.mrr

    yield "scores", error(*map(scores, models)), 1e-3
    yield "scores of the best answers", error(*map(best_scores, models)), 1e-3
    yield "MRR", error(*map(mrr, models)), 1e-2


def training(name, device):
    """In the device's own precision. It draws other random numbers than the CPU, so the models are only alike."""
    models = [
        train(name, place, steps=250, batch_size=128, precision=precision)
        for place, precision in ((device, "auto"), ("cpu", "fp32"))
    ]
    ours, cpus = (folq.evaluate(model, "world", per_shape=50, detailed=False).positive.mrr for model in models)
    yield f"shortfall of MRR {ours:.3f} in {models[0].training['precision']} from the CPU's", 1 - ours / cpus, 0.3


def checkpoints(name, device):
    """A run that is interrupted on one side goes on from its checkpoint on the other."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    offer = Checkpoints.offer

    def interrupting(*arguments, **options):
        signal.raise_signal(signal.SIGINT)
        offer(*arguments, **options)

    for first, second in (("cpu", device), (device, "cpu")):
        with tempfile.TemporaryDirectory() as folder:
            options = {"steps": 30, "batch_size": 64, "out": folder, "resume": True}
            with patch.object(Checkpoints, "offer", interrupting), suppress(KeyboardInterrupt):
                train(name, first, **options)
            assert list(Path(folder).glob("checkpoint*")), "the run left no checkpoint"
            resumed = flat(train(name, second, **options).backend.parameters())
            saved = flat(folq.load_model(folder, first).backend.parameters())
        yield f"{first} then {second}, the saved weights", error(saved, resumed), 0


def gradients(name, device):
    """Of one batch, drawn on the CPU because each device has its own random numbers."""
    world, backend = folq.load("world"), train(name, "cpu", steps=10, batch_size=64).backend

    def gradient(batch, recipe, place, bf16=False):
        copy = deepcopy(backend).train().to(place)
        batch = TrainingBatch._make(part.to(place) if torch.is_tensor(part) else part for part in batch)
        backpropagate(copy, batch, recipe, bf16)
        return flat(parameter.grad for parameter in copy.parameters() if parameter.grad is not None)

    for label, recipe in (("default", default_recipe(name, world, 1)), ("paper", paper_recipe(name, world))):
        sampler = QuerySampler(world, evolve(recipe, batch_size=64), supported_shapes(backend.operators), 0, steps=12)
        on = partial(gradient, BatchLoader(sampler, CPU).at(0), recipe)
        expected = on("cpu")
        yield f"{label} loss", error(on(device), expected), 1e-2
        with patch.dict(os.environ, FOLQ_TRITON="0"):
            yield f"{label} loss, without Triton", error(on(device), expected), 1e-2
        if has_fast_bf16(torch.device(device)):
            yield f"{label} loss, in bf16", error(on(device, bf16=True), expected), 0.3


def triton_kernels(device):
    """Every distance, at a size that fills no tile evenly."""
    for name in EMBEDDINGS:
        distance = backend_class(name).distance
        queries = torch.randn(37, distance.query_channels, 100, device=device, requires_grad=True)
        table = torch.randn(301, distance.entity_channels, 100, device=device, requires_grad=True)
        for label, chosen in (("all", None), ("chosen", torch.randint(301, (37, 19), device=device))):
            with spying_on(kernels, "launch_forward") as launch:
                fused = distance(queries, table, chosen)
            assert launch.called, "Triton is missing or switched off, or the card is too old for it"
            upstream, results = torch.randn_like(fused), []
            for values in (fused, distance.plain(queries[:, None], table if chosen is None else table[chosen])):
                queries.grad = table.grad = None
                values.backward(upstream)
                results.append([flat([values]), flat([queries.grad]), flat([table.grad])])
            yield f"{name}, {label} entities, values and gradients", np.max(list(map(error, *results))), 1e-3


def against_plain_steps(label, found, weights):
    """As a share of how far the weights moved. A GPU adds in no fixed order, so even two plain runs differ."""
    with patch.dict(os.environ, FOLQ_CUDA_GRAPHS="0", FOLQ_TRITON="0"):
        start, plain, again = weights(1), weights(12), weights(12)
    return label, error(found - start, plain - start), max(0.02, 3 * error(again - start, plain - start))


def recorded_steps(name, device):
    weights = partial(weights_after, name=name, device=device)
    with spying_on(_Recording, "replay") as replay:
        found = weights(12)
    assert replay.called, "no step was replayed: it waits for the device"
    yield against_plain_steps(f"weights after {replay.call_count} replays", found, weights)


@contextmanager
def one_notice(switch):
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    notices = [str(warning.message) for warning in caught if "cannot use" in str(warning.message)]
    assert len(notices) == 1 and switch in notices[0], notices
    print(notices[0])


def failed_recording(device):
    """Reading a value breaks a capture in the driver itself."""
    weights, intersect = partial(weights_after, name="gqe", device=device), GQE.intersect

    def reading(model, branches):
        if torch.cuda.is_current_stream_capturing():
            branches.sum().item()
        return intersect(model, branches)

    with patch.object(GQE, "intersect", reading), one_notice("FOLQ_CUDA_GRAPHS"):
        found = weights(12)
    yield against_plain_steps("weights", found, weights)


def failed_triton(device):
    """Its cache would have to be a folder inside a file."""
    weights = partial(weights_after, name="gqe", device=device)
    with patch.dict(os.environ, TRITON_CACHE_DIR=str(Path(__file__, "cache"))), one_notice("FOLQ_TRITON"):
        found = weights(12)
    yield against_plain_steps("weights", found, weights)


def two_processes(device):
    """Under torchrun, on a GPU each if there are two, and otherwise on the same one."""
    with folq.distributed():
        found = weights_after(12, "cyle", device)
    alone = partial(weights_after, name="cyle", device=device)
    yield against_plain_steps("weights, against one process's", found, alone)


def speed(name, device):
    """Of an update at the paper's size."""
    batch_size, bar = UPDATES[name]
    times = seconds_per_update(name, random_graph(), 1, batch_size, torch.device(device))
    print(", ".join(f"{kind} {1000 * seconds:.2f} ms" for kind, seconds in times.items()))
    plain = times.pop("plain")
    ours = min(times.values())
    yield "share of a plain update's time", ours / plain, 1 / 5
    if "H100" in torch.cuda.get_device_name(device) or "H200" in torch.cuda.get_device_name(device):
        yield "milliseconds", 1000 * ours, bar
