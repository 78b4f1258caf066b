"""The probability that a Boolean formula over independent facts is true. It knows nothing of plans or graphs.

Build a `Circuit` a whole array of gates at a time, then ask for the probabilities of any of its wires:

    circuit = Circuit()
    a, b, c = circuit.facts(keys_of(["a", "b", "c"]), np.full(3, 0.5))[:, None]
    either = circuit.any_of(np.array([0, 0]), np.concatenate([a, b]), 1)
    circuit.probabilities(circuit.both(either, negated(c)))  # Estimates([0.375], is_exact=[True])

They are counted exactly where that is cheap, and otherwise estimated from sampled worlds. `worlds.sample` gives those
worlds as bit vectors, for what is no circuit. A fact's worlds follow from its key and probability alone, so an
estimate depends on what the formula means, and not on how or beside what it was built.
"""

from folq.engine.probability.circuit import Circuit
from folq.engine.probability.counting import Estimates
from folq.engine.probability.network import FALSE, TRUE, Wires, negated
from folq.engine.probability.worlds import Keys, combined, keys_of

__all__ = ["FALSE", "TRUE", "Circuit", "Estimates", "Keys", "Wires", "combined", "keys_of", "negated"]
