"""What a GPU, Triton or a CUDA graph cannot do is done the plain way, with one notice and the same result."""

from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from itertools import count
from unittest.mock import Mock, patch

import pytest
import torch
from simulated_gpu import simulated_gpu
from test_training import RING, train

import folq
from folq.backends.devices import hardware
from folq.backends.kernels import distance
from folq.training.optimisers import Adam

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")


def weights():
    options = {"steps": 5, "batch_size": 512, "precision": "fp32", "validate": False, "sizes": {"dim": 8}}
    return train(RING, "gqe", device="cuda", **options).backend.cpu().state_dict()


@pytest.fixture(scope="module")
def plain():
    with patch.dict("os.environ", FOLQ_TRITON="0", FOLQ_CUDA_GRAPHS="0"), simulated_gpu():
        return weights()


@needs_triton
@pytest.mark.parametrize("launch", ["launch_forward", "launch_backward"])
def test_a_kernel_that_cannot_be_built_is_tried_once(launch, plain, monkeypatch):
    monkeypatch.setattr(distance, launch, broken := Mock(side_effect=PermissionError("the cache\nis read-only")))
    with simulated_gpu(modern=True) as gpu, pytest.warns(UserWarning, match=r"the cache\).*FOLQ_TRITON=0") as notices:
        found = weights()
    assert (len(notices), broken.call_count) == (1, 1)
    assert gpu.replays
    torch.testing.assert_close(found, plain, rtol=1e-4, atol=1e-4)


@needs_triton
@pytest.mark.parametrize("launch", ["launch_forward", "launch_backward"])
def test_want_of_memory_does_not_turn_triton_off(launch, monkeypatch):
    monkeypatch.setattr(distance, launch, Mock(side_effect=torch.OutOfMemoryError()))
    with simulated_gpu(modern=True):
        with pytest.raises(torch.OutOfMemoryError):
            weights()
        assert distance.TRITON.is_on


@needs_triton
def test_triton_has_a_switch(monkeypatch):
    with simulated_gpu(modern=True) as gpu:
        monkeypatch.setenv("FOLQ_TRITON", "0")
        weights()
        assert gpu.launches == 0
        monkeypatch.setenv("FOLQ_TRITON", "off")
        with pytest.raises(folq.FolqError, match="FOLQ_TRITON"):
            weights()


@pytest.mark.parametrize("moment", ["beginning", "middle", "end"])
def test_a_failed_recording_neither_loses_nor_repeats_a_step(moment, plain):
    attempts, step = count(), Adam.step

    def fail_at(now):
        if now == moment and (now != "middle" or gpu.recording):
            raise RuntimeError("operation not permitted when stream is capturing")

    @contextmanager
    def record(*arguments, **options):
        next(attempts)
        fail_at("beginning")
        with gpu.record(*arguments, **options):
            yield
        fail_at("end")

    def failing_step(*arguments):
        step(*arguments)
        fail_at("middle")

    with (
        simulated_gpu() as gpu,
        patch.object(torch.cuda, "graph", record),
        patch.object(Adam, "step", failing_step),
        pytest.warns(UserWarning, match="not permitted.*FOLQ_CUDA_GRAPHS=0") as notices,
    ):
        found = weights()
    assert (len(notices), next(attempts), gpu.replays) == (1, 1, 0)
    torch.testing.assert_close(found, plain, rtol=0, atol=0)


def test_a_card_that_runs_no_kernel_is_passed_over_or_refused(monkeypatch):
    monkeypatch.setattr(hardware, "_default_device", cache(hardware._default_device.__wrapped__))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with simulated_gpu():
        assert hardware._default_device.__wrapped__().type == "cuda"
        monkeypatch.setattr(torch.Tensor, "__matmul__", Mock(side_effect=RuntimeError("no kernel image is available")))
        with pytest.warns(UserWarning, match="no kernel image.*Using the CPU") as notices:
            assert [hardware.choose_device(name).type for name in (None, "auto")] == ["cpu", "cpu"]
        assert len(notices) == 1
        with pytest.raises(folq.ModelError, match=r"'cuda'.*no kernel image"):
            hardware.choose_device("cuda")
