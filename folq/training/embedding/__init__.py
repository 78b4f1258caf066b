"""Training the query-embedding backends."""
