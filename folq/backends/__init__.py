"""The backends that run plans. Only the embedding ones import torch."""
