"""A run's folder: checkpoints on the way, the model at the end, and going on after an interruption."""

import hashlib
import json
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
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
from folq.graph.graph import Graph

type State = dict[str, Any]
"""What a run needs, beside its model, to go on as if it had never stopped."""
type Snapshot = Callable[[], tuple[Model, State] | None]
"""Gives None if the run has diverged, so that the last good checkpoint stays."""

_STATE_VERSION = 1
_FIRST_AFTER, _LONGEST_GAP = 2.0, 60.0  # Seconds. Each gap is twice the last.
_GAP_PER_SECOND_WRITING = 50
_GO_ON = "Run the same command with --resume (resume=True) to go on."


def fingerprint(graph: Graph) -> str:
    """Of all that training reads from a `learnable` graph."""
    digest = hashlib.sha256(json.dumps([graph.entities, graph.relations, len(graph.facts("train"))]).encode())
    digest.update(graph.facts("train", "valid").astype("<i8").tobytes())
    return digest.hexdigest()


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
        self.folder, self.identity = None if folder is None else Path(folder).expanduser(), identity
        self._gap, self._due = _FIRST_AFTER, monotonic() + _FIRST_AFTER
        self._signal: int | None = None
        self._handlers: dict[int, Any] = {}
        self._held = ExitStack()

    def open(self, resume: bool, overwrite: bool, device: torch.device) -> tuple[Model, State | None] | None:
        """What there is to go on from. A finished run has no state; any other keeps the folder until `close`."""
        if self.folder is None:
            if resume:
                raise ModelError("resuming needs the run's folder", hint="Pass it as out=.")
            return None
        found = self._read(self.folder, device) if resume else None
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

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Hold back Ctrl-C and SIGTERM until the next `offer` has saved the work. A second one acts at once."""
        if self.folder is not None and threading.current_thread() is threading.main_thread():
            numbers = (n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) not in (signal.SIG_IGN, None))
            self._handlers = {number: signal.signal(number, self._hold) for number in numbers}
        try:
            yield
        finally:
            self._release()

    def offer(self, snapshot: Snapshot, say: Callable[[str], None], now: bool = False) -> None:
        """Call between steps. It writes a checkpoint if one is due."""
        if self.folder is None or not (now or self._signal or monotonic() >= self._due):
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
        if self._signal:
            say(f"Interrupted. The last checkpoint is in {self.folder}. {_GO_ON}")
            self._release()

    def finish(self, model: Model) -> None:
        model.training["run"] = self.identity
        if self.folder is not None:
            model.save(self.folder, overwrite=True)
            (self.folder / storage.CHECKPOINT).unlink(missing_ok=True)

    def _hold(self, number: int, _: Any) -> None:
        repeated, self._signal = self._signal is not None, number
        if repeated:
            self._release()

    def _release(self) -> None:
        """Put the handlers back, and let a signal that was held take its course."""
        while self._handlers:
            signal.signal(*self._handlers.popitem())
        number, self._signal = self._signal, None
        if number is not None:
            signal.raise_signal(number)

    def _read(self, folder: Path, device: torch.device) -> tuple[Model, State | None] | None:
        if not (folder / storage.CHECKPOINT).exists():
            return (Model(*storage.read_model(folder, str(device))), None) if storage.holds_model(folder) else None
        with storage.reading(folder):
            contents = read_bundle(folder / storage.CHECKPOINT)
            if contents["version"] > _STATE_VERSION:
                raise ModelError(f"the checkpoint in {folder} is from a newer folq", hint="Upgrade folq.")
            model, state = Model(*storage.contents_from(contents["model"], folder, device)), contents["state"]
            if guesses := state.get("guesses"):
                storage.check_facts(guesses[0], model.entity_names, model.relation_names)
            return model, state

    def _differences(self, theirs: dict[str, Any]) -> str:
        return "; ".join(
            "it has a different graph" if key == "graph" else f"its {key} is {theirs.get(key)!r}, not {value!r}"
            for key, value in self.identity.items()
            if theirs.get(key) != value
        )
