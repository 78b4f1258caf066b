"""Several processes that train or evaluate as one.

Each draws the same batches from the same seed and computes its share of the queries, so their summed gradient is
that of a single process. Whatever depends on a clock or a file is decided by the main process, of rank 0.

They talk over groups of their own, as the caller's may have no backend for the CPU, or a short timeout.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from importlib import import_module
from typing import Any, Protocol, Self, cast

import numpy as np
import torch
import torch.distributed as dist
from attrs import define, field
from torch import Tensor

from folq.errors import FolqError, ModelError
from folq.graph.sets import Ids

_TIMEOUT = timedelta(hours=12)  # The others wait while the main process mines rules or calibrates.


class Divisible(Protocol):
    def __len__(self) -> int: ...
    def take(self, rows: slice, /) -> Self: ...


@define
class ProcessGroup:
    rank: int = 0
    size: int = 1
    _gloo: Any = None
    _nccl: Any = field(default=None, init=False)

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

    def train_on(self, device: torch.device) -> None:
        """Prepare to exchange that device's tensors. NCCL refuses processes that share a GPU, so those use the CPU."""
        if self.size == 1:
            return
        if len(kinds := set(self._all_gather_objects(device.type))) > 1:  # Each kind draws other random numbers.
            problem = f"the processes would train on different devices: {' and '.join(sorted(kinds))}"
            raise ModelError(problem, hint="Name one that all of them have, with device= (--device).")
        self._close_nccl()
        if device.type == "cuda" and dist.is_nccl_available():
            gpus = self._all_gather_objects(str(torch.cuda.get_device_properties(device).uuid))
            if len(set(gpus)) == self.size:
                self._nccl = dist.new_group(backend="nccl", timeout=_TIMEOUT)

    def from_main[T](self, compute: Callable[[], T]) -> T:
        """Only the main process computes it. If that is a user's mistake, all of them raise it."""
        if self.size == 1:
            return compute()
        box: list[Any] = [None]
        if self.is_main:
            try:
                box[0] = compute()
            except FolqError as error:
                box[0] = error
        dist.broadcast_object_list(box, src=0, group=self._gloo)
        if isinstance(box[0], FolqError):
            raise box[0]
        result: T = box[0]
        return result

    def over_parts[Items: Divisible, T](self, items: Items, compute: Callable[[Items], T]) -> list[T]:
        """The results for consecutive parts of the items, one part to a process."""
        if self.size == 1 or len(items) < self.size:
            return [compute(items)]
        start, end = (rank * len(items) // self.size for rank in (self.rank, self.rank + 1))
        return self._all_gather_objects(compute(items.take(slice(start, end))))

    def all_reduce(self, *tensors: Tensor) -> None:
        """Replace each by its sum over the processes."""
        if self.size > 1:
            total, group = self._route(torch.cat([tensor.flatten() for tensor in tensors]))
            dist.all_reduce(total, group=group)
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
        longest = torch.tensor(len(ids))
        dist.all_reduce(longest, dist.ReduceOp.MAX, self._gloo)
        spare = int(longest) - len(ids)
        padded_ids = torch.cat([ids, ids[:1].expand(spare)])
        padded_gradients = torch.nn.functional.pad(gradients, (0, 0, 0, spare))
        return self._all_gather(padded_ids), self._all_gather(padded_gradients)

    def close(self) -> None:
        self._close_nccl()
        dist.destroy_process_group(self._gloo)
        self._gloo = None  # Its threads run for as long as anything refers to it.

    def _close_nccl(self) -> None:
        if self._nccl is not None:
            dist.destroy_process_group(self._nccl)
            self._nccl = None

    def _route(self, tensor: Tensor) -> tuple[Tensor, Any]:
        """The tensor as it is sent, and the group that carries it."""
        if tensor.is_cuda and self._nccl is not None:
            return tensor, self._nccl
        return tensor.cpu(), self._gloo

    def _all_gather(self, tensor: Tensor) -> Tensor:
        own, group = self._route(tensor)
        parts = [torch.empty_like(own) for _ in range(self.size)]
        dist.all_gather(parts, own, group)
        return torch.cat(parts).to(tensor.device)

    def _all_gather_objects[T](self, own: T) -> list[T]:
        everyone: list[Any] = [None] * self.size
        dist.all_gather_object(everyone, own, self._gloo)
        return everyone


_CURRENT: ContextVar[ProcessGroup | None] = ContextVar("process_group", default=None)


def current_group() -> ProcessGroup:
    return _CURRENT.get() or ProcessGroup()


@contextmanager
def joined() -> Iterator[ProcessGroup]:
    """Join the processes that torchrun started, or those of the caller's own process group."""
    if starts := not dist.is_initialized():
        # If torch imports this module later, its default arguments keep the group alive past its destruction.
        # Its threads would then meet the interpreter's exit, and now and then abort the process.
        import_module("torch.distributed.nn")
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        dist.init_process_group("gloo", timeout=_TIMEOUT)
    group = ProcessGroup(dist.get_rank(), dist.get_world_size(), dist.new_group(backend="gloo", timeout=_TIMEOUT))
    token = _CURRENT.set(group)
    try:
        with closing(group):
            yield group
    finally:
        _CURRENT.reset(token)
        if starts:
            dist.destroy_process_group()
