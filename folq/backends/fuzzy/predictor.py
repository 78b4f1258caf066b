"""What a fuzzy model stores."""

import torch
from torch import Tensor, nn

from folq.backends.fuzzy.calibrator import Calibrator
from folq.backends.fuzzy.feature_names import VERSION_1, FeatureNames
from folq.backends.fuzzy.validation import check_indices
from folq.backends.fuzzy.walks import LONGEST_RULE, MEASURES


class LinkPredictor(nn.Module):
    entity_vectors: Tensor
    relation_vectors: Tensor
    rule_relations: Tensor
    rule_steps: Tensor
    """Directed relations, then -1."""
    rule_weights: Tensor
    """One for each measure, then the share of the rule's paths that end in a stored target."""
    profiled: Tensor
    """Each directed relation's place in `profiles`. The rarest share the last, which is all zeros."""
    profiles: Tensor
    """[2, relation, other relation]: how well an entity's other relations foretell each one."""

    def __init__(
        self,
        entities: int,
        directions: int,
        dim: int,
        hidden: int,
        rules: int,
        profiled: int,
        features: dict[str, list[str]] | None = None,
    ) -> None:
        """`features` holds the fields of `FeatureNames`."""
        super().__init__()
        names = FeatureNames(**features) if features else VERSION_1
        names.check_known()
        self.register_buffer("entity_vectors", torch.empty(entities, dim))
        self.register_buffer("relation_vectors", torch.empty(directions, dim))
        self.register_buffer("rule_relations", torch.empty(rules, dtype=torch.int64))
        self.register_buffer("rule_steps", torch.empty(rules, LONGEST_RULE, dtype=torch.int64))
        self.register_buffer("rule_weights", torch.empty(rules, MEASURES + 1))
        self.register_buffer("profiled", torch.empty(directions, dtype=torch.int64))
        self.register_buffer("profiles", torch.empty(2, profiled, profiled))
        self.calibrator = Calibrator(directions, hidden, names)
        self.register_load_state_dict_post_hook(check_indices)
