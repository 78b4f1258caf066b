"""Names and their ids."""

from bisect import bisect
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from heapq import nsmallest
from itertools import compress
from typing import Any, cast
from unicodedata import normalize

import numpy as np
lazy from rapidfuzz import fuzz, process

from folq.graph import values
from folq.graph.aliases import Aliases, TextMap, Way, caseless, fold, local_name
from folq.graph.sets import EXTENSION_SHARE, Floats, Ids, Mask

_NEAR_ENOUGH = 60  # Out of 100.


class Vocabulary:
    """Distinct names, numbered from 0. Never changes."""

    def __init__(self, names: Iterable[str] = (), aliases: Aliases | None = None) -> None:
        self.names, self.aliases = tuple(names), aliases or Aliases()
        self._lookups: dict[Way, TextMap] = {}

    def __len__(self) -> int:
        return len(self.names)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with empty caches, since hashes of text differ between processes."""
        return Vocabulary, (self.names, self.aliases)

    @cached_property
    def ids(self) -> Mapping[str, int]:
        return dict(zip(self.names, range(len(self)), strict=True))

    @cached_property
    def sort_keys(self) -> Ids:
        """Each name's position in sorted order."""
        keys = np.empty(len(self), np.int64)
        keys[self._order] = np.arange(len(self))
        return keys

    @cached_property
    def _order(self) -> Ids:
        return np.array(sorted(range(len(self)), key=self.names.__getitem__), np.int64)

    @cached_property
    def has_values(self) -> bool:
        """False only if no name is a value or a typed literal, which spares most graphs all work on values."""
        return "^^" in "".join(self.names)

    @cached_property
    def is_value(self) -> Mask:
        if not self.has_values:
            return np.zeros(len(self), bool)
        return np.fromiter(map(values.is_value, self.names), bool, len(self))

    @cached_property
    def numbers(self) -> Floats:
        """The number that each name counts as, or NaN."""
        return np.fromiter(map(values.as_number, map(values.value_of, self.names)), np.float64, len(self))

    @cached_property
    def days(self) -> Floats:
        """The date that each name counts as, in days since the start of 1970, or NaN."""
        return np.fromiter(map(values.as_days, map(values.value_of, self.names)), np.float64, len(self))

    def spell(self, ids: Ids) -> list[str]:
        return list(map(self.names.__getitem__, ids.tolist()))

    def lookup(self, names: Iterable[str]) -> Ids:
        """The id of each name, or -1."""
        ids = self.ids
        return np.array([ids.get(name, -1) for name in names], np.int64)

    def extended(self, names: Iterable[str]) -> Vocabulary:
        ids = self.ids
        new = tuple(name for name in dict.fromkeys(names) if name not in ids)
        return self._with(new) if new else self

    def _with(self, new: tuple[str, ...]) -> Vocabulary:
        if len(new) > EXTENSION_SHARE * len(self):
            return Vocabulary(self.names + new, self.aliases)
        return _Extended(self, Vocabulary(new, self.aliases))

    def matches(self, text: str) -> Sequence[str]:
        """The names that `text` stands for: as it is written, with its accents encoded otherwise, or as a value."""
        return self._as_written(text) or self._recoded(text) or self.equal_values(text)

    def _as_written(self, text: str) -> Sequence[str]:
        """The first of: full name, prefixed name, local name, label, text of a literal."""
        if text in self.ids:
            return [text]
        found: Sequence[str] = [name for name in self.aliases.expansions(text) if name in self.ids]
        for way in (Way.LOCAL_NAME, Way.LABEL, Way.LITERAL_TEXT):
            found = found or self._called(text, way)
        return found

    def _recoded(self, text: str) -> Sequence[str]:
        if text.isascii():
            return []
        composed = normalize("NFC", text)
        if found := self._as_written(composed) or self._as_written(normalize("NFD", text)):
            return found
        partly_composed = (spelling for spelling, _ in self._alike(text) if normalize("NFC", spelling) == composed)
        return self._as_written(next(partly_composed, text))

    def equal_values(self, text: str) -> list[str]:
        """The value that `text` spells, and the RDF literals that equal it."""
        if not self.has_values or (name := values.value_name(text)) is None:
            return []
        literals = self._called(name, Way.LITERAL_VALUE)
        return [name, *literals] if name in self.ids else list(literals)

    def _called(self, text: str, way: Way) -> Sequence[str]:
        return self._lookup(way).get(text, ())

    def _lookup(self, way: Way) -> TextMap:
        if way not in self._lookups:
            lookup = defaultdict(list)
            for text, name in self.aliases.spellings(self._resources, way):
                lookup[text].append(name)
            self._lookups[way] = dict(lookup)
        return self._lookups[way]

    @property
    def _resources(self) -> Sequence[str]:
        """All but the values, which have no other names and are not searched."""
        return list(compress(self.names, (~self.is_value).tolist())) if self.has_values else self.names

    def readable(self, name: str) -> str:
        """The plainest text that stands for this name alone. For a value, that is so in its own arguments."""
        if (text := values.value_text(name)) is not None:
            return text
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
        text = caseless(text)
        found = [
            (place > 0, len(spelling), name)
            for spelling, name in zip(*self._spellings, strict=True)
            if (place := caseless(spelling).find(text)) >= 0
        ]
        # A name may match by several spellings.
        return list(dict.fromkeys(name for *_, name in nsmallest(4 * limit, found)))[:limit]

    def near(self, text: str, limit: int) -> list[str]:
        """The names most like `text`: other cases of it, misspellings, and names that contain it."""
        spellings, owners = self._spellings
        matches = process.extract(
            text, spellings, scorer=fuzz.ratio, processor=caseless, score_cutoff=_NEAR_ENOUGH, limit=limit
        )
        longer = self.containing(text, limit) if len(text) > 2 else []
        close = [owners[place] for _, score, place in matches if score >= 80]
        return list(dict.fromkeys([*close, *longer] or [owners[place] for _, _, place in matches]))[:limit]

    def alike(self, text: str) -> list[str]:
        """The names that are spelt or labelled as `text` but for case, accents and the signs between words."""
        return list(dict.fromkeys(name for _, name in self._alike(text)))

    def _alike(self, text: str) -> list[tuple[str, str]]:
        """Pairs of a spelling and its name."""
        (spellings, owners), (hashes, places) = self._spellings, self._folded
        key = hash(fold(text))
        found = places[hashes.searchsorted(key) : hashes.searchsorted(key, "right")]
        return [(spellings[place], owners[place]) for place in sorted(found)]

    @cached_property
    def _folded(self) -> tuple[Ids, Ids]:
        """The sorted hashes of the folded spellings, and their places. A dictionary takes ten times the memory."""
        hashes = np.fromiter(map(hash, map(fold, self._spellings[0])), np.int64)
        places = hashes.argsort()
        return hashes[places], places

    @cached_property
    def _spellings(self) -> tuple[list[str], list[str]]:
        """Every name, local name and label, and the name that each belongs to."""
        names = self._resources
        others = [*self.aliases.spellings(names, Way.LOCAL_NAME), *self.aliases.spellings(names, Way.LABEL)]
        return [*names, *(text for text, _ in others)], [*names, *(name for _, name in others)]


