"""What every training run shares, whatever it trains."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from attrs import frozen

from folq.backends.model import Model
from folq.errors import ModelError
from folq.evaluation.splits import choose_held_out, with_valid
from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.training.budget import Budget
from folq.training.checkpoints import Checkpoints, Snapshot, State
from folq.training.progress import Reporter


@frozen
class Run:
    budget: Budget
    reporter: Reporter
    seed: int
    device: torch.device
    bf16: bool
    validate: bool
    checkpoints: Checkpoints
    resumed: tuple[Model, State] | None
    enclose: Callable[[Model, State], tuple[Model, State]] = lambda model, state: (model, state)
    """For a run that is part of another: it turns its snapshot into the whole run's."""

    @property
    def precision(self) -> str:
        return "bf16" if self.bf16 else "fp32"

    def begin(self, graph: Graph, name: str, size: str, most_held_out: int) -> tuple[Graph, Ids]:
        """Announce the run. Returns the graph with a `valid` split, and the facts held out to make one."""
        held_out = np.empty((0, 3), np.int64)
        if "valid" not in graph.splits and graph.published is None:
            held_out = choose_held_out(graph.facts("train"), np.random.default_rng(0), most=most_held_out)
            graph = with_valid(graph, held_out)
        self.reporter.say(f"Training {name} for {self.budget} on {self.device} ({self.precision}, {size})")
        kept_back = f", and {len(held_out):,} held out for validation" if len(held_out) else ""
        self.reporter.say(f"{len(graph.facts('train')):,} facts about {len(graph.entities):,} entities{kept_back}")
        if self.resumed and "learner" in self.resumed[1]:
            self.reporter.say(f"Resuming from step {self.resumed[1]['learner']['steps']:,}")
        return graph, held_out

    def diverged(self, step: int, has_model: bool) -> None:
        problem = f"training diverged at step {step:,}"
        if not has_model:
            raise ModelError(problem, hint='Try another seed, or precision="fp32".')
        warnings.warn(f"{problem}; keeping the best model so far", stacklevel=5)

    def offer_checkpoint(self, snapshot: Snapshot, now: bool = False) -> None:
        self.checkpoints.offer(lambda: (taken := snapshot()) and self.enclose(*taken), self.reporter.say, now)

    def record(self) -> dict[str, Any]:
        seconds = round(self.budget.elapsed, 1)
        return {"seed": self.seed, "device": self.device.type, "precision": self.precision, "seconds": seconds}
