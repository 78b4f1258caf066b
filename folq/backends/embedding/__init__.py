"""The query-embedding backends: a base class, its interpreter, and a file for each model."""

from folq.backends.embedding.base import Embedding
from folq.backends.embedding.layers import attend

__all__ = ["Embedding", "attend"]
