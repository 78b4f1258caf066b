"""What each process of `test_distributed.py` runs. Alone, it gives the results that several must match."""

import os
import signal
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from simulated_gpu import simulated_gpu
from test_training import RING, train

import folq
from folq.backends.devices.process_group import ProcessGroup, current_group
from folq.training import checkpoints
from folq.training.embedding import learner, pools, recipes
from folq.training.optimisers import RowAdam

RUNS = {
    "bidag": ("bidag", {"batch_size": 33}),
    "cyle": ("cyle", {"batch_size": 5}),  # So few that one process uses an operator and the other does not.
    "paper": ("cyle", {"preset": "paper", "sizes": {"dim": 16, "hidden": 16}}),
    "fuzzy": ("fuzzy", {}),
}


def results(device="cpu", labels=RUNS):
    """The gradients of a step."""
    seen, all_reduce, all_reduce_gradients, step_rows = (
        [],
        ProcessGroup.all_reduce,
        ProcessGroup.all_reduce_gradients,
        RowAdam.step,
    )

    def noting_gradients(self, parameters):
        all_reduce_gradients(self, parameters)
        seen.append([None if p.grad is None else p.grad.cpu().clone() for p in parameters])

    def noting_rows(self, rate, ids, gradients):
        seen[-1].append(torch.zeros_like(self.table).index_add_(0, ids, gradients).cpu())
        step_rows(self, rate, ids, gradients)

    def noting_sums(self, *tensors):
        all_reduce(self, *tensors)
        seen.append([tensor.cpu().clone() for tensor in tensors])

    found = {}
    for label in labels:
        name, options = RUNS[label]
        spy = {"all_reduce": noting_sums} if name == "fuzzy" else {"all_reduce_gradients": noting_gradients}
        seen.clear()
        with patch.multiple(ProcessGroup, **spy), patch.object(RowAdam, "step", noting_rows):
            train(RING, name, steps=2, precision="fp32", device=device, **options)
        found[label] = seen[0]
    return found


def resumable(folder, dies_at=None):
    pools._MOST_STEPS_PER_POOL, recipes._LEAST_MINUTES_FOR_TEACHER = 6, 0
    checkpoints._FIRST_AFTER = checkpoints._GAP_PER_SECOND_WRITING = 0
    step = learner.Learner.step

    def dying(self, progress):
        if self.steps == dies_at and current_group().rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return step(self, progress)

    learner.Learner.step = dying
    return train(RING, steps=40, out=folder, resume=True, progress=True)


def gloo_threads():
    return [name for path in Path("/proc/self/task").glob("*/comm") if "gloo" in (name := path.read_text())]


def train_on_two_kinds_of_device():
    device = ["cpu", "cuda"][current_group().rank]
    with simulated_gpu(), pytest.raises(folq.ModelError, match="different devices: cpu and cuda"):
        train(RING, steps=1, device=device)


def in_the_callers_group():
    """Like one of NCCL alone, it has no backend for tensors on the CPU."""
    torch.distributed.init_process_group("cuda:gloo")
    with pytest.raises(RuntimeError, match="No backend"):
        torch.distributed.all_reduce(torch.ones(1))
    with folq.distributed():
        folq.evaluate(train(RING, "gqe", steps=2, validate=False), RING, shapes=["1p"], detailed=False)
    torch.distributed.destroy_process_group()  # It would fail if the caller's group were gone.


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if sys.argv[2] == "first":
        with folq.distributed() as is_main:
            found = results()
            metrics = folq.evaluate(folder / "fuzzy", "world", per_shape=15).to_dict()
            with simulated_gpu():
                on_one_gpu = results("cuda", ["cyle", "fuzzy"])
            train_on_two_kinds_of_device()
            if is_main:
                torch.save((found, metrics, on_one_gpu), folder / "results.pt")
            resumable(folder / "whole")
            resumable(folder / "killed", dies_at=25)
    elif sys.argv[2] == "second":
        with folq.distributed():
            resumable(folder / "killed")
            assert gloo_threads()
        assert not gloo_threads(), "threads that outlive the group can abort the process as it exits"
    else:
        in_the_callers_group()
