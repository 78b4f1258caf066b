"""Encodings on the disk, so that no text is encoded twice. Each encoder has an SQLite file, keyed by digests."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import batched
lazy import sqlite3

import numpy as np
from numpy.typing import NDArray

from folq.backends.text.texts import Text
from folq.errors import ModelError
from folq.io.download import cache_folder

type Encodings = NDArray[np.float16]

_SECONDS_TO_WAIT = 60  # For another run that is writing.
_KEYS_AT_ONCE = 500


class EncodingCache:
    def __init__(self, encoder_digest: str) -> None:
        self._path = cache_folder() / "encodings" / f"{encoder_digest}.sqlite"

    def get(self, texts: Sequence[Text]) -> dict[Text, Encodings]:
        """The encodings of those that it has."""
        if not self._path.exists():
            return {}
        by_key = {_key(text): text for text in texts}
        found = {}
        with self._connection() as database:
            for keys in batched(by_key, _KEYS_AT_ONCE):  # noqa: B911
                query = f"SELECT key, encoding FROM encodings WHERE key IN ({', '.join('?' * len(keys))})"
                for key, encoding in database.execute(query, keys):
                    found[by_key[key]] = np.frombuffer(encoding, "<f2")
        return found

    def put(self, encodings: dict[Text, Encodings]) -> None:
        """All of them or, after a crash, none."""
        rows = [(_key(text), encoding.astype("<f2").tobytes()) for text, encoding in encodings.items()]
        with self._connection() as database:
            database.executemany("INSERT OR IGNORE INTO encodings VALUES (?, ?)", rows)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=_SECONDS_TO_WAIT)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS encodings (key BLOB PRIMARY KEY, encoding BLOB)")
                yield database
        except (OSError, sqlite3.Error) as error:
            hint = "Delete that file if it is damaged, or set FOLQ_CACHE to a folder that has room."
            raise ModelError(f"cannot keep encodings in {self._path}: {error}", hint=hint) from None


def _key(text: Text) -> bytes:
    """Neither part holds a line break."""
    return hashlib.blake2b("\n".join(text).encode(), digest_size=16).digest()
