"""Running plans over a graph and a model, and choosing the rows."""
