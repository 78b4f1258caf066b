import os
import signal
from pathlib import Path

import pytest

import folq

if "PYTEST_XDIST_WORKER" in os.environ:  # Each worker has one core. torch reads this when it is imported.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_configure():
    """A shell starts a background job with Ctrl-C ignored, and the tests that interrupt a run need it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of public benchmarks, which the project does not ship."""
    if not os.environ.get("FOLQ_DATA"):
        pytest.skip("FOLQ_DATA is not set")
    return Path(os.environ["FOLQ_DATA"])


@pytest.fixture(scope="session")
def world():
    return folq.load("world")


@pytest.fixture(scope="session")
def cyle(world):
    return folq.train(world, "cyle", steps=3, validate=False, progress=False)


@pytest.fixture(scope="session")
def fuzzy(world):
    return folq.train(world, "fuzzy", steps=150, progress=False)
