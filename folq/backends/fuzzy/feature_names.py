"""The names of the calibrator's inputs. A model records those that it takes, in its own order.

A name's meaning is part of the model format. To add or change a feature, compute it in `features.py` under a new name
and add that name to `LATEST`. Saved models go on getting the columns that they recorded.
"""

from attrs import astuple, frozen

from folq.backends.fuzzy.ends import NORMALISERS, ROLE
from folq.backends.fuzzy.text import TEXT_END, TEXT_PAIR, TEXT_ROLE
from folq.backends.fuzzy.walks import END_CHANNELS, PAIR_CHANNELS
from folq.errors import ModelError


@frozen
class FeatureNames:
    role: list[str]
    """Of an entity and a directed relation. The rough estimate takes these."""
    end: list[str]
    """Of a fact, as one of its ends sees it. The network takes them for both."""
    pair: list[str]
    """Of a fact, and the same from both its ends."""

    def check_known(self) -> None:
        for names, known in zip(astuple(self), astuple(WITH_TEXT), strict=True):
            if unknown := [name for name in names if name not in known]:
                message = f"the model needs the feature {unknown[0]!r}, which this folq does not compute"
                raise ModelError(message, hint="Upgrade folq.")


_OF_SCORE = "score", "log_share", "score_over_stored"
FROM_VECTORS = frozenset({"has_vector", "vector_norm", *NORMALISERS, *_OF_SCORE, "similarity"})
"""The calibrator ignores these unless both ends have a vector."""
LATEST = FeatureNames(
    role=[name for name in ROLE if name not in FROM_VECTORS],
    end=[*ROLE, *NORMALISERS, *(f"log_{name}" for name in END_CHANNELS), *_OF_SCORE],
    pair=["strength", *(f"log_{name}" for name in PAIR_CHANNELS[1:]), "is_loop", "similarity"],
)
"""What a new model takes."""
WITH_TEXT = FeatureNames([*LATEST.role, *TEXT_ROLE], [*LATEST.end, *TEXT_ROLE, *TEXT_END], [*LATEST.pair, *TEXT_PAIR])
"""What it takes if it learns from text. That is all that can be computed."""
