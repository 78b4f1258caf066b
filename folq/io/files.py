"""A file's format, bytes and text, whether it is plain, compressed or in a ZIP archive.

An archive acts as a folder, so `graph.zip/train.tsv` is a path. Nothing is unpacked onto the disk.
"""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO
lazy import zipfile

from folq import limits
from folq.errors import DataError, FolqError

_DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}
_BYTES_AT_ONCE = 1 << 20
_NOT_DATA = ("readme", "license", "licence")


def plain_name(path: Path) -> str:
    """Its name in lower case, without a suffix such as `.gz`."""
    return (path.stem if is_compressed(path) else path.name).casefold()


def format_of(path: Path) -> str:
    """Its suffix in lower case, without the dot or `.gz`. That of an archive of one file is the file's."""
    return suffix_of(unwrap(path))


def suffix_of(path: Path) -> str:
    return Path(plain_name(path)).suffix[1:]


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
    if not (members := list(_members(path))):
        raise DataError(f"{path} has no files in it")
    data = [member for member in members if member.stem.casefold() not in _NOT_DATA]
    return Path(os.path.commonpath(data or members))


def read_bytes(path: Path) -> bytes:
    with _open(path) as (stream, on_disk):
        if stream is on_disk:
            return stream.read()
        unpacked = io.BytesIO()
        while chunk := stream.read(_BYTES_AT_ONCE):
            unpacked.write(chunk)
            check_expansion(unpacked.tell(), on_disk.tell(), path)  # As it goes, so a bomb is refused near its start.
        return unpacked.getvalue()


def read_start(path: Path, size: int) -> bytes:
    """Its first bytes. A pipe has none, since looking into it would use it up."""
    if not (path.is_file() or _archive_of(path)):
        return b""
    with _open(path) as (stream, _):
        return stream.read(size)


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


def stored_size(path: Path) -> int:
    """The size on disk of the file, or of the archive that it lies in."""
    return (_archive_of(path) or path).stat().st_size


def check_expansion(unpacked: int, packed: int, path: Path) -> None:
    """Refuse a decompression bomb."""
    if unpacked > max(limits.FREE_EXPANSION, limits.EXPANSION.value * packed):
        raise too_expanded(path, limits.EXPANSION)


def too_expanded(path: Path, limit: limits.Limit) -> DataError:
    hint = f"If you trust it, raise the limit with the environment variable {limit.variable}."
    return DataError(f"{path} expands to more than {limit.value:,} {limit.counts}", hint=hint)


@contextmanager
def reading(path: Path, kind: str = "") -> Iterator[None]:
    """Around a library's reader, which can raise nearly anything at a damaged file."""
    try:
        yield
    except Exception as error:
        if isinstance(error, FolqError | MemoryError):
            raise
        raise DataError(f"cannot read {path}{kind and f' as {kind}'}: {error!s:.300}") from None


@contextmanager
def _open(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The unpacked contents, and the file on disk that they come from."""
    path = unwrap(path)
    archive = _archive_of(path)
    with reading(path), ExitStack() as stack:
        on_disk: IO[bytes] = stack.enter_context((archive or path).open("rb"))
        if not on_disk.seekable():
            on_disk = io.BytesIO(on_disk.read())
        stream = on_disk
        if archive:
            stream = stack.enter_context(zipfile.ZipFile(on_disk).open(_entry(path, archive)))
        if is_compressed(path):
            stream = stack.enter_context(import_module(_DECOMPRESSORS[path.suffix.lower()]).open(stream))
        yield stream, on_disk


def _archive_of(path: Path) -> Path | None:
    """The archive that `path` is, or lies in."""
    archives = (place for place in (path, *path.parents) if place.suffix.lower() == ".zip")
    return next(filter(os.path.isfile, archives), None)


def _members(path: Path) -> dict[Path, zipfile.ZipInfo]:
    """The files of the archive that `path` is or lies in, less the hidden ones that macOS adds."""
    if (archive := _archive_of(path)) is None:
        return {}
    with reading(archive), zipfile.ZipFile(archive) as opened:
        entries = opened.infolist()
    check_expansion(sum(entry.file_size for entry in entries), stored_size(archive), archive)
    members = {}
    for entry in entries:
        parts = PurePosixPath(entry.filename.replace("\\", "/").lstrip("/")).parts
        if not entry.filename.endswith(("/", "\\")) and not any(part.startswith((".", "__MACOSX")) for part in parts):
            members[archive.joinpath(*parts)] = entry
    return members


def _entry(path: Path, archive: Path) -> zipfile.ZipInfo:
    members = _members(archive)
    if path not in members:
        names = ", ".join(str(member.relative_to(archive)) for member in list(members)[:12])
        raise DataError(f"{path} is not one file", hint=f"Name a file in the archive, as in {archive}/NAME: {names}.")
    return members[path]
