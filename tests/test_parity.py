"""The scores that the authors' released code gives, for every shape."""

import numpy as np
import pytest
from parity_models import parity_model, read_parity

from folq.backends.protocol import Batch, roots_of
from folq.compiler.shapes import template


def flatten(nested):
    return [leaf for item in nested for leaf in (flatten(item) if isinstance(item, list) else [item])]


def as_batch(case):
    shape, _, form = case["shape"].partition("-")
    plans = template(shape, "de-morgan" if form == "DM" else "dnf").plans
    return Batch(roots_of(plans), np.array([[i for i in flatten(case["query"]) if i >= 0]]))


@pytest.mark.parametrize("name", ["bidag", "cyle"])
def test_scores_match_singly_and_in_one_mixed_batch(name):
    model, cases = parity_model(name), read_parity(name)["cases"]
    expected = np.array([case["scores"] for case in cases])
    batches = [as_batch(case) for case in cases]
    np.testing.assert_allclose(np.concatenate([model.score([batch]) for batch in batches]), expected, atol=1e-4, rtol=0)
    np.testing.assert_allclose(model.score(batches), expected, atol=1e-4, rtol=0)
