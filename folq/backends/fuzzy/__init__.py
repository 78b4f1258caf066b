"""The fuzzy backend: the probability of any link, for `folq.engine.search` to combine."""
