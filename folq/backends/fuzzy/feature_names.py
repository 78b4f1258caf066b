"""The names of the calibrator's inputs. A model records those that it takes, in its own order.

A name's meaning is part of the model format. To add or change a feature, compute it in `features.py` under a new name
and add that name to `LATEST`. Saved models go on getting the columns that they recorded.
"""

from attrs import astuple, frozen

from folq.errors import ModelError


@frozen
class FeatureNames:
    source: list[str]
    """Of a row: a source and a relation."""
    pair: list[str]
    """Of a row and one of its candidates."""
    target: list[str]
    """Of any other target, whatever the source."""

    def check_known(self) -> None:
        for names, known in zip(astuple(self), astuple(LATEST), strict=True):
            if unknown := [name for name in names if name not in known]:
                message = f"the model needs the feature {unknown[0]!r}, which this folq does not compute"
                raise ModelError(message, hint="Upgrade folq.")


_ROLE = [
    "log_degree",
    "presence_profile",
    "degree_profile",
    "has_relation",
    "log_total_degree",
    "log_relation_count",
    "vector_norm",
]
VERSION_1 = FeatureNames(
    source=[
        "log_missing",
        *_ROLE,
        "log_absent_total",
        "log_top_share",
        "log_stored_mass",
        "mean_stored_score",
        "log_total_rule_chance",
        "log_relation_size",
        "log_fan_out",
        "log_fan_in",
    ],
    pair=[
        "log_share",
        "log_rule_paths",
        "log_rule_chance",
        "log_rule_chance_back",
        "log_best_precision",
        "inverse_score",
        "similarity_to_stored",
        "similarity_to_source",
        "log_direct_links",
        "has_direct_link",
        "is_source",
        *(f"log_rule_{measure}_{length}" for length in (1, 2, 3) for measure in ("paths", "chance", "chance_back")),
        *_ROLE,
    ],
    target=_ROLE,
)
"""What a model takes if it records no names."""
LATEST = VERSION_1
"""All that can be computed, and what a new model takes."""
