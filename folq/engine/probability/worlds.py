"""Sampled worlds as bit vectors: bit w of a fact's vector says whether it holds in world w.

So `&`, `|` and `~` evaluate a formula in 64 worlds at once, and `estimate` reads its probability off the result.
"""

from collections.abc import Iterable
from functools import cache
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from folq.graph.sets import Floats, Ids

type Keys = NDArray[np.uint64]
"""What identifies a fact, and seeds its worlds."""
type Bits = NDArray[np.uint64]

WORD = 64
WORDS = 128
"""Of 8,192 worlds. An estimate's standard error is at most 0.0056, so 0.03 is over five of them."""
_PATTERN_BITS = 10


def keys_of(names: Iterable[str]) -> Keys:
    digests = (blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)


def combined(first: Keys, *others: Keys) -> Keys:
    """One key for each tuple of keys, such as a fact's head, relation and tail. Their order matters."""
    keys = _mixed(first)
    for other in others:
        keys = _mixed(keys + other)
    return keys


def sample(keys: Keys, probabilities: Floats, words: range = range(WORDS)) -> Bits:
    """[facts, words]. The same key and probability always give the same worlds, and different keys independent ones.

    Sampling is stratified: a fact holds in its share of each word's 64 worlds, rounded at random.
    """
    multipliers = _mixed(np.array(words, np.uint64)) | np.uint64(1)
    draws = (keys[:, None] * multipliers >> np.uint64(32)).view(np.int64)
    patterns = draws & ((1 << _PATTERN_BITS) - 1)
    draws += (probabilities * (WORD << 32)).astype(np.int64)[:, None]
    draws >>= 32  # The number of worlds, of this word's, in which it holds.
    draws <<= _PATTERN_BITS
    draws |= patterns
    return _patterns().take(draws)


def count_true(bits: Bits) -> Ids:
    """For each row, the number of its worlds that are set."""
    return np.asarray(np.bitwise_count(bits).sum(-1, dtype=np.int64))


def estimate(true_counts: Ids, words: int = WORDS) -> Floats:
    """Never 0 or 1, as sampling cannot show that something is certain."""
    worlds = words * WORD
    return np.asarray(np.clip(true_counts, 0.25, worlds - 0.25) / worlds)


def unpacked(bits: Bits) -> NDArray[np.uint8]:
    """With a 0 or 1 for each world along the last axis."""
    return np.unpackbits(np.ascontiguousarray(bits).view(np.uint8), axis=-1)


def packed(truths: NDArray[np.bool_]) -> Bits:
    return np.packbits(truths, axis=-1).view(np.uint64)


def _mixed(keys: Keys) -> Keys:
    """SplitMix64's finaliser."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ keys >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(keys ^ keys >> np.uint64(31))


@cache
def _patterns() -> Bits:
    """[0 to 64 bits set, patterns]. Each comes in every rotation, so that all of a word's worlds are equally likely."""
    shuffles = _mixed(np.arange(1 << _PATTERN_BITS, dtype=np.uint64)).reshape(-1, WORD).argsort(1)
    places = (shuffles.T[:, :, None] + np.arange(WORD)).reshape(WORD, -1) % WORD
    return np.pad((np.uint64(1) << places.astype(np.uint64)).cumsum(0), [(1, 0), (0, 0)])
