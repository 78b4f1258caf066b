"""The `folq` and `folq-train` commands."""
