"""The BetaE layout, and fetching it from a server of our own."""

import hashlib
import pickle
import sys
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from betae_folder import P, write_betae

import folq
from folq.io import download
from folq.io.formats.betae import read_queries
from folq.training.embedding.pools import QuerySampler
from folq.training.embedding.recipes import default_recipe


@pytest.mark.parametrize("relations", [("+r", "-r", "+s", "-s"), ("r", "r_reverse", "s", "s_reverse")])
@pytest.mark.parametrize("protocol", [2, 4])
def test_a_relation_and_its_inverse_are_one(tmp_path, relations, protocol):
    graph = folq.load(write_betae(tmp_path, relations, protocol))
    assert (graph.entities, graph.relations, len(graph)) == (tuple("wxyz"), ("r", "s"), 6)
    ids, (easy, hard) = read_queries(graph, "test")["2u"]
    assert (ids.tolist(), easy.values.tolist(), hard.values.tolist()) == ([[0, 0, 1, 0]], [1, 2], [3])


def test_published_queries_are_trained_and_evaluated_on(tmp_path):
    graph = folq.load(write_betae(tmp_path))
    assert QuerySampler(graph, default_recipe("gqe", graph, 1), ["1p", "2p"], 0).pool(0).ids.tolist() == [
        [1, 0, 0],
        [0, 0, 0],
    ]
    result = folq.evaluate(folq.train(graph, "bidag", steps=2, progress=False), graph)
    assert result.published
    assert {shape: metrics.queries for shape, metrics in result.items()} == {"1p": 1, "2u": 1}


def test_a_pickle_cannot_call_anything(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (write_betae(tmp_path) / "id2ent.pkl").write_bytes(pickle.dumps(Marker()))
    with pytest.raises(folq.DataError, match="only plain data"):
        folq.load(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("id2ent.pkl", b"\x80\x04\x95"),
        ("id2rel.pkl", pickle.dumps({0: "+r", 1: "+s"})),
        ("train.txt", b"0\t0\t9\n"),
        ("train.txt", b"0\t0\t1\n0\t0\n"),
        ("test-queries.pkl", pickle.dumps({P: {(0, (-2,))}})),
        ("test-hard-answers.pkl", pickle.dumps({})),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, content):
    (write_betae(tmp_path) / name).write_bytes(content)
    with pytest.raises(folq.DataError, match=name):
        read_queries(folq.load(tmp_path), "test")


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serve a tiny stand-in for NELL995 on loopback. Call it with the files to change in the archive."""
    folder, served = write_betae(tmp_path / "source" / "NELL-betae"), tmp_path / "served"
    served.mkdir()
    hashes = [f"NELL-betae/{p.name}\t{hashlib.sha256(p.read_bytes()).hexdigest()}\n" for p in folder.glob("*.pkl")]
    (tmp_path / "hashes.tsv").write_text("".join(hashes))
    monkeypatch.setattr(download, "_HASHES", tmp_path / "hashes.tsv")
    monkeypatch.setitem(download.BENCHMARKS, "NELL995", download.Benchmark("NELL-betae", 4, 2, (4, 1, 1)))
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("FOLQ_BENCHMARK_URL", f"http://127.0.0.1:{server.server_port}/KG_data.zip")
    monkeypatch.setenv("FOLQ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("FOLQ_DATA", raising=False)

    def write(changes):
        with zipfile.ZipFile(served / "KG_data.zip", "w") as archive:
            for name, content in ({path.name: path.read_bytes() for path in folder.iterdir()} | changes).items():
                archive.writestr(f"data/NELL-betae/{name}", content)
        return served / "KG_data.zip"

    yield write
    server.shutdown()
    server.server_close()


def test_a_benchmark_is_downloaded_once_and_stays_in_the_cache(publish, tmp_path):
    archive = publish({"../../../../outside.txt": b""})
    assert len(folq.load("NELL995")) == 6
    archive.unlink()
    assert len(folq.load("nell995")) == 6
    assert sorted(path.name for path in (tmp_path / "cache").iterdir()) == ["KG_data.zip", "NELL-betae"]
    assert not list(tmp_path.parent.rglob("outside.txt"))


@pytest.mark.parametrize("fault", ["404", "not a zip", "SHA-256", "lines"])
def test_a_failed_download_leaves_nothing_and_names_the_folder_to_supply(publish, tmp_path, fault):
    changes = {"SHA-256": {"train-answers.pkl": pickle.dumps({})}, "lines": {"test.txt": b""}}
    archive = publish(changes.get(fault, {}))
    if fault == "404":
        archive.unlink()
    elif fault == "not a zip":
        archive.write_bytes(archive.read_bytes()[:500])
    with pytest.raises(folq.DataError, match=rf"(?s){fault}.*Get the folder NELL-betae"):
        folq.load("NELL995")
    assert not list((tmp_path / "cache").iterdir())


@pytest.mark.parametrize("lost", [1, 500])
def test_a_download_that_breaks_off_is_an_error(publish, tmp_path, monkeypatch, lost):
    def break_off(_, source, connection):
        connection.write(source.read()[:-lost])

    publish({})
    monkeypatch.setattr(SimpleHTTPRequestHandler, "copyfile", break_off)
    with pytest.raises(folq.DataError, match=r"cannot fetch.*IncompleteRead"):
        folq.load("NELL995")
    assert not list((tmp_path / "cache").iterdir())


def test_a_terminal_sees_the_downloads_progress(publish, monkeypatch, capsys):
    publish({})
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    folq.load("NELL995")
    assert "100%" in capsys.readouterr().err


def test_a_mirror_may_be_a_file(publish, monkeypatch):
    monkeypatch.setenv("FOLQ_BENCHMARK_URL", (archive := publish({})).as_uri())
    assert len(folq.load("NELL995")) == 6
    assert archive.exists()


def test_an_earlier_cache_is_used_wherever_the_system_keeps_its_own(publish, tmp_path, monkeypatch):
    monkeypatch.delenv("FOLQ_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "earlier"))
    monkeypatch.setattr(download, "user_cache_path", lambda name, **_: tmp_path / "system" / name)
    assert download.cache_folder() == tmp_path / "system" / "folq"
    write_betae(tmp_path / "earlier" / "folq" / "NELL-betae")
    assert len(folq.load("NELL995")) == 6


def test_a_folder_under_folq_data_needs_no_download(publish, tmp_path, monkeypatch):
    monkeypatch.setenv("FOLQ_DATA", str(tmp_path / "source"))
    assert len(folq.load("NELL995")) == 6
    assert not (tmp_path / "cache").exists()


def test_the_shipped_hashes_and_counts_fit_the_real_files(data):
    digest = hashlib.sha256((data / "NELL-betae" / "test-queries.pkl").read_bytes()).hexdigest()
    assert f"NELL-betae/test-queries.pkl\t{digest}" in download._HASHES.read_text()
    download._check_counts(data / "NELL-betae", download.BENCHMARKS["NELL995"])
    download._check_counts(data / "FB15k-237-resampled", download.BENCHMARKS["FB15k-237"])
