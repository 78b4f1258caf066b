"""A run's folder: checkpoints on the way, the model at the end, and going on after an interruption."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from time import monotonic
from typing import Any

import torch
from filelock import FileLock, Timeout

from folq.backends import storage
from folq.backends.bundle import read_bundle, write_bundle
from folq.backends.model import Model
from folq.durable import SCRATCH_PREFIX
from folq.errors import ModelError
from folq.evaluation.splits import fingerprint
from folq.graph.graph import Graph
from folq.training.budget import Budget
from folq.training.interrupts import Interrupts
from folq.training.settings import Settings

type State = dict[str, Any]
"""What a run needs, beside its model, to go on as if it had never stopped."""
type Snapshot = Callable[[], tuple[Model, State] | None]
"""Gives None if the run has diverged, so that the last good checkpoint stays."""

_STATE_VERSION = 2
_FIRST_AFTER, _LONGEST_GAP = 2.0, 60.0  # Seconds. Each gap is twice the last.
_GAP_PER_SECOND_WRITING = 50
_DIGESTS = "graph", "encoder", "text"
_GO_ON = "Run the same command with --resume (resume=True) to go on."


def identity_of(graph: Graph, settings: Settings, budget: Budget, batch_size: int) -> dict[str, Any]:
    """What a resumed run must share with the first: the settings, and all that training reads from the graph."""
    return {
        "graph": fingerprint(graph),
        "model": settings.model,
        "minutes": None if budget.steps else round(budget.minutes, 9),
        "steps": budget.steps,
        "time limit": budget.is_timed,
        "preset": settings.preset,
        "sizes": dict(settings.sizes),
        "batch size": batch_size,
        "precision": settings.precision,
        "seed": settings.seed,
        "validation": settings.validate,
        "focus": list(settings.focus),
        "encoder": None,
        "text": None,
    }


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Two runs would replace each other's checkpoints and model. The system frees the lock of a killed one."""
    with storage.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(folder / storage.LOCK).acquire(blocking=False)
        except Timeout:
            raise ModelError(f"another run is training in {folder}", hint="Choose another folder.") from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes no open file.
                (folder / storage.LOCK).unlink()


class Checkpoints:
    """With no `folder` it keeps nothing. `identity` is the graph and the settings, which a resumed run must share."""

    def __init__(self, folder: storage.Folder | None, identity: dict[str, Any]) -> None:
        self.folder = None if folder is None else Path(folder).expanduser()
        self.identity = identity
        self._gap = _FIRST_AFTER
        self._due = monotonic() + _FIRST_AFTER
        self._interrupts = Interrupts()
        self._held = ExitStack()

    def open(self, resume: bool, overwrite: bool) -> tuple[Model, State | None] | None:
        """What there is to go on from. A finished run has no state; any other keeps the folder until `close`."""
        if self.folder is None:
            if resume:
                raise ModelError("resuming needs the run's folder", hint="Pass it as out=.")
            return None
        found = self._read(self.folder) if resume else None
        if found and (differences := self._differences(found[0].training.get("run", {}))):
            if not overwrite:
                hint = "Resume with the same graph and settings, or choose another folder."
                raise ModelError(f"{self.folder} holds another run: {differences}", hint=hint)
            found = None
        if found and found[1] is None:
            return found
        storage.check_destination(self.folder, overwrite or found is not None)
        self._held.enter_context(_alone_in(self.folder))
        for leftover in self.folder.glob(f"{SCRATCH_PREFIX}*"):
            shutil.rmtree(leftover, ignore_errors=True)
        return found

    def close(self) -> None:
        self._held.close()

    def catching_signals(self) -> AbstractContextManager[None]:
        """Hold back Ctrl-C and SIGTERM until the next `offer` has saved the work."""
        return nullcontext() if self.folder is None else self._interrupts.deferred()

    def offer(self, snapshot: Snapshot, say: Callable[[str], None], now: bool = False) -> None:
        """Call between steps. It writes a checkpoint if one is due."""
        if self.folder is None or not (now or self._interrupts.held or monotonic() >= self._due):
            return
        started = monotonic()
        if taken := snapshot():
            model, state = taken
            model.training["run"] = self.identity
            with storage.writing(self.folder, f"Any earlier checkpoint is whole. Make room. {_GO_ON}"):
                self.folder.mkdir(parents=True, exist_ok=True)
                contents = {"version": _STATE_VERSION, "model": storage.parts_of(model.contents), "state": state}
                write_bundle(self.folder / storage.CHECKPOINT, contents)
        self._gap = min(2 * self._gap, _LONGEST_GAP)
        self._due = monotonic() + max(self._gap, _GAP_PER_SECOND_WRITING * (monotonic() - started))
        if self._interrupts.held:
            say(f"Interrupted. The last checkpoint is in {self.folder}. {_GO_ON}")
            self._interrupts.release()

    def finish(self, model: Model) -> None:
        model.training["run"] = self.identity
        if self.folder is not None:
            model.save(self.folder, overwrite=True)
            (self.folder / storage.CHECKPOINT).unlink(missing_ok=True)

    def _read(self, folder: Path) -> tuple[Model, State | None] | None:
        if not (folder / storage.CHECKPOINT).exists():
            return (Model(*storage.read_model(folder, "cpu")), None) if storage.holds_model(folder) else None
        with storage.reading(folder):
            contents = read_bundle(folder / storage.CHECKPOINT)
            if contents["version"] > _STATE_VERSION:
                raise ModelError(f"the checkpoint in {folder} is from a newer folq", hint="Upgrade folq.")
            model = Model(*storage.contents_from(contents["model"], folder, torch.device("cpu")))
            if contents["version"] == 1:
                _upgrade(model.training, contents["state"])
            if guesses := contents["state"].get("guesses"):
                storage.check_facts(guesses[0], model.entity_names, model.relation_names)
            return model, contents["state"]

    def _differences(self, theirs: dict[str, Any]) -> str:
        if "focus" not in theirs and theirs.get("model") == "fuzzy":  # Release 0.1.0 had another default batch size.
            theirs = theirs | {"batch size": self.identity["batch size"]}
        theirs = {"time limit": self.identity["time limit"], "focus": []} | theirs  # Version 1 records neither.
        return "; ".join(
            f"it has a different {key}" if key in _DIGESTS else f"its {key} is {theirs.get(key)!r}, not {value!r}"
            for key, value in self.identity.items()
            if theirs.get(key) != value
        )


def _upgrade(training: dict[str, Any], state: State) -> None:
    """Version 1 has the loop's place in a form of its own for each kind of backend."""
    state["elapsed"] = state.pop("budget")[0]
    if "teacher" in state:
        parts, teachers_state = state["teacher"]
        _upgrade(parts["settings.json"]["training"], teachers_state)
    elif "validator" in state:
        training["history"], state["best"], next_validation = state.pop("validator")
        run = training["run"]
        if run["steps"]:
            progress = (state["learner"]["steps"] + 0.5) / run["steps"]
        else:
            progress = min(0.99, state["elapsed"] / (60 * run["minutes"]))
        state["loop"] = progress, next_validation
    else:
        state["loop"] = state.pop("progress"), (len(training["history"]) + 1) / 10
