"""Updates as CUDA graphs. One is hundreds of small kernels, which take longer to launch than to run."""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from typing import NamedTuple

import torch
from torch import Tensor

from folq.backends.devices.fallback import FastPath
from folq.training.embedding.batches import TrainingBatch

_WARMUPS = 2  # Ordinary updates before a recording. The first compiles kernels, and the last must not wait.
_WAITED = "called a synchronizing CUDA operation"
_PROTOTYPE = "Synchronization debug mode is a prototype"

type Update = Callable[[TrainingBatch], Tensor]


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: TrainingBatch
    loss: Tensor

    def replay(self, batch: TrainingBatch) -> Tensor:
        for fixed, fresh in zip(self.inputs, batch, strict=True):
            if isinstance(fixed, Tensor) and isinstance(fresh, Tensor):
                fixed.copy_(fresh)
        self.graph.replay()
        return self.loss.clone()  # The graphs share their memory.


class CudaGraphRunner:
    """It records `update` once for each layout. An update that waits for the device cannot be, and runs as it is.

    Recording runs no kernel, and comes after the batch's own update, so a failure neither loses nor repeats a step.
    It may leave gradients that were never computed, which `clear_gradients` drops.
    """

    def __init__(self, device: torch.device, clear_gradients: Callable[[], None]) -> None:
        self._device = device
        self._clear_gradients = clear_gradients
        self._graphs = FastPath("CUDA graphs", "FOLQ_CUDA_GRAPHS")
        with torch.cuda.device(device):
            self._stream = torch.cuda.Stream()
            self._pool = torch.cuda.graph_pool_handle()
        self._seen = Counter[Hashable]()
        self.recordings: dict[Hashable, _Recording] = {}

    def __call__(self, update: Update, batch: TrainingBatch) -> Tensor:
        self._seen[batch.layout] += 1
        with torch.cuda.device(self._device):
            if batch.layout in self.recordings:
                return self.recordings[batch.layout].replay(batch)
            if self._seen[batch.layout] > _WARMUPS or not self._graphs.is_on:
                return update(batch)
            loss, waited = self._warm_up(update, batch)
            if self._seen[batch.layout] == _WARMUPS and not waited:
                self._record(update, batch)
            return loss

    def _warm_up(self, update: Update, batch: TrainingBatch) -> tuple[Tensor, bool]:
        """The loss, and whether the host waited. It runs on the recording's stream, to set up the libraries there."""
        mode = torch.cuda.get_sync_debug_mode()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), warnings.catch_warnings(record=True, action="always") as caught:
            warnings.filterwarnings("ignore", _PROTOTYPE)
            torch.cuda.set_sync_debug_mode("warn")
            try:
                loss = update(batch)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        torch.cuda.current_stream().wait_stream(self._stream)
        others = [warning for warning in caught if _WAITED not in str(warning.message)]
        for warning in others:
            warnings.warn(warning.message, stacklevel=1)
        return loss, len(others) < len(caught)

    def _record(self, update: Update, batch: TrainingBatch) -> None:
        graph = torch.cuda.CUDAGraph()
        inputs = TrainingBatch._make(part.clone() if isinstance(part, Tensor) else part for part in batch)
        try:
            with (
                torch.cuda.stream(self._stream),  # If a capture cannot begin, torch stays on its stream.
                torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"),
            ):
                loss = update(inputs)
        except Exception as error:  # Want of memory too: graphs need a pool of their own, and the update has just run.
            self._clear_gradients()
            graph.reset()
            self.recordings.clear()
            self._graphs.give_up(error)
        else:
            self.recordings[batch.layout] = _Recording(graph, inputs, loss)
