"""Two gloo processes under torchrun, on loopback."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import distributed_worker
import pytest
import torch
from simulated_gpu import simulated_gpu
from test_training import same_weights

import folq

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        [*command, f"--master-port={port}", *map(str, arguments)],
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory, fuzzy):
    fuzzy.save((folder := tmp_path_factory.mktemp("distributed")) / "fuzzy")
    first = torchrun(distributed_worker.__file__, folder, "first")
    assert "SIGKILL" in first.stderr, first.stderr
    return folder


def test_gradients_equal_a_single_processs(folder):
    on_cpus, _, on_one_gpu = torch.load(folder / "results.pt")
    alone = distributed_worker.results()
    torch.testing.assert_close(on_cpus, alone, rtol=1e-3, atol=1e-6)
    with simulated_gpu():
        alone = distributed_worker.results("cuda", on_one_gpu)
    torch.testing.assert_close(on_one_gpu, alone, rtol=1e-3, atol=1e-6)


def test_the_callers_group_needs_no_backend_for_the_cpu(tmp_path):
    done = torchrun(distributed_worker.__file__, tmp_path, "own group")
    assert done.returncode == 0, done.stderr


def test_metrics_equal_a_single_processs(folder, fuzzy):
    theirs, own = torch.load(folder / "results.pt")[1], folq.evaluate(fuzzy, "world", per_shape=15).to_dict()
    for part in ("shapes", "baselines", "by_missing_links", "calibration"):
        torch.testing.assert_close(theirs[part], own[part], rtol=1e-4, atol=1e-6)


def test_a_killed_run_resumes(folder):
    second = torchrun(distributed_worker.__file__, folder, "second")
    assert (second.returncode, len(re.findall("Resuming from step 2[45]", second.stderr))) == (0, 1), second.stderr
    assert same_weights(folq.load_model(folder / "killed"), folq.load_model(folder / "whole"))


def test_the_command_prints_once(tmp_path):
    command = Path(sys.executable).with_name("folq-train")
    done = torchrun("--no-python", command, "world", "--model", "gqe", "--minutes", "0.03", "--out", tmp_path)
    assert (done.returncode, done.stdout.count("mean, positive"), done.stderr.count("Saved to")) == (0, 1, 1), (
        done.stderr
    )
