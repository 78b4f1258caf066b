"""What every training run has, whatever it trains."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from attrs import frozen

from folq.backends.model import Model
from folq.evaluation.splits import choose_held_out, with_valid
from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.training.budget import Budget
from folq.training.checkpoints import Checkpoints, State
from folq.training.corpus import Corpus
from folq.training.progress import Reporter, Stage, show_time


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
    corpus: Corpus | None = None
    """The texts to learn from, if any."""

    # These three are for a run that is part of another.
    prefix: str = ""
    end: float = 1.0
    """How much of the bar is filled when it is over."""
    enclose: Callable[[Model, State], tuple[Model, State]] = lambda model, state: (model, state)
    """From its own checkpoint to the whole run's."""

    @property
    def precision(self) -> str:
        return "bf16" if self.bf16 else "fp32"

    def say(self, line: str) -> None:
        self.reporter.say(self.prefix + line)

    def stage(self, name: str, share: float, done: float = 0.0) -> Stage:
        """The next stage, which has that `share` of what is left of the run."""
        start = self.reporter.position
        stage = Stage(self.reporter, self.prefix + name, start + share * (self.end - start), done)
        self.say(f"{name.capitalize()}, {self.reporter.time_left}")
        return stage

    def begin(self, graph: Graph, name: str, size: str, most_held_out: int) -> tuple[Graph, Ids]:
        """Announce the run. Returns the graph with a `valid` split, and the facts held out to make one."""
        held_out = np.empty((0, 3), np.int64)
        if "valid" not in graph.splits and graph.published is None:
            if self.resumed:
                held_out = self.resumed[0].held_out
            else:
                held_out = choose_held_out(graph.facts("train"), np.random.default_rng(0), most=most_held_out)
            graph = with_valid(graph, held_out)
        length = f" for {self.budget.minutes:.3g} minutes" if self.budget.is_timed else ""
        self.say(f"Training {name}{length} on {self.device} ({self.precision}, {size})")
        kept_back = f", and {len(held_out):,} held out for validation" if len(held_out) else ""
        self.say(f"{len(graph.facts('train')):,} facts about {len(graph.entities):,} entities{kept_back}")
        return graph, held_out

    def finish(self, model: Model, remark: str = "") -> Model:
        seconds = self.reporter.clock.total
        record: dict[str, Any] = {"seed": self.seed, "device": self.device.type, "precision": self.precision}
        model.training |= record | {"seconds": round(seconds, 1)}
        self.say(f"Finished in {show_time(seconds)}{remark}")
        return model
