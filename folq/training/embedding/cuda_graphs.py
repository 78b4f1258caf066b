"""Updates as CUDA graphs. One is hundreds of small kernels, which take longer to launch than to run."""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from folq.training.embedding.batches import TrainingBatch

_REHEARSALS = 2  # Ordinary updates before a recording. The first compiles kernels, and the last must not wait.
_WAITED = "called a synchronizing CUDA operation"


class CudaGraphRunner:
    """It records `update` once for each layout. An update that waits for the device cannot be, and runs as it is."""

    def __init__(self, device: torch.device) -> None:
        with torch.cuda.device(device):
            self._device, self._stream, self._pool = device, torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self._seen = Counter[Hashable]()
        self._recordings: dict[Hashable, tuple[torch.cuda.CUDAGraph, TrainingBatch, Tensor]] = {}

    def __call__(self, update: Callable[[TrainingBatch], Tensor], lesson: TrainingBatch) -> Tensor:
        self._seen[lesson.layout] += 1
        with torch.cuda.device(self._device):
            if self._seen[lesson.layout] <= _REHEARSALS:
                loss, waited = self._rehearse(update, lesson)
                if self._seen[lesson.layout] == _REHEARSALS and not waited:
                    self._record(update, lesson)
                return loss
            if lesson.layout not in self._recordings:
                return update(lesson)
            graph, inputs, loss = self._recordings[lesson.layout]
            for fixed, fresh in zip(inputs, lesson, strict=True):
                if isinstance(fixed, Tensor) and isinstance(fresh, Tensor):
                    fixed.copy_(fresh)
            graph.replay()
            return loss.clone()  # The graphs share their memory.

    def _rehearse(self, update: Callable[[TrainingBatch], Tensor], lesson: TrainingBatch) -> tuple[Tensor, bool]:
        """On the recording's stream, so that its libraries are set up."""
        mode = torch.cuda.get_sync_debug_mode()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                loss = update(lesson)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        torch.cuda.current_stream().wait_stream(self._stream)
        return loss, any(_WAITED in str(warning.message) for warning in caught)

    def _record(self, update: Callable[[TrainingBatch], Tensor], lesson: TrainingBatch) -> None:
        """Recording runs nothing."""
        graph = torch.cuda.CUDAGraph()
        inputs = TrainingBatch._make(part.clone() if isinstance(part, Tensor) else part for part in lesson)
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            self._recordings[lesson.layout] = graph, inputs, update(inputs)
