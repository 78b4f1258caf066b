"""Fitting the calibrator.

An unmarked link may be true too, as the graph lacks facts besides those that a fold hides. The likelihood allows for
that, with a share that is learned for each relation, so the calibrator learns the chance of being true.
"""

import numpy as np
import torch
from torch import Tensor

from folq.backends.fuzzy.calibrator import Calibrator
from folq.graph.directions import relation_of
from folq.graph.sets import Floats
from folq.training.fuzzy.examples import Examples
from folq.training.fuzzy.folds import Folds
from folq.training.optimisers import Adam
from folq.training.progress import Stage

_RATE, _DECAY, _RELATION_DECAY = 0.02, 0.3, 1.0
_BETA2, _WARMUP_STEPS = 0.99, 20
_AMPLE_LINKS = 5000
_LINKS_PER_STEP, _HIDDEN_PER_STEP = 1024, 256
_PASSES, _PASSES_OF_ONE_FOLD = 6, 16
"""Over the hidden links. A truly missing fact is unmarked in every fold, and more passes would learn it as false."""
_ROUNDS = 3  # Each finds anew which links are worth drawing.
_LATEST_VECTORS = 0.5
_FOCUS_WEIGHT = 3.0
_LEAST_STEPS = 100


@torch.enable_grad()
def calibrate(
    calibrator: Calibrator,
    examples: Examples,
    folds: Folds,
    most_steps: int,
    rng: np.random.Generator,
    stage: Stage,
) -> int:
    """Returns the number of steps that it took."""
    first_fold = rng.integers(int(examples.with_vectors.sum()), size=10_000)
    _standardise(calibrator, examples.take(torch.from_numpy(first_fold)))
    loss = _Loss(calibrator, folds.missing, folds.unmarked)
    examples.weights[torch.from_numpy(folds.focused)[relation_of(examples.links.relations[:, 0])]] *= _FOCUS_WEIGHT
    networks = [parameter for parameter in calibrator.parameters() if parameter is not calibrator.relations]
    optimisers = (
        Adam(networks, _BETA2, _DECAY),
        Adam([calibrator.relations], _BETA2, _RELATION_DECAY),
        Adam([loss.log_unmarked], _BETA2, _DECAY),
    )
    hidden = int(examples.is_hidden.sum())
    # With few hidden links, a full fit would learn them by heart.
    rate = _RATE * min(1, (hidden / _AMPLE_LINKS) ** 0.5)
    passes = _PASSES_OF_ONE_FOLD if examples.with_vectors.all() else _PASSES
    most_steps = min(most_steps, max(_LEAST_STEPS, passes * hidden // _HIDDEN_PER_STEP))
    # Only the first fold has vectors. The less of the whole it is, the later they come in.
    vectors_from = (1 - (examples.is_hidden * examples.with_vectors).sum().item() / hidden) * _LATEST_VECTORS
    step, progress, rounds = 0, 0.0, 0
    while progress < 1:
        if progress >= rounds / _ROUNDS:
            rounds += 1
            sampler = _Sampler(examples, loss.surprises(examples), rng)
        batch = sampler.draw()
        if progress < vectors_from:
            batch.links.ends[..., calibrator.features.end.index("has_vector")] = 0
        loss(batch).div(hidden).backward()
        torch.nn.utils.clip_grad_norm_(calibrator.parameters(), 3.0)
        step += 1
        for optimiser in optimisers:
            optimiser.step(rate * min(step / _WARMUP_STEPS, 1) * (1 - progress))
        calibrator.zero_grad()
        loss.log_unmarked.grad = None
        progress = stage(step / most_steps, step / _LEAST_STEPS)
    return step


def _standardise(calibrator: Calibrator, examples: Examples) -> None:
    ends, names = examples.links.ends.flatten(0, 1), calibrator.features
    calibrator.end_scale.fit(ends)
    calibrator.end_scale.centre[names.end.index("has_vector")] = 0
    calibrator.end_scale.spread[names.end.index("has_vector")] = 1
    calibrator.role_scale.fit(ends[:, list(map(names.end.index, names.role))])
    calibrator.pair_scale.fit(examples.links.pairs)


class _Sampler:
    """Batches of hidden links, and of other links in proportion to what they cost. Most cost next to nothing."""

    def __init__(self, examples: Examples, surprises: Tensor, rng: np.random.Generator) -> None:
        self._examples, self._rng = examples, rng
        is_hidden = examples.is_hidden.numpy()
        interest = np.where(is_hidden, 0, surprises.double().numpy() + 1e-12) ** 0.75
        interest = np.where(is_hidden, 0, interest + 0.1 * interest.mean())
        self._per_step = (_LINKS_PER_STEP - _HIDDEN_PER_STEP) * interest / max(interest.sum(), 1e-30)
        weights = examples.weights.numpy()[is_hidden]
        self._per_step[is_hidden] = _HIDDEN_PER_STEP * weights / weights.sum()
        self._cumulative = self._per_step.cumsum()

    def draw(self) -> Examples:
        strata = np.arange(round(self._cumulative[-1]))
        places = self._cumulative[:-1].searchsorted(strata + self._rng.random(len(strata)))
        batch = self._examples.take(torch.from_numpy(places))
        return batch._replace(weights=batch.weights / torch.from_numpy(self._per_step[places].clip(min=1e-12)).float())


class _Loss:
    def __init__(self, calibrator: Calibrator, missing: Floats, unmarked: Floats) -> None:
        self._calibrator = calibrator
        self._missing, self._unmarked = torch.from_numpy(missing).float(), torch.from_numpy(unmarked).float()
        self.log_unmarked = torch.zeros(1 + len(missing), requires_grad=True)
        """How far the unmarked facts are from what was assumed: for all relations, then for each."""

    def __call__(self, examples: Examples) -> Tensor:
        odds = torch.stack(
            [self._calibrator(examples.links), self._calibrator.rough(examples.links, examples.with_vectors)]
        )
        return self._surprises(odds, examples).sum()

    @torch.no_grad()
    def surprises(self, examples: Examples) -> Tensor:
        return self._surprises(self._calibrator(examples.links), examples)

    def _surprises(self, odds: Tensor, examples: Examples) -> Tensor:
        relations = relation_of(examples.links.relations[:, 0])
        unmarked = self._unmarked * (2 * self.log_unmarked[0] + self.log_unmarked[1:]).exp()
        lacking = examples.ratios + unmarked.index_select(0, relations)
        odds = odds + (lacking / self._missing[relations]).log()  # A fold lacks more facts than the graph does.
        marked = examples.ratios / lacking
        if_hidden = marked.log() + torch.nn.functional.logsigmoid(odds)
        if_not = torch.log1p(-marked * odds.sigmoid().clamp(max=1 - 1e-6))
        return -examples.weights * torch.where(examples.is_hidden, if_hidden, if_not)
