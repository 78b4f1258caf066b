"""What each process of `test_team.py` runs. Alone, it gives the results that the team must match."""

import os
import signal
import sys
from pathlib import Path
from unittest.mock import patch

import torch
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


def results():
    """The gradients of a step."""
    seen, all_reduce, all_reduce_gradients, step_rows = (
        [],
        ProcessGroup.all_reduce,
        ProcessGroup.all_reduce_gradients,
        RowAdam.step,
    )

    def noting_gradients(self, parameters):
        all_reduce_gradients(self, parameters)
        seen.append([None if p.grad is None else p.grad.clone() for p in parameters])

    def noting_rows(self, rate, ids, gradients):
        seen[-1].append(torch.zeros_like(self.table).index_add_(0, ids, gradients))
        step_rows(self, rate, ids, gradients)

    def noting_sums(self, *tensors):
        all_reduce(self, *tensors)
        seen.append([tensor.clone() for tensor in tensors])

    found = {}
    for label, (name, options) in RUNS.items():
        spy = {"all_reduce": noting_sums} if name == "fuzzy" else {"all_reduce_gradients": noting_gradients}
        seen.clear()
        with patch.multiple(ProcessGroup, **spy), patch.object(RowAdam, "step", noting_rows):
            train(RING, name, steps=2, precision="fp32", **options)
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


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with folq.distributed() as leads:
        if sys.argv[2] == "first":
            found = results()
            metrics = folq.evaluate(folder / "fuzzy", "world", per_shape=15).to_dict()
            if leads:
                torch.save((found, metrics), folder / "results.pt")
            resumable(folder / "whole")
            resumable(folder / "killed", dies_at=25)
        else:
            resumable(folder / "killed")
        assert gloo_threads()
    assert not gloo_threads(), "threads that outlive the team can abort the process as it exits"
