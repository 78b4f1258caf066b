"""Names and their ids."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from heapq import nsmallest

import numpy as np
lazy from rapidfuzz import fuzz, process

from folq.graph.aliases import Aliases, TextMap, local_name
from folq.graph.sets import Ids

_NEAR_ENOUGH = 60  # Out of 100.


class Vocabulary:
    """Distinct names, numbered from 0. Never changes."""

    def __init__(self, names: Iterable[str] = (), aliases: Aliases | None = None) -> None:
        self.names, self.aliases = tuple(names), aliases or Aliases()

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def ids(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self)), strict=True))

    @cached_property
    def sort_keys(self) -> Ids:
        """Each name's position in sorted order."""
        return np.argsort(sorted(range(len(self)), key=self.names.__getitem__))

    @cached_property
    def _lookups(self) -> list[TextMap]:
        return self.aliases.lookups(self.names)

    def spell(self, ids: Ids) -> list[str]:
        return list(map(self.names.__getitem__, ids.tolist()))

    def lookup(self, names: Iterable[str]) -> Ids:
        """The id of each name, or -1."""
        ids = self.ids
        return np.array([ids.get(name, -1) for name in names], np.int64)

    def extended(self, names: Iterable[str]) -> Vocabulary:
        ids = self.ids
        new = [name for name in dict.fromkeys(names) if name not in ids]
        return Vocabulary([*self.names, *new], self.aliases) if new else self

    def matches(self, text: str) -> Sequence[str]:
        """The names that `text` stands for, as the first of: full name, prefixed name, local name, label, literal."""
        if text in self.ids:
            return [text]
        expanded = [name for name in self.aliases.expansions(text) if name in self.ids]
        return expanded or next((lookup[text] for lookup in self._lookups if text in lookup), [])

    def readable(self, name: str) -> str:
        """The plainest text that stands for this name alone."""
        label = self.aliases.label(name)
        choices = (
            label if label != name else None,
            local_name(name),
            self.aliases.literal_text(name),
            self.aliases.prefixed(name),
        )
        return next((text for text in choices if text and list(self.matches(text)) == [name]), name)

    def find(self, text: str, limit: int) -> list[str]:
        return self.containing(text, limit) or self.near(text, limit)

    def containing(self, text: str, limit: int) -> list[str]:
        """The names that contain `text` in any case, or whose labels do. Those that start with it come first."""
        text = text.casefold()
        found = [
            (place > 0, len(spelling), name)
            for spelling, name in zip(*self._spellings, strict=True)
            if (place := spelling.casefold().find(text)) >= 0
        ]
        # A name may match by several spellings.
        return list(dict.fromkeys(name for *_, name in nsmallest(4 * limit, found)))[:limit]

    def near(self, text: str, limit: int) -> list[str]:
        """The names most like `text`: other cases of it, misspellings, and names that contain it."""

        spellings, owners = self._spellings
        matches = process.extract(
            text, spellings, scorer=fuzz.ratio, processor=str.casefold, score_cutoff=_NEAR_ENOUGH, limit=limit
        )
        longer = self.containing(text, limit) if len(text) > 2 else []
        close = [owners[place] for _, score, place in matches if score >= 80]
        return list(dict.fromkeys([*close, *longer] or [owners[place] for _, _, place in matches]))[:limit]

    @cached_property
    def _spellings(self) -> tuple[list[str], list[str]]:
        """Every name, local name and label, and the name that each belongs to."""
        others = [(text, name) for lookup in self._lookups[:2] for text, names in lookup.items() for name in names]
        return [*self.names, *(text for text, _ in others)], [*self.names, *(name for _, name in others)]