class _Extended(Vocabulary):
    """A few names after a large vocabulary, whose lookups and order it shares."""

    def __init__(self, base: Vocabulary, added: Vocabulary) -> None:
        super().__init__(base.names + added.names, base.aliases)
        self._base, self._added = base, added

    def _with(self, new: tuple[str, ...]) -> Vocabulary:
        return self._base._with(self._added.names + new)

    @cached_property
    def ids(self) -> Mapping[str, int]:
        added = dict(zip(self._added.names, range(len(self._base), len(self)), strict=True))
        return ChainMap(cast(dict[str, int], self._base.ids), added)

    @cached_property
    def sort_keys(self) -> Ids:
        base, added = self._base, self._added
        places = np.array([bisect(base._order, name, key=base.names.__getitem__) for name in added.names], np.int64)
        added_before = np.bincount(places, minlength=len(base) + 1).cumsum()
        return np.concatenate([base.sort_keys + added_before[base.sort_keys], places + added.sort_keys])

    @cached_property
    def has_values(self) -> bool:
        return self._base.has_values or self._added.has_values

    @cached_property
    def is_value(self) -> Mask:
        return np.concatenate([self._base.is_value, self._added.is_value])

    @cached_property
    def numbers(self) -> Floats:
        return np.concatenate([self._base.numbers, self._added.numbers])

    @cached_property
    def days(self) -> Floats:
        return np.concatenate([self._base.days, self._added.days])

    def _called(self, text: str, way: Way) -> Sequence[str]:
        return [*self._base._called(text, way), *self._added._called(text, way)]

    def _alike(self, text: str) -> list[tuple[str, str]]:
        return self._base._alike(text) + self._added._alike(text)
