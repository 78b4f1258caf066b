"""What follows the vectors: rules from all the facts, examples from each fold, and the calibrator."""

import numpy as np

from folq.backends.fuzzy.backend import Fuzzy
from folq.backends.fuzzy.calibrator import Calibrator
from folq.backends.fuzzy.features import FeatureExtractor
from folq.backends.fuzzy.predictor import Learned
from folq.training.fuzzy.calibration import calibrate
from folq.training.fuzzy.counting import count
from folq.training.fuzzy.examples import Examples, draw_examples
from folq.training.fuzzy.folds import FOLDS, Folds
from folq.training.fuzzy.recipe import FuzzyRecipe
from folq.training.run import Run

_AMPLE_HIDDEN = 1500  # With so many in the first fold, examples without vectors would only dilute it.
_CALIBRATED_SCORES = 1 << 30  # At most, and as many again for each minute.
_LEAST_CALIBRATED_ROWS, _LEAST_CALIBRATED_SCORES = 4000, 1 << 27  # Whichever is less work.


class Finisher:
    def __init__(self, backend: Fuzzy, recipe: FuzzyRecipe, folds: Folds, run: Run) -> None:
        self._backend, self._recipe, self._folds, self._run = backend, recipe, folds, run
        self._rng = np.random.default_rng([run.seed, 1])
        self._names, self._reach = backend.calibrator.features, int(backend.reach)
        self._texts = backend.texts.of_known() if backend.texts else None

    def finish(self) -> tuple[Learned | None, Calibrator]:
        """The rules and profiles of all the facts, if the first fold hid any; and the fitted calibrator."""
        folds, run, calibrator = self._folds, self._run, self._backend.calibrator
        learned = None
        if self._backend.earlier:
            stage = run.stage("finding rules in all the facts", 0.2)
            edges = folds.index(folds.facts)
            learned = count(edges, folds.facts, self._reach, self._recipe, self._rng, stage, self._texts)

        examples = Examples.concatenate(self._first_examples() + self._later_examples())
        if hidden := int(examples.is_hidden.sum()):
            stage = run.stage("calibrating", 0.97)
            steps = calibrate(calibrator, examples, folds, self._recipe.calibration_steps, self._rng, stage)
            run.say(f"Calibrated in {steps:,} steps on {hidden:,} hidden links, counting both directions")
        return learned, calibrator

    def _first_examples(self) -> list[Examples]:
        folds, learned = self._folds, self._backend.earlier or self._backend
        extractor = FeatureExtractor(learned, self._names, folds.index(folds.first.stored), self._texts)
        entities = extractor.edges.entity_count
        # A few steps on a large graph must not end in an hour of this.
        most_rows = _CALIBRATED_SCORES * (1 + self._run.budget.minutes) / entities
        least_rows = min(_LEAST_CALIBRATED_ROWS, _LEAST_CALIBRATED_SCORES / entities)
        stage = self._run.stage("scoring hidden links", 0.4)
        parts = []
        for part, rows, all_rows in draw_examples(extractor, folds.first, True, self._rng):
            parts.append(part)
            if stage(rows / min(most_rows, all_rows), rows / least_rows) >= 1:
                break
        return parts

    def _later_examples(self) -> list[Examples]:
        folds = self._folds
        hidden, total = (int(folds.wanted[facts[:, 1]].sum()) for facts in (folds.first.hidden, folds.facts))
        wanted = min(FOLDS - 1, FOLDS * (self._recipe.calibration_facts - hidden) // total)
        if wanted < 1 or hidden >= _AMPLE_HIDDEN:
            return []
        stage = self._run.stage("hiding other facts", 0.5)
        parts = []
        for number in range(1, wanted + 1):
            fold = folds.later(number)
            edges, facts = folds.index(fold.stored), fold.stored[folds.wanted[fold.stored[:, 1]]]
            learned = count(edges, facts, self._reach, self._recipe, self._rng, lambda done: done, self._texts)
            extractor = FeatureExtractor(learned, self._names, edges, self._texts)
            parts += [part for part, _, _ in draw_examples(extractor, fold, False, self._rng)]
            if stage(number / wanted) >= 1:
                break
        return parts
