"""Max-product search over stored and predicted links, and the proofs that it finds. It needs no torch."""
