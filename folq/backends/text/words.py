"""Texts word by word, to see whether one entity names another. An encoder finds that only roughly."""

import re
import zlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from folq.backends.kernels.launch import cached_kernel
from folq.backends.text.texts import Text
from folq.graph.aliases import fold

LABEL_WORDS, WORDS = 6, 38
OVERLAPS = "mention", "stems_in_description", "stems_in_label"
"""Of another entity's label: how early the description has it whole, and what share of its stems each part has."""
_WORD = re.compile(r"\w+")
_STEM_LETTERS, _STEM_SHIFT = 4, 16

type Words = NDArray[np.int32]


def word_keys(texts: Sequence[Text]) -> Words:
    """[texts, WORDS]: hashes of the first words of the label, then of the description. Each is padded with 0.

    Models store these, so the function is part of their format.
    """
    keys = np.zeros((len(texts), WORDS), np.int32)
    key_of = cache(_key)
    for row, text in zip(keys, texts, strict=True):
        for places, part in zip(np.split(row, [LABEL_WORDS]), text, strict=True):
            words = _WORD.findall(fold(part))[: len(places)]
            places[: len(words)] = list(map(key_of, words))
    return keys


def _key(word: str) -> int:
    """Its high bits depend on the first letters alone. A plural in -s has the key of its singular."""
    word = word.removesuffix("s")
    stem, whole = (zlib.crc32(part.encode()) for part in (word[:_STEM_LETTERS], word))
    return (1 + stem % 0x7FFF) << _STEM_SHIFT | whole & 0xFFFF


@cached_kernel
def find_overlaps(words: Any, entities: Any, others: Any, out: Any) -> None:
    """`out` is [OVERLAPS, entities]."""
    for i in prange(len(entities)):
        own, label = words[entities[i]], words[others[i], :LABEL_WORDS]
        label = label[: np.count_nonzero(label)]
        out[0, i] = _mention(label, own[LABEL_WORDS:])
        out[1, i] = _share_of_stems(label, own[LABEL_WORDS:])
        out[2, i] = _share_of_stems(label, own[:LABEL_WORDS])


@njit
def _mention(label: Any, words: Any) -> float:
    for start in range(len(words) - len(label) + 1):
        matched = 0
        while matched < len(label) and words[start + matched] == label[matched]:
            matched += 1
        if matched and matched == len(label):
            return 4 / (4 + start)
    return 0.0


@njit
def _share_of_stems(label: Any, words: Any) -> float:
    found = 0
    for wanted in label:
        for word in words:
            if word >> _STEM_SHIFT == wanted >> _STEM_SHIFT:
                found += 1
                break
    return found / max(1, len(label))
