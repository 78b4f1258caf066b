"""The benchmark's shapes, random queries, splits and metrics."""
