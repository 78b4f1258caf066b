"""The one training loop: update until the work or the time is spent, validating and checkpointing on the way."""

import math
import warnings
from contextlib import nullcontext
from typing import Any, Protocol

import torch

from folq.backends.devices.process_group import current_group
from folq.backends.model import Model
from folq.errors import ModelError
from folq.training.checkpoints import State
from folq.training.run import Run

_VALIDATIONS = 10
_STEPS_BETWEEN_VALIDATIONS = 100  # At least.
_STEPS_BETWEEN_LOOKS = 10  # At the loss, which makes a GPU wait.


class Trainer(Protocol):
    """What differs between backends."""

    model: Model
    least_steps: int

    @property
    def steps(self) -> int: ...

    @property
    def work_done(self) -> float:
        """The share of its most steps."""
        ...

    def step(self, progress: float) -> torch.Tensor:
        """Update once, and return the loss."""
        ...

    def is_sound(self) -> bool:
        """Whether all parameters are finite."""
        ...

    def validate(self) -> tuple[dict[str, Any], str]:
        """Figures for the history, and what to say of them. It keeps what it needs in case the run later diverges."""
        ...

    def snapshot(self) -> State:
        """Bring the model up to date, and return what else a resumed run needs."""
        ...


def train_steps(trainer: Trainer, run: Run, name: str, share: float) -> bool:
    """The stage of updates, with that `share` of what is left of the run. Returns whether it stayed sound."""
    saved = run.resumed[1].get("loop") if run.resumed else None
    progress, next_validation = saved or (trainer.work_done, 1 / _VALIDATIONS)
    if saved:
        run.say(f"Resuming from step {trainer.steps:,}")
    clock = run.reporter.clock
    stage = run.stage(name, share, done=progress if saved else 0)
    history = trainer.model.training["history"]
    # One running sum: a small tensor kept from each step would pin that step's freed memory in the heap.
    total_loss = torch.zeros((), device=run.device)
    first_step = last_validated = trainer.steps

    def current_progress() -> float:
        return stage(trainer.work_done, trainer.steps / trainer.least_steps)

    def checkpoint() -> tuple[Model, State] | None:
        if not trainer.is_sound():
            return None
        model, state = run.enclose(trainer.model, trainer.snapshot() | {"loop": (progress, next_validation)})
        return model, state | {"elapsed": clock.elapsed}

    with run.checkpoints.catching_signals():
        while progress < 1:
            with clock.paused() if trainer.steps == first_step else nullcontext():  # The first compiles GPU kernels.
                total_loss += trainer.step(progress)
            progress = current_group().from_main(current_progress) if run.budget.is_timed else current_progress()

            has_waited = trainer.steps - (history[-1]["step"] if history else 0) >= _STEPS_BETWEEN_VALIDATIONS
            validates = progress >= 1 or (progress >= next_validation and has_waited)
            looks = validates or trainer.steps % _STEPS_BETWEEN_LOOKS == 0
            if (looks and not total_loss.isfinite()) or (validates and not trainer.is_sound()):
                _report_divergence(trainer.steps, has_model=bool(history))
                return False

            if validates:
                loss = total_loss.item() / (trainer.steps - last_validated)
                before = clock.elapsed
                figures, remark = trainer.validate()
                history.append({"step": trainer.steps, "seconds": round(before, 1), "loss": loss} | figures)
                run.say(f"step {trainer.steps:,}  loss {loss:.3f}  {run.reporter.time_left}  {remark}".rstrip())
                stage.reserved = clock.elapsed - before  # For the last validation.
                next_validation = (math.floor(progress * _VALIDATIONS) + 1) / _VALIDATIONS
                last_validated = trainer.steps
                total_loss.zero_()
            # The stages that follow write no checkpoint of their own.
            run.checkpoints.offer(checkpoint, run.say, now=progress >= 1 and share < 1)
    return True


def _report_divergence(step: int, has_model: bool) -> None:
    problem = f"training diverged at step {step:,}"
    if not has_model:
        raise ModelError(problem, hint='Try another seed, or precision="fp32".')
    warnings.warn(f"{problem}; keeping the best model so far", stacklevel=6)
