"""Fitting the calibrator.

A true link that the graph lacks was held out only with some chance, so an unmarked link may be true too.
The likelihood allows for that, and the calibrator learns the chance of being true, not of being held out.
"""

import numpy as np
import torch
from torch import Tensor

from folq.backends.fuzzy.calibrator import Calibrator
from folq.graph.sets import Ids, Sets
from folq.training.fuzzy.examples import Examples, SampledLinks
from folq.training.optimisers import Adam
from folq.training.progress import Stage

_RATE, _DECAY, _RELATION_DECAY = 0.02, 0.1, 2.0
_BETA2, _WARMUP_STEPS = 0.99, 30
_AMPLE_LINKS = 15_000
_ROWS_PER_STEP = 256
_EPOCHS, _LEAST_STEPS = 12, 300


@torch.enable_grad()
def calibrate(
    calibrator: Calibrator,
    examples: Examples,
    held_out_share: float,
    rng: np.random.Generator,
    stage: Stage,
) -> int:
    """Returns the number of steps that it took."""
    calibrator.source_scale.fit(examples.sources)
    calibrator.pair_scale.fit(examples.candidates.features)
    calibrator.target_scale.fit(examples.others.features)
    loss = _Loss(calibrator, examples, held_out_share)
    networks = [parameter for parameter in calibrator.parameters() if parameter is not calibrator.relations]
    optimisers = Adam(networks, _BETA2, _DECAY), Adam([calibrator.relations], _BETA2, _RELATION_DECAY)
    count = len(examples.sources)
    most_steps = max(_LEAST_STEPS, _EPOCHS * count // _ROWS_PER_STEP)
    # With few held-out links, a full fit would learn them by heart.
    rate = _RATE * min(1, (examples.held_out_count / _AMPLE_LINKS) ** 0.5)
    step = 0
    while True:
        for rows in np.array_split(rng.permutation(count), max(1, count // _ROWS_PER_STEP)):
            progress = stage(step / most_steps, step / _LEAST_STEPS)
            if progress >= 1:
                return step
            (loss(rows) / len(rows)).backward()
            torch.nn.utils.clip_grad_norm_(calibrator.parameters(), 3.0)
            step += 1
            for optimiser in optimisers:
                optimiser.step(rate * min(step / _WARMUP_STEPS, 1) * (1 - progress))
            calibrator.zero_grad()


class _Loss:
    def __init__(self, calibrator: Calibrator, examples: Examples, held_out_share: float) -> None:
        self.calibrator, self.examples, self.share = calibrator, examples, held_out_share
        self.candidates, self.others = (
            Sets.packed(np.arange(len(links.owners)), np.bincount(links.owners, minlength=len(examples.sources)))
            for links in (examples.candidates, examples.others)
        )

    def __call__(self, rows: Ids) -> Tensor:
        calibrator, examples = self.calibrator, self.examples
        sources, relations = examples.sources[rows], examples.relations[rows]
        owners, places = map(torch.tensor, self.candidates.take(rows).pairs())
        odds = calibrator.candidates(sources, relations, owners, examples.candidates.features[places])
        total = self._surprise(odds, examples.candidates, places)
        owners, places = map(torch.tensor, self.others.take(rows).pairs())
        offsets, slopes = calibrator.line(sources, relations)
        odds = offsets[owners] + slopes[owners] * examples.others.log_shares[places]
        odds = odds + calibrator.target_offsets(examples.others.features[places])
        return total + self._surprise(odds, examples.others, places)

    def _surprise(self, odds: Tensor, links: SampledLinks, places: Tensor) -> Tensor:
        marked, unmarked = torch.nn.functional.logsigmoid(odds), torch.log1p(-self.share * odds.sigmoid())
        return -(links.weights[places] * torch.where(links.held_out[places], marked, unmarked)).sum()
