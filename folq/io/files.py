"""A file's format, bytes and text."""

import gzip
import zlib
from pathlib import Path

from folq.errors import DataError


def format_of(path: Path) -> str:
    """Its suffix in lower case, without the dot or `.gz`."""
    return Path(path.name.casefold().removesuffix(".gz")).suffix[1:]


def read_bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
        return gzip.decompress(data) if path.suffix.lower() == ".gz" else data
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {error}") from None


def decode(data: bytes, path: Path) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path}, line {line}: not UTF-8 text", hint="Save it as text in UTF-8.") from None
    if "\0" in text:
        raise DataError(f"{path} has NUL bytes, so it is not UTF-8 text", hint="Save it as text in UTF-8.")
    return text
