"""Fused distances between queries and entities, forward and backward."""
