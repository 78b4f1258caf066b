"""Graphs: their names, their facts, and the files they come from."""
