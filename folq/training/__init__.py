"""Drawing queries, fitting models to them, and measuring the result."""
