"""Forked children, and the threads that torch and numba share. Each case needs a process of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forking with threads is safe only on Linux")

START = """
import multiprocessing, os, sys, threading, time
import numba, numpy as np, torch
import folq

def scores(name, person=0):
    torch.ones(1 << 20).exp()  # Large enough for torch to use its threads.
    return folq.query(f"exists Y: knows(p{person}, Y) and works_at(Y, ?X)").scores("facts.tsv", name)

def in_child(work):
    if not (child := os.fork()):
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def run(script):
    settings = {"OMP_NUM_THREADS": "2", "NUMBA_NUM_THREADS": "2", "PYTHONPATH": os.pathsep.join(sys.path)}
    command, folder = [sys.executable, "-c", START + script], Path(__file__).parent / "released"
    with subprocess.Popen(command, cwd=folder, env=os.environ | settings, start_new_session=True) as process:
        try:
            assert process.wait(timeout=180) == 0
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise


@pytest.mark.parametrize("name", ["fuzzy", "cyle"])
def test_children_answer_after_their_parent_has(name):
    run(f"""
jobs = [("{name}", person) for person in range(4)]
expected = [scores(*job) for job in jobs]
with multiprocessing.get_context("fork").Pool(2) as pool:
    np.testing.assert_allclose(pool.starmap(scores, jobs), expected, rtol=1e-4, atol=1e-6)
in_child(lambda: (scores("{name}"), in_child(lambda: scores("{name}"))))
assert torch.get_num_threads() == 2
""")


def test_a_child_trains_and_answers_after_its_parent_has_trained():
    run("""
def train():
    scores(folq.train("facts.tsv", "cyle", steps=3, progress=False))
train()
in_child(train)
""")


def test_a_fork_waits_for_the_locks_of_other_threads():
    run("""
from folq.backends import cache
from folq.backends.kernels.launch import kernel_threads

def hold(lock, held):
    with lock:
        held.set()
        time.sleep(0.2)

scores("fuzzy")
for lock in (kernel_threads(), cache._LOCK):
    threading.Thread(target=hold, args=(lock, held := threading.Event())).start()
    held.wait()
    in_child(lambda: scores("fuzzy"))
""")


def test_macos_uses_no_second_openmp_and_a_program_keeps_its_thread_count():
    run("""
sys.platform = "darwin"
import folq.backends.kernels.launch
sys.platform = "linux"
numba.set_num_threads(1)
scores("fuzzy")
assert numba.threading_layer() != "omp"
assert numba.get_num_threads() == 1
in_child(lambda: scores("fuzzy"))
""")
