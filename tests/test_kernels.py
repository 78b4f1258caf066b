"""Each fused path against the plain definition, gradients included."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from torch.profiler import profile

import folq
from folq.backends.embedding.bidag import BiDAG
from folq.backends.kernels import distance as distance_module
from folq.backends.registry import backend_class

OWNERS = ["bidag", "cyle", "query2box", "betae", "cone"]
DISTANCES = pytest.mark.parametrize("distance", [backend_class(name).distance for name in OWNERS], ids=OWNERS)


@pytest.fixture(autouse=True)
def two_threads():
    """So that the kernels divide their work, however many cores the tests were given."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def inputs(distance, count, entities, width, listed):
    generator = torch.Generator().manual_seed(count)
    queries = torch.randn(count, distance.query_channels, width, generator=generator)
    table = torch.randn(entities, distance.entity_channels, width, generator=generator)
    table[0, -1] = queries[0, -1]  # Where |x| has a kink.
    chosen = torch.randint(entities, (count, 6), generator=generator) if listed else None
    return queries.requires_grad_(), table.requires_grad_(), chosen


def with_simd(distance, queries, table, chosen):
    if chosen is None:
        return distance(queries, table)
    rows = torch.arange(len(chosen)).repeat_interleave(chosen.shape[1])
    return distance.paired(queries, table, rows, chosen.flatten()).view_as(chosen)


@DISTANCES
@pytest.mark.parametrize("path", [with_simd, distance_module.Distance.tiled])
@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (7, 5, 16), (8, 3, 37), (10, 300, 400)])
def test_values_and_gradients_match_the_definition(distance, path, listed, sizes, monkeypatch):
    monkeypatch.setattr(distance_module, "_TILE_ELEMENTS", 40 * sizes[2])
    queries, table, chosen = inputs(distance, *sizes, listed)
    fused = path(distance, queries, table, chosen)
    plain = distance.plain(queries[:, None], table[chosen] if listed else table)
    torch.testing.assert_close(fused, plain, atol=1e-4, rtol=1e-5)
    upstream = torch.randn(plain.shape, generator=torch.Generator().manual_seed(0))
    gradients = [torch.autograd.grad(result, (queries, table), upstream) for result in (fused, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@DISTANCES
@pytest.mark.parametrize("listed", [False, True])
def test_no_tensor_has_a_value_for_each_query_candidate_and_coordinate(distance, listed):
    queries, table, _ = inputs(distance, 200, 200, 64, listed=False)
    with profile(profile_memory=True) as run:
        with_simd(distance, queries, table, torch.randint(200, (200, 200)) if listed else None).sum().backward()
    assert 0 < max(event.self_cpu_memory_usage for event in run.events()) < 200 * 200 * 64  # A quarter of one.


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
@pytest.mark.parametrize("check", ["interpret", "assemble"])
def test_the_gpu_kernels_match_the_definition_and_compile(check, tmp_path):
    settings = {"TRITON_INTERPRET": str(int(check == "interpret")), "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run(
        [sys.executable, Path(__file__).with_name("triton_checks.py"), check], env=os.environ | settings, check=True
    )


@DISTANCES
def test_nan_is_not_hidden(distance):
    queries, table, _ = inputs(distance, 4, 3, 16, listed=False)
    for channel in range(distance.query_channels):
        broken = queries.detach().clone()
        broken[1, channel] = torch.nan
        assert distance(broken, table).isnan().all(1).tolist() == [False, True, False, False]


def test_a_row_outside_the_table_is_refused():
    with pytest.raises(IndexError):
        with_simd(BiDAG.distance, torch.zeros(1, 1, 16), torch.zeros(2, 1, 16), torch.tensor([[2]]))


def test_a_read_only_install_works_and_caches_elsewhere_if_it_can(tmp_path):
    """A file in the place of each cache folder stops even root from writing there."""
    package, cache = Path(folq.__file__).parent, tmp_path / "cache"
    copy = shutil.copytree(package, tmp_path / "folq", ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in (cache, *(module.with_name("__pycache__") for module in copy.rglob("__init__.py"))):
        blocked.touch()
    shutil.copytree(package.with_name("grammar"), tmp_path / "grammar")
    script = (
        "import torch; from folq.backends.embedding.bidag import BiDAG; d = BiDAG.distance;"
        "print(d(torch.ones(1, 1, 16), torch.zeros(1, 1, 16)).item(), len(d.loops.all_forward.stats.cache_hits))"
    )
    environment = os.environ | {"HOME": str(cache), "XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": ""}

    def distance_and_cache_hits():
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True).split()

    assert distance_and_cache_hits() == ["16.0", "0"]
    cache.unlink()
    assert [distance_and_cache_hits() for _ in range(2)] == [["16.0", "0"], ["16.0", "1"]]
