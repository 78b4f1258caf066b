"""`Arrays` on an accelerator, where each call is a few large kernels."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from folq.backends.devices.hardware import is_host, upload
from folq.backends.devices.host import Arrays
from folq.backends.protocol import Rows, Scores
from folq.graph.sets import Ids, Sets


class Tensors(Arrays):
    xp = torch
    cells_at_once = 1 << 24

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def to_device(self, array: Rows) -> Tensor:
        return array if isinstance(array, Tensor) else upload(np.array(array), self.device)

    def to_numpy(self, rows: Tensor) -> NDArray[Any]:
        return rows.cpu().numpy()

    def columns(self, rows: Tensor, ids: Ids) -> Tensor:
        return rows.index_select(-1, self.to_device(ids))

    def sums(self, rows: Tensor) -> NDArray[np.float64]:
        return self.to_numpy(rows.sum(1)).astype(np.float64)

    def at_least(self, rows: Tensor, count: int, least: NDArray[Any]) -> Tensor:
        cuts = rows.topk(min(count, rows.shape[1]), sorted=False).values.amin(1)
        return rows >= torch.maximum(cuts, self.to_device(least))[:, None]

    def flat_places(self, mask: Tensor) -> Tensor:
        return mask.flatten().nonzero()[:, 0]

    def sums_of_runs(self, rows: Tensor, counts: Ids) -> Tensor:
        runs = self.to_device(np.arange(len(counts)).repeat(counts))
        return rows.new_zeros(len(rows), len(counts)).index_add_(1, runs, rows)

    def scatter_or(self, out: Tensor, owners: Ids, weights: Scores, rows: Iterable[Tensor], skipped: Sets) -> None:
        size = max(1, self.cells_at_once // out.shape[1])
        stream, logs = iter(rows), torch.zeros_like(out)
        for part in (slice(start, start + size) for start in range(0, len(owners), size)):
            block = torch.stack(list(islice(stream, size))).mul_(self.to_device(-weights[part, None]))
            block[skipped.take(part).pairs()] = 0
            logs.index_add_(0, self.to_device(owners[part]), block.log1p_())
        out.addcmul_(out - 1, logs.expm1_())


def as_rows(scores: Tensor) -> Rows:
    return scores.numpy() if is_host(scores.device) else scores
