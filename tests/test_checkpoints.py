"""Interrupted runs."""

import gc
import signal
import subprocess
import sys

import pytest
import torch
from test_training import RING, same_weights, train

import folq
from folq.backends import bundle
from folq.graph.edges import Edges
from folq.training import checkpoints
from folq.training.embedding import pools, recipes, trainer
from folq.training.embedding.learner import Learner
from folq.training.fuzzy.learner import VectorLearner


def interrupt_at(monkeypatch, steps, act=lambda: signal.raise_signal(signal.SIGINT)):
    for learner in (Learner, VectorLearner):

        def step(self, progress, original=learner.step):
            if self.steps in steps:
                act()
            return original(self, progress)

        monkeypatch.setattr(learner, "step", step)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("fuzzy", {}),
        ("bidag", {}),
        ("cyle", {}),
        ("cyle", {"preset": "paper", "batch_size": 4}),
        ("cone", {"sizes": {"dropout": 0.3}}),
    ],
)
def test_a_resumed_run_gives_the_same_model(tmp_path, monkeypatch, name, options):
    monkeypatch.setattr(pools, "_MOST_STEPS_PER_POOL", 6)  # So that drawn are drawn again on both sides of the stop.
    options = options | {"steps": 24 if "preset" in options else 130}
    whole = train(RING, name, **options)
    interrupt_at(monkeypatch, [3, options["steps"] - 11])
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(RING, name, out=tmp_path, resume=True, **options)
    with pytest.warns(UserWarning, match="unfinished"):
        assert len(folq.query("next(n0, ?X)").answer(RING, tmp_path)) == 11
    assert same_weights(train(RING[::-1], name, out=tmp_path, resume=True, **options), whole)
    finished = contents(tmp_path)
    assert same_weights(train(RING, name, out=tmp_path, resume=True, **options), whole)
    assert contents(tmp_path) == finished
    assert "checkpoint.safetensors" not in finished


def test_a_run_resumes_while_its_teacher_trains_and_after(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pools, "_MOST_STEPS_PER_POOL", 6)
    monkeypatch.setattr(recipes, "_LEAST_MINUTES_FOR_TEACHER", 0)
    whole = train(RING, steps=100)
    assert whole.training["queries"] == "sampled with guesses"
    interrupt_at(monkeypatch, [3])
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(RING, steps=100, out=tmp_path, resume=True, progress=True)
    assert "teacher: Resuming from step 4" in capsys.readouterr().err
    assert same_weights(train(RING, steps=100, out=tmp_path, resume=True), whole)


def test_checkpoints_and_guessed_graphs_do_not_wait_for_the_cycle_collector(tmp_path, monkeypatch):
    monkeypatch.setattr(recipes, "_LEAST_MINUTES_FOR_TEACHER", 0)
    monkeypatch.setattr(checkpoints, "_FIRST_AFTER", 0)
    train(RING, steps=100)  # Compiling the kernels leaves cycles of its own.
    gc.collect()
    gc.disable()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert train(RING, steps=100, out=tmp_path).training["queries"] == "sampled with guesses"
        gc.collect()
        assert not [type(item) for item in gc.garbage if type(item) in (torch.Tensor, Edges)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()


@pytest.fixture
def stopped(tmp_path, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        interrupt_at(patched, [3])
        train(RING, steps=40, out=tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (RING[1:], {"resume": True}, "different graph"),
        (RING, {"resume": True, "seed": 1}, "its seed is 0, not 1"),
        (RING, {"resume": True, "name": "bidag"}, "its model is 'cyle'"),
        (RING, {}, "unfinished run"),
    ],
)
def test_a_checkpoint_serves_only_its_own_run(stopped, graph, options, message):
    before = contents(stopped)
    with pytest.raises(folq.ModelError, match=message):
        train(graph, steps=40, out=stopped, **options)
    assert contents(stopped) == before


@pytest.mark.parametrize("options", [{}, {"resume": True}, {"overwrite": True}])
def test_a_folder_takes_one_run_at_a_time(tmp_path, monkeypatch, options):
    alone, refusals = train(RING, steps=6), []

    def intrude():
        with pytest.raises(folq.ModelError, match="another run is training") as refusal:
            train(RING, steps=2, seed=1, out=tmp_path, **options)
        refusals.append(refusal)

    monkeypatch.setattr(checkpoints, "_FIRST_AFTER", 3600)  # Nothing on the disk tells of the first run.
    interrupt_at(monkeypatch, [3], intrude)
    train(RING, steps=6, out=tmp_path)
    assert len(refusals) == 1
    assert same_weights(folq.load_model(tmp_path), alone)
    assert len(contents(tmp_path)) == 3


def test_resume_replaces_nothing_else(tmp_path, cyle):
    cyle.save(tmp_path / "model")
    for folder, message in ((tmp_path / "model", "another run"), (tmp_path, "other files")):
        with pytest.raises(folq.ModelError, match=message):
            train(RING, steps=2, out=folder, resume=True)


def test_a_damaged_checkpoint_is_an_error_not_a_fresh_start(stopped):
    (path,) = stopped.iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(folq.ModelError, match="damaged"):
        train(RING, steps=40, out=stopped, resume=True)


def test_a_full_disk_leaves_the_last_checkpoint_whole(stopped, monkeypatch):
    def fill_up(_, path):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    before = contents(stopped)
    monkeypatch.setattr(bundle, "save_file", fill_up)
    monkeypatch.setattr(checkpoints, "_FIRST_AFTER", 0)
    with pytest.raises(folq.ModelError, match=r"(?s)No space.*--resume"):
        train(RING, steps=40, out=stopped, resume=True)
    assert contents(stopped) == before


def test_a_resumed_run_gets_only_the_minutes_that_were_left(stopped, monkeypatch):
    monkeypatch.setattr(recipes, "_LEAST_MINUTES_FOR_TEACHER", 11)
    interrupt_at(monkeypatch, [3])
    with pytest.raises(KeyboardInterrupt):
        train(RING, minutes=10, out=stopped, overwrite=True)
    saved = bundle.read_bundle(path := stopped / "checkpoint.safetensors")
    saved["state"]["elapsed"] = 600
    bundle.write_bundle(path, saved)
    monkeypatch.setattr(trainer, "least_steps", lambda _: 1)
    assert train(RING, minutes=10, out=stopped, resume=True).training["recipe"]["steps"] == 5


KILLED = """
import os, sys, folq
from folq.backends import bundle
from folq.training import checkpoints
from test_training import RING, train
checkpoints._FIRST_AFTER = checkpoints._GAP_PER_SECOND_WRITING = 0
write, calls = bundle.save_file, []
def dying(tensors, path):
    write(tensors, path)
    calls.append(path)
    if len(calls) == 2:
        os.kill(os.getpid(), int(sys.argv[2]))
bundle.save_file = dying
train(RING, steps=40, out=sys.argv[1])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("name", "step"), [("SIGKILL", 1), ("SIGTERM", 2)])
def test_a_run_killed_while_writing_goes_on(tmp_path, name, step, capsys):
    number = getattr(signal, name)
    script = f"import sys; sys.path[:0] = {sys.path!r}\n{KILLED}"
    assert subprocess.run([sys.executable, "-c", script, tmp_path, str(int(number))]).returncode == -number
    assert same_weights(train(RING, steps=40, out=tmp_path, resume=True, progress=True), train(RING, steps=40))
    assert f"Resuming from step {step}\n" in capsys.readouterr().err
    assert len(contents(tmp_path)) == 3
