"""The public functions and the objects they return. `folq` re-exports them."""
