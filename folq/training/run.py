"""What every training run shares, whatever it trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from attrs import frozen

from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.training.budget import Budget
from folq.training.progress import Reporter
from folq.training.splits import choose_held_out, with_valid


@frozen
class Run:
    budget: Budget
    reporter: Reporter
    seed: int
    device: torch.device
    bf16: bool
    validate: bool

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
        return graph, held_out

    @contextmanager
    def seeded(self) -> Iterator[None]:
        """Seed torch, and leave the caller's random state as it was."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            yield

    def record(self) -> dict[str, Any]:
        seconds = round(self.budget.elapsed, 1)
        return {"seed": self.seed, "device": self.device.type, "precision": self.precision, "seconds": seconds}
