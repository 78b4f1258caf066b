"""Several processes that train or evaluate as one.

Each draws the same batches from the same seed and computes its share of the queries, so their summed gradient is
that of a single process. Whatever depends on a clock or a file is decided by the first of them, the leader.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from importlib import import_module
from typing import Any, cast

import numpy as np
import torch
import torch.distributed as dist
from attrs import frozen
from torch import Tensor

from folq.errors import FolqError
from folq.evaluation.sampler import Queries
from folq.graph.sets import Ids

_PATIENCE = timedelta(hours=12)  # The others wait while the leader mines rules or calibrates.


@frozen
class ProcessGroup:
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @property
    def share(self) -> slice:
        """This process's rows of a batch."""
        return slice(self.rank, None, self.size)

    def own_counts(self, counts: Ids) -> Ids:
        """How many rows of each consecutive part of a batch are in the `share`."""
        return np.asarray(np.diff((counts.cumsum() + self.size - 1 - self.rank) // self.size, prepend=0))

    def from_main[T](self, compute: Callable[[], T]) -> T:
        """Only the leader computes it. If that is a user's mistake, all of them raise it."""
        if self.size == 1:
            return compute()
        box: list[Any] = [None]
        if self.is_main:
            try:
                box[0] = compute()
            except FolqError as error:
                box[0] = error
        dist.broadcast_object_list(box)
        if isinstance(box[0], FolqError):
            raise box[0]
        result: T = box[0]
        return result

    def over_parts[T](self, queries: Queries, compute: Callable[[Queries], T]) -> list[T]:
        """The results for consecutive parts of the queries, one part to a process."""
        if self.size == 1 or len(queries) < self.size:
            return [compute(queries)]
        start, end = (rank * len(queries) // self.size for rank in (self.rank, self.rank + 1))
        results: list[Any] = [None] * self.size
        dist.all_gather_object(results, compute(queries.take(slice(start, end))))
        return results

    def all_reduce(self, *tensors: Tensor) -> None:
        """Replace each by its sum over the team."""
        if self.size > 1:
            dist.all_reduce(total := torch.cat([tensor.flatten() for tensor in tensors]))
            for tensor, part in zip(tensors, total.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(part.view_as(tensor))

    def all_reduce_gradients(self, parameters: Sequence[Tensor]) -> None:
        """A parameter that no process used keeps having no gradient, as it would in one process."""
        if self.size == 1:
            return
        self.all_reduce(users := torch.tensor([float(parameter.grad is not None) for parameter in parameters]))
        used = [parameter for parameter, count in zip(parameters, users.tolist(), strict=True) if count]
        for parameter in used:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        self.all_reduce(*(cast(Tensor, parameter.grad) for parameter in used))

    def gather_rows(self, ids: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
        """Everyone's rows of a table's gradient. They are padded with zeros to one length."""
        if self.size == 1:
            return ids, gradients
        dist.all_reduce(longest := torch.tensor(len(ids)), dist.ReduceOp.MAX)
        spare, everyone = int(longest) - len(ids), []
        for own in (torch.cat([ids, ids[:1].expand(spare)]), torch.nn.functional.pad(gradients, (0, 0, 0, spare))):
            dist.all_gather(parts := [torch.empty_like(own) for _ in range(self.size)], own)
            everyone.append(torch.cat(parts))
        return everyone[0], everyone[1]


_TEAM: ContextVar[ProcessGroup | None] = ContextVar("team", default=None)


def current_group() -> ProcessGroup:
    return _TEAM.get() or ProcessGroup()


@contextmanager
def joined() -> Iterator[ProcessGroup]:
    """Form a team of the processes that torchrun started, or of the caller's own process group."""
    if starts := not dist.is_initialized():
        # If torch imports this module later, its default arguments keep the group alive past its destruction.
        # Its threads would then meet the interpreter's exit, and now and then abort the process.
        import_module("torch.distributed.nn")
        if has_cuda := torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        dist.init_process_group("cpu:gloo,cuda:nccl" if has_cuda else "gloo", timeout=_PATIENCE)
    token = _TEAM.set(ProcessGroup(dist.get_rank(), dist.get_world_size()))
    try:
        yield current_group()
    finally:
        _TEAM.reset(token)
        if starts:
            dist.destroy_process_group()
