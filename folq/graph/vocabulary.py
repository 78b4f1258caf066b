"""Names and their ids."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from folq.graph.sets import Ids

_NEAR_ENOUGH = 60  # Out of 100.


class Vocabulary:
    """Distinct names, numbered from 0. Never changes."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = tuple(names)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def ids(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self)), strict=True))

    @cached_property
    def sort_keys(self) -> Ids:
        """Each name's position in sorted order."""
        return np.argsort(sorted(range(len(self)), key=self.names.__getitem__))

    def spell(self, ids: Ids) -> list[str]:
        return list(map(self.names.__getitem__, ids.tolist()))

    def lookup(self, names: Iterable[str]) -> Ids:
        """The id of each name, or -1."""
        ids = self.ids
        return np.array([ids.get(name, -1) for name in names], np.int64)

    def extended(self, names: Iterable[str]) -> "Vocabulary":
        ids = self.ids
        new = [name for name in dict.fromkeys(names) if name not in ids]
        return Vocabulary([*self.names, *new]) if new else self

    def containing(self, text: str) -> list[str]:
        """The names that contain `text` in any case, shortest first."""
        text = text.casefold()
        return sorted((name for name in self.names if text in name.casefold()), key=lambda name: (len(name), name))

    def near(self, text: str, limit: int) -> list[str]:
        """The names most like `text`: other cases of it, misspellings, and names that contain it."""
        from rapidfuzz import fuzz, process

        matches = process.extract(
            text, self.names, scorer=fuzz.ratio, processor=str.casefold, score_cutoff=_NEAR_ENOUGH, limit=limit
        )
        longer = self.containing(text)[:limit] if len(text) > 2 else []
        close = [name for name, score, _ in matches if score >= 80]
        return list(dict.fromkeys([*close, *longer]))[:limit] or [name for name, _, _ in matches]
