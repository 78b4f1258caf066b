"""Fitting models: one loop, its budget and its checkpoints."""
