"""Formula to normal form to plans."""
