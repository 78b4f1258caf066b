"""Opening a fuzzy model of format 1.

Its vectors, path rules and profiles carry over. Its calibrator took figures of a whole row, which differ between the
two ends of a fact, so an untrained one takes its place.
"""

from typing import Any

import numpy as np
import torch
from attrs import asdict
from numpy.typing import NDArray
from torch import Tensor

from folq.backends.devices.hardware import seeded
from folq.backends.fuzzy.calibrator import Calibrator
from folq.backends.fuzzy.feature_names import LATEST
from folq.backends.fuzzy.predictor import PathRules, reverse
from folq.backends.fuzzy.validation import check_rules
from folq.backends.fuzzy.walks import LONGEST_RULE, PRECISION, WEIGHTS
from folq.graph.directions import directed, is_backward, relation_of
from folq.graph.sets import Ids


def from_format_1(sizes: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """It changes both in place."""
    check_rules(tensors)
    relations, steps, weights = (tensors[f"rule_{name}"].numpy() for name in ("relations", "steps", "weights"))
    steps = np.pad(steps, ((0, 0), (0, LONGEST_RULE - steps.shape[1])), constant_values=-1)
    rules = _merged(relations, steps, weights).both_ways()
    tensors |= {f"rule_{name}": torch.from_numpy(field) for name, field in rules._asdict().items()}
    tensors["reach"] = torch.tensor(1)

    for name in [name for name in tensors if name.startswith("calibrator.")]:
        del tensors[name]
    with seeded(0):
        calibrator = Calibrator(len(tensors["relation_vectors"]), sizes["hidden"], LATEST)
    tensors |= calibrator.state_dict(prefix="calibrator.")
    sizes |= {"rules": len(rules.steps), "features": asdict(LATEST)}


def _merged(relations: Ids, steps: Ids, weights: NDArray[np.float32]) -> PathRules:
    """Each direction had rules of its own. A rule that both had becomes one."""
    backward = is_backward(relations)
    forward = np.column_stack([directed(relation_of(relations)), np.where(backward[:, None], reverse(steps), steps)])
    rules, places = np.unique(forward, axis=0, return_inverse=True)
    both = np.zeros((len(rules), 2, WEIGHTS), np.float32)
    both[places, backward.astype(np.int64)] = weights
    from_head, from_tail = both[:, :, PRECISION].T
    precision = np.where(from_head > 0, from_head, from_tail)
    support = np.zeros(len(rules), np.int64)
    return PathRules(rules[:, 0], rules[:, 1:], both.reshape(-1, 2 * WEIGHTS), support, precision)
