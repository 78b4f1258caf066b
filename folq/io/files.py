"""A file's format, bytes and text, whether it is plain, compressed or in a ZIP archive.

An archive acts as a folder, so `graph.zip/train.tsv` is a path. Nothing is unpacked onto the disk.
"""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO
lazy import zipfile

from folq import limits
from folq.errors import DataError

_DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}
_BYTES_AT_ONCE = 1 << 20
_NOT_DATA = ("readme", "license", "licence", "notice", "citation")


def plain_name(path: Path) -> str:
    """Its name in lower case, without a suffix such as `.gz`."""
    return (path.stem if is_compressed(path) else path.name).casefold()


def format_of(path: Path) -> str:
    """Its suffix in lower case, without the dot or `.gz`. That of an archive of one file is the file's."""
    return Path(plain_name(unwrap(path))).suffix[1:]


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _DECOMPRESSORS


def exists(path: Path) -> bool:
    return os.path.exists(path) or path in _members(path) or is_folder(path)  # noqa: PTH110 (any name may be tried)


def is_folder(path: Path) -> bool:
    return os.path.isdir(path) or any(path in member.parents for member in _members(path))  # noqa: PTH112


def files_in(folder: Path) -> list[Path]:
    if folder.is_dir():
        return sorted(path for path in folder.glob("*") if not path.is_dir())
    return sorted(member for member in _members(folder) if member.parent == folder)


def unwrap(path: Path) -> Path:
    """The one file in an archive, or the folder that holds all its files. Any other path stays as it is."""
    if _archive_of(path) != path:
        return path
    members = [member for member in _members(path) if member.stem.casefold() not in _NOT_DATA]
    if not members:
        raise DataError(f"{path} has no data files in it")
    return Path(os.path.commonpath(members))


def read_bytes(path: Path) -> bytes:
    path = unwrap(path)
    with _reading(path):
        data = _stored_bytes(path)
        if not is_compressed(path):
            return data
        packed = io.BytesIO(data)
        with import_module(_DECOMPRESSORS[path.suffix.lower()]).open(packed) as stream:
            return _unpack(stream, packed, path)


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)


def decode(data: bytes, path: Path) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path}, line {line}: not UTF-8 text", hint="Save it as text in UTF-8.") from None
    if "\0" in text:
        raise DataError(f"{path} has NUL bytes, so it is not UTF-8 text", hint="Save it as text in UTF-8.")
    return text


def check_expansion(unpacked: int, packed: int, path: Path) -> None:
    """Refuse a decompression bomb. Layers of packing count together, since the size on disk caps `packed`."""
    if unpacked <= limits.FREE_EXPANSION:
        return
    on_disk = (_archive_of(path) or path).stat().st_size or packed  # A pipe has no size.
    if unpacked > limits.EXPANSION.value * min(packed, on_disk):
        hint = f"If you trust it, raise the limit with the environment variable {limits.EXPANSION.variable}."
        raise DataError(f"{path} expands to more than {limits.EXPANSION.value:,} {limits.EXPANSION.counts}", hint=hint)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except DataError, MemoryError:
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        raise DataError(f"cannot read {path}: {error}") from None


def _archive_of(path: Path) -> Path | None:
    """The archive that `path` is, or lies in."""
    archives = (place for place in (path, *path.parents) if place.suffix.lower() == ".zip")
    return next(filter(os.path.isfile, archives), None)


def _members(path: Path) -> dict[Path, zipfile.ZipInfo]:
    """The files of the archive that `path` is or lies in, less the hidden ones that macOS adds."""
    if (archive := _archive_of(path)) is None:
        return {}
    with _reading(archive), zipfile.ZipFile(archive) as opened:
        entries = opened.infolist()
    check_expansion(sum(entry.file_size for entry in entries), archive.stat().st_size, archive)
    members = {}
    for entry in entries:
        parts = PurePosixPath(entry.filename.replace("\\", "/").lstrip("/")).parts
        if not entry.filename.endswith(("/", "\\")) and not any(part.startswith((".", "__MACOSX")) for part in parts):
            members[archive.joinpath(*parts)] = entry
    return members


def _stored_bytes(path: Path) -> bytes:
    if (archive := _archive_of(path)) is None:
        return path.read_bytes()
    members = _members(path)
    if path not in members:
        names = ", ".join(str(member.relative_to(archive)) for member in list(members)[:12])
        raise DataError(f"{path} is not one file", hint=f"Name a file in the archive, as in {archive}/NAME: {names}.")
    with archive.open("rb") as packed, zipfile.ZipFile(packed) as opened, opened.open(members[path]) as stream:
        return _unpack(stream, packed, path)


def _unpack(stream: IO[bytes], packed: IO[bytes], path: Path) -> bytes:
    """The ratio is checked against what has been read so far, so that a bomb is refused near its start."""
    unpacked = io.BytesIO()
    while chunk := stream.read(_BYTES_AT_ONCE):
        unpacked.write(chunk)
        check_expansion(unpacked.tell(), packed.tell(), path)
    return unpacked.getvalue()
