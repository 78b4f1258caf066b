"""The fuzzy backend: the probability of any link, for `folq.backends.search` to combine."""
