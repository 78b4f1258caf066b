"""Probabilities over stored and predicted links: dense sum-product, then model counting where a fact is met twice.

It needs no torch.
"""
