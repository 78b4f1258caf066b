"""Writing files so that a crash or a full disk leaves the old one or the new one, whole."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SCRATCH_PREFIX = ".folq-partial-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write a file or a folder of files. Once all is on the disk, it becomes `path` in one step."""
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=path.parent) as scratch:
        yield (draft := Path(scratch, path.name))
        for written in draft.iterdir() if draft.is_dir() else [draft]:
            with written.open("rb+") as file:
                os.fsync(file.fileno())
        draft.replace(path)
