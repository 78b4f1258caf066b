"""The models: their interface, their registry and their storage."""
