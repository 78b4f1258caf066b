"""Opening a fuzzy model of format 1.

Its vectors, path rules and profiles carry over. Its calibrator took figures of a whole row, which differ between the
two ends of a fact, so an untrained one takes its place.
"""

from typing import Any

import numpy as np
import torch
from attrs import asdict
from torch import Tensor

from folq.backends.devices.hardware import seeded
from folq.backends.fuzzy.calibrator import Calibrator
from folq.backends.fuzzy.feature_names import LATEST
from folq.backends.fuzzy.predictor import PathRules
from folq.backends.fuzzy.validation import check_rules
from folq.backends.fuzzy.walks import LONGEST_RULE, WEIGHTS


def from_format_1(sizes: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """It changes both in place."""
    check_rules(tensors)
    relations, steps, weights = (tensors[f"rule_{name}"].numpy() for name in ("relations", "steps", "weights"))
    steps = np.pad(steps, ((0, 0), (0, LONGEST_RULE - steps.shape[1])), constant_values=-1)
    weights = np.pad(weights, ((0, 0), (0, WEIGHTS)))  # Each direction had rules of its own.
    rules = PathRules(relations, steps, weights, np.zeros(len(steps), np.int64)).both_ways()
    tensors |= {f"rule_{name}": torch.from_numpy(field) for name, field in rules._asdict().items()}
    tensors["reach"] = torch.tensor(1)

    for name in [name for name in tensors if name.startswith("calibrator.")]:
        del tensors[name]
    with seeded(0):
        calibrator = Calibrator(len(tensors["relation_vectors"]), sizes["hidden"], LATEST)
    tensors |= calibrator.state_dict(prefix="calibrator.")
    sizes |= {"rules": len(rules.steps), "features": asdict(LATEST)}
