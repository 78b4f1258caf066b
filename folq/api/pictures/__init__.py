"""Drawings and charts. Their libraries are optional, and are imported on first use."""
