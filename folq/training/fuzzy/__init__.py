"""Training the fuzzy backend."""
