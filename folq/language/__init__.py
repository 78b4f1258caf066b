"""Query text to formula, and back."""
