"""`folq shell`."""
