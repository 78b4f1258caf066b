"""The three BetaE benchmarks by name: download, check, cache."""

import hashlib
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path
lazy import ftplib

from attrs import frozen
lazy from platformdirs import user_cache_path
lazy from pooch.downloaders import choose_downloader

from folq.errors import DataError
from folq.graph.graph import SPLITS
from folq.io.formats.betae import read_graph

ARCHIVE_URL = "http://snap.stanford.edu/betae/KG_data.zip"
_HASHES = Path(__file__).with_name("benchmark-sha256.tsv")


@frozen
class Benchmark:
    folder: str
    entities: int
    relations: int
    facts: tuple[int, int, int]
    """Of train, valid and test, as published. The triple files have no known hashes."""


BENCHMARKS = {
    "FB15k": Benchmark("FB15k-betae", 14_951, 1345, (483_142, 50_000, 59_071)),
    "FB15k-237": Benchmark("FB15k-237-betae", 14_505, 237, (272_115, 17_526, 20_438)),
    "NELL995": Benchmark("NELL-betae", 63_361, 200, (114_213, 14_324, 14_267)),
}


def cache_folder() -> Path:
    if chosen := os.environ.get("FOLQ_CACHE"):
        return Path(chosen)
    earlier = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "folq")  # 0.1.0's, on every system.
    return earlier if earlier.is_dir() else user_cache_path("folq", appauthor=False)


def fetch(name: str) -> Path:
    """The benchmark's folder in the cache. It appears there only whole and checked."""
    benchmark = BENCHMARKS[name]
    cache = cache_folder()
    folder, archive = cache / benchmark.folder, cache / "KG_data.zip"
    if folder.is_dir():
        return folder
    url = os.environ.get("FOLQ_BENCHMARK_URL", ARCHIVE_URL)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            staged = Path(scratch, benchmark.folder)
            source = archive if archive.exists() else _download(url, Path(scratch, archive.name))
            _unpack(source, staged)
            _check_counts(staged, benchmark)
            source.replace(archive)  # The other two benchmarks are in it too.
            if not folder.is_dir():  # Another process may have finished first.
                staged.rename(folder)
    except (OSError, ValueError, EOFError, ftplib.Error, zipfile.BadZipFile, zlib.error, DataError) as error:
        hint = (
            f"Get the folder {benchmark.folder} from KG_data.zip or a copy of it. Pass its path in place of "
            f"{name!r}, or put it in the folder that the environment variable FOLQ_DATA names."
        )
        raise DataError(f"cannot fetch {name} from {url} into {cache}: {error}", hint=hint) from None
    return folder


def _download(url: str, target: Path) -> Path:
    if url.startswith("file:"):
        shutil.copyfile(Path.from_uri(url), target)
    else:  # Not `pooch.retrieve`: the archive has no published hash, and it would log advice to add one.
        choose_downloader(url, progressbar=sys.stderr.isatty())(url, target, None)
    return target


def _unpack(archive: Path, folder: Path) -> None:
    """Write only the files we expect, under names of our own, so that no archive can write elsewhere."""
    hashes = dict(line.split("\t") for line in _HASHES.read_text(encoding="utf-8").splitlines())
    wanted = [name for name in hashes if name.startswith(f"{folder.name}/")]
    folder.mkdir()
    with zipfile.ZipFile(archive) as contents:
        members = {"/".join(member.split("/")[-2:]): member for member in contents.namelist()}
        for name in [*wanted, *(f"{folder.name}/{split}.txt" for split in SPLITS)]:
            if name not in members:
                raise ValueError(f"the archive has no {name}")
            with contents.open(members[name]) as packed, (folder.parent / name).open("w+b") as file:
                shutil.copyfileobj(packed, file)
                file.seek(0)
                if name in hashes and hashlib.file_digest(file, "sha256").hexdigest() != hashes[name]:
                    raise ValueError(f"{name} does not have its published SHA-256 hash")


def _check_counts(folder: Path, benchmark: Benchmark) -> None:
    read_graph(folder)
    for split, expected in zip(SPLITS, benchmark.facts, strict=True):
        # Lines, not distinct facts: each triple is followed by its inverse, and a few repeat across splits.
        if (found := len((folder / f"{split}.txt").read_bytes().splitlines())) != 2 * expected:
            raise ValueError(f"{split}.txt has {found:,} lines, not the published {2 * expected:,}")
